"""Turns the variables that leave a traced branch, or that a traced loop carries, into tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenloom import _core, error, te, topi
from tenloom._arrays import operands
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.memory import Contents, Key, float_ancestors, key_of, tag_of
from tenloom._arrays.operands import is_array, is_number, plain, trace
from tenloom._jit import numbers, trees
from tenloom._jit.rules import raw_copy, raw_map
from tenloom.runtime import DataType
from tenloom.tirx._operands import Operand, PrimExpr, as_expr, as_number
from tenloom.topi._shapes import shape_of

Variables = dict[str, Any]


class Mismatch(error.TypeError):
    """A variable's structure, dtype or shape differs between the paths that reach one point."""


@dataclass(frozen=True)
class State:
    """The variables of a frame and the contents of all arrays, at one point of a trace."""

    variables: Variables
    contents: Contents


def leaves_of(value: Any) -> tuple[Hashable, list[Any]]:
    """Flattens a value into its structure, which `rebuilt` takes, and its real leaves."""
    leaves: list[Any] = []
    structure = trees.flatten(value, leaves)
    leaves = [
        operands.operand(x) if isinstance(x, complex | np.complexfloating) else x for x in leaves
    ]
    widths = tuple(len(operands.parts_of(x)) for x in leaves)
    return (structure, widths), [plain(part) for x in leaves for part in operands.parts_of(x)]


def rebuilt(structure: Any, leaves: Sequence[Any]) -> Any:
    tree, widths = structure
    parts = iter(leaves)
    items = (Complex(next(parts), next(parts)) if n == 2 else next(parts) for n in widths)
    return trees.unflatten(tree, items)


def is_value(leaf: Any) -> bool:
    """Whether a kernel can hold the leaf: a number or an array."""
    kinds = Operand, int, float, np.number, np.bool_
    return isinstance(leaf, kinds) or operands.is_foreign(leaf)


def are_same(a: Any, b: Any) -> bool:
    (first, x), (second, y) = leaves_of(a), leaves_of(b)
    return first == second and all(map(_core.is_same_value, x, y))


