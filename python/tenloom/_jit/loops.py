"""Traces Python's `for` and `while` in a rewritten function.

A loop is *rolled* if it can be: its body is traced on trial, with a placeholder for each
loop-carried value, and compiles once. The first trials find out which values are carried. A body
that has a side effect, or needs the value of its induction variable, is rolled back. The loop is
then unrolled: it runs as Python would, and each iteration is traced on its own.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Collection, Generator, Iterator
from typing import Any

from tenloom import _core, te
from tenloom._arrays import operands
from tenloom._arrays.operands import trace
from tenloom._arrays.table import unsupported, users_line
from tenloom._jit import carried, trees
from tenloom._jit.branches import Branch, Control, is_tracing, truth
from tenloom._jit.carried import Mismatch, State, rebuilt
from tenloom._jit.iterables import Counts
from tenloom._jit.rounds import Plan, Round
from tenloom.tirx._operands import as_expr

# A loop with fewer iterations is unrolled, so that they fuse.
_MIN_ROLLED_TRIP_COUNT = 10
# How many iterations may be peeled before the variables' dtypes and shapes must be stable.
_MAX_PEELED = 2
_MAX_TRIALS = 8
_LONG = 1000  # The estimate of an unknown trip count.
_ENDLESS = 2**62  # The extent of a `while` loop.
_UNKNOWN = object()
_STOPS = "<stops>"  # A pseudo-variable, which says whether the iteration ended in `break`.

# A generator that yields whenever the rewritten function is to run the loop's body once.
Steps = Generator[None, None, Any]


class _Effect(BaseException):
    """Ends a trial. It is no `Exception`, so that the user's `except Exception` cannot catch it."""


class _DataDecides(BaseException):
    """Ends an unrolled iteration on finding that the loop's exit depends on data, so that the loop
    must be rolled. Its arguments are the loop, and the condition for running that iteration."""


class _Tested(BaseException):
    """Ends an iteration that was begun only to trace the test of a `while`. It holds that test."""


def _has_more(count: Any, done: Any) -> Any:
    verdict = trace().decide(count > done)
    return _UNKNOWN if verdict is None else verdict


