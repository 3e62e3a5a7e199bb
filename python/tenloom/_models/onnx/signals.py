"""ONNX's Fourier transforms, computed in float64 on separate real and imaginary tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te, topi
from tenloom._models.onnx.node import Node, converts, dtype_of, scalar
from tenloom.topi._shapes import Extent, axis_of, replaced, shape_of

Complex = tuple[te.Tensor, te.Tensor]

# Up to this length, the direct sum takes less time than another pass over memory.
_SHORT = 16


def _complex(shape: Any, element: Callable[..., Sequence[Any]], name: str) -> Complex:
    real, imaginary = (te.compute(shape, lambda *i, d=d: element(*i)[d], name) for d in (0, 1))
    return real, imaginary


def _roots(length: Extent, sign: int) -> Complex:
    """The roots of unity, exp(sign * 2 * pi * i * k / length) for each k."""

    def root(k: Any) -> tuple[Any, Any]:
        angle = (
            k.astype("float64")
            * te.const(sign * 2 * math.pi, "float64")
            / te.const(length, "float64")
        )
        return te.cos(angle), te.sin(angle)

    return _complex([length], root, "roots")


def _times(a: Complex, at: Any, b: Complex, where: Any) -> tuple[Any, Any]:
    """The complex product of `a[at]` and `b[where]`."""
    (p, q), (r, s) = (x(*at) for x in a), (x(where) for x in b)
    return p * r - q * s, p * s + q * r


def _transformed(signal: Complex, sign: int) -> Complex:
    """The DFT along the last axis.

    Cooley-Tukey splits a long, constant length into `rows * columns`: DFTs of length `columns`, a
    multiplication by twiddle factors, and DFTs of length `rows`. Any other length, or a prime one,
    takes the direct sum.
    """
    *batch, length = shape_of(signal[0])
    roots = _roots(length, sign)
    is_long = isinstance(length, int) and length > _SHORT
    rows = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0) if is_long else 1
    if rows == 1:
        j = te.reduce_axis((0, length), "j")

        def total(*i: Any) -> tuple[Any, Any]:
            real, imaginary = _times(
                signal, (*i[:-1], j), roots, i[-1].astype("int64") * j % length
            )
            return te.sum(real, axis=j), te.sum(imaginary, axis=j)

        return _complex([*batch, length], total, "fourier")
    columns = length // rows

    def strided(*i: Any) -> Any:
        return [x(*i[:-2], i[-1] * rows + i[-2]) for x in signal]

    parts = _transformed(_complex([*batch, rows, columns], strided, "strided"), sign)

    def twiddled(*i: Any) -> tuple[Any, Any]:
        return _times(parts, (*i[:-2], i[-1], i[-2]), roots, i[-1] * i[-2])

    whole = _transformed(_complex([*batch, columns, rows], twiddled, "twisted"), sign)
    return _complex(
        [*batch, length],
        lambda *i: [x(*i[:-1], i[-1] % columns, i[-1] // columns) for x in whole],
        "spectrum",
    )


def _parts(x: te.Tensor, at: Any) -> tuple[Any, Any]:
    """Reads the real and imaginary parts from a tensor whose last axis has 1 or 2 elements."""
    if (count := shape_of(x)[-1]) not in (1, 2):
        raise error.ValueError(f"expected a last axis of 1 or 2, got {count}")
    real = x(*at, 0).astype("float64")
    return real, x(*at, 1).astype("float64") if count == 2 else te.const(0, "float64")


def _joined(spectrum: Complex, bins: Extent, count: int, divisor: Extent, dtype: Any) -> Any:
    """Stacks the first `bins` results in ONNX's layout, whose last axis has `count` parts."""

    def element(*i: Any) -> Any:
        value = te.if_then_else(i[-1] == 0, *(x(*i[:-1]) for x in spectrum))
        return (value / te.const(divisor, "float64")).astype(dtype)

    return te.compute([*shape_of(spectrum[0])[:-1], bins, count], element, "dft")


