"""Specializes a function for its calls, and generalizes the sizes and numbers that keep changing.

A *family* serves the calls with the same structure, dtypes, ranks and fixed arguments. They differ
in their *slots*: the extents of their tensors, and their ints and floats, in order. A *variant* is
one trace of a family. Each slot is a constant of it, or a variable of its kernel.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tenloom import _core, te
from tenloom._core import Promotion
from tenloom._hints import hint_for, outgrows
from tenloom._jit import trees
from tenloom._jit.boundary import Boundary
from tenloom._jit.program import Program
from tenloom._jit.reads import Read, Reads, holding_for
from tenloom._jit.scalars import Formula, NotAScalar, Number, formula_of, is_scalar, refuse
from tenloom.tirx import PrimExpr, Var
from tenloom.tirx._operands import current_trace, jit_rules

if TYPE_CHECKING:
    from tenloom._jit.trace import Trace

# A slot becomes a variable at this many values, or at its second once there are many variants.
_VALUES_TO_VARY = 3
_MANY_VARIANTS = 8
_MAX_VARIANTS = 64
# A trace that fails after rolling up to this many iterations is tried again with its loops
# unrolled. After longer loops, the error is reported at once.
_MAX_UNROLLED_ON_RETRY = 2000


@dataclass(frozen=True)
class TensorKind:
    dtype: str
    rank: int
    is_weak: bool  # Whether it is weakly typed, as JAX's array of a Python number is.


@dataclass(frozen=True)
class Fixed:
    """An argument that the function sees as it is."""

    type: type
    value: Hashable  # None if it has no hash.


# The kind of a number is its type.
Kind = TensorKind | Fixed | type


def _is_symbolic(value: Any) -> bool:
    """Whether the slot is one of PyTorch's symbolic ints."""
    return not isinstance(value, int | float)


def _token(value: Any) -> Hashable:
    """A value that is equal for equal slots, and does not ask a symbolic int for its value."""
    return value if isinstance(value, int) else repr(value)


def _example(value: Any) -> Any:
    if not _is_symbolic(value):
        return value
    return 2 if value.node.hint is None else value.node.hint


def _may_vary(value: Any) -> bool:
    """Whether the slot can be a variable. An int must have 32 bits and be neither 0 nor 1, since an
    extent of 1 broadcasts. PyTorch ensures that for its symbolic ints."""
    return not isinstance(value, int) or 1 < value < 2**31 or -(2**31) < value < 0


class _Guards:
    """What a function asked about the variables while it was traced, with the answers."""

    def __init__(self, variables: Sequence[Var], values: Sequence[Any]) -> None:
        self._positions = {var._address: i for i, var in enumerate(variables)}
        self._variables, self._values = variables, values
        self.answers: list[tuple[Formula, bool]] = []
        self.refusal: NotAScalar | None = None  # It is kept since the function may have caught it.

    def decide(self, condition: PrimExpr) -> bool | None:
        try:
            formula = formula_of(condition, self._positions)
        except NotAScalar:
            return None
        answer = bool(formula(self._values))
        self.answers.append((formula, answer))
        return answer

    def refuse_hash(self, e: PrimExpr) -> None:
        """Refuses to hash a size, since a dict would miss the entry that its value would find."""
        if is_scalar(e, self._variables):
            refuse("the function uses a size as a key")


@dataclass(frozen=True)
class Variant:
    program: Program
    boundary: Boundary
    result: Hashable  # The structure of the outputs.
    fixed: dict[int, Hashable]  # By slot.
    groups: list[list[int]]  # The slots of each of the program's scalars.
    guards: list[tuple[Formula, bool]]
    objects: Sequence[Any]  # The fixed arguments that it was traced with.
    reads: tuple[Read, ...]
    hints: list[int]
    needs_arguments_apart: bool

    def scalars(self, slots: Sequence[Any]) -> list[Any]:
        return [slots[group[0]] for group in self.groups]

    def fits(self, slots: Sequence[Any]) -> bool:
        values = self.scalars(slots)
        return (
            all(_token(slots[i]) == token for i, token in self.fixed.items())
            and all(
                _may_vary(value) and all(_token(slots[i]) == _token(value) for i in group[1:])
                for group, value in zip(self.groups, values, strict=True)
            )
            and self.holds(values)
            and not any(
                type(n) is int and outgrows(n, h) for n, h in zip(values, self.hints, strict=True)
            )
        )

    def holds(self, scalars: Sequence[Any]) -> bool:
        return all(bool(formula(scalars)) == answer for formula, answer in self.guards)


