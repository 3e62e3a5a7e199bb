"""Running totals: `(data, axis=None, dtype=None, exclusive=None)`. No axis means all, flattened."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import te
from tenloom.tirx._operands import jit_rules
from tenloom.tirx._reduction import plain_sum
from tenloom.topi._shapes import axis_of, replaced, shape_of
from tenloom.topi.reduction import multiplied
from tenloom.topi.transform import reshape

__all__ = ["cumprod", "cumsum"]


def _running(name: str, reducer: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        data: te.Tensor, axis: int | None = None, dtype: Any = None, exclusive: bool | None = None
    ) -> Any:
        source = reshape(data, -1) if axis is None else data
        shape = shape_of(source)
        along = axis_of(name, axis or 0, len(shape))
        k = te.reduce_axis((0, shape[along]), "k")
        if not dtype and not data.dtype._is_float and (rules := jit_rules.get()):
            dtype = rules.promotion.running_total(data.dtype)

        def element(*i: Any) -> Any:
            term = source(*replaced(i, along, k))
            term = term.astype(dtype) if dtype else term
            return reducer(term, axis=k, where=k < i[along] if exclusive else k <= i[along])

        return te.compute(shape, element, name, name)

    function.__name__ = function.__qualname__ = name
    return function


cumsum = _running("cumsum", plain_sum)
cumprod = _running("cumprod", multiplied)