@converts("DFT")
def _dft(
    node: Node,
    x: te.Tensor,
    length: Any = None,
    axis: Any = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Any:
    default_axis = -2 if node.opset >= 20 else 1
    (along,) = [axis] if isinstance(axis, int) else node.numbers(axis, [default_axis])
    d, shape = axis_of(node.kind, along, x.ndim), shape_of(x)[:-1]
    if d == len(shape):
        raise error.ValueError("the last axis holds the parts of each number")
    # A one-sided spectrum omits its upper half, which is the conjugate of the lower one reversed.
    is_mirrored = inverse and onesided
    (size,) = node.values(length, [2 * (shape[d] - 1) if is_mirrored else shape[d]])

    def sample(*i: Any) -> Any:
        is_upper = te.all(bool(is_mirrored), i[-1] > size // 2)
        source = te.if_then_else(is_upper, size - i[-1], i[-1])
        real, imaginary = _parts(x, (*i[:d], source, *i[d:-1]))
        both = real, te.if_then_else(is_upper, -imaginary, imaginary)
        return [te.if_then_else(source < shape[d], part, 0) for part in both]

    spectrum = _transformed(
        _complex([*replaced(shape, d), size], sample, "signal"), 1 if inverse else -1
    )
    bins = size // 2 + 1 if onesided and not inverse else size
    result = _joined(spectrum, bins, 1 if is_mirrored else 2, size if inverse else 1, x.dtype)
    last = len(shape) - 1
    return topi.transpose(result, [*range(d), last, *range(d, last), last + 1])


@converts("STFT")
def _stft(
    node: Node,
    x: te.Tensor,
    step: te.Tensor,
    window: Any = None,
    length: Any = None,
    *,
    onesided: int = 1,
) -> Any:
    batch, samples, *rest = shape_of(x)
    signal = x if rest else topi.expand_dims(x, 2)
    (hop,) = node.values(step)
    (size,) = node.values(length, [samples if window is None else shape_of(window)[0]])
    node.require_positive(hop, "needs a positive step")
    node.require_positive(samples - size + 1, "has a frame that is longer than its signal")
    if window is not None:
        node.require_zero(shape_of(window)[0] - size, "has a window that is not a frame long")
        size = shape_of(window)[0]

    def sample(b: Any, frame: Any, i: Any) -> Any:
        factor = 1 if window is None else window(i).astype("float64")
        return [part * factor for part in _parts(signal, (b, frame * hop + i))]

    frames = _complex([batch, (samples - size) // hop + 1, size], sample, "frames")
    return _joined(_transformed(frames, -1), size // 2 + 1 if onesided else size, 2, 1, x.dtype)


@converts("MelWeightMatrix")
def _mel_weights(
    node: Node,
    bands: te.Tensor,
    length: te.Tensor,
    rate: te.Tensor,
    lowest: te.Tensor,
    highest: te.Tensor,
    *,
    output_datatype: int = 1,
) -> Any:
    (count,), (size,) = node.values(bands), node.values(length)
    low, high = (te.log10(1 + scalar(f).astype("float64") / 700) for f in (lowest, highest))

    def edge(i: Any) -> Any:
        hertz = 700 * (te.exp10(low + i.astype("float64") * (high - low) / (count + 2)) - 1)
        return te.floor((size + 1) * hertz / scalar(rate))

    edges = te.compute([count + 2], edge, "edges")

    def weight(at: Any, band: Any) -> Any:
        first, peak, end = (edges(band + d) for d in range(3))
        slope = te.if_then_else(at < peak, (at - first) / (peak - first), (end - at) / (end - peak))
        inside = te.if_then_else(te.all(at > first, at < end), slope, 0)
        return te.if_then_else(at == peak, 1, inside).astype(dtype_of(output_datatype))

    return te.compute([size // 2 + 1, count], weight, "mel")
