"""What Python's `if` makes of `==` on expressions.

TVM's programs use `==` to ask whether two variables are the same one, and so do lists and dicts.
That answer is wrong where a formula asks about the values that its axes or elements will have. The
two uses are told apart by what is compared, and by the instruction that Python is running.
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

# By address, the variables that have many values in the formula that is being stated.
_running: contextvars.ContextVar[dict[int, Node] | None] = contextvars.ContextVar(
    "running", default=None
)


# The sizes that the present formula is told are 1, and those that it has asked about.
_ones: contextvars.ContextVar[tuple[Sequence[Node], list[Node]] | None] = contextvars.ContextVar(
    "ones", default=None
)


@contextlib.contextmanager
def formula_over(variables: Iterable[Node]) -> Iterator[None]:
    """For as long as a user's code states what happens at each value of the variables."""
    token = _running.set({**(_running.get() or {}), **{var._address: var for var in variables}})
    try:
        yield
    finally:
        _running.reset(token)


@contextlib.contextmanager
def taking_for_ones(sizes: Sequence[Node]) -> Iterator[list[Node]]:
    """Gives the list of the sizes that are then compared with 1."""
    asked: list[Node] = []
    token = _ones.set((sizes, asked))
    try:
        yield asked
    finally:
        _ones.reset(token)


def is_taken_for_one(size: Node) -> bool | None:
    """None where nothing would try the other answer."""
    if (state := _ones.get()) is None:
        return None
    ones, asked = state
    if not any(_core.same(size, x) for x in asked):
        asked.append(size)
    return any(_core.same(size, x) for x in ones)


def is_in_formula() -> bool:
    return _running.get() is not None


def note_axis(var: Node) -> None:
    """A reduction's axis is made before the formula that uses it."""
    if (running := _running.get()) is not None:
        running[var._address] = var


def varies(e: Node) -> bool:
    """Whether it reads an element, or uses a variable of the formula that is being stated."""
    running = _running.get()
    reads = ("ProducerLoad",) if running is None else ("ProducerLoad", "BufferLoad")
    seen: dict[int, Node] = {}
    pending = [e]
    while pending:
        node = pending.pop()
        if type(node).__name__ in reads or node._address in (running or ()):
            return True
        if node._address not in seen:
            seen[node._address] = node
            pending += _core.children(node)
    return False


def site_of(frame: FrameType) -> tuple[int, int]:
    return id(frame), frame.f_lasti


def is_tenlooms(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("tenloom.")


def instruction_of(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _has_numbers(load: dis.Instruction, frame: FrameType) -> bool:
    """Whether it loads a constant, or a set or a dict with numbers among its keys."""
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


def searches_display(frame: FrameType) -> bool:
    """Whether it is at `... in (j, k)` or at `{i, j}`. Who writes the members out knows which
    variables they are, and so asks about their values."""
    if instruction_of(frame) != "CONTAINS_OP":
        return instruction_of(frame) == "BUILD_SET"
    return _instructions_before(frame)[-1].opname in ("BUILD_TUPLE", "BUILD_LIST")


def searches_constants(frame: FrameType) -> bool:
    """Whether it is at `... in {0, 1}`, or at `... in name` or `name.get(...)` for a set or a dict
    with numbers."""
    before = _instructions_before(frame)
    if instruction_of(frame) == "CONTAINS_OP":
        return _has_numbers(before[-1], frame)
    getters = [
        d for d, x in enumerate(before) if x.opname in _LOADS_OF_METHODS and x.argval == "get"
    ]
    is_call = "CALL" in instruction_of(frame)
    return is_call and bool(getters) and _has_numbers(before[getters[-1] - 1], frame)
