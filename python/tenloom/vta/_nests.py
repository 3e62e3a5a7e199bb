"""Nests of loops around one statement, and subscripts that are linear in those loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tenloom import error, tirx, topi
from tenloom.tirx.stmt_functor import post_order_visit, substitute


def refuse(subject: str, problem: str) -> NoReturn:
    raise error.ScheduleError(f"VTA: {subject}: {problem}")


def simplified(value: Any) -> Any:
    """A Python int where it is constant."""
    return topi.utils.get_const_tuple([value])[0]


def is_zero(value: Any) -> bool:
    return isinstance(simple := simplified(value), int) and simple == 0


def nodes_in(root: Any, kind: Any) -> list[Any]:
    found: list[Any] = []
    post_order_visit(root, lambda node: found.append(node) if isinstance(node, kind) else None)
    return found


def at(value: Any, loop: tirx.For, iteration: Any) -> Any:
    return (
        value
        if isinstance(value, int)
        else simplified(substitute(value, {loop.loop_var: iteration}))
    )


def step_of(value: Any, loop: tirx.For) -> int | None:
    """How far each iteration moves it, if that is a constant."""
    step = simplified(at(value, loop, 1) - at(value, loop, 0))
    return (
        step
        if isinstance(step, int) and is_zero(value - at(value, loop, 0) - loop.loop_var * step)
        else None
    )


def position(buffer: tirx.Buffer, indices: Sequence[Any]) -> Any:
    flat: Any = 0
    for index, extent in zip(indices, buffer.shape, strict=True):
        flat = flat * simplified(extent) + index
    return simplified(flat)


def conjuncts(condition: Any) -> list[Any]:
    return (
        conjuncts(condition.a) + conjuncts(condition.b)
        if isinstance(condition, tirx.And)
        else [condition]
    )


@dataclass
class Nest:
    loops: list[tirx.For]  # Outermost first, and none of one iteration.
    guards: list[Any]
    body: Any

    @staticmethod
    def of(code: Any) -> Nest:
        nest = Nest([], [], code)
        while True:
            if isinstance(nest.body, tirx.IfThenElse) and nest.body.else_case is None:
                nest.guards += conjuncts(nest.body.condition)
                nest.body = nest.body.then_case
            elif not isinstance(nest.body, tirx.For):
                return nest
            elif is_zero(nest.body.extent - 1):
                nest.body = substitute(nest.body.body, {nest.body.loop_var: 0})
            else:
                nest.loops.append(nest.body)
                nest.body = nest.body.body

    def take_tile(self, subject: str, elements: int, positions: Sequence[Any]) -> list[Any]:
        """Removes the innermost loops, which must go through one tile in each of the positions.
        Gives where the tiles start."""
        run = 1
        while run < elements:
            loop = self.loops.pop() if self.loops else None
            if not (
                loop
                and isinstance(loop.extent, tirx.IntImm)
                and all(step_of(p, loop) == run for p in positions)
                and all(step_of(g.astype("int32"), loop) == 0 for g in self.guards)
            ):
                break
            positions = [at(p, loop, 0) for p in positions]
            run *= loop.extent.value
        if run != elements:
            refuse(
                subject, f"the innermost loops must go through whole tiles of {elements} elements"
            )
        return list(positions)

    def take_bounds(
        self, conditions: list[Any], loop: tirx.For
    ) -> tuple[Any, Any, list[Any]] | None:
        """The first iteration that the conditions let through, the end of those, and the conditions
        that do not depend on the loop. None unless the others are plain bounds."""
        first, end, rest = 0, simplified(loop.extent), []
        for condition in conditions:
            if not any(var.same_as(loop.loop_var) for var in nodes_in(condition, tirx.Var)):
                rest.append(condition)
                continue
            if not isinstance(condition, tirx.LT | tirx.LE):
                return None
            slack = condition.b - condition.a - int(isinstance(condition, tirx.LT))
            step, room = step_of(slack, loop), at(slack, loop, 0)
            if step not in (1, -1):
                return None
            first, end = (
                (tirx.max(first, -room), end) if step == 1 else (first, tirx.min(end, room + 1))
            )
        return simplified(first), simplified(end), rest

    def around(self, instruction: Any) -> Any:
        """What is left of the nest stays on the host."""
        code = tirx.IfThenElse(tirx.all(True, *self.guards), tirx.Evaluate(instruction))
        for loop in reversed(self.loops):
            code = tirx.For(loop.loop_var, 0, loop.extent, tirx.ForKind.SERIAL, code)
        return code