def parameter_names(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        return []


class Family:
    """The variants of a function for calls that differ in their slots alone."""

    def __init__(
        self,
        function: Callable[..., Any],
        structure: Any,
        kinds: Sequence[Kind],
        promotion: Promotion,
        is_differentiated: bool,
        constants: Collection[str | int],
    ) -> None:
        self._constants = constants
        self._function, self._structure, self._kinds = function, structure, kinds
        self._promotion, self._is_differentiated = promotion, is_differentiated
        self._name = getattr(function, "__name__", "function")
        self._history: list[list[Hashable]] = []
        self._refusal = ""
        self.variants: list[Variant] = []

    def variant_for(
        self, slots: Sequence[Any], objects: Sequence[Any]
    ) -> tuple[Variant, tuple[Read, ...]]:
        """Finds or traces the variant for a call. Gives it with the reads that must hold for it to
        serve the same call again."""
        for variant in self.variants:
            reads = holding_for(variant.reads, variant.objects, objects)
            if reads is not None and variant.fits(slots):
                return variant, reads
        variant = self._most_general(slots, objects)
        self._history = [*self._history[-_MAX_VARIANTS:], list(map(_token, slots))]
        if len(self._history) == _MAX_VARIANTS:
            reason = self._refusal or (
                "it reads a Python value that keeps changing, or branches on such a size or number"
            )
            warnings.warn(
                f"{self._name} has been compiled {_MAX_VARIANTS} times: {reason}", stacklevel=5
            )
        self.variants = [*self.variants[1 - _MAX_VARIANTS :], variant]
        return variant, variant.reads

    def _changing_groups(self, slots: Sequence[Any]) -> list[list[int]]:
        """The slots that are to be variables, in groups that share one because they have always
        been equal. The groups of ints come first."""
        enough = 2 if len(self._history) >= _MANY_VARIANTS else _VALUES_TO_VARY
        groups: dict[Hashable, list[int]] = {}
        for i, value in enumerate(slots):
            seen = (*(call[i] for call in self._history), _token(value))
            if (_is_symbolic(value) or len(set(seen)) >= enough) and _may_vary(value):
                key: Hashable = seen
                if isinstance(value, float):
                    key = i  # A float shares its variable with no other.
                elif _is_symbolic(value):
                    key = seen[-1:]  # Equal symbolic ints share one, whatever they were before.
                groups.setdefault(key, []).append(i)
        return sorted(groups.values(), key=lambda group: isinstance(slots[group[0]], float))

    def _most_general(self, slots: Sequence[Any], objects: Sequence[Any]) -> Variant:
        """Traces a variant in which as many of the changing slots as possible are variables."""
        # A trace with constant slots reports the user's errors, and gives the shapes and dtypes
        # that any other variant must agree with.
        known = list(map(_example, slots))
        best = self._trace(known, objects, [])
        expected = _result_types(best, known)

        def attempt(groups: list[list[int]]) -> Variant | None:
            try:
                variant = self._trace(known, objects, groups)
                return variant if _result_types(variant, known) == expected else None
            except Exception as refusal:
                self._refusal = (
                    f"a size or a number that keeps changing cannot be a variable: {refusal}"
                )
                return None

        # A function that changes what it reads would not do the same again.
        changing = self._changing_groups(slots) if _core.reads_hold(best.reads) else []
        if changing and (variant := attempt(changing)):
            best = variant
        elif len(changing) > 1:
            for group in changing:
                best = attempt([*best.groups, group]) or best
        for i in best.fixed:
            if _is_symbolic(slots[i]):
                int(slots[i])  # This makes PyTorch guard on the value.
        # Evaluating the variant's guards on symbolic ints makes PyTorch guard on them too.
        best.fits([known[i] if i in best.fixed else value for i, value in enumerate(slots)])
        return best

    def _leaves(self) -> Iterator[tuple[str, bool]]:
        """The name of each leaf of the arguments, and whether it is among the `constants`."""
        _, _, (args, kwargs) = self._structure
        (_, _, positional), (_, keywords, by_keyword) = args, kwargs
        parameters = parameter_names(self._function)
        arguments: list[tuple[str, int | None, Any]] = [
            (parameters[i] if i < len(parameters) else f"arg{i}", i, part)
            for i, part in enumerate(positional)
        ]
        arguments += [
            (name, parameters.index(name) if name in parameters else None, part)
            for name, part in zip(keywords, by_keyword, strict=True)
        ]
        for name, position, part in arguments:
            is_constant = name in self._constants or position in self._constants
            yield from ((leaf, is_constant) for leaf in trees.leaf_names(part, name))

    def _extent_slots(self) -> set[int]:
        """The slots that are extents of tensors, and not numbers."""
        flags: list[bool] = []
        for kind in self._kinds:
            if isinstance(kind, TensorKind):
                flags += [True] * kind.rank
            elif isinstance(kind, type):
                flags.append(False)
        return {i for i, is_extent in enumerate(flags) if is_extent}

    def _trace(
        self, slots: Sequence[Any], objects: Sequence[Any], groups: list[list[int]]
    ) -> Variant:
        """Traces a variant with one variable for each group of slots."""
        seen = [slots[group[0]] for group in groups]
        extents = self._extent_slots()
        hints = [
            0 if extents.isdisjoint(g) else hint_for(n) for g, n in zip(groups, seen, strict=True)
        ]
        variables = [
            _core.with_fields(
                te.var(f"n{i}", "float64" if isinstance(n, float) else "int32"), hint=hint
            )
            for i, (n, hint) in enumerate(zip(seen, hints, strict=True))
        ]
        varying = {i: var for group, var in zip(groups, variables, strict=True) for i in group}
        values = [varying.get(i, value) for i, value in enumerate(slots)]
        leaves_are = zip(self._kinds, self._leaves(), strict=True)
        flags = [flag for kind, (_, flag) in leaves_are if isinstance(kind, TensorKind)]
        # The notation is slow to import, and not every process traces.
        from tenloom._jit.trace import NeedsGradients, Rules, Trace

        is_differentiated, rolls = self._is_differentiated, True
        while True:
            guards, reads = _Guards(variables, seen), Reads()
            rules = Rules(self._promotion, variables, is_differentiated, rolls)
            for root in (self._function, *objects):
                reads.reach(root)
            reads.use(self._function)
            trace = Trace(self._name, rules)
            guards_token = current_trace.set(guards if groups else None)
            rules_token = jit_rules.set(rules)
            try:
                leaves = self._arguments(iter(values), iter(objects), trace)
                result = trace.run(self._function, self._structure, leaves, reads)
                break
            except NeedsGradients:
                is_differentiated = True
            except (TypeError, NotImplementedError):
                if groups or not 0 < rules.rolled_iterations <= _MAX_UNROLLED_ON_RETRY:
                    raise
                rolls = False  # A rolled loop may have hidden a number that Python needs.
            finally:
                current_trace.reset(guards_token)
                jit_rules.reset(rules_token)
        if guards.refusal:
            raise guards.refusal
        program, boundary = trace.program(variables, [d for d, flag in enumerate(flags) if flag])
        fixed = {i: _token(value) for i, value in enumerate(slots) if i not in varying}
        return Variant(
            program,
            boundary,
            result,
            fixed,
            groups,
            guards.answers,
            objects,
            reads.all(),
            hints,
            rules.memory.reads_after_writing,
        )

    def _arguments(self, slots: Iterator[Any], objects: Iterator[Any], trace: Trace) -> list[Any]:
        leaves = []
        for kind, (name, _) in zip(self._kinds, self._leaves(), strict=True):
            if isinstance(kind, TensorKind):
                shape = [next(slots) for _ in range(kind.rank)]
                leaves.append(trace.argument(name, shape, kind.dtype, kind.is_weak))
            elif isinstance(kind, Fixed):
                leaves.append(next(objects))
            else:
                leaves.append(self._number(next(slots), kind))
        return leaves

    def _number(self, slot: Any, kind: type) -> Any:
        if not self._promotion.types_numpy_scalars:
            return Number(slot) if isinstance(slot, Var) else slot
        return Number(slot, kind) if isinstance(slot, Var) else kind(slot)


def _result_types(variant: Variant, slots: Sequence[Any]) -> Any:
    program = variant.program
    return (
        variant.result,
        program.shapes(variant.scalars(slots)),
        [t.dtype for t in program.outputs],
    )
