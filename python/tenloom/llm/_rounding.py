"""Floats that are rounded to a few bits, in blocks with a scale each. These are formulas too: the
compiler works out those of weights as they load, and keeps only the integers and the scales. Each
use takes a formula of its own that reads those, which the compiler then works into that use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import te, topi

BLOCK = 32
# The bits of each, and whether a block has its least value beside its scale.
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
    """`integer` takes an element, its row and its block. The result takes a row and a column."""

    def element(i: Any, b: Any, j: Any) -> Any:
        return integer(x[i, b * BLOCK + j], i, b).astype("int32").astype(dtype)

    blocks = te.compute((x.shape[0], x.shape[1] // BLOCK, BLOCK), element, "integers")
    return lambda i, j: blocks[i, j // BLOCK, j % BLOCK]


def in_int8(x: te.Tensor) -> Callable[[], Any]:
    """Makes formulas for a product's input. Each block's largest magnitude becomes 127."""
    largest = _over_blocks(te.max, x, te.abs, "largest")
    scales = te.compute(largest.shape, lambda i, b: largest[i, b] / 127, "scales")
    # A tiny scale would have an infinite inverse. A NaN stays in the scale.
    integers = _integers(
        x, lambda v, i, b: te.nearbyint(v * (127 / te.max(largest[i, b], 1e-30))), "int8"
    )
    return lambda: te.compute(
        x.shape, lambda i, j: scales[i, j // BLOCK] * integers(i, j).astype("float32"), "rounded"
    )


def on_grid(w: te.Tensor, kind: str) -> Callable[[], Any]:
    """Makes formulas for the weights, with the values that GGUF's type of that name would hold."""
    bits, has_least = GRIDS[kind]
    top, zero = 2**bits - 1, 0 if has_least else 2 ** (bits - 1)
    high = _over_blocks(te.max, w, lambda v: v, "high")
    low = _over_blocks(te.min, w, lambda v: v, "low")

    def step(i: Any, b: Any) -> Any:
        if has_least:
            return (high[i, b] - low[i, b]) / top
        if bits == 8:
            return te.max(high[i, b], -low[i, b]) / (zero - 1)
        # The value of the largest magnitude gets the longer end of the range.
        return te.if_then_else(high[i, b] > -low[i, b], high[i, b], low[i, b]) / -zero

    def integer(v: Any, i: Any, b: Any) -> Any:
        inverse = te.if_then_else(step(i, b) == 0, 0.0, 1 / step(i, b))
        steps = (v - low[i, b] if has_least else v) * inverse
        nearest = te.round(steps) + zero if bits == 8 else steps + (zero + 0.5)
        return te.max(te.min(nearest, top), 0)

    integers = _integers(w, integer, "uint8")
    scales = te.compute(high.shape, lambda i, b: step(i, b).astype("float16"), "scales")
    least = topi.cast(low, "float16")

    def element(i: Any, j: Any) -> Any:
        own = ((integers(i, j).astype("int32") & top) - zero).astype("float32")
        value = scales[i, j // BLOCK].astype("float32") * own
        return value + least[i, j // BLOCK].astype("float32") if has_least else value

    return lambda: te.compute(w.shape, element, "weights")
