"""`tvm.expr`, `tvm.stmt` and `tvm.make`: the classes of nodes, and their constructors."""

from typing import Any

from tenloom import ir, tirx

node = ir.make_node
range_by_min_extent = ir.Range.from_min_extent
Expr = tirx.PrimExpr
UIntImm = tirx.IntImm


def __getattr__(name: str) -> Any:
    return getattr(tirx, name)
