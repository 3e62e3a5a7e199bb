"""Differences, integrals and interpolation of sampled functions."""

from __future__ import annotations

from typing import Any

from tenloom import error, te
from tenloom._arrays import operands
from tenloom._arrays.operands import any_array, array, as_dtype, checked, fixed_integer, inexact
from tenloom._arrays.shapes import along, moveaxis, one_axis, some_axes
from tenloom._arrays.table import FUNCTIONS, by_parts, function
from tenloom.topi._shapes import replaced


@function()
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    x, d, count = any_array(a), one_axis(a, axis), fixed_integer(n)
    if count < 0:
        raise error.ValueError(f"diff: the order cannot be negative, got {count}")
    if count and (prepend is not None or append is not None):
        edge = replaced(operands.shape(x), d, 1)
        pieces = [
            piece if operands.shape(piece) else FUNCTIONS["broadcast_to"](piece, edge)
            for piece in (prepend, x, append)
            if piece is not None
        ]
        x = FUNCTIONS["concatenate"](pieces, d)
    for _ in range(count):
        later, earlier = x[along(d, slice(1, None))], x[along(d, slice(-1))]
        x = later ^ earlier if x.dtype == "bool" else later - earlier
    return x


def _parabola_slope(f: Any, left: Any, right: Any, at: Any) -> Any:
    """The slope of the parabola through the three samples `f`, at the offset `at` from the middle
    one. `left` and `right` are the spacings between the samples."""
    before, after = (f[1] - f[0]) / left, (f[2] - f[1]) / right
    return (before * (right - 2 * at) + after * (left + 2 * at)) / (left + right)


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """The finite differences of `f` along its last axis: central inside, and one-sided at the
    ends."""
    f = checked(f, f.shape[-1] > edge_order, "gradient: the array is too short for its edge_order")
    if operands.shape(spacing):
        gaps = diff(inexact(spacing))
        inner = _parabola_slope([f[..., :-2], f[..., 1:-1], f[..., 2:]], gaps[:-1], gaps[1:], 0)
    else:
        gaps = [spacing] * 2
        inner = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    if edge_order == 1:
        first, last = diff(f[..., :2]) / gaps[0], diff(f[..., -2:]) / gaps[-1]
    else:
        first = _parabola_slope([f[..., i, None] for i in (0, 1, 2)], gaps[0], gaps[1], -gaps[0])
        last = _parabola_slope(
            [f[..., i, None] for i in (-3, -2, -1)], gaps[-2], gaps[-1], gaps[-1]
        )
    return FUNCTIONS["concatenate"]([first, inner, last], -1, dtype=f.dtype)


@function()
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes, spacings = some_axes(f, axis), list(varargs or [1.0])
    if len(spacings) == 1 and not operands.shape(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise error.ValueError("gradient: expected a spacing for each axis, and an order of 1 or 2")
    results = [
        moveaxis(by_parts(_slopes)(moveaxis(inexact(f), d, -1), spacing, edge_order), -1, d)
        for d, spacing in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(results) == 1 else tuple(results)


@function()
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = moveaxis(y, axis, -1)
    if x is not None:
        dx = diff(x if len(operands.shape(x)) == 1 else moveaxis(x, axis, -1))
    return FUNCTIONS["sum"](dx * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)


@function()
def polyval(p: Any, x: Any) -> Any:
    result = FUNCTIONS["zeros_like"](x)
    for coefficient in any_array(p):
        result = result * x + coefficient
    return result


@function()
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    at, knots, values = (array(as_dtype(v, float)) for v in (x, xp, fp))
    if knots.ndim != 1 or values.ndim != 1:
        raise error.ValueError("interp: expected vectors as xp and fp")
    (count,) = operands.shape(knots)
    values = checked(
        values,
        (count == values.shape[0]) & (count > 0),
        "fp and xp are not of one length, or are empty",
    )
    where, clip = FUNCTIONS["where"], FUNCTIONS["clip"]
    passed = FUNCTIONS["searchsorted"](knots, at, side="right")
    low, high = clip(passed - 1, 0, count - 1), clip(passed, 0, count - 1)
    # A knot's own value does not depend on its neighbours, which may be infinite.
    is_between = (high > low) & ~at.equal(knots[low])
    slope = (values[high] - values[low]) / where(is_between, knots[high] - knots[low], 1)
    result = where(is_between, slope * (at - knots[low]) + values[low], values[low])
    result = result if left is None else where(at < knots[0], left, result)
    result = result if right is None else where(at > knots[-1], right, result)
    return where(te.isnan(at), at, result)
