"""Decides what Python's `if` makes of `==` on expressions.

TVM's programs use `==` to ask whether two variables are the same one, and so do lists and dicts.
That answer is wrong where a formula asks about the values that its axes or elements will have. The
two uses are told apart by what is compared, and by the bytecode instruction that Python is running.
"""

from __future__ import annotations

import contextlib
import contextvars
import dis
import numbers
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType

from tenloom import _core
from tenloom._node import Node

_LOADS_OF_METHODS = ("LOAD_METHOD", "LOAD_ATTR")

# The axes and reducer operands of the formula that is being traced, keyed by node address.
_formula_variables: contextvars.ContextVar[dict[int, Node] | None] = contextvars.ContextVar(
    "formula_variables", default=None
)

# The sizes that the current formula is told equal 1, and the sizes that it has compared with 1.
_ones: contextvars.ContextVar[tuple[Sequence[Node], list[Node]] | None] = contextvars.ContextVar(
    "ones", default=None
)


@contextlib.contextmanager
def formula_over(variables: Iterable[Node]) -> Iterator[None]:
    """The scope in which a user's function states a formula for all values of `variables`."""
    outer = _formula_variables.get() or {}
    token = _formula_variables.set(outer | {var._address: var for var in variables})
    try:
        yield
    finally:
        _formula_variables.reset(token)


@contextlib.contextmanager
def assuming_unit_sizes(sizes: Sequence[Node]) -> Iterator[list[Node]]:
    """The scope in which `n == 1` is true for exactly these sizes. Yields a list that collects
    every size that is compared with 1."""
    asked: list[Node] = []
    token = _ones.set((sizes, asked))
    try:
        yield asked
    finally:
        _ones.reset(token)


def is_assumed_one(size: Node) -> bool | None:
    """Answers `size == 1` and records the question. Returns None outside `assuming_unit_sizes`,
    where nothing would check the other answer."""
    if (state := _ones.get()) is None:
        return None
    ones, asked = state
    if not any(_core.same(size, x) for x in asked):
        asked.append(size)
    return any(_core.same(size, x) for x in ones)


def is_in_formula() -> bool:
    return _formula_variables.get() is not None


def note_axis(var: Node) -> None:
    """Adds an axis to the current formula's variables. A reduction axis is created before the
    formula that uses it, so `formula_over` is not given it."""
    if (variables := _formula_variables.get()) is not None:
        variables[var._address] = var


def varies(e: Node) -> bool:
    """Whether `e` reads an element, or uses a variable of the formula that is being traced."""
    variables = _formula_variables.get()
    reads = ("ProducerLoad",) if variables is None else ("ProducerLoad", "BufferLoad")
    seen: dict[int, Node] = {}
    pending = [e]
    while pending:
        node = pending.pop()
        if type(node).__name__ in reads or node._address in (variables or ()):
            return True
        if node._address not in seen:
            seen[node._address] = node
            pending += _core.children(node)
    return False


def site_of(frame: FrameType) -> tuple[int, int]:
    """Identifies the bytecode instruction that a frame is running."""
    return id(frame), frame.f_lasti


def is_internal(frame: FrameType) -> bool:
    """Whether the frame runs Tenloom's own code, and not a user's."""
    return str(frame.f_globals.get("__name__")).startswith("tenloom.")


def instruction_of(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _has_numbers(load: dis.Instruction, frame: FrameType) -> bool:
    """Whether the instruction loads a constant, or a set or a dict with numbers among its keys."""
    if load.opname in ("LOAD_CONST", "BUILD_CONST_KEY_MAP"):
        return True
    if not load.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")):
        return False
    # One instruction may load both operands.
    name = load.argval[-1] if isinstance(load.argval, tuple) else load.argval
    searched = frame.f_locals.get(name, frame.f_globals.get(name))
    return isinstance(searched, set | frozenset | dict) and any(
        isinstance(key, numbers.Number) for key in searched
    )


def _instructions_before(frame: FrameType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(frame.f_code) if x.offset < frame.f_lasti]


def searches_literal(frame: FrameType) -> bool:
    """Whether the frame is evaluating `... in (j, k)` or `{i, j}`. Code that writes the members out
    already knows which variables they are, so it must be asking about their values."""
    if instruction_of(frame) != "CONTAINS_OP":
        return instruction_of(frame) == "BUILD_SET"
    return _instructions_before(frame)[-1].opname in ("BUILD_TUPLE", "BUILD_LIST")


def searches_constants(frame: FrameType) -> bool:
    """Whether the frame is evaluating `... in {0, 1}`, or else `... in name` or `name.get(...)` for
    a set or a dict with numbers among its keys."""
    before = _instructions_before(frame)
    if instruction_of(frame) == "CONTAINS_OP":
        return _has_numbers(before[-1], frame)
    getters = [
        d for d, x in enumerate(before) if x.opname in _LOADS_OF_METHODS and x.argval == "get"
    ]
    is_call = "CALL" in instruction_of(frame)
    return is_call and bool(getters) and _has_numbers(before[getters[-1] - 1], frame)
