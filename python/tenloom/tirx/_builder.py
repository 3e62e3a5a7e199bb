"""Builds nested statements from a flat sequence of calls, for script and the statement builder."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error
from tenloom.tirx._attributes import to_nodes
from tenloom.tirx._operands import ExprLike, PrimExpr, as_expr, as_guard, as_index, index_var
from tenloom.tirx.buffer import Buffer
from tenloom.tirx.expr import IntImm, Var
from tenloom.tirx.op import ceildiv
from tenloom.tirx.stmt import SeqStmt, Stmt

Wrapper = Callable[[Stmt], Stmt]


def _trip_count(distance: PrimExpr, stride: int) -> PrimExpr:
    """Returns `ceil(distance / stride)`, for a stride of either sign."""
    if isinstance(distance, IntImm):
        return as_index(ceildiv(distance, stride))
    sign = 1 if stride > 0 else -1
    return (distance + (stride - sign)) * sign // abs(stride)


@dataclass
class Counter:
    """An induction variable that counts from zero to `extent`. The index that the user sees is
    `start + var * step`."""

    var: Var
    extent: PrimExpr
    start: ExprLike = 0
    step: ExprLike = 1

    @staticmethod
    def over(name: str, start: ExprLike, stop: ExprLike, step: ExprLike = 1) -> Counter:
        if not isinstance(as_expr(step), IntImm) or int(as_expr(step)) == 0:  # type: ignore[call-overload]
            raise error.ValueError(f"expected a nonzero constant as the step, got {step}")
        begin, end = as_expr(start), as_expr(stop)
        extent = as_index(end) - as_index(begin) if begin != 0 else as_index(end)
        stride = int(as_expr(step))  # type: ignore[call-overload]
        if stride != 1:
            extent = _trip_count(extent, stride)
        is_wide = "int64" in (begin.dtype, end.dtype)
        return Counter(index_var(name, "int64" if is_wide else "int32"), extent, start, stride)

    def value(self) -> PrimExpr:
        return _core.as_data(self.var) * self.step + self.start


class Builder:
    """Keeps a stack of open suites. A suite is the list of statements of one body, as in Python."""

    def __init__(self) -> None:
        # A Wrapper in a suite takes all the statements after it as its body.
        self._suites: list[list[Stmt | Wrapper]] = [[]]

    def emit(self, statement: Stmt) -> None:
        self._suites[-1].append(statement)

    def wrap_rest(self, wrapper: Wrapper) -> None:
        self._suites[-1].append(wrapper)

    @property
    def depth(self) -> int:
        return len(self._suites)

    def open(self) -> None:
        self._suites.append([])

    def close(self) -> Stmt:
        reversed_tail: list[Stmt] = []
        for item in reversed(self._suites.pop()):
            if isinstance(item, Stmt):
                reversed_tail.append(item)
            else:
                reversed_tail = [item(SeqStmt(reversed_tail[::-1]))]
        return SeqStmt(reversed_tail[::-1])  # type: ignore[no-any-return]

    def take_last(self) -> Stmt | Wrapper | None:
        return self._suites[-1].pop() if self._suites[-1] else None

    @contextlib.contextmanager
    def nested(self, wrapper: Wrapper = lambda body: body) -> Iterator[None]:
        self.open()
        yield
        self.emit(wrapper(self.close()))

    def allocate(self, buffer: Buffer) -> None:
        self.wrap_rest(lambda body: _core.make("Allocate", buffers=[buffer], body=body))

    def bind(self, name: str, value: PrimExpr) -> PrimExpr:
        """Evaluates `value` here into a variable, which later stores to memory cannot change."""
        var = local_var(name, value)
        self.wrap_rest(lambda body: _core.make("Bind", var=var, value=value, body=body))
        return as_user_value(var)

    def begin_loop(
        self,
        name: str,
        start: ExprLike,
        stop: ExprLike,
        step: ExprLike = 1,
        mode: str = "serial",
        annotations: Mapping[str, Any] | None = None,
        finish: Wrapper | None = None,
    ) -> Counter:
        """Opens a loop whose body is the rest of the suite. `finish` rewrites the completed
        loop."""
        if _core.reads_memory(as_expr(start)):
            start = self.bind(f"{name}_start", as_expr(start))
        counter = Counter.over(name, start, stop, step)
        attributes = to_nodes(annotations)
        if finish:
            self.wrap_rest(finish)
        self.wrap_rest(
            lambda body: _core.make(
                "For",
                var=counter.var,
                extent=counter.extent,
                mode=mode,
                body=body,
                attributes=attributes,
            )
        )
        return counter

    def while_loop(self, condition: ExprLike) -> contextlib.AbstractContextManager[None]:
        guard = as_guard(condition)
        return self.nested(lambda body: _core.make("While", condition=guard, body=body))


def local_var(name: str, value: PrimExpr) -> Var:
    is_index = value.dtype.startswith("index")
    return _core.make(  # type: ignore[no-any-return]
        "Var", dtype=value.dtype, name=name, declared="int64" if is_index else value.dtype
    )


def as_user_value(var: Var) -> PrimExpr:
    """Converts an exact index variable to its declared integer dtype."""
    return _core.as_data(var) if var.dtype == "index" else var