@dataclass(frozen=True)
class Form:
    """The type of one leaf of a variable, which says how it is stored in a tensor."""

    dtype: DataType
    shape: tuple[Any, ...] = ()
    is_number: bool = False  # A Python number is stored in the widest dtype of its kind.
    # The dtype of the narrow scalar that the variable is on some paths, where it is a Python int on
    # the others. A flag that says which it is follows the value in the tensor.
    narrow: DataType | None = None

    @staticmethod
    def of(name: str, leaf: Any) -> Form:
        if not is_value(leaf):
            raise Mismatch(f"{name!r} is a {type(leaf).__name__}, which no kernel can hold")
        if is_number(leaf):
            e = as_expr(leaf)
            dtype = DataType(["bool", "int64", "float64"][_core.kind_of(e.dtype)])
            return Form(dtype, (), True, e._narrowing and e._narrowing[1])
        x = operands.array(leaf)
        return Form(x.dtype, shape_of(x))

    @property
    def stored_shape(self) -> tuple[Any, ...]:
        return (2,) if self.narrow else self.shape

    def is_like(self, other: Form) -> bool:
        return replace(self, shape=()) == replace(other, shape=()) and self._fits(other)

    def _fits(self, other: Form) -> bool:
        return len(self.shape) == len(other.shape) and all(
            trace().decide(m == n) for m, n in zip(self.shape, other.shape, strict=True)
        )

    def joined(self, name: str, other: Form) -> Form:
        """The form of a value that may have either form. A Python number takes the dtype of a
        scalar, as it would in arithmetic, unless that would make it wrap."""
        weak, strong = sorted(
            [self, other], key=lambda x: (not x.is_number, _core.kind_of(x.dtype))
        )
        if not weak.is_number or strong.shape:
            if self.is_like(other):
                return self
            raise Mismatch(
                f"{name!r} is {self.dtype}{self.shape} one way, and {other.dtype}{other.shape} the "
                "other"
            )
        if _core.kind_of(weak.dtype) > _core.kind_of(strong.dtype):
            return Form(weak.dtype)
        scalars = sorted(
            {x.narrow or x.dtype for x in (weak, strong) if x.narrow or not x.is_number}
        )
        if not (strong.dtype._is_integer and any(x._is_integer and x.bits < 64 for x in scalars)):
            return strong
        if len(scalars) > 1:
            raise Mismatch(f"{name!r} may be {scalars[0]} one way, and {scalars[1]} the other")
        return Form(DataType("int64"), (), True, scalars[0])

    def exactly(self, leaf: Any) -> Any:
        """The leaf, with a run-time check that an integer converts to this float dtype exactly."""
        given = operands.element(leaf) if isinstance(leaf, Operand) else None
        if given is None or not (given.dtype._is_integer and self.dtype._is_float):
            return leaf
        message = f"the data makes a variable an integer or a {self.dtype}, which cannot hold it"
        is_exact = given.astype(self.dtype).astype(given.dtype) == given
        return operands.checked(leaf, is_exact, message)

    def stored(self, leaf: Any) -> te.Tensor:
        """The present value of the leaf, as a tensor of this form."""
        x = operands.as_dtype(self.exactly(leaf), self.dtype)
        if self.narrow and is_array(leaf):  # `+=` changes an array under all its names, but no int.
            raise Mismatch(
                f"only the data decides whether a variable is an int or an array of {self.narrow}: "
                "give it int() of that array, or make it an array on each side"
            )
        if self.narrow:
            value, flag = operands.element(x), _is_scalar(leaf).astype(self.dtype)
            x = te.compute((2,), lambda i: te.if_then_else(i == 0, value, flag), "number")
        elif not all(map(_core.are_equal, x.shape, map(as_expr, self.shape))):
            x = te.compute(self.shape, x, x.op.name)
        return trace().memory.current(x)

    def leaf(self, tensor: te.Tensor) -> Any:
        """Undoes `stored`: the value that the user's variable gets for the tensor."""
        trace().memory.add([tensor])
        if self.narrow:
            return numbers.narrowed(tensor(0), tensor(1) != 0, self.narrow)
        return as_number(tensor()) if self.is_number else tensor


def _is_scalar(leaf: Any) -> PrimExpr:
    """The condition under which the leaf is a typed scalar, and not a Python number."""
    narrowing = getattr(leaf, "_narrowing", None)
    return narrowing[0] if narrowing else te.const(not is_number(leaf), "bool")


def either(condition: Any, a: Any, b: Any) -> Any:
    """Selects one of two scalars, which have both been evaluated."""
    if not (is_number(a) or is_number(b)):
        common = Form(operands.result_dtype([a, b]))
        return te.if_then_else(condition, common.exactly(a), common.exactly(b))
    form = Form.of("a", a).joined("the result", Form.of("b", b))
    chosen = te.if_then_else(
        condition, *(as_expr(form.exactly(x)).astype(form.dtype) for x in (a, b))
    )
    if form.narrow:
        is_scalar = te.if_then_else(condition, _is_scalar(a), _is_scalar(b))
        return numbers.narrowed(chosen, is_scalar, form.narrow)
    return as_number(chosen) if form.is_number else chosen


def detached(value: Any) -> Any:
    """The value, with a copy of each array. The copy of a view or an argument is read-only, since a
    write to it would not reach the original."""
    memory, (structure, leaves) = trace().memory, leaves_of(value)
    copies = [topi.identity(x) if is_array(x) else x for x in leaves]
    shared = [
        key_of(y)
        for x, y in zip(leaves, copies, strict=True)
        if is_array(x) and memory.is_shared(x)
    ]
    freeze(shared, "the result")
    return rebuilt(structure, copies) if any(map(is_array, leaves)) else value


def roots_in(value: Any) -> list[Key]:
    return [trace().memory.root_of(x) for x in leaves_of(value)[1] if is_array(x)]


