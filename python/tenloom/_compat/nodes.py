"""`tvm.expr`, `tvm.stmt` and `tvm.make`: the classes of nodes, and their constructors."""

from typing import Any

from tenloom import error, ir, tirx
from tenloom.runtime import DataType
from tenloom.tirx.buffer import Reshaped

node = ir.make_node
range_by_min_extent = ir.Range.from_min_extent
Expr = tirx.PrimExpr
UIntImm = tirx.IntImm


def _flat(pointer: Any) -> Any:
    if not hasattr(pointer, "_target"):
        raise error.TypeError(f"expected the `.data` of a buffer, got {pointer!r}")
    whole = pointer._target
    is_flat = isinstance(whole, tirx.Buffer) and len(whole.shape) == 1 and not whole._layout[0]
    return whole if is_flat else Reshaped(whole, [0], whole.name)


def _as_mask(predicate: Any) -> Any:
    """The predicate as bools, since TVM also allowed a vector of integers."""
    if not isinstance(predicate, tirx.PrimExpr):
        return predicate
    return predicate.astype(DataType("bool")._with_lanes(predicate.dtype.lanes))


class _Family(type):
    """The metaclass of one of TVM's old classes of nodes, whose instances are those of
    `members`."""

    members: tuple[type, ...]

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.members)


class Load(metaclass=_Family):
    members = (tirx.BufferLoad,)

    def __new__(cls, dtype: Any, buffer_var: Any, index: Any, predicate: Any = None) -> Any:
        return _flat(buffer_var).vload(index, predicate=_as_mask(predicate))


class Store(metaclass=_Family):
    members = (tirx.BufferStore,)

    def __new__(cls, buffer_var: Any, value: Any, index: Any, predicate: Any = None) -> Any:
        return _flat(buffer_var).vstore(index, value, _as_mask(predicate))


def AttrStmt(node: Any, attr_key: str, value: Any, body: tirx.Stmt) -> Any:
    return tirx.For(tirx.Var("scope", "int32"), 0, 1, 0, body, None, {attr_key: value})


def expr_deep_equal(lhs: Any, rhs: Any) -> bool:
    return ir.structural_equal(lhs, rhs)


def __getattr__(name: str) -> Any:
    return getattr(tirx, name)
