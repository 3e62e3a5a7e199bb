"""Functions that copy elements to new places."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import error, te, topi
from tenloom._arrays import operands, views
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.operands import (
    any_array,
    array,
    as_dtype,
    checked,
    fixed_integer,
    integer,
    listed,
    parts_of,
    promoted,
    size,
    sizes,
    trace,
    typed,
)
from tenloom._arrays.shapes import along, expand_dims, one_axis, ravel
from tenloom._arrays.table import FUNCTIONS, by_parts, function
from tenloom.topi._shapes import larger, of_shape, replaced, shape_of


@function("concatenate", "concat")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    items = [typed(x) if axis is not None else ravel(x) for x in arrays]
    if not items:
        raise error.ValueError("need at least one array to concatenate")
    items = promoted(items) if dtype is None else [as_dtype(x, dtype) for x in items]
    d, first = one_axis(items[0], 0 if axis is None else axis), operands.shape(items[0])

    def joined(parts: Any) -> Any:
        pieces = [
            of_shape("concatenate", "arrays", x, replaced(first, d, *shape_of(x)[d : d + 1]))
            for x in parts
        ]
        return topi.concatenate(pieces, d)

    results = list(map(joined, zip(*map(parts_of, items), strict=True)))
    return Complex(*results) if len(results) > 1 else results[0]


@function()
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return concatenate([expand_dims(x, axis) for x in arrays], axis, dtype=dtype)


@function()
def hstack(tup: Any) -> Any:
    arrays = list(map(FUNCTIONS["atleast_1d"], tup))
    return concatenate(arrays, int(arrays[0].ndim > 1))


function("vstack")(lambda tup: concatenate(map(FUNCTIONS["atleast_2d"], tup), 0))
function("dstack")(lambda tup: concatenate(map(FUNCTIONS["atleast_3d"], tup), 2))
function("append")(lambda arr, values, axis=None: concatenate([arr, values], axis))


@function()
def column_stack(tup: Any) -> Any:
    arrays = map(FUNCTIONS["atleast_1d"], tup)
    return concatenate([x if x.ndim > 1 else x[:, None] for x in arrays], 1)


@function()
@by_parts
def roll(a: te.Tensor, shift: Any, axis: Any = None) -> Any:
    shape, rules = shape_of(a), trace()
    if axis is None:
        return topi.reshape(roll(views.flat(a), shift, 0), shape)
    shifts, axes = listed(shift), listed(axis)
    count = max(len(shifts), len(axes))
    totals: list[Any] = [0] * len(shape)
    for amount, d in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        totals[one_axis(a, d)] += integer(amount)

    def source(i: Any, total: Any, n: Any) -> Any:
        return i if rules.decide(total == 0) else (i - total) % rules.select(n < 1, 1, n)

    return te.compute(shape, lambda *i: a(*map(source, i, totals, shape)), "roll", "injective")


@function()
@by_parts
def tile(A: te.Tensor, reps: Any) -> Any:
    return topi.tile(A, sizes(reps))


@function()
@by_parts
def repeat(a: te.Tensor, repeats: Any, axis: Any = None) -> Any:
    x, d = (views.flat(a), 0) if axis is None else (a, one_axis(a, axis))
    if not operands.shape(repeats):
        return topi.repeat(x, sizes(repeats)[0], d)
    counts = array(FUNCTIONS["broadcast_to"](as_dtype(repeats, "int64"), [shape_of(x)[d]]))
    ends = topi.cumsum(checked(counts, topi.all(counts >= 0), "repeats may not be negative"))
    places = FUNCTIONS["arange"](size(topi.sum(counts)))
    return x[along(d, FUNCTIONS["searchsorted"](ends, places, side="right"))]


def _reflected(edge: int, i: Any, n: Any, is_narrow: bool) -> Any:
    """The index that `i` mirrors to in an axis of extent `n`. With an `edge` of 1, the first and
    last elements repeat. `is_narrow` says that one reflection is enough, which saves the modulo."""
    if is_narrow:
        return te.min(te.max(i, -i - edge), 2 * n - 2 + edge - i)
    period = larger(2 * (n - 1 + edge), 1)
    return te.min(i % period, period - edge - i % period)


# For each mode of `pad`, the map from an index that may be out of bounds to the one that is read.
_SOURCES: dict[str, Callable[[Any, Any, bool], Any]] = {
    "edge": lambda i, n, is_narrow: te.max(te.min(i, n - 1), 0),
    "wrap": lambda i, n, is_narrow: i % n,
    "reflect": functools.partial(_reflected, 0),
    "symmetric": functools.partial(_reflected, 1),
}


def _for_each_side(value: Any, rank: int) -> list[list[Any]]:
    """Broadcasts an argument of `pad` to a pair (before, after) for each axis."""
    rows = [listed(row) for row in listed(value)]
    if len(operands.shape(value)) < 2:
        rows = [[row[0] for row in rows]]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise error.ValueError(f"pad: expected a number or a pair for each of {rank} axes")
    return [row * (2 // len(row)) for row in rows] * (rank // len(rows))


@function()
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    x = any_array(array)
    widths = list(map(sizes, _for_each_side(pad_width, x.ndim)))
    if mode == "constant" and operands.shape(constant_values):
        for d, values in enumerate(_for_each_side(constant_values, x.ndim)):
            extents = operands.shape(x)
            before, after = (
                FUNCTIONS["full"](replaced(extents, d, width), value, x.dtype)
                for width, value in zip(widths[d], values, strict=True)
            )
            x = concatenate([before, x, after], d)
        return x
    if mode != "constant" and mode not in _SOURCES:
        raise error.NotImplementedError(f"it has no mode {mode!r}")

    def padded(part: te.Tensor, fill: te.Tensor) -> Any:
        extents = shape_of(part)
        if mode == "constant":
            before, after = zip(*widths, strict=True)
            is_plain = isinstance(constant_values, int | float) and not isinstance(x, Complex)
            value = np.array(constant_values).astype(part.dtype).item() if is_plain else fill()
            return topi.nn.pad(part, before, after, value, "pad")

        def source(i: Any, n: Any, sides: Any) -> Any:
            if all(trace().decide(width == 0) for width in sides):
                return i
            is_narrow = all(trace().decide(width < n) for width in sides)
            return _SOURCES[mode](i - sides[0], n, is_narrow)

        shape = [n + sum(sides) for n, sides in zip(extents, widths, strict=True)]
        return te.compute(
            shape, lambda *i: part(*map(source, i, extents, widths)), "pad", "injective"
        )

    results = list(map(padded, parts_of(x), parts_of(as_dtype(constant_values, x.dtype))))
    return Complex(*results) if len(results) > 1 else results[0]


@function()
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    x, d = (ravel(a), 0) if axis is None else (any_array(a), one_axis(a, axis))
    chosen, extent = as_dtype(indices, "int64"), operands.shape(x)[d]
    if array(indices).dtype._is_float and operands.shape(indices) != (0,):
        raise error.TypeError(f"take: expected integers, got {array(indices).dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise error.ValueError(f"take: expected the mode raise, wrap or clip, got {mode!r}")
    if mode != "raise":
        chosen = chosen % extent if mode == "wrap" else FUNCTIONS["clip"](chosen, 0, extent - 1)
    return FUNCTIONS["copy"](x[along(d, chosen)])


def _places_along(arr: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    """The subscripts that take `indices` along one axis, and keep the position along the others."""
    grids = FUNCTIONS["indices"](operands.shape(arr), sparse=True)
    if len(operands.shape(indices)) != len(grids):
        raise error.ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(replaced(grids, axis, array(indices)))


@function()
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    x, d = (ravel(arr), 0) if axis is None else (any_array(arr), one_axis(arr, axis))
    return x[_places_along(x, indices, d)]


@function()
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    any_array(arr)[_places_along(arr, indices, one_axis(arr, axis))] = values


@function()
@by_parts
def diag(v: te.Tensor, k: Any = 0) -> Any:
    offset = fixed_integer(k)
    if v.ndim != 1:
        if v.ndim != 2:
            raise error.ValueError(f"diag: expected a vector or a matrix, got {shape_of(v)}")
        return FUNCTIONS["diagonal"](v, offset)
    zero = te.const(0, v.dtype)
    return te.compute(
        [shape_of(v)[0] + abs(offset)] * 2,
        lambda i, j: te.if_then_else(j - i == offset, v(i if offset >= 0 else j), zero),
        "diag",
    )
