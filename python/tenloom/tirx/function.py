"""Functions and their statements. The fields mean what `src/ir/nodes.h` says."""

from __future__ import annotations

from tenloom._register import registered, stands_for
from tenloom.ir.node import Node, field
from tenloom.runtime import Array, DataType
from tenloom.tirx.expr import CommReducer, IterVar, PrimExpr, Var


@registered
class Buffer(Node):
    name: str = field("name")
    dtype: DataType = field("dtype")
    shape: Array[PrimExpr] = field("shape")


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
