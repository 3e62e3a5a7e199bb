"""Nests of loops around one statement, and subscripts that are linear in those loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from tenloom import error, tirx, topi
from tenloom.tirx.stmt_functor import nodes_in, substitute


def refuse(subject: str, problem: str) -> NoReturn:
    raise error.ScheduleError(f"VTA: {subject}: {problem}")


def simplified(value: Any) -> Any:
    """Simplifies an expression, and returns a Python int if it is constant."""
    return topi.utils.get_const_tuple([value])[0]


def is_zero(value: Any) -> bool:
    return isinstance(simple := simplified(value), int) and simple == 0


def at(value: Any, loop: tirx.For, iteration: Any) -> Any:
    """Substitutes `iteration` for the loop's variable in `value`."""
    if isinstance(value, int):
        return value
    return simplified(substitute(value, {loop.loop_var: iteration}))


def step_of(value: Any, loop: tirx.For) -> int | None:
    """Returns the coefficient of the loop's variable in `value`, or None unless `value` is linear
    in it with a constant coefficient."""
    step = simplified(at(value, loop, 1) - at(value, loop, 0))
    if isinstance(step, int) and is_zero(value - at(value, loop, 0) - loop.loop_var * step):
        return step
    return None


def position(buffer: tirx.Buffer, indices: Sequence[Any]) -> Any:
    """Returns the row-major offset of an element in its buffer."""
    flat: Any = 0
    for index, extent in zip(indices, buffer.shape, strict=True):
        flat = flat * simplified(extent) + index
    return simplified(flat)


def conjuncts(condition: Any) -> list[Any]:
    if isinstance(condition, tirx.And):
        return conjuncts(condition.a) + conjuncts(condition.b)
    return [condition]


class Bounds(NamedTuple):
    """The iterations of a loop that some conditions let through: from `first` up to `end`."""

    first: Any
    end: Any
    invariant: list[Any]  # The conditions that do not depend on the loop.


@dataclass
class Nest:
    loops: list[tirx.For]  # Outermost first, without the loops of one iteration.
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
        """Removes the innermost loops, which together must step contiguously through one tile at
        each of the `positions`. Returns the positions at which the tiles start."""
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

    def bounds_of(self, conditions: list[Any], loop: tirx.For) -> Bounds | None:
        """Turns conditions into a range of the loop. Returns None if one that depends on the loop
        is not a plain lower or upper bound."""
        first: Any = 0
        end, rest = simplified(loop.extent), []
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
            if step == 1:
                first = tirx.max(first, -room)
            else:
                end = tirx.min(end, room + 1)
        return Bounds(simplified(first), simplified(end), rest)

    def around(self, instruction: Any) -> Any:
        """Wraps an instruction in the remaining loops and guards, which run on the host."""
        code = tirx.IfThenElse(tirx.all(True, *self.guards), tirx.Evaluate(instruction))
        for loop in reversed(self.loops):
            code = tirx.For(loop.loop_var, 0, loop.extent, tirx.ForKind.SERIAL, code)
        return code