def is_private(leaf: te.Tensor, state: State, live: Collection[str]) -> bool:
    """Whether exactly one live variable refers to this array, which is neither a view, an argument
    nor frozen."""
    values = [value for name, value in state.variables.items() if name in live]
    is_own = not trace().memory.is_shared(leaf) and key_of(leaf) not in state.contents.frozen
    return is_own and roots_in(values).count(key_of(leaf)) == 1


def lose(key: Key, name: str) -> None:
    """Forbids any use of an array whose variable continues with a copy of it. Another name for the
    array would miss the writes to that copy."""
    trace().memory.contents.lost[key] = (
        f"jit cannot follow the array of {name!r} under another name through a loop or a branch "
        "that depends on data: give that name a .copy() of it"
    )


def freeze(keys: Sequence[Key], name: str) -> None:
    """Forbids writes to the arrays, any of which the variable may refer to at run time."""
    reason = (
        f"only the data decides which array {name!r} is, so jit cannot change any that it may be: "
        "assign a .copy() to that variable"
    )
    trace().memory.contents.frozen.update(dict.fromkeys(keys, reason))


def within(state: State, action: Callable[[], Any]) -> Any:
    """Runs the action with the arrays' contents as they are in that state."""
    memory = trace().memory
    present, memory.contents = memory.contents, state.contents
    try:
        return action()
    finally:
        memory.contents = present


def _inputs_of_side(results: Sequence[te.Tensor], clock: int) -> list[te.Tensor]:
    """The float tensors from before the branch that one side of it reads. A result with a gradient
    of the user's own counts as one, since its rule would not follow a copy of it."""
    memory = trace().memory

    def is_input(x: te.Tensor) -> bool:
        return memory.existed_at(key_of(x), clock) or tag_of(x) == _core.own_gradient_tag

    reached = float_ancestors(results, is_input).values()
    return [x for x in reached if is_input(x) and x not in memory.constants]


def _selected(condition: Any, if_true: te.Tensor, if_false: te.Tensor) -> te.Tensor:
    return raw_map(functools.partial(te.if_then_else, condition), [if_true, if_false])


def _with_gradient_if(
    is_taken: Any, results: Sequence[te.Tensor], clock: int
) -> Sequence[te.Tensor]:
    """One side's results, through which no gradient leaves the side unless it is taken. A zero
    head would not do that, since it becomes NaN at an infinite slope."""

    def gated(x: te.Tensor) -> te.Tensor:
        return _selected(is_taken, x, raw_copy(x, x.dtype, _core.stop_gradient_tag))

    inputs = _inputs_of_side(results, clock)
    return _core.with_replaced(results, inputs, list(map(gated, inputs)))


def _set_on_one_side(is_taken: Any, name: str, value: Any, clock: int) -> Any:
    """The value of a variable that only one side assigns, as an early `return` does. It needs no
    merging, but no gradient may leave its side either unless that is taken."""
    memory, (structure, leaves) = trace().memory, leaves_of(value)
    for d, leaf in enumerate(leaves):
        if not (operands.is_traced(leaf) and leaf.dtype._is_float):
            continue
        if not is_array(leaf):
            form = Form.of(name, leaf)
            leaves[d] = form.leaf(_with_gradient_if(is_taken, [form.stored(leaf)], clock)[0])
        elif not memory.is_older(root := memory.root_of(leaf), clock):
            contents = [memory.current(memory.tensor_of(root))]
            (memory.contents.versions[root],) = _with_gradient_if(is_taken, contents, clock)
    return rebuilt(structure, leaves) if any(isinstance(x, Operand) for x in leaves) else value


def _branch_results(
    condition: Any, sides: Sequence[Sequence[te.Tensor]], clock: int
) -> Sequence[te.Tensor]:
    if not sides[0]:
        return []
    if not trace().is_differentiated:
        return _core.branch("if", as_expr(condition), *sides)
    # A branch has no derivative, so both sides are evaluated and each element is selected.
    if_true = _with_gradient_if(condition, sides[0], clock)
    if_false = _with_gradient_if(~condition, sides[1], clock)
    results = [_selected(condition, a, b) for a, b in zip(if_true, if_false, strict=True)]
    trace().memory.add(results)
    return results


