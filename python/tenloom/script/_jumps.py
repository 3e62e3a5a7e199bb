"""`break` and `continue`. The IR has no jumps, so they clear flags that guard what follows."""

from __future__ import annotations

from typing import Any

from tenloom import _core, error, tirx
from tenloom.tirx._builder import local_var


def _with_scalar(buffer: tirx.Buffer, first: Any, body: tirx.Stmt) -> Any:
    start = buffer.vstore((), first)
    return _core.make("Allocate", buffers=[buffer], body=tirx.SeqStmt([start, body]))


class Jumps:
    """Those of one loop."""

    def __init__(self) -> None:
        self.count = 0
        self.breaks = False
        self._in_loop = tirx.decl_buffer((), "bool", "in_loop", scope="local")
        self._in_round = tirx.decl_buffer((), "bool", "in_round", scope="local")

    def jump(self, breaks: bool) -> Any:
        self.count += 1
        self.breaks |= breaks
        flags = [self._in_round, self._in_loop] if breaks else [self._in_round]
        return tirx.SeqStmt([flag.vstore((), False) for flag in flags])

    def unless_taken(self, rest: tirx.Stmt) -> Any:
        return tirx.IfThenElse(self._in_round[()], rest)

    def around_round(self, body: tirx.Stmt) -> Any:
        return _with_scalar(self._in_round, True, body) if self.count else body

    def unless_broken(self, later_round: tirx.Stmt) -> Any:
        return tirx.IfThenElse(self._in_loop[()], later_round) if self.breaks else later_round

    def around_rounds(self, rounds: tirx.Stmt) -> Any:
        return _with_scalar(self._in_loop, True, rounds) if self.breaks else rounds

    def around_while(self, loop: Any) -> Any:
        if not self.breaks:
            return loop
        goes_on = tirx.if_then_else(self._in_loop[()], loop.condition, False)
        return self.around_rounds(_core.with_fields(loop, condition=goes_on))

    def around_for(self, loop: Any) -> Any:
        """One that breaks becomes a `while`, and so takes no time for the rounds that it skips."""
        if not self.breaks:
            return loop
        if loop.kind == tirx.ForKind.THREAD_BINDING:
            raise error.ValueError("a loop over threads cannot `break`")
        name, extent = loop.loop_var.name, loop._field("extent")
        done = tirx.decl_buffer((), "int64", f"{name}_done", scope="local")
        stop = local_var(f"{name}_stop", extent.astype("int64"))
        step = tirx.SeqStmt([done.vstore((), done[()] + 1), loop.body])
        rounds = tirx.While(done[()] < stop, tirx.Bind(loop.loop_var, done[()], step))
        return tirx.Bind(stop, extent, _with_scalar(done, 0, self.around_while(rounds)))
