"""Running totals: `(data, axis=None, dtype=None, exclusive=None)`. No axis means all, flattened."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import te
from tenloom.tirx._operands import jit_rules
from tenloom.tirx._reduction import plain_sum
from tenloom.topi._shapes import axis_of, replaced, shape_of
from tenloom.topi.math import cast
from tenloom.topi.reduction import multiplied
from tenloom.topi.transform import reshape

__all__ = ["cumprod", "cumsum"]


def running(
    name: str,
    reducer: Callable[..., Any],
    data: te.Tensor,
    axis: int,
    is_exclusive: bool = False,
    ends_with_total: bool = False,
) -> Any:
    """Builds a scan along `axis`. An exclusive scan leaves out each element's own term, and with
    `ends_with_total` it has one more element, the total."""
    shape = shape_of(data)
    k = te.reduce_axis((0, shape[axis]), "k")

    def element(*i: Any) -> Any:
        is_before = k < i[axis] if is_exclusive else k <= i[axis]
        return reducer(data(*replaced(i, axis, k)), axis=k, where=is_before)

    return te.compute(replaced(shape, axis, shape[axis] + ends_with_total), element, name, name)


def _operator(name: str, reducer: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        data: te.Tensor, axis: int | None = None, dtype: Any = None, exclusive: bool | None = None
    ) -> Any:
        source = reshape(data, -1) if axis is None else data
        along = axis_of(name, axis or 0, source.ndim)
        if not dtype and not data.dtype._is_float and (rules := jit_rules.get()):
            dtype = rules.promotion.running_total(data.dtype)
        terms = cast(source, dtype) if dtype else source
        return running(name, reducer, terms, along, bool(exclusive))

    function.__name__ = function.__qualname__ = name
    return function


cumsum = _operator("cumsum", plain_sum)
cumprod = _operator("cumprod", multiplied)
