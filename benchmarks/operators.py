"""Operators as bare formulas, each beside PyTorch's and NumPy's way to compute it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import halide_pipelines
import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    name: str
    shapes: list[Shape]
    # Takes the module `te`, and a placeholder for each input.
    formula: Callable[..., Any]
    # Takes the module `torch`, and the inputs.
    with_torch: Callable[..., Any]
    with_numpy: Callable[..., Any] | None = None
    flops: float = 0
    dtype: str = "float32"
    # Makes the inputs. By default they are random numbers of `dtype` between -1 and 1.
    inputs: Callable[[], list[Any]] | None = None
    # More peers. Each takes the inputs as NumPy's arrays, and returns a call.
    peers: dict[str, Callable[..., Callable[[], Any]]] = field(default_factory=dict)
    # False if PyTorch has no comparable operator, and `with_torch` is only the reference.
    races_torch: bool = True

    def function(self, te: Any) -> Any:
        dtypes = [x.dtype.name for x in self.inputs()] if self.inputs else []
        inputs = [
            te.placeholder(shape, dtypes[i] if dtypes else self.dtype, f"x{i}")
            for i, shape in enumerate(self.shapes)
        ]
        return te.create_prim_func([*inputs, self.formula(te, *inputs)])


def _gelu(te: Any, x: Any) -> Any:
    return x * 0.5 * (1.0 + te.erf(x * math.sqrt(0.5)))


def over_last(te: Any, reducer: Any, shape: Any, value: Callable[..., Any], name: str) -> Any:
    """Reduces `value` over the last axis of `shape`."""
    k = te.reduce_axis((0, shape[-1]), "k")
    return te.compute(shape[:-1], lambda *i: reducer(value(*i, k), axis=k), name)


def _softmax(te: Any, x: Any) -> Any:
    largest = over_last(te, te.max, x.shape, x, "largest")
    powers = te.compute(x.shape, lambda *i: te.exp(x(*i) - largest(*i[:-1])), "powers")
    total = over_last(te, te.sum, x.shape, powers, "total")
    return te.compute(x.shape, lambda *i: powers(*i) / total(*i[:-1]), "softmax")


def matmul(m: int, n: int, depth: int, dtype: str = "float32") -> Operator:
    def formula(te: Any, a: Any, b: Any) -> Any:
        return over_last(te, te.sum, (m, n, depth), lambda i, j, k: a[i, k] * b[k, j], "C")

    size = m if m == n == depth else f"{m}x{n}x{depth}"
    return Operator(
        f"matmul {size} {dtype}",
        [(m, depth), (depth, n)],
        formula,
        lambda t, a, b: a @ b,
        np.matmul,
        2 * m * n * depth,
        dtype,
    )


def transposed_matmul(m: int, n: int, depth: int) -> Operator:
    def formula(te: Any, a: Any, b: Any) -> Any:
        return over_last(te, te.sum, (m, n, depth), lambda i, j, k: a[i, k] * b[j, k], "C")

    return Operator(
        f"matmul {m}x{n}x{depth} transposed",
        [(m, depth), (n, depth)],
        formula,
        lambda t, a, b: a @ b.T,
        lambda a, b: a @ b.T,
        2 * m * n * depth,
    )


def batched(count: int, m: int, n: int, depth: int) -> Operator:
    def formula(te: Any, a: Any, b: Any) -> Any:
        return over_last(
            te, te.sum, (count, m, n, depth), lambda h, i, j, k: a[h, i, k] * b[h, k, j], "C"
        )

    shapes = [(count, m, depth), (count, depth, n)]
    return Operator(
        f"batched {count}x{m}x{n}x{depth}",
        shapes,
        formula,
        lambda t, a, b: a @ b,
        np.matmul,
        2 * count * m * n * depth,
    )


def dense(m: int, n: int, depth: int) -> Operator:
    def formula(te: Any, x: Any, w: Any, bias: Any) -> Any:
        y = over_last(te, te.sum, (m, n, depth), lambda i, j, k: x[i, k] * w[j, k], "dense")
        return te.compute((m, n), lambda i, j: _gelu(te, y[i, j] + bias[j]), "gelu")

    def with_torch(t: Any, *inputs: Any) -> Any:
        return t.nn.functional.gelu(t.nn.functional.linear(*inputs))

    return Operator(
        f"dense {m}x{n}x{depth}, bias, GELU",
        [(m, depth), (n, depth), (n,)],
        formula,
        with_torch,
        None,
        2 * m * n * depth,
    )


def convolution(
    channels: int,
    filters: int,
    size: int,
    window: int,
    stride: int = 1,
    is_depthwise: bool = False,
    batch: int = 1,
    dilation: int = 1,
) -> Operator:
    pad = window // 2 * dilation
    out = (size - 1) // stride + 1
    depth = 1 if is_depthwise else channels

    def formula(te: Any, x: Any, w: Any) -> Any:
        def padded(n: Any, c: Any, i: Any, j: Any) -> Any:
            is_inside = te.all(i >= pad, i < size + pad, j >= pad, j < size + pad)
            return te.if_then_else(is_inside, x[n, c, i - pad, j - pad], te.const(0, x.dtype))

        image = (
            te.compute((batch, channels, size + 2 * pad, size + 2 * pad), padded, "padded")
            if pad
            else x
        )
        c, r, s = (
            te.reduce_axis((0, extent), name)
            for extent, name in zip((depth, window, window), "crs", strict=True)
        )
        return te.compute(
            (batch, filters, out, out),
            lambda n, o, i, j: te.sum(
                image[
                    n,
                    o if is_depthwise else c,
                    i * stride + r * dilation,
                    j * stride + s * dilation,
                ]
                * w[o, c, r, s],
                axis=[c, r, s],
            ),
            "conv",
        )

    kind = (
        f"depthwise {window}x{window}, {channels}"
        if is_depthwise
        else f"conv {window}x{window}, {channels} to {filters}"
    )
    options = {"stride": stride, "batch": batch, "dilation": dilation}
    return Operator(
        f"{kind} at {size}x{size}" + "".join(f", {k} {n}" for k, n in options.items() if n > 1),
        [(batch, channels, size, size), (filters, depth, window, window)],
        formula,
        lambda t, x, w: t.conv2d(x, w, None, stride, pad, dilation, channels // depth),
        flops=2 * batch * filters * depth * (window * out) ** 2,
    )


def attention(heads: int, length: int, width: int, is_causal: bool = False) -> Operator:
    def formula(te: Any, q: Any, k: Any, v: Any) -> Any:
        scores = over_last(
            te,
            te.sum,
            (1, heads, length, length, width),
            lambda n, h, i, j, d: q[n, h, i, d] * k[n, h, j, d],
            "scores",
        )

        def scaled(n: Any, h: Any, i: Any, j: Any) -> Any:
            score = scores[n, h, i, j] * width**-0.5
            return te.if_then_else(j <= i, score, -math.inf) if is_causal else score

        weights = _softmax(te, te.compute(scores.shape, scaled, "scaled"))
        return over_last(
            te,
            te.sum,
            (*q.shape, length),
            lambda n, h, i, d, j: weights[n, h, i, j].astype(v.dtype) * v[n, h, j, d],
            "attention",
        )

    return Operator(
        f"{'causal ' if is_causal else ''}attention {heads}x{length}x{width}",
        [(1, heads, length, width)] * 3,
        formula,
        lambda t, *inputs: t.nn.functional.scaled_dot_product_attention(
            *inputs, is_causal=is_causal
        ),
        flops=(2 if is_causal else 4) * heads * length**2 * width,
    )


def add(n: int) -> Operator:
    return Operator(
        f"add {n}",
        [(n,), (n,)],
        lambda te, a, b: te.compute((n,), lambda i: a[i] + b[i]),
        lambda t, a, b: a + b,
        np.add,
    )


def gelu(n: int) -> Operator:
    return Operator(
        f"GELU {n}",
        [(n,)],
        lambda te, x: te.compute((n,), lambda i: _gelu(te, x[i])),
        lambda t, x: t.nn.functional.gelu(x),
    )


def softmax(rows: int, n: int) -> Operator:
    return Operator(f"softmax {rows}x{n}", [(rows, n)], _softmax, lambda t, x: x.softmax(-1))


def layer_norm(rows: int, n: int) -> Operator:
    def formula(te: Any, x: Any, scale: Any, shift: Any) -> Any:
        total = over_last(te, te.sum, x.shape, x, "total")
        mean = te.compute((rows,), lambda i: total[i] / n, "mean")
        centred = te.compute(x.shape, lambda i, j: x[i, j] - mean[i], "centred")
        squares = over_last(te, te.sum, x.shape, lambda *i: centred(*i) * centred(*i), "squares")
        factor = te.compute((rows,), lambda i: te.rsqrt(squares[i] / n + 1e-5), "factor")
        return te.compute(
            x.shape, lambda i, j: centred[i, j] * factor[i] * scale[j] + shift[j], "norm"
        )

    return Operator(
        f"layer norm {rows}x{n}",
        [(rows, n), (n,), (n,)],
        formula,
        lambda t, x, *rest: t.layer_norm(x, (n,), *rest),
    )


def sums(rows: int, n: int, axis: int) -> Operator:
    def formula(te: Any, x: Any) -> Any:
        return over_last(
            te,
            te.sum,
            (rows, n) if axis else (n, rows),
            x if axis else lambda j, k: x[k, j],
            "sums",
        )

    return Operator(
        f"{'row' if axis else 'column'} sums {rows}x{n}",
        [(rows, n)],
        formula,
        lambda t, x: x.sum(axis),
        lambda x: x.sum(axis),
    )


def transpose(rows: int, n: int) -> Operator:
    return Operator(
        f"transpose {rows}x{n}",
        [(rows, n)],
        lambda te, x: te.compute((n, rows), lambda i, j: x[j, i]),
        lambda t, x: x.T.contiguous(),
        lambda x: x.T.copy(),
    )


def blur(rows: int, n: int) -> Operator:
    def formula(te: Any, x: Any) -> Any:
        across = te.compute(
            (rows, n - 2), lambda i, j: (x[i, j] + x[i, j + 1] + x[i, j + 2]) / 3, "across"
        )
        return te.compute(
            (rows - 2, n - 2),
            lambda i, j: (across[i, j] + across[i + 1, j] + across[i + 2, j]) / 3,
            "down",
        )

    def with_slices(x: Any) -> Any:
        across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
        return (across[:-2] + across[1:-1] + across[2:]) / 3

    return Operator(
        f"blur {rows}x{n}", [(rows, n)], formula, lambda t, x: with_slices(x), with_slices
    )


def min_plus(n: int) -> Operator:
    return Operator(
        f"min-plus {n}",
        [(n, n), (n, n)],
        lambda te, a, b: over_last(te, te.min, (n, n, n), lambda i, j, k: a[i, k] + b[k, j], "C"),
        lambda t, a, b: (a[:, :, None] + b).amin(1),
        flops=2 * n**3,
        peers={"halide": halide_pipelines.min_plus},
    )


def l1_distance(m: int, n: int, depth: int) -> Operator:
    return Operator(
        f"L1 distance {m}x{n}x{depth}",
        [(m, depth), (n, depth)],
        lambda te, a, b: over_last(
            te, te.sum, (m, n, depth), lambda i, j, k: te.abs(a[i, k] - b[j, k]), "C"
        ),
        lambda t, a, b: (
            (a[:, None] - b).abs().sum(-1) if t.compiler.is_compiling() else t.cdist(a, b, 1)
        ),
        flops=3 * m * n * depth,
        peers={"halide": halide_pipelines.l1_distance},
    )


GROUPS = {
    "library": [
        *(matmul(n, n, n) for n in (137, 512, 1024)),
        matmul(1024, 1024, 1024, "float64"),
        transposed_matmul(1, 4096, 4096),
        batched(12, 128, 128, 64),
        dense(128, 3072, 768),
        convolution(3, 64, 128, 3),
        convolution(64, 64, 56, 3),
        convolution(256, 1024, 14, 1),
        convolution(128, 128, 56, 3, is_depthwise=True),
        attention(12, 512, 64),
    ],
    "memory": [
        add(2**20),
        gelu(2**20),
        softmax(2048, 1024),
        layer_norm(2048, 768),
        sums(2048, 2048, 1),
        sums(2048, 2048, 0),
        transpose(2048, 2048),
        blur(2048, 2048),
    ],
    "custom": [min_plus(384), l1_distance(1024, 1024, 64)],
}


def at_random(count: int, seed: int = 0) -> Iterator[Operator]:
    """Yields operators of every family in turn, with log-uniformly distributed extents."""
    rng = np.random.default_rng(seed)

    def n(low: int, high: int) -> int:
        return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))

    def depthwise(channels: int) -> Operator:
        return convolution(channels, channels, n(7, 112), 1 + 2 * n(1, 2), n(1, 2), True)

    families: list[Callable[[], Operator]] = [
        lambda: matmul(n(1, 1500), n(1, 1500), n(4, 1500)),
        lambda: transposed_matmul(n(1, 1500), n(1, 1500), n(4, 1500)),
        lambda: batched(n(2, 100), n(2, 200), n(2, 200), n(4, 200)),
        lambda: dense(n(1, 500), n(16, 3000), n(16, 2000)),
        lambda: convolution(n(3, 256), n(8, 256), n(7, 80), 2 * n(1, 3) - 1, n(1, 2)),
        lambda: convolution(n(16, 512), n(16, 512), n(7, 28), 2 * n(1, 2) - 1, n(1, 2)),
        lambda: depthwise(n(8, 512)),
        lambda: attention(n(1, 16), n(16, 800), n(16, 128)),
        lambda: softmax(n(16, 20000), n(4, 2000)),
        lambda: layer_norm(n(16, 20000), n(4, 2000)),
        lambda: sums(n(4, 8000), n(4, 4000), n(1, 2) - 1),
        lambda: transpose(n(4, 4000), n(4, 4000)),
        lambda: blur(n(8, 3000), n(8, 3000)),
    ]
    for i in range(count):
        yield families[i % len(families)]()