@dataclass(frozen=True)
class _Phi:
    """A variable that differs between the two sides of a branch, and so becomes results of it."""

    name: str
    structure: Hashable
    forms: list[Form]
    if_true: list[Any]  # The leaves on each side.
    if_false: list[Any]

    @staticmethod
    def of(name: str, true_value: Any, false_value: Any) -> _Phi:
        (structure, if_true), (other, if_false) = leaves_of(true_value), leaves_of(false_value)
        if structure != other:
            raise Mismatch(f"{name!r} has another structure on each side of a branch")
        forms = [
            Form.of(name, a).joined(name, Form.of(name, b))
            for a, b in zip(if_true, if_false, strict=True)
        ]
        return _Phi(name, structure, forms, if_true, if_false)

    def stored(self, leaves: Sequence[Any], state: State) -> list[te.Tensor]:
        """The leaves of one side as tensors, with the values that they have in its state."""
        return [
            within(state, functools.partial(form.stored, leaf))
            for form, leaf in zip(self.forms, leaves, strict=True)
        ]

    def guard_aliases(
        self, results: Sequence[Any], states: Sequence[State], live: Collection[str]
    ) -> None:
        """Forbids the uses that would show each resulting array to be a copy of its side's."""
        for result, *sources in zip(results, self.if_true, self.if_false, strict=True):
            arrays = [(x, state) for x, state in zip(sources, states, strict=True) if is_array(x)]
            if all(is_private(x, state, live) for x, state in arrays):
                for x, _ in arrays:
                    lose(key_of(x), self.name)
            else:
                roots = [trace().memory.root_of(x) for x, _ in arrays]
                freeze([key_of(result), *roots], self.name)


def merged(
    condition: Any,
    states: Sequence[State],
    names: Collection[str],
    live: Collection[str],
    known: Collection[str],
    clock: int,
    common: Collection[Key] = (),
) -> Variables:
    """Joins the two states after a branch, of which the first holds where the condition does.

    Gives the merged variables, and leaves the merged contents of the arrays in the trace's memory.
    Only the `known` variables existed before it, and only the `common` arrays and those that are
    older than `clock`.
    """
    memory = trace().memory
    versions = [state.contents.versions for state in states]
    roots = [
        key
        for key in {**versions[0], **versions[1]}
        if (memory.is_older(key, clock) or key in common)
        and versions[0].get(key) is not versions[1].get(key)
    ]
    sides = [
        [side_versions.get(key, memory.tensor_of(key)) for key in roots]
        for side_versions in versions
    ]
    variables: Variables = {}
    phis = []
    for name in names:
        values = [state.variables[name] for state in states if name in state.variables]
        # A frame cannot forget a variable, so the second side keeps one that the first has made.
        is_one = len(values) == 1 or (bool(values) and are_same(*values))
        if is_one and name not in known and name in live and trace().is_differentiated:
            is_first = name in states[0].variables
            is_taken, state = (condition, states[0]) if is_first else (~condition, states[1])
            gate = functools.partial(_set_on_one_side, is_taken, name, values[0], clock)
            variables[name] = within(state, gate)
        elif is_one:
            variables[name] = values[0]
        elif values and name in live:
            phi = _Phi.of(name, *values)
            for side, state, leaves in zip(sides, states, [phi.if_true, phi.if_false], strict=True):
                side += phi.stored(leaves, state)
            phis.append(phi)
    a, b = (state.contents for state in states)
    memory.contents = Contents(b.versions | a.versions, a.frozen | b.frozen, a.lost | b.lost)
    results = iter(_branch_results(condition, sides, clock))
    memory.contents.versions.update((key, next(results)) for key in roots)
    for phi in phis:
        leaves = [form.leaf(next(results)) for form in phi.forms]
        variables[phi.name] = rebuilt(phi.structure, leaves)
        phi.guard_aliases(leaves, states, live)
    return variables
