"""Reductions, running totals and statistics."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from tenloom import _core, error, te, topi
from tenloom._arrays import operands, views
from tenloom._arrays.broadcasting import mapped, reader, selection_of
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.operands import (
    any_array,
    array,
    as_dtype,
    checked,
    dtype_from,
    inexact,
    is_number,
    is_pytorch,
    parts_of,
    trace,
)
from tenloom._arrays.shapes import one_axis, some_axes
from tenloom._arrays.table import FUNCTIONS, by_parts, function
from tenloom.tirx._operands import as_expr, as_number
from tenloom.tirx._reduction import plain_sum
from tenloom.topi import reduction
from tenloom.topi._shapes import prod, shape_of
from tenloom.topi.scan import running


def _reduced(
    name: str,
    reducer: Any,
    term: Callable[[Any], Any],
    x: te.Tensor,
    axis: Any,
    keepdims: bool,
    where: Any = True,
) -> Any:
    """Reduces `term` of each element of `x`. A reduction along the axis of `x[mask]` becomes one
    over the whole array, with the mask as its predicate, so that nothing is gathered."""
    axes, selection = some_axes(x, axis), selection_of(x)
    shape, is_chosen = shape_of(x), None
    if where is not True:
        is_chosen = reader(as_dtype(where, "bool"), shape)
    elif selection and selection.axis in axes:
        kept = [1 if d in axes else n for d, n in enumerate(shape)]
        x, is_chosen, extra_axes = selection.whole, selection.holds, selection.mask.ndim - 1
        axes = [d + extra_axes if d > selection.axis else d for d in axes]
        axes += range(selection.axis + 1, selection.axis + 1 + extra_axes)
        if keepdims:
            total = _over(name, reducer, term, x, axes, False, is_chosen)
            return topi.reshape(total, kept)
    return _over(name, reducer, term, x, axes, keepdims, is_chosen)


def _over(
    name: str,
    reducer: Any,
    term: Any,
    x: te.Tensor,
    axes: list[int],
    keepdims: bool,
    is_chosen: Any,
) -> Any:
    def formula(point: list[Any], steps: list[Any]) -> Any:
        condition = is_chosen(point) if is_chosen else None
        if steps or is_chosen:
            return reducer(term(x(*point)), axis=steps or [te.reduce_axis((0, 1))], where=condition)
        return term(x(*point))

    # PyTorch and JAX divide the derivative of an extreme among its ties.
    tag = _core.shared_extreme_tag if reducer in (te.max, te.min) else "comm_reduce"
    return reduction.reduced(name, shape_of(x), axes, keepdims, formula, tag)


def _count(x: te.Tensor, axis: Any, keepdims: bool, where: Any = True) -> Any:
    """The number of terms in each result. Without `where` it is typed as a Python number."""
    axes, selection = some_axes(x, axis), selection_of(x)
    if where is not True:
        return _reduced(
            "count", plain_sum, lambda _: te.const(1, "int64"), x, axis, keepdims, where
        )
    extents = list(shape_of(x))
    if selection:
        extents[selection.axis] = topi.sum(selection.mask)()
    count = prod(te.const(extents[d], "int64") for d in axes)
    return as_number(as_expr(count))


def _total_dtype(x: te.Tensor, dtype: Any) -> str:
    if dtype is not None:
        return dtype_from(dtype)
    return x.dtype if x.dtype._is_float else trace().promotion.total(x.dtype)


@function("sum")
def _sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    def total(x: te.Tensor, wanted: Any) -> Any:
        total_dtype = _total_dtype(x, wanted)
        return _reduced("sum", plain_sum, lambda e: e.astype(total_dtype), x, axis, keepdims, where)

    x = any_array(a)
    is_complex = isinstance(x, Complex) or (dtype is not None and "complex" in dtype_from(dtype))
    result = by_parts(total)(as_dtype(x, dtype), None) if is_complex else total(x, dtype)
    return result if initial is None else result + as_dtype(initial, result.dtype)


@function("prod")
def _prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    total_dtype = _total_dtype(x := array(a), dtype)
    result = _reduced(
        "prod", reduction.multiplied, lambda e: e.astype(total_dtype), x, axis, keepdims, where
    )
    return result if initial is None else result * as_dtype(initial, total_dtype)


def _extreme(name: str, reducer: Any) -> Callable[..., Any]:
    def extreme(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        x = array(a)
        result = _reduced(name, reducer, operator.pos, x, axis, keepdims, where)
        if initial is not None:
            return reducer(result, as_dtype(initial, x.dtype))
        if where is not True:
            raise error.ValueError(f"{name} has no identity, so `where` needs an `initial`")
        return checked(result, _count(x, axis, False) > 0, f"{name} of no elements")

    return extreme


def _logical(name: str, reducer: Any) -> Callable[..., Any]:
    def logical(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
        return _reduced(name, reducer, operator.pos, as_dtype(a, "bool"), axis, keepdims, where)

    return logical


function("max", "amax")(_extreme("max", te.max))
function("min", "amin")(_extreme("min", te.min))
function("all")(_logical("all", reduction.conjunction))
function("any")(_logical("any", reduction.disjunction))


@function()
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    high, low = (FUNCTIONS[name](a, axis, keepdims=keepdims) for name in ("max", "min"))
    return high - low


@function()
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _sum(as_dtype(a, "bool"), axis, int, keepdims=keepdims)


def _position(name: str) -> Callable[..., Any]:
    def position(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        x = array(a)
        return getattr(topi, name)(x, None if axis is None else one_axis(x, axis), keepdims)

    return position


function("argmax")(_position("argmax"))
function("argmin")(_position("argmin"))


def _squared_magnitudes(x: Any) -> Any:
    return functools.reduce(operator.add, (part * part for part in parts_of(x)))


def _root(total: Any, order: Any) -> Any:
    """The root that ends a norm. PyTorch gives it the derivative 0 at 0, and not infinity."""

    def root(x: Any) -> Any:
        value = te.sqrt(x) if order == 2 else x ** (1 / order)
        return te.if_then_else(x == 0, 0, value) if is_pytorch() and order > 0 else value

    return mapped("root", root, total)


def _divided_by_count(total: Any, count: Any) -> Any:
    return total / (count if is_number(count) else as_dtype(count, total.real.dtype))


@function()
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    x = inexact(a if dtype is None else as_dtype(a, dtype))
    total = _sum(x, axis, keepdims=keepdims, where=where)
    return as_dtype(_divided_by_count(total, _count(parts_of(x)[0], axis, keepdims, where)), dtype)


@function()
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: Any = None,
) -> Any:
    x = inexact(a if dtype is None else as_dtype(a, dtype))
    reduces_all = len(some_axes(x, axis)) == x.ndim
    deviations = x - mean(x, axis, keepdims=not reduces_all, where=where)
    squares = _squared_magnitudes(deviations)
    count = _count(parts_of(x)[0], axis, keepdims, where)
    degrees_of_freedom = count - (ddof if correction is None else correction)
    total = _sum(squares, axis, keepdims=keepdims, where=where)
    return _divided_by_count(total, te.max(degrees_of_freedom, 0))


@function()
@functools.wraps(var, assigned=())
def std(*args: Any, **kwargs: Any) -> Any:
    return _root(var(*args, **kwargs), 2)


@function()
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = inexact(a), any_array(weights)
    if w.ndim != x.ndim:
        w = w[(..., *[None] * (x.ndim - 1 - one_axis(x, axis)))]
    w = FUNCTIONS["broadcast_to"](w, x.shape)
    total = _sum(x * w, axis, keepdims=keepdims)
    return total / _sum(as_dtype(w, (x * w).dtype), axis, keepdims=keepdims)


def _skipping_nan(name: str) -> None:
    @function(f"nan{name}")
    def skipping(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        x = array(a)
        if not x.dtype._is_float:
            return FUNCTIONS[name](x, axis, keepdims=keepdims, **options)
        is_kept = ~te.isnan(x)
        if name not in ("max", "min"):
            return FUNCTIONS[name](x, axis, keepdims=keepdims, where=is_kept, **options)
        filled = FUNCTIONS["where"](is_kept, x, -math.inf if name == "max" else math.inf)
        result = FUNCTIONS[name](filled, axis, keepdims=keepdims, **options)
        return FUNCTIONS["where"](
            FUNCTIONS["any"](is_kept, axis, keepdims=keepdims), result, math.nan
        )


for _name in ["sum", "prod", "mean", "var", "std", "max", "min"]:
    _skipping_nan(_name)


def _cumulative(name: str, reducer: Any) -> None:
    @function(f"cum{name}", f"cumulative_{name}")
    def cumulative(
        a: Any, axis: Any = None, dtype: Any = None, *, include_initial: bool = False
    ) -> Any:
        def total(x: te.Tensor) -> Any:
            x, d = (views.flat(x), 0) if axis is None else (x, one_axis(x, axis))
            if dtype is None and not x.dtype._is_float:
                x = as_dtype(x, trace().promotion.running_total(x.dtype))
            return running(f"cum{name}", reducer, x, d, include_initial, include_initial)

        x = as_dtype(a, dtype)
        return by_parts(total)(x) if name == "sum" else total(array(x))


_cumulative("sum", plain_sum)
_cumulative("prod", reduction.multiplied)


@function()
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return FUNCTIONS["all"](FUNCTIONS["isclose"](a, b, rtol, atol, equal_nan))


@function()
def array_equal(a1: Any, a2: Any) -> Any:
    first, second = operands.shape(a1), operands.shape(a2)
    if len(first) != len(second) or any(
        trace().decide(m == n) is False for m, n in zip(first, second, strict=True)
    ):
        return False
    return FUNCTIONS["all"](FUNCTIONS["equal"](a1, a2))


@function("linalg.vector_norm")
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    values = inexact(x)
    if ord == 2:
        return _root(_sum(_squared_magnitudes(values), axis, keepdims=keepdims), 2)
    magnitudes = abs(values)
    if ord in (math.inf, -math.inf):
        start = {"initial": 0} if ord > 0 else {}
        return FUNCTIONS["max" if ord > 0 else "min"](magnitudes, axis, keepdims=keepdims, **start)
    total = _sum(
        (magnitudes != 0).astype(magnitudes.dtype) if ord == 0 else magnitudes**ord,
        axis,
        keepdims=keepdims,
    )
    return total if ord in (0, 1) else _root(total, ord)


@function("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = some_axes(x, axis)
    if ord is None or (len(axes), ord) == (2, "fro"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise error.NotImplementedError(f"it has no norm {ord!r} over {len(axes)} axes")
    # The 1-norm of a matrix sums each column, and the infinity norm each row.
    row_axis, column_axis = axes
    sums = _sum(abs(inexact(x)), row_axis if abs(ord) == 1 else column_axis, keepdims=True)
    return FUNCTIONS["max" if ord > 0 else "min"](sums, axes, keepdims=keepdims)
