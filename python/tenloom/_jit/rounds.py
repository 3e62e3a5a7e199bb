"""Finds what a rolled loop carries from one round to the next, and emits its `te` loop.

A *round* is one iteration of the emitted loop. It holds one or more iterations of Python's loop.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from tenloom import _core, te, topi
from tenloom._arrays.memory import Key, key_of
from tenloom._arrays.operands import array, is_array, is_foreign, trace
from tenloom._jit import carried
from tenloom._jit.carried import Form, Mismatch, State, Variables, leaves_of, rebuilt
from tenloom.tirx._operands import as_expr

# A body of up to this many stages is unrolled by two, so that its arrays are double-buffered and
# need no copy.
_MAX_DOUBLED_STAGES = 120


@dataclass
class Round:
    """One round, as it was traced."""

    axis: Any
    entry: State
    state: list[te.Tensor]  # The placeholders: those of the roots, then those of the variables.
    clock: int
    exit: State = field(init=False)
    stages: int = 0
    goes_on: Any = None  # The condition for another round, or None if only the trip count decides.

    def changes(self, key: Key) -> bool:
        return self.exit.contents.versions.get(key) is not self.entry.contents.versions.get(key)


@dataclass
class Plan:
    """The loop-carried values. It grows with each trial, until it reaches a fixed point."""

    may_peel: bool  # Whether the first iteration can be peeled.
    # For each carried variable, its structure and the forms of its leaves.
    variables: dict[str, tuple[Any, list[Form]]] = field(default_factory=dict)
    # The arrays from before the loop that it writes to.
    roots: list[Key] = field(default_factory=list)
    unroll_factor: int = 1  # The number of Python's iterations in a round.
    swaps: bool = False  # Whether variables swap their arrays in the middle of a round.

    @staticmethod
    def of_scalars(before: State, names: Collection[str], may_peel: bool) -> Plan:
        """The first plan. It carries every scalar, so that the first trial does not take the values
        of the first iteration for constants."""
        plan = Plan(may_peel)
        for name in names:
            structure, leaves = leaves_of(before.variables.get(name))
            if all(carried.is_value(x) and not is_array(x) and not is_foreign(x) for x in leaves):
                plan.variables[name] = structure, [Form.of(name, x) for x in leaves]
        return plan

    @property
    def has_data(self) -> bool:
        forms = [form for _, leaf_forms in self.variables.values() for form in leaf_forms]
        return bool(self.roots) or not all(form.is_number and not form.narrow for form in forms)

    def widen(self, before: State, traced: Round, names: Collection[str]) -> bool:
        """Adds what the round changed to the plan, and says whether the plan has changed."""
        memory = trace().memory
        written = [key for key in traced.exit.contents.versions if traced.changes(key)]
        roots = [
            key for key in written if memory.is_older(key, traced.clock) and key not in self.roots
        ]
        self.roots += roots
        has_grown = bool(roots)
        for name in sorted(traced.exit.variables.keys() & set(names)):
            has_grown |= self._carry(name, before, traced)
        return has_grown

    def _carry(self, name: str, before: State, traced: Round) -> bool:
        """Updates the plan for one variable, and says whether that changed it."""
        value, known = traced.exit.variables[name], self.variables.get(name)
        structure, leaves = leaves_of(value)
        is_kept = name in traced.entry.variables and carried.are_same(
            traced.entry.variables[name], value
        )
        is_written = any(isinstance(x, te.Tensor) and traced.changes(key_of(x)) for x in leaves)
        if is_kept and not (known and (is_written or name not in before.variables)):
            return self.variables.pop(name, None) is not None
        forms = [Form.of(name, leaf) for leaf in leaves]
        if known is None:
            first, first_leaves = leaves_of(before.variables.get(name, value))
            earlier = [Form.of(name, leaf) for leaf in first_leaves]
        else:
            first, earlier = known
        if first != structure:
            raise Mismatch(f"{name!r} changes its structure")
        extents = [as_expr(n) for form in forms for n in form.shape]
        varies = any(_core.uses(n, traced.axis.var) or _core.depends_on_data(n) for n in extents)
        if varies and name not in before.variables:
            raise Mismatch(f"the shape of {name!r} changes")
        joined = [a.joined(name, b) for a, b in zip(earlier, forms, strict=True)]
        # After one peeled iteration the variable is a typed scalar, and needs no flag to be
        # carried.
        if self.may_peel and any(
            a.narrow and not b.is_number for a, b in zip(joined, forms, strict=True)
        ):
            raise Mismatch(f"{name!r} changes from an int to a narrow scalar")
        self.variables[name] = structure, joined
        return known is None or not all(map(Form.is_like, earlier, joined))

    def choose_unroll_factor(self, before: State, traced: Round, names: Collection[str]) -> bool:
        """Picks the unroll factor from a round of one iteration, and says whether it is above 1.

        If variables swap their arrays, it is the period of that permutation. Each variable then has
        its own array again after a round, and need not be carried.
        """
        holders = {id(before.variables[name]): name for name in names if name in before.variables}
        moves = {
            name: holders[id(value)]
            for name, value in traced.exit.variables.items()
            if name in names and id(value) in holders and any(map(is_array, leaves_of(value)[1]))
        }
        period = 1
        for name in moves:
            cycle = [name]
            while moves.get(cycle[-1], name) != name and len(cycle) <= len(moves):
                cycle.append(moves[cycle[-1]])
            if moves.get(cycle[-1]) == name:
                period = math.lcm(period, len(cycle))
                self.variables.pop(name, None)
        is_small = traced.stages <= _MAX_DOUBLED_STAGES and any(x.ndim for x in self._ends(traced))
        self.swaps = period > 1
        self.unroll_factor = period if self.swaps or not is_small else 2
        return self.unroll_factor > 1

    def _leaves(self, state: State) -> Iterator[tuple[str, Form, Any]]:
        """The name, form and value of each carried leaf. A variable that is unbound gives None."""
        for name, (_, forms) in self.variables.items():
            leaves: list[Any] = [None] * len(forms)
            if name in state.variables:
                _, leaves = leaves_of(state.variables[name])
            yield from ((name, form, leaf) for form, leaf in zip(forms, leaves, strict=True))

    def _ends(self, traced: Round) -> list[te.Tensor]:
        """The carried tensors at the end of the round, in the order of its placeholders."""

        def stored() -> list[te.Tensor]:
            roots = [trace().memory.current(trace().memory.tensor_of(key)) for key in self.roots]
            return roots + [form.stored(leaf) for _, form, leaf in self._leaves(traced.exit)]

        return carried.within(traced.exit, stored)  # type: ignore[no-any-return]

    def _check_aliasing(self, before: State, traced: Round, live: Collection[str]) -> list[bool]:
        """Raises if aliasing could show that the kernel copies a carried array, where Python would
        share it. Says for each leaf whether its array at the end of a round has no alias."""
        memory, ends = trace().memory, self._ends(traced)
        writes = any(traced.changes(key_of(x)) for x in traced.state[len(self.roots) :])

        def ends_alone(last: te.Tensor) -> bool:
            is_new = not memory.is_older(memory.root_of(last), traced.clock)
            return is_new and carried.is_private(last, traced.exit, live)

        def starts_alone(first: te.Tensor) -> bool:
            is_read = _core.first_reached(ends, [memory.current(first)])
            return carried.is_private(first, before, live) and not is_read

        is_own, pairs = [], zip(self._leaves(before), self._leaves(traced.exit), strict=True)
        for (name, _, first), (*_, last) in pairs:
            is_own.append(not is_array(last) or ends_alone(last))
            is_apart = is_own[-1] and not (writes and is_array(first) and not starts_alone(first))
            roots = [memory.root_of(x) for x in (first, last) if is_array(x)]
            if any(key in self.roots for key in roots) or (writes and not is_apart):
                raise Mismatch(f"{name!r} shares an array that is changed in place: give it a copy")
            if writes and is_array(first):
                carried.lose(key_of(first), name)
        if any(key in traced.exit.contents.frozen for key in self.roots):
            raise Mismatch("an array that is changed in place may get another name")
        return is_own

    def finish(
        self, before: State, traced: Round, starts: Any, live: Collection[str], may_skip: bool
    ) -> Variables:
        """Emits the loop, and gives the variables after it. The trace's memory must be as it was
        before the loop. `starts` is the condition for the first round."""
        memory = trace().memory
        first = [memory.current(memory.tensor_of(key)) for key in self.roots]
        first += [
            topi.full(form.stored_shape, form.dtype, 0) if leaf is None else form.stored(leaf)
            for _, form, leaf in self._leaves(before)
        ]
        is_own = self._check_aliasing(before, traced, live)
        # If the loop runs no round, each variable still has the array that it came with.
        if may_skip:
            for d, (name, _, leaf) in enumerate(self._leaves(before)):
                if is_array(leaf) and not carried.is_private(leaf, before, live):
                    carried.freeze([memory.root_of(leaf)], name)
                    is_own[d] = False
        state, after = list(traced.state), self._ends(traced)
        stops_early = traced.goes_on is not None
        if stops_early:
            state.insert(0, te.placeholder((), "bool", "goes_on"))
            first.insert(0, array(te.const(starts, "bool")))
            after.insert(0, array(te.const(traced.goes_on, "bool")))
        if not state:
            return {}
        results = _core.loop("loop", traced.axis, first, after, state, stops_early)
        finals = iter(results[1:] if stops_early else results)  # Without the flag `goes_on`.
        memory.contents.versions.update((key, next(finals)) for key in self.roots)
        variables, flags = {}, iter(is_own)
        for name, (structure, forms) in self.variables.items():
            leaves = [form.leaf(next(finals)) for form in forms]
            variables[name] = rebuilt(structure, leaves)
            shared = [
                key_of(leaf)
                for leaf, is_its_own in zip(leaves, flags, strict=False)
                if not is_its_own
            ]
            if shared:
                carried.freeze(shared + carried.roots_in(traced.exit.variables[name]), name)
        return variables
