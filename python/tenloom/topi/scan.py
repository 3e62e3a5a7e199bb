"""Running totals: `(data, axis=None, dtype=None, exclusive=None)`. No axis means all, flattened."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tenloom import te, tirx
from tenloom.tirx._builder import Builder
from tenloom.topi.transform import reshape
from tenloom.topi.utils import axis_of, shape_of

__all__ = ["cumprod", "cumsum"]


def _running(name: str, combine: Callable[[Any, Any], Any], identity: int) -> Callable[..., Any]:
    def function(
        data: te.Tensor, axis: int | None = None, dtype: Any = None, exclusive: bool | None = None
    ) -> Any:
        source = reshape(data, -1) if axis is None else data
        shape, result = shape_of(source), dtype or data.dtype
        along = axis_of(name, axis or 0, len(shape))

        def loops(ins: list[tirx.Buffer], outs: list[tirx.Buffer]) -> tirx.Stmt:
            builder = Builder()
            at = [
                builder.begin_loop(
                    f"i{d}", 0, n, mode="parallel" if d < along else "serial"
                ).value()
                for d, n in enumerate(shape)
            ]
            before = [i - 1 if d == along else i for d, i in enumerate(at)]
            new = ins[0][before if exclusive else at].astype(result)
            first = outs[0].vstore(at, identity if exclusive else new)
            builder.emit(
                tirx.IfThenElse(
                    at[along] == 0, first, outs[0].vstore(at, combine(outs[0][before], new))
                )
            )
            return builder.close()

        return te.extern([shape], [source], loops, name, result, tag=name)

    function.__name__ = function.__qualname__ = name
    return function


cumsum = _running("cumsum", operator.add, 0)
cumprod = _running("cumprod", operator.mul, 1)
