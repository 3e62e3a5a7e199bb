"""Functions and their statements. The fields mean what `src/ir/nodes.h` says."""

from __future__ import annotations

from tenloom import _core
from tenloom._register import registered, stands_for
from tenloom.ir.node import Node, field
from tenloom.runtime import Array, DataType
from tenloom.tirx.expr import CommReducer, ExprLike, IterVar, PrimExpr, Var, as_expr


@registered
class Buffer(Node):
    name: str = field("name")
    dtype: DataType = field("dtype")

    READ, WRITE = 1, 2

    @property
    def shape(self) -> Array[PrimExpr]:
        return Array(_core.declared_shape(self))

    @property
    def data(self) -> PrimExpr:
        """A pointer to the first element, for a call."""
        return self.access_ptr("rw")

    def access_ptr(
        self,
        access_mask: str | int,
        ptr_type: str = "handle",
        content_lanes: int = 1,
        offset: ExprLike = 0,
        extent: ExprLike | None = None,
    ) -> PrimExpr:
        """A pointer `offset` elements in, for a call that reads ("r") or writes ("w") there."""
        writes = "w" in access_mask if isinstance(access_mask, str) else access_mask & self.WRITE
        return _core.address_of(self, as_expr(offset) * content_lanes, bool(writes))


class Stmt(Node): ...


@stands_for("Store")
class BufferStore(Stmt):
    buffer: Buffer = field("buffer")
    indices: Array[PrimExpr] = field("indices")
    value: PrimExpr = field("value")


@registered
class Combine(Stmt):
    buffers: Array[Buffer] = field("buffers")
    indices: Array[PrimExpr] = field("indices")
    reducer: CommReducer = field("reducer")
    values: Array[PrimExpr] = field("values")


@registered
class Bind(Stmt):
    var: Var = field("var")
    value: PrimExpr = field("value")
    body: Stmt = field("body")


@registered
class For(Stmt):
    loop_var: Var = field("var")
    extent: PrimExpr = field("extent")
    body: Stmt = field("body")


@stands_for("If")
class IfThenElse(Stmt):
    condition: PrimExpr = field("condition")
    then_case: Stmt = field("then_case")
    else_case: Stmt | None = field("else_case")


@stands_for("Seq")
class SeqStmt(Stmt):
    seq: Array[Stmt] = field("seq")


@registered
class Allocate(Stmt):
    buffers: Array[Buffer] = field("buffers")
    body: Stmt = field("body")


@registered
class Evaluate(Stmt):
    value: PrimExpr = field("value")


@stands_for("Block")
class SBlock(Stmt):
    name_hint: str = field("name")
    iter_vars: Array[IterVar] = field("axes")
    init: Stmt | None = field("init")
    body: Stmt = field("body")


@stands_for("Requirement")
class _Requirement(Node): ...


@registered
class PrimFunc(Node):
    """Loops and blocks over buffers: what `compile` takes."""

    params: Array[Buffer | Var] = field("params")
    body: Stmt = field("body")

    def __getattr__(self, name: str) -> str:
        # A property would hide the class's own `__name__`.
        if name != "__name__":
            raise AttributeError(f"a PrimFunc has no attribute {name!r}")
        return str(self._field("name"))
