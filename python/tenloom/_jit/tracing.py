"""Tracing a function for one kind of call, again whenever its sizes or numbers call for it."""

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
_MOST_UNROLLED_AGAIN = 2000  # Turns. A mistake after a longer loop is reported at once.


@dataclass(frozen=True)
class TensorKind:
    dtype: str
    rank: int
    is_weak: bool  # As JAX makes an array of one of Python's numbers.


@dataclass(frozen=True)
class Fixed:
    """An argument that the function sees as it is."""

    type: type
    value: Hashable  # None if it has no hash.


# The slots of a call are the extents of its tensors, and its ints and floats, in order.
# The kind of a number is its type.
Kind = TensorKind | Fixed | type


def _is_unknown(value: Any) -> bool:
    """Whether it is one of PyTorch's symbolic ints."""
    return not isinstance(value, int | float)


def _token(value: Any) -> Hashable:
    """Equal for equal slots, without asking a symbolic int for its value."""
    return value if isinstance(value, int) else repr(value)


def _example(value: Any) -> Any:
    if not _is_unknown(value):
        return value
    return 2 if value.node.hint is None else value.node.hint


def _may_vary(value: Any) -> bool:
    """An extent of 1 broadcasts, and so must be known. PyTorch sees to that for its own."""
    return not isinstance(value, int) or 1 < value < 2**31 or -(2**31) < value < 0


class _Guards:
    """What a function asked about the variables while it was traced, with the answers."""

    def __init__(self, variables: Sequence[Var], values: Sequence[Any]) -> None:
        self._positions = {var._address: i for i, var in enumerate(variables)}
        self._variables, self._values = variables, values
        self.answers: list[tuple[Formula, bool]] = []
        self.refusal: NotAScalar | None = None  # Which the function may have caught.

    def decide(self, condition: PrimExpr) -> bool | None:
        try:
            formula = formula_of(condition, self._positions)
        except NotAScalar:
            return None
        answer = bool(formula(self._values))
        self.answers.append((formula, answer))
        return answer

    def refuse_hash(self, e: PrimExpr) -> None:
        """A constant would have been found in a dict."""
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
        """With the reads that must hold for it to serve the same call again."""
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
        """Slots that have always been equal share a variable."""
        enough = 2 if len(self._history) >= _MANY_VARIANTS else _VALUES_TO_VARY
        groups: dict[Hashable, list[int]] = {}
        for i, value in enumerate(slots):
            seen = (*(call[i] for call in self._history), _token(value))
            if (_is_unknown(value) or len(set(seen)) >= enough) and _may_vary(value):
                key = i if isinstance(value, float) else seen[-1:] if _is_unknown(value) else seen
                groups.setdefault(key, []).append(i)
        return sorted(groups.values(), key=lambda group: isinstance(slots[group[0]], float))

    def _most_general(self, slots: Sequence[Any], objects: Sequence[Any]) -> Variant:
        # Traced for its own values, a call gives the errors, and what any variant must agree with.
        known = list(map(_example, slots))
        best = self._trace(known, objects, [])
        expected = _outline(best, known)

        def attempt(groups: list[list[int]]) -> Variant | None:
            try:
                variant = self._trace(known, objects, groups)
                return variant if _outline(variant, known) == expected else None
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
            if _is_unknown(slots[i]):
                int(slots[i])  # Which tells PyTorch that the value matters.
        best.fits(
            [known[i] if i in best.fixed else value for i, value in enumerate(slots)]
        )  # Likewise.
        return best

    def _leaves(self) -> Iterator[tuple[str, bool]]:
        """The name of each, and whether it is a constant."""
        _, _, (args, kwargs) = self._structure
        parameters = parameter_names(self._function)
        names = [parameters[i] if i < len(parameters) else f"arg{i}" for i in range(len(args[2]))]
        for i, (name, part) in enumerate(
            [*zip(names, args[2], strict=True), *zip(*kwargs[1:], strict=True)]
        ):
            position = (
                i if i < len(names) else parameters.index(name) if name in parameters else None
            )
            is_constant = name in self._constants or position in self._constants
            yield from ((leaf, is_constant) for leaf in trees.leaf_names(part, name))

    def _extent_slots(self) -> set[int]:
        flags = [
            isinstance(kind, TensorKind)
            for kind in self._kinds
            for _ in range(kind.rank if isinstance(kind, TensorKind) else isinstance(kind, type))
        ]
        return {i for i, is_extent in enumerate(flags) if is_extent}

    def _trace(
        self, slots: Sequence[Any], objects: Sequence[Any], groups: list[list[int]]
    ) -> Variant:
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
            tokens = current_trace.set(guards if groups else None), jit_rules.set(rules)
            try:
                leaves = self._arguments(iter(values), iter(objects), trace)
                result = trace.run(self._function, self._structure, leaves, reads)
                break
            except NeedsGradients:
                is_differentiated = True
            except (TypeError, NotImplementedError):
                if groups or not 0 < rules.rolled_turns <= _MOST_UNROLLED_AGAIN:
                    raise
                rolls = False  # A rolled loop may have hidden a number that Python needs.
            finally:
                current_trace.reset(tokens[0])
                jit_rules.reset(tokens[1])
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


def _outline(variant: Variant, slots: Sequence[Any]) -> Any:
    program = variant.program
    return (
        variant.result,
        program.shapes(variant.scalars(slots)),
        [t.dtype for t in program.outputs],
    )
