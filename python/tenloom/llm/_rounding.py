"""Quantizes floats to a few bits, in blocks that have a scale each.

Quantization is a formula too. For weights, the compiler evaluates it as they load, and keeps only
the integers and the scales. Each use gets its own formula that dequantizes those, so that the
compiler can inline it into that use.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import te, topi

BLOCK = 32
# For each quantized type: its bits, and whether a block stores its minimum beside its scale.
GRIDS = {
    "q8_0": (8, False),
    "q4_0": (4, False),
    "q4_1": (4, True),
    "q5_0": (5, False),
    "q5_1": (5, True),
}


def _over_blocks(reducer: Any, x: te.Tensor, value: Callable[[Any], Any], name: str) -> Any:
    k = te.reduce_axis((0, BLOCK), "k")
    shape = x.shape[0], x.shape[1] // BLOCK
    return te.compute(shape, lambda i, b: reducer(value(x[i, b * BLOCK + k]), axis=k), name)


def _integers(x: te.Tensor, integer: Callable[[Any, Any, Any], Any], dtype: str) -> Any:
    """Quantizes `x` by `integer(element, row, block)`. Gives a reader of (row, column)."""

    def element(i: Any, b: Any, j: Any) -> Any:
        return integer(x[i, b * BLOCK + j], i, b).astype("int32").astype(dtype)

    blocks = te.compute((x.shape[0], x.shape[1] // BLOCK, BLOCK), element, "integers")
    return lambda i, j: blocks[i, j // BLOCK, j % BLOCK]


def in_int8(x: te.Tensor) -> Callable[[], Any]:
    """Quantizes a product's input to int8, so that each block's largest magnitude becomes 127.

    Gives a function that makes a new dequantizing formula at each call.
    """
    largest = _over_blocks(te.max, x, te.abs, "largest")
    scales = te.compute(largest.shape, lambda i, b: largest[i, b] / 127, "scales")
    # The divisor is clamped, since a tiny one has an infinite inverse. A NaN stays in the scale.
    integers = _integers(
        x, lambda v, i, b: te.nearbyint(v * (127 / te.max(largest[i, b], 1e-30))), "int8"
    )
    return lambda: te.compute(
        x.shape, lambda i, j: scales[i, j // BLOCK] * integers(i, j).astype("float32"), "rounded"
    )


def on_grid(w: te.Tensor, kind: str) -> Callable[[], Any]:
    """Quantizes weights to the values that GGUF's type `kind` would hold.

    Gives a function that makes a new dequantizing formula at each call.
    """
    bits, has_minimum = GRIDS[kind]
    top = 2**bits - 1
    zero = 0 if has_minimum else 2 ** (bits - 1)
    high = _over_blocks(te.max, w, lambda v: v, "high")
    low = _over_blocks(te.min, w, lambda v: v, "low")

    def step(i: Any, b: Any) -> Any:
        if has_minimum:
            return (high[i, b] - low[i, b]) / top
        if bits == 8:
            return te.max(high[i, b], -low[i, b]) / (zero - 1)
        # The element of the largest magnitude maps to `-zero`, the longer end of the signed range.
        return te.if_then_else(high[i, b] > -low[i, b], high[i, b], low[i, b]) / -zero

    def integer(v: Any, i: Any, b: Any) -> Any:
        inverse = te.if_then_else(step(i, b) == 0, 0.0, 1 / step(i, b))
        steps = (v - low[i, b] if has_minimum else v) * inverse
        nearest = te.round(steps) + zero if bits == 8 else steps + (zero + 0.5)
        return te.max(te.min(nearest, top), 0)

    integers = _integers(w, integer, "uint8")
    scales = te.compute(high.shape, lambda i, b: step(i, b).astype("float16"), "scales")
    minimum = topi.cast(low, "float16")

    def element(i: Any, j: Any) -> Any:
        level = ((integers(i, j).astype("int32") & top) - zero).astype("float32")
        value = scales[i, j // BLOCK].astype("float32") * level
        return value + minimum[i, j // BLOCK].astype("float32") if has_minimum else value

    return lambda: te.compute(w.shape, element, "weights")
