"""Statements. The fields mean what `src/ir/nodes.h` says."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import Any

from tenloom import _core, error
from tenloom._node import Node, field
from tenloom._register import registered, stands_for
from tenloom._spellings import with_old_members
from tenloom.runtime import Array
from tenloom.tirx._attributes import from_nodes, to_nodes
from tenloom.tirx._operands import ExprLike, PrimExpr, as_expr, as_guard, as_index, const, index_var
from tenloom.tirx.buffer import Buffer, BufferLike
from tenloom.tirx.expr import CommReducer, IterVar, Var

__all__ = [
    "Allocate",
    "AssertStmt",
    "Bind",
    "BufferStore",
    "Combine",
    "Evaluate",
    "For",
    "ForKind",
    "IfThenElse",
    "Return",
    "SBlock",
    "SeqStmt",
    "Stmt",
    "While",
]


class ForKind(enum.IntEnum):
    SERIAL = 0
    PARALLEL = 1
    VECTORIZED = 2
    UNROLLED = 3
    THREAD_BINDING = 4


LOOP_MODES = ("serial", "parallel", "vectorized", "unroll", "thread_binding")


class Stmt(Node): ...


class _Built(Stmt):
    """A statement that `__new__` builds, and that may fold into one of another class."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass


class _Annotated(Stmt):
    @property
    def annotations(self) -> Mapping[str, Any]:
        return from_nodes(self._field("attributes"))


@stands_for("Store")
@with_old_members
class BufferStore(_Built):
    buffer: Buffer = field("buffer")
    indices: Array[PrimExpr] = field("indices")
    value: PrimExpr = field("value")

    def __new__(cls, buffer: BufferLike, value: ExprLike, indices: Sequence[ExprLike]) -> Any:
        return buffer.vstore(indices, value)


@registered
class Combine(Stmt):
    buffers: Array[Buffer] = field("buffers")
    indices: Array[PrimExpr] = field("indices")
    reducer: CommReducer = field("reducer")
    values: Array[PrimExpr] = field("values")


@registered
class Bind(_Built):
    var: Var = field("var")
    value: PrimExpr = field("value")
    body: Stmt = field("body")

    def __new__(cls, var: Var, value: ExprLike, body: Stmt) -> Any:
        return _core.make("Bind", var=var, value=const(value, var.dtype), body=body)


@registered
@with_old_members
class For(_Annotated):
    Serial, Parallel, Vectorized, Unrolled, _ = ForKind
    loop_var: Var = field("var")
    extent: PrimExpr = field("extent")
    body: Stmt = field("body")

    def __new__(
        cls,
        loop_var: Var,
        min: ExprLike,
        extent: ExprLike,
        kind: int,
        body: Stmt,
        thread_binding: Any = None,
        annotations: Mapping[str, Any] | None = None,
    ) -> Any:
        """Normalises the loop to count from zero with an exact index variable, and substitutes `min
        + variable` for `loop_var` in the body."""
        # TVM's older signature has an unused `device_api` argument before the body.
        if isinstance(thread_binding, Stmt):
            body, thread_binding = thread_binding, None
        if not isinstance(body, Stmt):
            raise error.TypeError(f"For: expected a statement as the body, got {body!r}")
        counter = (
            loop_var if loop_var.dtype == "index" else index_var(loop_var.name, loop_var.dtype)
        )
        value = as_index(min) + counter
        if not value.same_as(loop_var):
            if counter is not loop_var:
                value = _core.as_data(counter) + const(min, loop_var.dtype)
            body = _core.substitute(body, [(loop_var, value)])
        thread = {} if thread_binding is None else {"thread": thread_binding.thread_tag}
        attributes = to_nodes({**(annotations or {}), **thread})
        return _core.make(
            "For",
            var=counter,
            extent=as_index(extent),
            mode=LOOP_MODES[ForKind(kind)],
            body=body,
            attributes=attributes,
        )

    __init__ = _Built.__init__

    @property
    def min(self) -> PrimExpr:
        return const(0)

    @property
    def kind(self) -> ForKind:
        return ForKind(LOOP_MODES.index(self._field("mode")))


@registered
class While(_Built):
    condition: PrimExpr = field("condition")
    body: Stmt = field("body")

    def __new__(cls, condition: ExprLike, body: Stmt) -> Any:
        return _core.make("While", condition=as_guard(condition), body=body)


@stands_for("If")
class IfThenElse(_Built):
    condition: PrimExpr = field("condition")
    then_case: Stmt = field("then_case")
    else_case: Stmt | None = field("else_case")

    def __new__(cls, condition: ExprLike, then_case: Stmt, else_case: Stmt | None = None) -> Any:
        return _core.make(
            "If", condition=as_guard(condition), then_case=then_case, else_case=else_case
        )


@stands_for("Seq")
class SeqStmt(_Built):
    seq: Array[Stmt] = field("seq")

    def __new__(cls, seq: Sequence[Stmt]) -> Any:
        return _core.make("Seq", seq=list(seq))


@registered
class Allocate(_Built):
    buffers: Array[Buffer] = field("buffers")
    body: Stmt = field("body")

    def __new__(cls, buffers: Sequence[Buffer], body: Stmt) -> Any:
        return _core.make("Allocate", buffers=list(buffers), body=body) if buffers else body


@registered
class Evaluate(_Built):
    value: PrimExpr = field("value")

    def __new__(cls, value: ExprLike) -> Any:
        return _core.make("Evaluate", value=as_expr(value))


@stands_for("Assert")
class AssertStmt(_Built):
    condition: PrimExpr = field("condition")
    message: str = field("message")

    def __new__(cls, condition: ExprLike, message: Any, body: Stmt | None = None) -> Any:
        check = assertion(condition, "AssertionError", getattr(message, "value", message))
        return check if body is None else SeqStmt([check, body])


@registered
class Return(Stmt):
    value: PrimExpr | None = field("value")


@stands_for("Block")
class SBlock(_Annotated):
    name_hint: str = field("name")
    iter_vars: Array[IterVar] = field("axes")
    iter_values: Array[PrimExpr] = field("bindings")
    predicate: PrimExpr = field("predicate")
    init: Stmt | None = field("init")
    body: Stmt = field("body")


def as_statement(code: Any) -> Stmt:
    """A call becomes a statement that drops its result."""
    return _core.as_statement(code if isinstance(code, Stmt) else as_expr(code))


def assertion(condition: ExprLike, kind: str, message: str) -> Stmt:
    return _core.make("Assert", condition=as_guard(condition), error=kind, message=message)  # type: ignore[no-any-return]
