"""The upsampling operators behind `interpolate`, with positions rounded as in eager mode."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format

from tenloom import te
from tenloom._models.aten.call import Call, converts
from tenloom._models.converters import refuse
from tenloom.topi._shapes import as_float, equal_const_int, replaced, shape_of

_NEAREST = [
    f"{stem}{n}d" for stem in ("upsample_nearest", "_upsample_nearest_exact") for n in "123"
]
_INTERPOLATING = [
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_trilinear3d",
    "upsample_bicubic2d",
]
RESAMPLERS = [*_NEAREST, *_INTERPOLATING]
_OPERATORS = [getattr(torch.ops.aten, name) for name in RESAMPLERS]

_CUBIC_SLOPE = -0.75


def _with_sizes(operator: Any) -> Callable[..., Any]:
    def decomposition(x: Any, output_size: Any, *rest: Any) -> Any:
        *flags, scales = rest
        size = upsample_compute_output_size(x.shape, output_size, scales)
        return operator.default(x, size, *flags, *(scales or [None] * len(size)))

    return decomposition


# Decompositions of the `vec` overloads, which take sizes or scales, into the default ones.
_TO_SIZES = {operator.vec: _with_sizes(operator) for operator in _OPERATORS}
_BACKWARD = [getattr(torch.ops.aten, f"{name}_backward").default for name in RESAMPLERS]


def _like_input(head: Any, output_size: Any, input_size: Any, *_: Any, **options: Any) -> Any:
    """A meta kernel for the backward operators. PyTorch's own does not take symbolic sizes."""
    layout = suggest_memory_format(head)
    return torch.empty(input_size, dtype=head.dtype, device=head.device, memory_format=layout)


@contextlib.contextmanager
def without_decompositions() -> Iterator[None]:
    """Keeps AOTAutograd from decomposing the upsampling operators.

    Whatever its table of decompositions says, it replaces them by formulas that pick other pixels
    than eager mode. It has no switch for that, so their Python kernels are removed for the
    duration.
    """
    overloads = [*_TO_SIZES, *(operator.default for operator in _OPERATORS)]
    saved = {overload: dict(overload.py_kernels) for overload in [*overloads, *_BACKWARD]}
    for overload in _BACKWARD:
        overload.py_kernels.setdefault(DispatchKey.Meta, _like_input)
        overload._dispatch_cache.clear()
    for overload in overloads:
        for key in (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd):
            overload.py_kernels.pop(key, None)
            if overload in _TO_SIZES:
                overload.py_kernels[key] = _TO_SIZES[overload]
        overload._dispatch_cache.clear()
    try:
        yield
    finally:
        for overload, kernels in saved.items():
            overload.py_kernels.clear()
            overload.py_kernels.update(kernels)
            overload._dispatch_cache.clear()


def _axes(call: Call, x: te.Tensor, scales: Any) -> Iterator[tuple[int, Any, Any, Any]]:
    """Yields each spatial axis with its old extent, its new extent and its scale.

    The last axis is the only one that needs gathers, so it is resized first, while there are few
    rows.
    """
    for axis in reversed(range(2, x.ndim)):
        scale = scales[axis - 2] if axis - 2 < len(scales) else None
        if not isinstance(scale, int | float | None):
            refuse("a scale that varies")
        yield axis, shape_of(x)[axis], call.shape[axis], scale if scale and scale > 0 else None


def _step(old: Any, size: Any, scale: float | None, dtype: str) -> Any:
    """The distance between two output pixels, measured in input pixels."""
    return te.const(1 / scale, dtype) if scale else te.const(old, dtype) / te.const(size, dtype)


def _resized_along(x: te.Tensor, axis: int, size: Any, formula: Callable[[Any, Any], Any]) -> Any:
    """Resizes one axis.

    `formula` takes an output index, and a function that reads the input at an index, which it
    clamps to the edges.
    """
    last = shape_of(x)[axis] - 1

    def element(*i: Any) -> Any:
        return formula(i[axis], lambda at: x(*replaced(i, axis, te.max(te.min(at, last), 0))))

    return te.compute(replaced(shape_of(x), axis, size), element, "resize")


