"""`tvm.expr`, `tvm.stmt` and `tvm.make`: the classes of nodes, and their constructors."""

from typing import Any

from tenloom import error, ir, tirx
from tenloom.tirx.buffer import Reshaped

node = ir.make_node
range_by_min_extent = ir.Range.from_min_extent
Expr = tirx.PrimExpr
UIntImm = tirx.IntImm


def _flat(pointer: Any) -> Reshaped:
    if not hasattr(pointer, "_target"):
        raise error.TypeError(f"expected the `.data` of a buffer, got {pointer!r}")
    return Reshaped(pointer._target, [0], pointer._target.name)


def Load(dtype: Any, buffer_var: Any, index: Any, predicate: Any = None) -> Any:
    return _flat(buffer_var).vload(index, predicate=predicate)


def Store(buffer_var: Any, value: Any, index: Any, predicate: Any = None) -> Any:
    return _flat(buffer_var).vstore(index, value, predicate)


def AttrStmt(node: Any, attr_key: str, value: Any, body: tirx.Stmt) -> Any:
    return tirx.For(tirx.Var("scope", "int32"), 0, 1, 0, body, None, {attr_key: value})


def expr_deep_equal(lhs: Any, rhs: Any) -> bool:
    return ir.structural_equal(lhs, rhs)


def __getattr__(name: str) -> Any:
    return getattr(tirx, name)
