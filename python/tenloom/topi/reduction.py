"""Reductions: `(data, axis=None, keepdims=False)`, over one axis, several or all."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.tirx._operands import as_expr, as_number, jit_rules
from tenloom.topi._shapes import (
    Extent,
    as_float,
    axes_of,
    equal_const_int,
    fractional_dtype,
    get_const_tuple,
    is_known,
    larger,
    ravel_index,
    shape_of,
)
from tenloom.topi.broadcast import elementwise
from tenloom.topi.math import cast
from tenloom.topi.transform import reshape

__all__ = ["all", "any", "argmax", "argmin", "collapse_sum", "max", "mean", "min", "prod", "sum"]


def reduced(
    name: str,
    shape: Sequence[Extent],
    axis: Any,
    keepdims: bool,
    formula: Callable[[list[Any], list[Any]], Any],
    tag: str = "comm_reduce",
) -> Any:
    """Builds a reduction over `axis`. `formula` takes a full point of `shape`, and the reduction
    axes among its indices."""
    axes = sorted(axes_of(name, axis, len(shape)))
    steps = {d: te.reduce_axis((0, shape[d]), f"k{d}") for d in axes}
    kept = [d for d in range(len(shape)) if keepdims or d not in steps]

    def element(*indices: Any) -> Any:
        at = dict(zip(kept, indices, strict=True)) | steps
        return formula([at[d] for d in range(len(shape))], list(steps.values()))

    return te.compute([1 if d in steps else shape[d] for d in kept], element, name, tag)


def _total_dtype(data: te.Tensor) -> str | None:
    rules = jit_rules.get()
    return rules.promotion.total(data.dtype) if rules and not data.dtype._is_float else None


def _reduction_by(
    name: str, reducer: Any, dtype_of: Callable[[te.Tensor], str | None] = lambda data: None
) -> Callable[..., Any]:
    def function(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> Any:
        def formula(point: list[Any], steps: list[Any]) -> Any:
            dtype = dtype_of(data)
            value = data(*point).astype(dtype) if dtype else data(*point)
            return reducer(value, axis=steps) if steps else value

        return reduced(
            f"{data.name}_red" if shape_of(data) else name, shape_of(data), axis, keepdims, formula
        )

    function.__name__ = function.__qualname__ = name
    return function


sum = _reduction_by("sum", te.sum, _total_dtype)
max = _reduction_by("max", te.max)
min = _reduction_by("min", te.min)
multiplied = te.comm_reducer(operator.mul, lambda dtype: 1, "prod")
prod = _reduction_by("prod", multiplied, _total_dtype)
conjunction = te.comm_reducer(operator.and_, lambda dtype: True, "all")
all = _reduction_by("all", conjunction, lambda data: "bool")
disjunction = te.comm_reducer(operator.or_, lambda dtype: False, "any")
any = _reduction_by("any", disjunction, lambda data: "bool")


def mean(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    """The mean of integers or bools is a float32, or under `jit` has the dtype that `/` gives."""
    shape, rules = shape_of(data), jit_rules.get()
    count = math.prod(te.const(shape[d], "int64") for d in axes_of("mean", axis, len(shape)))
    if rules and data.dtype._is_float:
        return elementwise(
            "mean", operator.truediv, sum(data, axis, keepdims), as_number(as_expr(count))
        )
    wide = as_float(data)
    dtype = fractional_dtype(data) if rules or data.dtype._is_float else wide
    total = _reduction_by("mean", te.sum, lambda data: wide)(data, axis, keepdims)
    return elementwise("mean", lambda v: (v / te.const(count, wide)).astype(dtype), total)


def _arg_reduction(name: str, extreme: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        data: te.Tensor,
        axis: Any = None,
        keepdims: bool = False,
        select_last_index: bool = False,
        *,
        dtype: Any = None,
    ) -> Any:
        """Returns the row-major position over all the reduced axes. A NaN counts as the extreme.
        The dtype is by default int32, or under `jit` the library's default integer."""
        # Two plain reductions vectorize, whereas one over (value, index) pairs would not.
        best, shape = extreme(data, axis, True), shape_of(data)
        axes = sorted(axes_of(name, axis, len(shape)))
        if [d for d in axes if equal_const_int(shape[d], 0)]:
            raise error.ValueError(f"{name}: an axis of the shape {shape} is empty")
        # Positions are int32 where they fit, so that a vector holds as many of them as of the
        # values.
        is_long = is_known(math.prod(shape[d] for d in axes) >= 2**31)
        position_dtype = dtype or ("int64" if is_long else "int32")

        def formula(point: list[Any], steps: list[Any]) -> Any:
            value = data(*point)
            is_best = te.any(
                value == best(*(0 if d in axes else i for d, i in enumerate(point))),
                te.isnan(value),
            )
            position = te.const(ravel_index(steps, [shape[d] for d in axes]), position_dtype)
            if not steps:
                return position
            if select_last_index:
                return te.max(te.if_then_else(is_best, position, -1), axis=steps)
            beyond = te.max_value(position_dtype)
            return te.min(te.if_then_else(is_best, position, beyond), axis=steps)

        # Each reduced axis gets at least one step, so that an empty one fails the bounds check.
        searched = [larger(n, 1) if d in axes else n for d, n in enumerate(shape)]
        positions = reduced(name, searched, axis, keepdims, formula)
        rules = jit_rules.get()
        wanted = rules.promotion.default_int if rules and not dtype else position_dtype
        return positions if wanted == position_dtype else cast(positions, wanted)

    function.__name__ = function.__qualname__ = name
    return function


argmax = _arg_reduction("argmax", max)
argmin = _arg_reduction("argmin", min)


def collapse_sum(data: te.Tensor, target_shape: Sequence[Extent]) -> Any:
    """Sums the axes along which `target_shape` would be broadcast to the shape of `data`."""
    padded = [1] * (data.ndim - len(target_shape)) + list(get_const_tuple(target_shape))
    return reshape(
        sum(data, [d for d, n in enumerate(padded) if equal_const_int(n, 1)], True), target_shape
    )
