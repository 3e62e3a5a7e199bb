"""Follows the bytecode of a function as it is traced, to find what it reads of Python's state.

Python reports each instruction, but does not show its stack. So the top of the stack is simulated
for the few instructions that load, subscript and call. At any other, every value on the simulated
stack counts as wholly read, which errs on the side of tracing again.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom._jit.reads import UNKNOWN, Reads, is_library, package_of

_Tracer = Callable[..., Any]
_Originals = Callable[[types.CodeType], types.CodeType]

# Nothing that these packages run, nor anything that they call, affects the traced formula.
_SKIPPED_WITH_CALLEES = ("importlib", "_frozen_importlib", "logging", "warnings", "_py_warnings")
_NOT_FOLLOWED = ("tenloom", "unittest")

_NO_EFFECT = ("NOP", "RESUME", "PRECALL", "KW_NAMES", "PUSH_NULL", "NOT_TAKEN", "JUMP_FORWARD")
_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "BINARY_SUBSCR"}
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR"}
# Other versions' names for an instruction, with its argument where that is implied.
_SYNONYMS: dict[str, tuple[Any, ...]] = {
    "LOAD_SMALL_INT": ("LOAD_CONST",),
    "LOAD_METHOD": ("LOAD_ATTR",),
    "LOAD_FAST_CHECK": ("LOAD_FAST",),
    "LOAD_FAST_BORROW": ("LOAD_FAST",),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST_LOAD_FAST",),
    "CALL_FUNCTION": ("CALL",),
    "CALL_METHOD": ("CALL",),
    "CALL_FUNCTION_KW": ("CALL_KW",),
    "DUP_TOP": ("COPY", 1),
    "ROT_TWO": ("SWAP", 2),
    "STORE_FAST": ("POP_TOP",),
}


@dataclass(frozen=True)
class _Instruction:
    name: str
    argument: Any
    is_counting: bool = False  # Whether it is the load in a statement such as `count += 1`.


def _normalised(instruction: dis.Instruction) -> _Instruction:
    name, *implied = _SYNONYMS.get(instruction.opname, (instruction.opname,))
    argument = implied[0] if implied else instruction.argval
    if name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
        return _Instruction("BINARY_SUBSCR", None)
    if name.startswith(("BINARY_", "INPLACE_")) and name != "BINARY_SLICE":
        return _Instruction("BINARY_OP", None)
    return _Instruction("POP_TOP" if name.endswith("_NONE") else name, argument)


def _is_increment(load: _Instruction, following: Sequence[_Instruction]) -> bool:
    """Whether the load starts a statement such as `count += 1`, which stores to the same place."""
    steps = [step for step in following if step.name not in ("SWAP", "ROT_THREE")]
    return (
        load.name in _LOADS
        and [step.name for step in steps[:2]] == ["LOAD_CONST", "BINARY_OP"]
        and any(step.name in _STORES and step.argument == load.argument for step in steps[2:3])
        and steps[2].name.partition("_")[2] == load.name.partition("_")[2]
    )


@functools.lru_cache(maxsize=1024)
def _instructions(code: types.CodeType) -> dict[int, _Instruction]:
    """The instructions by their offsets. Python may report an `EXTENDED_ARG` prefix in place of the
    instruction that it extends, so its offset leads to that instruction too."""
    offsets: list[list[int]] = [[]]
    steps = []
    for instruction in dis.get_instructions(code):
        offsets[-1].append(instruction.offset)
        if instruction.opname != "EXTENDED_ARG":
            steps.append(_normalised(instruction))
            offsets.append([])
    table = {}
    for i, step in enumerate(steps):
        final = _Instruction(step.name, step.argument, _is_increment(step, steps[i + 1 : i + 6]))
        table.update(dict.fromkeys(offsets[i], final))
    return table


def _is_followed(function: Any) -> bool:
    function = function.__func__ if type(function) is types.MethodType else function
    return type(function) is types.FunctionType and not is_library(function.__globals__)


class _Follower:
    """The trace function of one frame."""

    def __init__(self, recorder: _Recorder, frame: types.FrameType, other: _Tracer | None) -> None:
        self._recorder, self._reads, self._other = recorder, recorder.reads, other
        self._table = _instructions(frame.f_code)
        self._is_library = is_library(frame.f_globals)
        self._stack: list[Any] = []
        self._last: _Instruction | None = None
        self._imported = ""
        # Whether the top of the stack is what a getter that is now running will give.
        self._awaits_getter = False

    def __call__(self, frame: types.FrameType, event: str, value: Any) -> _Follower:
        if event == "opcode":
            instruction = self._table[frame.f_lasti]
            if instruction is not self._last:
                self._last, self._awaits_getter = instruction, False
                self._reads.is_counting = instruction.is_counting
                self._follow(frame, instruction.name, instruction.argument)
                self._reads.is_counting = False
            return self
        if event == "exception":
            self._forget()
        elif event == "return":
            self._give(frame, value)
        if self._other is not None:
            self._other = self._other(frame, event, value)
        return self

    def _give(self, frame: types.FrameType, value: Any) -> None:
        caller = getattr(frame.f_back, "f_trace", None)
        if isinstance(caller, _Follower) and caller._awaits_getter:
            caller._stack[-1] = value
        else:
            self._reads.use(value)

    def _pop(self, count: int) -> list[Any]:
        values = [self._stack.pop() if self._stack else UNKNOWN for _ in range(count)]
        return values[::-1]

    def _forget(self) -> None:
        """Empties the simulated stack, and counts all that it held as read."""
        self._note_type(self._stack, [UNKNOWN])
        self._reads.use_all(self._stack)
        self._stack = []

    def _note_type(self, functions: Sequence[Any], args: Sequence[Any]) -> None:
        if not self._is_library and any(function is type for function in functions):
            self._recorder.typed += args

    def _local(self, frame: types.FrameType, name: str) -> Any:
        value = frame.f_locals.get(name, UNKNOWN)
        if type(value) is types.ModuleType and not self._is_library:
            self._reads.reach(value)
        return value

    def _follow(self, frame: types.FrameType, name: str, argument: Any) -> None:
        reads, stack, code = self._reads, self._stack, frame.f_code
        match name:
            case "LOAD_CONST":
                stack.append(argument)
            case "LOAD_FAST" | "LOAD_FAST_LOAD_FAST":
                for local in argument if isinstance(argument, tuple) else [argument]:
                    is_cell = local in code.co_cellvars or local in code.co_freevars
                    stack.append(UNKNOWN if is_cell else self._local(frame, local))
            case "LOAD_DEREF":
                stack.append(self._local(frame, argument))
                if argument in code.co_freevars:
                    reads.free_variable(argument, stack[-1])
            case "LOAD_GLOBAL":
                value = reads.variable(frame.f_globals, argument)
                stack.append(frame.f_builtins.get(argument, UNKNOWN) if value is UNKNOWN else value)
            case "LOAD_ATTR":
                self._push_result(reads.attribute(self._pop(1)[0], argument))
            case "BINARY_SUBSCR":
                self._push_result(reads.item(*self._pop(2)))
            case "CONTAINS_OP":
                reads.membership(*self._pop(2)[::-1])
                stack.append(UNKNOWN)
            case "BINARY_OP" | "COMPARE_OP":
                reads.use_all(operands := self._pop(2))
                # Namespaces are compared in C, where no frame shows which attributes are read.
                reads.all_attributes([x for x in operands if type(x) is types.SimpleNamespace])
                stack.append(UNKNOWN)
            case "IS_OP":
                self._pop(2)
                stack.append(UNKNOWN)
            case "CALL" | "CALL_KW":
                function, *args = self._pop(argument + 1 + (name == "CALL_KW"))
                if any(function is hook for hook in self._recorder.transparent):
                    return stack.append(args[0])
                if not self._is_library:
                    reads.mode(function)
                    if function is globals:
                        reads.reach(frame.f_globals)
                        return stack.append(frame.f_globals)
                self._note_type([function], args)
                self._note_type(args, [UNKNOWN])
                if _is_followed(function):
                    reads.use(function)
                    stack.append(UNKNOWN)
                else:
                    stack.append(reads.call(function, args))
            case "STORE_GLOBAL":
                reads.use(*self._pop(1))
                reads.reach(frame.f_globals)
                reads.write(frame.f_globals, argument)
            case "STORE_DEREF":
                self._pop(1)
                for cell in reads.cells(argument, frame.f_locals.get(argument)):
                    reads.write(cell, argument)
            case "STORE_ATTR":
                reads.write(self._pop(2)[1], argument)
            case "STORE_SUBSCR":
                reads.write(*self._pop(3)[1:])
            case "POP_TOP" | "RETURN_VALUE":
                self._pop(1)
            case "COPY":
                stack.append(stack[-argument] if len(stack) >= argument else UNKNOWN)
            case "DUP_TOP_TWO":
                stack += self._pop(2) * 2
            case "SWAP" | "ROT_THREE":
                values = self._pop(3 if name == "ROT_THREE" else argument)
                first, *middle, last = values
                stack += [last, *middle, first] if name == "SWAP" else [last, first, *middle]
            case "MATCH_CLASS":
                subject, _, names = self._pop(3)
                reads.all_attributes(subject)
                for attribute in names if subject is UNKNOWN else ():
                    reads.attribute(subject, attribute)
                reads.use(subject)
                self._forget()
            case "IMPORT_NAME":
                level, _ = self._pop(2)
                self._forget()
                with contextlib.suppress(ImportError, TypeError):
                    package = frame.f_globals.get("__package__")
                    self._imported = importlib.util.resolve_name("." * level + argument, package)
            case "IMPORT_FROM":
                self._forget()
                module = sys.modules.get(self._imported, UNKNOWN)
                if not self._is_library:
                    reads.reach(module)
                self._stack.append(reads.attribute(module, argument))
            case _ if name not in _NO_EFFECT:
                self._forget()

    def _push_result(self, value: Any) -> None:
        self._stack.append(value)
        self._awaits_getter = value is UNKNOWN


class _Recorder:
    """The trace function of the thread. It forwards the events to any other, such as a
    debugger's."""

    def __init__(
        self,
        reads: Reads,
        transparent: Sequence[Any],
        original_of: _Originals,
        other: _Tracer | None,
    ) -> None:
        self.reads, self.transparent, self._other = reads, transparent, other
        self.typed: list[Any] = []
        self._original_of = original_of
        self._skipped_frame: types.FrameType | None = None
        self._ignored: set[int] = set()  # Modules, by their globals.

    def __call__(self, frame: types.FrameType, event: str, value: Any) -> _Tracer | None:
        # Most calls by far are Tenloom's own.
        if id(frame.f_globals) in self._ignored:
            return None
        other = None
        if self._other is not None:
            other = self._other(frame, event, value)
            sys.settrace(self)  # The trace function of coverage.py installs itself again.
        if not self._should_follow(frame):
            return other
        if not is_library(frame.f_globals):
            self._find_cells(frame.f_code)
        frame.f_trace = follower = _Follower(self, frame, other)
        frame.f_trace_opcodes = True
        return follower

    def _should_follow(self, frame: types.FrameType) -> bool:
        package = package_of(frame.f_globals)
        if package in _NOT_FOLLOWED:
            if self._other is None:
                self._ignored.add(id(frame.f_globals))
            return False
        if self._is_under_skipped_frame(frame):
            return False
        is_of_collector = any(getattr(f, "__code__", None) is frame.f_code for f in gc.callbacks)
        if package in _SKIPPED_WITH_CALLEES or is_of_collector:
            self._skipped_frame = frame
            return False
        if not is_library(frame.f_globals):
            return True
        # A library is followed for what it reads of the user's objects.
        if isinstance(getattr(frame.f_back, "f_trace", None), _Follower):
            return True
        return "self" in frame.f_code.co_varnames[:1] and self.reads.is_outside(
            frame.f_locals.get("self")
        )

    def _is_under_skipped_frame(self, frame: types.FrameType | None) -> bool:
        while self._skipped_frame is not None and frame is not None:
            if frame is self._skipped_frame:
                return True
            frame = frame.f_back
        self._skipped_frame = None
        return False

    def _find_cells(self, code: types.CodeType) -> None:
        """Registers the closure of a function that Python calls implicitly, such as a `__call__`,
        and that no instruction has therefore loaded."""
        met, original = self.reads.met_code, self._original_of(code)
        if original not in met and set(code.co_freevars) - {"__class__"}:
            for function in gc.get_referrers(original):
                if _is_followed(function):
                    self.reads.reach(function)
                    self.reads.use(function)
        met.add(original)
        met.update(x for x in code.co_consts if isinstance(x, types.CodeType))


@contextlib.contextmanager
def recording(
    reads: Reads, transparent: Sequence[Any], original_of: _Originals
) -> Iterator[list[Any]]:
    """Adds to `reads` what this thread reads, and gives a list of what it calls `type` on.

    Args:
        transparent: Functions whose results stand for their arguments.
        original_of: Gives the code that some other was rewritten from.
    """
    other = sys.gettrace()
    recorder = _Recorder(
        reads, transparent, original_of, None if isinstance(other, _Recorder) else other
    )
    sys._getframe().f_trace_opcodes = True  # Without this, Python 3.12 reports no opcodes at all.
    sys.settrace(recorder)
    try:
        yield recorder.typed
    finally:
        if sys.gettrace() is recorder:
            sys.settrace(other)
        else:
            reads.give_up()  # A debugger has taken over.