def _uses_channels_last_kernel(call: Call) -> Any:
    """Whether eager mode picks its kernel for channels-last tensors, which it also uses for small
    images."""
    x = call.examples[0]
    if x.ndim == 3:
        return False
    has_vectors = suggest_memory_format(x) != torch.contiguous_format and call.shape[1] > 3
    return te.any(has_vectors, x.ndim == 4 and call.shape[2] + call.shape[3] <= 128)


def _nearest_source(call: Call, old: Any, size: Any, scale: float | None) -> Callable[..., Any]:
    is_exact = "exact" in call.kind
    # With a power of two, the float arithmetic is exact, so faster integer division gives the same
    # pixel.
    for factor in (1, 2, 4, 8, 16):
        if scale in (None, factor) and equal_const_int(size - old * factor, 0):
            return lambda i, pixel: pixel(i // factor)

    def formula(i: Any, pixel: Any) -> Any:
        def position(dtype: str) -> Any:
            centre = i.astype(dtype) + (0.5 if is_exact else 0)
            return (centre * _step(old, size, scale, dtype)).astype("float32").astype("int64")

        # The channels-last kernel computes in float32 only, and ignores the scale if the extent is
        # kept or doubled.
        channels_last = position("float32")
        for factor in () if is_exact else (1, 2):
            channels_last = te.if_then_else(size == old * factor, i // factor, channels_last)
        generic = position("float64" if call.dtype == "float64" else "float32")
        return pixel(te.if_then_else(_uses_channels_last_kernel(call), channels_last, generic))

    return formula


@converts(" ".join(_NEAREST))
def _nearest(call: Call, x: te.Tensor, output_size: Any, *scales: Any) -> Any:
    for axis, old, size, scale in _axes(call, x, scales):
        x = _resized_along(x, axis, size, _nearest_source(call, old, size, scale))
    return x


def _cubic_weights(t: Any) -> dict[int, Any]:
    """The weight of each tap, keyed by its offset.

    The polynomials are evaluated in PyTorch's order, which rounds differently from `tap_weights` in
    `topi`.
    """
    a = _CUBIC_SLOPE
    near = {d: ((a + 2) * x - (a + 3)) * x * x + 1 for d, x in ((0, t), (1, 1 - t))}
    return near | {
        d: ((a * x - 5 * a) * x + 8 * a) * x - 4 * a for d, x in ((-1, t + 1), (2, 2 - t))
    }


def _interpolation(
    is_cubic: bool, aligns: bool, old: Any, size: Any, scale: float | None, dtype: str
) -> Callable[..., Any]:
    def formula(i: Any, pixel: Any) -> Any:
        if aligns:
            place = i.astype(dtype) * _step(old - 1, te.max(size - 1, 1), None, dtype)
        else:
            place = (i.astype(dtype) + 0.5) * _step(old, size, scale, dtype) - 0.5
        if not is_cubic:
            place = te.if_then_else(size == old, i.astype(dtype), te.max(place, 0))
        first = te.min(te.floor(place).astype("int64"), old - 1)
        t = te.min(place - first.astype(dtype), 1)
        if is_cubic:
            return sum(pixel(first + d).astype(dtype) * w for d, w in _cubic_weights(t).items())
        second = te.if_then_else(size == old, first, first + 1)
        return pixel(first).astype(dtype) * (1 - t) + pixel(second).astype(dtype) * t

    return formula


@converts(" ".join(_INTERPOLATING))
def _interpolated(
    call: Call, x: te.Tensor, output_size: Any, align_corners: bool, *scales: Any
) -> Any:
    if not x.dtype._is_float:
        refuse("integers")
    is_cubic, dtype = "cubic" in call.kind, as_float(x)
    for axis, old, size, scale in _axes(call, x, scales):
        x = _resized_along(
            x, axis, size, _interpolation(is_cubic, align_corners, old, size, scale, dtype)
        )
    return x


@converts(" ".join(f"{name}.vec" for name in RESAMPLERS))
def _by_sizes_or_scales(call: Call, x: te.Tensor, output_size: Any, *rest: Any) -> Any:
    *flags, scales = rest
    return (_interpolated if flags else _nearest)(call, x, output_size, *flags, *(scales or ()))
