"""Traces Python's `if` in a rewritten function.

A test that is known while tracing picks one side, as in Python. If it depends on data, each side is
traced from the same state, and the variables and arrays that differ are merged afterwards. Such
speculative tracing is called a *trial*. It must have no effect that cannot be rolled back.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from types import FrameType
from typing import Any

from tenloom import error
from tenloom._arrays import operands, protocols
from tenloom._arrays.operands import trace
from tenloom._arrays.table import unsupported
from tenloom._jit.carried import Mismatch, State, Variables, merged
from tenloom.tirx._operands import jit_rules
from tenloom.tirx._truth import is_in_formula
from tenloom.topi._shapes import is_known, prod

_VALUE = "the value"


def is_tracing() -> bool:
    """Whether `jit` is tracing Python's own statements, and not the inside of a formula."""
    return jit_rules.get() is not None and not is_in_formula()


def effect(description: str) -> None:
    """Announces a side effect that cannot be rolled back. It raises if a trial is in progress."""
    if (rules := jit_rules.get()) and rules.trials:
        raise rules.trials[-1].refuse(description)


def truth(test: Any) -> Any:
    """The truth value of a test: a bool, or an expression if it depends on data."""
    if not operands.is_traced(test) or not is_tracing():
        return bool(test)
    if getattr(test, "_truth_value", None) is not None:
        return bool(test)
    if not is_known(prod(operands.shape(test)) == 1):
        raise error.ValueError(
            "an array has no truth value unless it has one element: use .any(), .all(), "
            "numpy.where or te.if_then_else"
        )
    condition = operands.element(
        test if getattr(test, "dtype", None) == "bool" else operands.as_dtype(test, "bool")
    )
    verdict = trace().decide(condition)
    verdict = protocols.truth(condition) if verdict is None else verdict
    return condition if verdict is None else verdict


def negation(test: Any) -> Any:
    value = truth(test)
    return not value if isinstance(value, bool) else ~value


def choice(test: Any) -> Branch:
    """The `Branch` of a conditional expression, whose only variable is the expression's value."""
    return Branch(test, [_VALUE], [_VALUE])


class Control:
    """A loop or a branch, whose body may be traced on trial: more than once, or only to be rolled
    back. `names` are the variables that the body assigns, and `live` those that may be read
    later."""

    def __init__(self, frame: FrameType, names: Collection[str], live: Collection[str]) -> None:
        # The values that the rewritten function is to assign to its variables next.
        self.pending: Variables = {}
        self.own_objects: list[Any] = []  # Lists and dicts made on trial, which may change freely.
        self._frame, self._names, self._live = frame, names, live
        self.may_unroll = True
        self._is_on_trial = False

    def _state(self) -> State:
        present = dict(self._frame.f_locals) | self.pending
        wanted = {*self._names, *self._live}
        variables = {name: value for name, value in present.items() if name in wanted}
        return State(variables, trace().memory.contents.copy())

    def _go_back(self, state: State) -> None:
        self._assign(state.variables)
        trace().memory.contents = state.contents.copy()

    def _assign(self, variables: Variables) -> None:
        self.pending |= {name: x for name, x in variables.items() if name in self._names}

    def is_in_frame(self, frame: FrameType) -> bool:
        return frame is self._frame

    @property
    def condition(self) -> Any:
        """The condition under which Python would run the part of the body that is being traced."""
        raise NotImplementedError

    def refuse(self, effect: str) -> Exception:
        """The exception that ends a trial whose body has this effect."""
        raise NotImplementedError

    def is_left(self) -> None:
        """Called before a `return`, `break` or `continue` that no control can trace leaves the
        body."""
        if self._is_on_trial:
            raise self.refuse("leaves a `try`, or a loop that has an `else`")


class Branch(Control):
    def __init__(self, test: Any, names: Collection[str], live: Collection[str]) -> None:
        super().__init__(sys._getframe(1), names, live)
        self._test = truth(test)
        self.has_jumped = False  # Whether this side ended in `break` or `continue`.

    @property
    def condition(self) -> Any:
        return self._test if self._side else ~self._test

    def takes(self, side: bool) -> bool:
        """Whether the side is to run. For a test on data both are, the true side first."""
        if isinstance(self._test, bool):
            return self._test is side
        if side:
            self._before, self._clock = self._state(), trace().memory.clock
            self._sides: list[State] = []
            self._is_on_trial = True
            trace().trials.append(self)
        else:
            self._end_side()
            self._go_back(self._before)
        self._side = side
        return True

    def _end_side(self) -> None:
        if not self.has_jumped:
            self._sides.append(self._state())
        self.has_jumped, self.own_objects = False, []

    def ends(self) -> None:
        """Merges the states of the sides that did not jump."""
        if not self._is_on_trial:
            return
        self._end_side()
        trials = trace().trials
        trials.pop()
        if len(self._sides) == 2:
            try:
                scope = self._names, self._live, self._before.variables
                self._assign(merged(self._test, self._sides, *scope, self._clock))
            except Mismatch as mismatch:
                raise unsupported(f"this branch on data: {mismatch}") from None
        elif self._sides:
            self._go_back(self._sides[0])
        else:
            trials[-1].has_jumped = True

    def gives(self, value: Any) -> Any:
        """Records the value of one side of a conditional expression."""
        self.pending[_VALUE] = value
        return value

    def value(self, if_true: Any, if_false: Any) -> Any:
        if isinstance(self._test, bool):
            return if_true if self._test else if_false
        self.ends()
        return self.pending[_VALUE]

    def refuse(self, effect: str) -> Exception:
        return unsupported(f"a branch on data that {effect}")
