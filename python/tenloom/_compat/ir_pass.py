"""`tvm.ir_pass`: the old names for simplifying, comparing, visiting and substituting IR."""

from collections.abc import Mapping
from typing import Any

from tenloom import _core, arith, ir, tirx
from tenloom.tirx._operands import as_expr
from tenloom.tirx.stmt_functor import ir_transform as IRTransform
from tenloom.tirx.stmt_functor import post_order_visit as PostOrderVisit
from tenloom.tirx.stmt_functor import substitute as Substitute

__all__ = ["CanonicalSimplify", "Equal", "IRTransform", "PostOrderVisit", "Simplify", "Substitute"]


def Equal(lhs: Any, rhs: Any) -> bool:
    a, b = (x if isinstance(x, tirx.Stmt) else as_expr(x) for x in (lhs, rhs))
    return ir.structural_equal(a, b)


def Simplify(expr: Any, vrange: Mapping[tirx.Var, ir.Range] | None = None) -> Any:
    if isinstance(expr, tirx.Stmt):
        return _core.simplified_statement(expr)
    analyzer = arith.Analyzer()
    for var, values in (vrange or {}).items():
        analyzer.bind(var, values)
    return analyzer.simplify(expr)


CanonicalSimplify = Simplify
