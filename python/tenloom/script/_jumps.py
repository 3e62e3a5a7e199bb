"""Lowers `break` and `continue`. The IR has no jumps, so they clear flags that guard what follows.

while c:                in_loop = True
  if p: break           while in_loop and c:
  if q: continue   ->     in_round = True
  S                       if p: in_round = in_loop = False
                          if in_round:
                            if q: in_round = False
                            if in_round: S
"""

from __future__ import annotations

from typing import Any

from tenloom import _core, error, tirx
from tenloom.tirx._builder import local_var


def _with_scalar(buffer: tirx.Buffer, first: Any, body: tirx.Stmt) -> Any:
    start = buffer.vstore((), first)
    return _core.make("Allocate", buffers=[buffer], body=tirx.SeqStmt([start, body]))


class Jumps:
    """The `break` and `continue` statements of one loop, and their flags."""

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
        """Guards the statements that follow a possible jump in the same iteration."""
        return tirx.IfThenElse(self._in_round[()], rest)

    def around_iteration(self, body: tirx.Stmt) -> Any:
        return _with_scalar(self._in_round, True, body) if self.count else body

    def unless_broken(self, iteration: tirx.Stmt) -> Any:
        """Guards one iteration of a loop that is unrolled over a Python sequence."""
        return tirx.IfThenElse(self._in_loop[()], iteration) if self.breaks else iteration

    def around_loop(self, loop: tirx.Stmt) -> Any:
        return _with_scalar(self._in_loop, True, loop) if self.breaks else loop

    def around_while(self, loop: Any) -> Any:
        if not self.breaks:
            return loop
        goes_on = tirx.if_then_else(self._in_loop[()], loop.condition, False)
        return self.around_loop(_core.with_fields(loop, condition=goes_on))

    def around_for(self, loop: Any) -> Any:
        """Turns a `for` that breaks into a `while`, so that skipped iterations cost nothing.

        for i in n: S   ->   done = 0
                             while in_loop and done < n: i = done; done += 1; S
        """
        if not self.breaks:
            return loop
        if loop.kind == tirx.ForKind.THREAD_BINDING:
            raise error.ValueError("a loop over threads cannot `break`")
        name, extent = loop.loop_var.name, loop._field("extent")
        done = tirx.decl_buffer((), "int64", f"{name}_done", scope="local")
        stop = local_var(f"{name}_stop", extent.astype("int64"))
        step = tirx.SeqStmt([done.vstore((), done[()] + 1), loop.body])
        while_loop = tirx.While(done[()] < stop, tirx.Bind(loop.loop_var, done[()], step))
        return tirx.Bind(stop, extent, _with_scalar(done, 0, self.around_while(while_loop)))
