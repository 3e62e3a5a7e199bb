"""The statement builder, with which programs wrote extern stages and intrinsics before script."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from tenloom import _core, error
from tenloom.tirx import Buffer, IfThenElse, IterVar, PrimExpr, Stmt, decl_buffer
from tenloom.tirx._builder import Builder
from tenloom.tirx._operands import ExprLike, as_expr, as_shape
from tenloom.tirx._truth import formula_over
from tenloom.tirx.buffer import BufferLike, Reshaped
from tenloom.tirx.stmt import as_statement

__all__ = ["BufferVar", "IRBuilder", "create"]

_MODES = {"serial": "serial", "parallel": "parallel", "vectorize": "vectorized", "unroll": "unroll"}


class _If(NamedTuple):
    """An `if_scope` that has been emitted, and that an `else_scope` may replace."""

    condition: ExprLike
    then_case: Stmt
    statement: Stmt


class BufferVar:
    """A buffer that takes one flat subscript, or one for each axis. Assignment emits a store."""

    def __init__(self, builder: IRBuilder, buffer: BufferLike) -> None:
        self._builder = builder
        self._buffer = buffer
        self.dtype = buffer.dtype

    def _view(self, index: Any) -> BufferLike:
        if isinstance(index, tuple | list) or len(self._buffer.shape) == 1:
            return self._buffer
        return Reshaped(self._buffer, [0], self._buffer.name)

    def asobject(self) -> PrimExpr:
        return self._buffer.data

    def __getitem__(self, index: Any) -> PrimExpr:
        return self._view(index).vload(index)

    def __setitem__(self, index: Any, value: ExprLike) -> None:
        self._builder.emit(self._view(index).vstore(index, value))


class IRBuilder:
    def __init__(self) -> None:
        self._builder = Builder()
        self._last_if: _If | None = None

    def emit(self, stmt: Any) -> None:
        self._builder.emit(as_statement(stmt))

    def get(self) -> Stmt:
        if self._builder.depth != 1:
            raise error.ValueError("get: a scope of the statement builder is still open")
        statement = self._builder.close()
        self._builder.open()
        return statement

    def buffer_ptr(self, buf: Buffer) -> BufferVar:
        return BufferVar(self, buf)

    def allocate(self, dtype: Any, shape: Any, name: str = "buf", scope: str = "") -> BufferVar:
        buffer = decl_buffer(as_shape(shape), dtype, name, scope=scope)
        self._builder.allocate(buffer)
        return BufferVar(self, buffer)

    def let(self, var_name: str, value: ExprLike) -> PrimExpr:
        return self._builder.bind(var_name, as_expr(value))

    def likely(self, expr: ExprLike) -> PrimExpr:
        return as_expr(expr)

    def scope_attr(self, node: Any, attr_key: str, value: Any) -> None:
        """The keys "thread_extent" and "virtual_thread" run the rest of the scope for each value
        of the thread axis `node`. Any other annotates it."""
        if isinstance(node, IterVar) and attr_key in ("thread_extent", "virtual_thread"):
            tag = {"thread": node.var.name}
            step = self._builder.begin_loop(
                node.var.name, 0, value, 1, "thread_binding", tag
            ).value()
            self._builder.wrap_rest(
                lambda body: _core.substitute(body, [(node.var, step.astype(node.dtype))])
            )
        else:
            self._builder.begin_loop("scope", 0, 1, annotations={attr_key: value})

    @contextlib.contextmanager
    def for_range(
        self,
        begin: ExprLike,
        end: ExprLike,
        name: str = "i",
        dtype: str = "int32",
        kind: str = "serial",
        for_type: str | None = None,
    ) -> Iterator[PrimExpr]:
        mode = _MODES.get(for_type or kind)
        if mode is None:
            raise error.ValueError(
                "for_range: "
                f"expected one of the kinds {', '.join(_MODES)}, got {for_type or kind!r}"
            )
        with self._builder.nested():
            stop = as_expr(end).astype("int64") if dtype == "int64" else end
            counter = self._builder.begin_loop(name, begin, stop, mode=mode)
            with formula_over([counter.var]):
                yield counter.value()

    def while_loop(self, condition: ExprLike) -> contextlib.AbstractContextManager[None]:
        return self._builder.while_loop(condition)

    def new_scope(self) -> contextlib.AbstractContextManager[None]:
        return self._builder.nested()

    @contextlib.contextmanager
    def if_scope(self, cond: ExprLike) -> Iterator[None]:
        self._builder.open()
        yield
        then_case = self._builder.close()
        statement = IfThenElse(cond, then_case)
        self._last_if = _If(cond, then_case, statement)
        self._builder.emit(statement)

    @contextlib.contextmanager
    def else_scope(self) -> Iterator[None]:
        previous = self._builder.take_last()
        if self._last_if is None or previous is not self._last_if.statement:
            raise error.ValueError("else_scope must directly follow an if_scope")
        condition, then_case, _ = self._last_if
        with self._builder.nested(lambda body: IfThenElse(condition, then_case, body)):
            yield


def create() -> IRBuilder:
    return IRBuilder()
