"""Simplifying integer expressions, and proving things about them."""

from __future__ import annotations

from tenloom import _core
from tenloom.ir import Range
from tenloom.tirx._operands import ExprLike, PrimExpr, as_expr
from tenloom.tirx.expr import IntImm, Var

__all__ = ["Analyzer"]


class Analyzer:
    """Simplifies and proves. It assumes that int32 and int64 values, like indices, never
    overflow."""

    def __init__(self) -> None:
        self._ranges: list[tuple[Var, tuple[PrimExpr, PrimExpr]]] = []
        self._values: list[tuple[Var, PrimExpr]] = []

    def bind(self, var: Var, expr: Range | ExprLike) -> None:
        """Gives a variable a range or a value."""
        if isinstance(expr, Range):
            self._ranges.append((var, (expr.min, expr.extent)))
        else:
            self._values.append((var, as_expr(expr).astype(var.dtype)))

    def simplify(self, expr: ExprLike, steps: int = 2) -> PrimExpr:
        return _core.simplified(_core.substitute(as_expr(expr), self._values), self._ranges)

    rewrite_simplify = canonical_simplify = simplify

    def can_prove(self, expr: ExprLike) -> bool:
        result = self.simplify(expr)
        return isinstance(result, IntImm) and bool(result.value)

    def can_prove_equal(self, lhs: ExprLike, rhs: ExprLike) -> bool:
        return self.can_prove(as_expr(lhs).equal(rhs))
