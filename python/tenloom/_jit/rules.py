"""Where a jitted function follows Python, and a TVM program does not."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tenloom import _core
from tenloom._jit.scalars import Number
from tenloom.runtime import DataType
from tenloom.tirx import expr
from tenloom.tirx._operands import PrimExpr

_GROWING = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}


class Rules:
    """Arithmetic on sizes does not wrap, and `/` on them gives a float."""

    def __init__(self, variables: Sequence[expr.Var]) -> None:
        self._sizes = {var._address for var in variables}

    def _exact(self, e: PrimExpr) -> PrimExpr | None:
        """In 64 bits, if it is made of sizes and constants."""
        if not e.dtype._is_integer:
            return None
        if isinstance(e, expr.IntImm) or e._address in self._sizes:
            return _core.cast(DataType("int64"), e)
        if not isinstance(e, expr.BinaryOp) or (a := self._exact(e.a)) is None:
            return None
        b = self._exact(e.b)
        return None if b is None else _core.binary(type(e).__name__, a, b)

    def widened(self, e: PrimExpr) -> PrimExpr:
        """For what is about to become a wider number."""
        exact = self._exact(e) if isinstance(e, expr.BinaryOp) and e.dtype == "int32" else None
        return e if exact is None else exact

    def on_sizes(self, op: str, a: PrimExpr, b: PrimExpr) -> Any:
        """None where the usual rule holds."""
        if (
            isinstance(a, expr.IntImm)
            and isinstance(b, expr.IntImm)
            and a.dtype == b.dtype == "int32"
        ):
            if op == "Div":
                return a.value / b.value
            if op in _GROWING:
                return expr.const(_GROWING[op](a.value, b.value))
        if op != "Div" or (x := self._exact(a)) is None or (y := self._exact(b)) is None:
            return None
        return Number(x.astype("float64") / y.astype("float64"))