class Loop(Control):
    """One execution of a loop. `items` is None for a `while`."""

    def __init__(self, items: Any, names: Collection[str], live: Collection[str]) -> None:
        super().__init__(sys._getframe(1), names, live)
        self.item: Any = None
        self.has_jumped = False
        self._counts = items if isinstance(items, Counts) else None
        self._carried = [name for name in names if name in live]
        self._raised: BaseException | None = None
        self._jumps: list[tuple[Any, State]] = []
        self._is_traced = is_tracing()
        self._depth = len(trace().trials) if self._is_traced else 0
        self._may_roll = self._is_traced and (items is None or self._counts is not None)
        self._steps = self._run() if self._may_roll else self._run_plainly(items)

    # What the rewritten function calls

    def goes_on(self) -> bool:
        return next(self._steps, self) is not self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> bool:
        is_own = isinstance(raised, _DataDecides) and raised.args[0] is self
        if is_own or (self._is_on_trial and isinstance(raised, Exception | _Effect | _Tested)):
            self._raised = raised
            del trace().trials[self._depth + self._is_on_trial :]
        return self._raised is not None

    def holds(self, test: Any) -> bool:
        """Takes the test of a `while`, and says whether the body is to run."""
        value = truth(test)
        if self._is_on_trial and self._only_tests:
            raise _Tested(value)
        if not (self._is_on_trial or isinstance(value, bool)):
            raise _DataDecides(self, value)
        return self._is_on_trial or value is True

    def jumps(self, stops: bool) -> bool:
        """Whether a `break` (`stops`) or a `continue` is to run as Python's own. Under a branch on
        data it is recorded with its condition instead, and so is any `break` on trial."""
        sides = trace().trials[self._depth + self._is_on_trial :] if self._is_traced else []
        if not sides:
            if self._is_on_trial and stops:
                self._note_jump(True, stops)
            return not (self._is_on_trial and stops)
        if not self._may_roll:
            raise sides[-1].refuse("leaves a loop over neither a range nor an array")
        if not self._is_on_trial:
            raise _DataDecides(self, True)
        condition: Any = True
        for side in sides:
            assert isinstance(side, Branch)
            condition = te.if_then_else(condition, side.condition, False)
        self._note_jump(condition, stops)
        sides[-1].has_jumped = True
        return False

    def _note_jump(self, condition: Any, stops: bool) -> None:
        state = self._state()
        # The rest of the iteration may still change the lists and dicts that it has made.
        changeable = [x for trial in trace().trials for x in trial.own_objects]
        variables = {name: trees.snapshot(x, changeable) for name, x in state.variables.items()}
        self._jumps.append((condition, State(variables | {_STOPS: stops}, state.contents)))

    @property
    def condition(self) -> Any:
        """The condition that this iteration has met no `break` or `continue`."""
        return te.all(True, *[~as_expr(jumps) for jumps, _ in self._jumps])

    def refuse(self, effect: str) -> Any:
        return _Effect(f"it {effect}, at {users_line()}")

    # The iterations. Each `yield` runs the body once.

    def _run_plainly(self, items: Iterator[Any] | None) -> Steps:
        for self.item in itertools.repeat(0) if items is None else items:
            clock = trace().memory.clock if self._is_traced else 0
            yield
            if self._is_traced and trace().memory.clock > clock:
                trace().note_unrolled(1, "it runs over neither a range nor an array")

    def _iteration(self, number: Any) -> Steps:
        if self._counts:
            self.item = self._counts.item(number)
        yield
        raised, self._raised = self._raised, None
        if raised is not None:
            raise raised

    def _run(self) -> Steps:
        """Rolls the loop if it can, after peeling iterations where that helps, and else unrolls it.
        A loop whose rounds have several iterations is followed by a remainder loop."""
        rules, done = trace(), 0
        count: Any = self._counts.count if self._counts else None
        is_long = not isinstance(count, int) or count >= _MIN_ROLLED_TRIP_COUNT
        tries = _MAX_PEELED + 1 if is_long and rules.rolls_counted_loops else 0
        # A remainder loop whose trip count depends on an outer loop would cost more than unrolling
        # by two gains.
        may_double = isinstance(count, int) or (count is not None and rules.is_scalar(count))
        starts = None  # The condition for the next iteration, once that depends on data.
        is_remainder, reason = False, ""
        # A rolled remainder loop may be empty, so that one kernel serves every trip count.
        while has_more := count is None or (is_remainder and tries > 0) or _has_more(count, done):
            before, must_roll = self._state(), starts is not None or has_more is _UNKNOWN
            self.may_unroll = not must_roll
            if tries or must_roll:
                try:
                    plan, traced = yield from self._planned(
                        before, done, may_double and not is_remainder
                    )
                    yield from self._roll(plan, before, traced, starts, must_roll)
                except (Exception, _Effect) as failure:
                    self._go_back(before)
                    reason = str(failure)
                    if must_roll and isinstance(failure, Mismatch | _Effect):
                        raise unsupported(f"this loop on data: {reason}") from None
                    if must_roll:
                        raise
                    tries = tries - 1 if isinstance(failure, Mismatch) else 0
                else:
                    if plan.unroll_factor == 1:
                        return
                    done = rules.simplified(
                        done + (count - done) // plan.unroll_factor * plan.unroll_factor
                    )
                    is_remainder, tries = True, int(not (isinstance(done, int) or plan.swaps))
                    continue
            if not (tries or is_remainder or isinstance(count, int | None)):
                raise operands.NeedsValue(f"a loop must know its count, since {reason}")
            clock = rules.memory.clock
            try:
                yield from self._iteration(done)
                done += 1
                if reason and rules.memory.clock > clock:
                    rules.note_unrolled(1, reason)
            except _DataDecides as decision:
                self._go_back(before)
                starts = decision.args[1]

    def _planned(self, before: State, done: Any, may_double: bool) -> Steps:
        """Traces rounds until the set of carried values and their forms reach a fixed point. Gives
        the plan, and the round that was traced by it."""
        plan = Plan.of_scalars(before, self._carried, self.may_unroll)
        for trial in range(_MAX_TRIALS):
            traced = yield from self._trace_round(plan, before, done)
            has_grown = plan.widen(before, traced, self._carried)
            if trial == 0 and may_double and self._counts and traced.goes_on is None:
                has_grown |= plan.choose_unroll_factor(before, traced, self._carried)
            if not has_grown:
                return plan, traced
        raise Mismatch("what it carries does not settle")

    def _roll(
        self, plan: Plan, before: State, traced: Round, starts: Any, must_roll: bool
    ) -> Steps:
        """Emits the loop of a plan, and assigns the variables their values after it."""
        if not (must_roll or plan.has_data):
            raise _Effect("it only works on Python's numbers")
        self._go_back(before)
        if starts is None:
            starts = bool(self._counts) or (yield from self._on_trial(self._test()))
        starts = trace().if_reached(starts, False)
        if starts is not False:
            self._assign(
                plan.finish(before, traced, starts, self._live, must_roll or starts is not True)
            )
            if not must_roll:
                count = self._counts.count if self._counts else None
                trip_count = count if isinstance(count, int) else _LONG
                trace().rolled_iterations += math.prod(trace().counts().values()) * trip_count

    def _on_trial(self, steps: Steps) -> Steps:
        trials = trace().trials
        trials.append(self)
        self._is_on_trial, self.own_objects = True, []
        try:
            return (yield from steps)
        finally:
            self._is_on_trial = False
            del trials[self._depth :]

    def _test(self, stops: Any = False) -> Steps:
        """Traces only the test of a `while`, and gives its value."""
        self._only_tests = True
        self._jumps = [(stops, self._state())]
        try:
            yield from self._iteration(None)
        except _Tested as tested:
            return tested.args[0]

    def _trace_round(self, plan: Plan, before: State, done: Any) -> Steps:
        """Traces one round on trial, with a placeholder for each value that the plan carries."""
        rules = trace()
        memory = rules.memory
        self._go_back(before)
        rounds = (
            operands.size(rules.if_reached((self._counts.count - done) // plan.unroll_factor, 0))
            if self._counts
            else _ENDLESS
        )
        axis = _core.spatial_axis("turn", as_expr(rounds))
        clock, state = memory.clock, []
        for key in plan.roots:
            root = memory.tensor_of(key)
            state.append(te.placeholder(root.shape, root.dtype, root.op.name))
            memory.contents.versions[key] = state[-1]
        for name, (structure, forms) in plan.variables.items():
            placeholders = [te.placeholder(form.stored_shape, form.dtype, name) for form in forms]
            self.pending[name] = rebuilt(
                structure, [form.leaf(x) for form, x in zip(forms, placeholders, strict=True)]
            )
            state += placeholders
        traced = Round(axis, self._state(), state, clock)
        with rules.counting(axis):
            numbers = [done + axis.var * plan.unroll_factor + n for n in range(plan.unroll_factor)]
            yield from self._on_trial(self._iterations(traced, numbers))
        traced.exit = self._state()
        traced.stages = memory.clock - clock
        return traced

    def _iterations(self, traced: Round, numbers: list[Any]) -> Steps:
        """Traces the iterations of a round, merging the state at each jump into that at its end."""
        stops: Any = False
        for number in numbers:
            self._jumps = []
            self._only_tests = self.has_jumped = False
            clock = trace().memory.clock
            yield from self._iteration(number)
            for condition, jumped in reversed(self._jumps):
                later = self._state()
                states = [jumped, State(later.variables | {_STOPS: stops}, later.contents)]
                names = [*self._carried, _STOPS]
                live = [*self._live, _STOPS]
                # An array that this iteration made before the jump may be written after it.
                kept = [value for name, value in later.variables.items() if name in live]
                common = set(carried.roots_in(kept)) & set(carried.roots_in(jumped.variables))
                variables = carried.merged(condition, states, names, live, names, clock, common)
                self._assign(variables)
                stops = variables[_STOPS]
        holds = True if self._counts else (yield from self._test(stops))
        if stops is not False or not self._counts:
            traced.goes_on = te.if_then_else(as_expr(stops), False, as_expr(holds))
