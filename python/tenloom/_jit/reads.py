"""Records what a trace reads of Python's state, so that a call can check that it is unchanged.

Only objects from outside the trace are watched: those that it reached from its function and its
arguments. Whatever it built for itself follows from them.
"""

from __future__ import annotations

import array
import collections
import contextvars
import datetime
import functools
import gc
import inspect
import io
import operator
import os
import random
import re
import sys
import time
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tenloom import _core
from tenloom.tirx._operands import Operand

# A function, its arguments, and what it gave. The first argument is the object that was read.
Read = tuple[Callable[..., Any], tuple[Any, ...], Any]

UNKNOWN: Any = object()  # A value that cannot be had without running the user's code.
_ABSENT = object()
_NEVER_HOLDS: Read = (bool, (False,), True)

_PLAIN = (type(None), bool, int, float, str, bytes)
_COLLECTIONS = (list, set, collections.deque, bytearray, array.array)
_WRITING_METHODS = ("append", "appendleft", "extend", "insert", "add", "update", "clear", "write")
_SHAPE_METHODS = ("size", "dim", "numel")
_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch", "jax"}
_CLOCK = re.compile(r"(\w+_)?(time|monotonic|perf_counter|gettime)(_ns)?|(utc)?now|today")
_TORCH_MODES = ("is_grad_enabled", "is_inference_mode_enabled", "is_autocast_enabled")
_DICT_VIEWS: tuple[type, ...] = type({}.keys()), type({}.values()), type({}.items())
_WRAPPERS = (
    *_DICT_VIEWS,
    functools.partial,
    functools.partialmethod,
    functools._lru_cache_wrapper,
    types.MethodType,
    types.MappingProxyType,
    property,
    staticmethod,
    classmethod,
)
# Up to this size a tensor of PyTorch's is compared by its elements, and past it by its version.
_SMALL_TENSOR = 64
# From this size on, a NumPy array is compared by a hash, which is computed again only if its pages
# may have been written.
_HASHED_BYTES = 1 << 14


def package_of(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def is_library(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module whose own variables count as constants."""
    return package_of(namespace) in _LIBRARIES or package_of(namespace) == "tenloom"


def _is_a(value: Any, kinds: Any) -> bool:
    """`isinstance` by the real type, which runs none of the object's code, such as `__class__`."""
    return issubclass(type(value), kinds)


def _is_torch_tensor(value: Any) -> bool:
    return _is_a(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_random(value: Any) -> bool:
    generators = random.Random, getattr(sys.modules.get("torch"), "Generator", ())
    return _is_a(value, generators) or type(value).__module__.startswith("numpy.random")


def _is_volatile(value: Any) -> bool:
    """Whether the value gives something new at each use, as a clock, a random generator or an
    iterator does. A file counts only through its `read` methods, since it may only be written."""
    if _is_a(value, types.BuiltinFunctionType):
        owner, name = value.__self__, value.__name__
        is_clock = owner is time or owner is datetime.datetime or owner is datetime.date
        if is_clock and _CLOCK.fullmatch(name):
            return True
        return value is os.urandom or (_is_a(owner, io.IOBase) and name.startswith("read"))
    return _is_random(value) or (hasattr(type(value), "__next__") and not _is_a(value, io.IOBase))


def _torch_random_states() -> list[bytes]:
    """The states of PyTorch's default generators, which its functions use implicitly."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    # A state is a tensor, which the caller's transforms and dispatch modes must not wrap.
    with torch._C._DisableFuncTorch(), torch._C._DisableTorchDispatch():
        generators = [torch.default_generator, *torch.cuda.default_generators]
        return [generator.get_state().numpy().tobytes() for generator in generators]


def _is_key(value: Any) -> bool:
    return type(value) in _PLAIN or (type(value) is tuple and all(map(_is_key, value)))


def _entries(mapping: dict[Any, Any]) -> tuple[Any, ...]:
    return (*mapping, *mapping.values())


def _elements(values: Any) -> tuple[Any, ...]:
    """A value that changes when the shape or the elements of an array do."""
    if isinstance(values, np.ndarray):
        if values.nbytes < _HASHED_BYTES or not values.flags.forc:
            return values.shape, values.dtype.str, values.tobytes()
        hashes = _core.fingerprints([(values.ctypes.data, values.nbytes)])
        return values.shape, values.strides, values.dtype.str, *hashes
    if values.numel() <= _SMALL_TENSOR or values.is_inference():
        return tuple(values.shape), tuple(values.flatten().tolist())
    return tuple(values.shape), values.data_ptr(), values._version


def _own_attributes(holder: Any) -> dict[str, Any]:
    found = None if _is_a(holder, type) else inspect.getattr_static(holder, "__dict__", None)
    return vars(holder) if found is not None else {}


def _runs_python(found: Any) -> bool:
    """Whether an attribute of a class is a descriptor with a getter written in Python."""
    getter = inspect.getattr_static(type(found), "__get__", None)
    return _is_a(found, property) or _is_a(getter, types.FunctionType)


class Reads:
    """Collects the reads of one trace. Each method that reads gives the value, or `UNKNOWN`."""

    def __init__(self) -> None:
        self._reads: dict[Hashable, Read] = {}
        self._outside: dict[int, Any] = {}
        self._objects: list[Any] = []  # The outside objects whose attributes may change.
        # For each attribute's name, how many of `_objects` have been searched for it.
        self._asked: dict[str, int] = {}
        self._cells: dict[str, list[types.CellType]] = collections.defaultdict(list)
        self._written: set[tuple[int, Any]] = set()
        # The first values of counters, which matter only if something else reads them.
        self._counted: dict[Hashable, Read] = {}
        self.is_counting = False  # Whether the present read is the one in `count += 1`.
        self.met_code: set[types.CodeType] = set()
        self.reach(os.environ)  # `os.getenv` reads it implicitly.
        self._random_states = _torch_random_states()
        # PyTorch's modes are recorded as the caller has them, since the function may set them
        # itself.
        torch = sys.modules.get("torch")
        getters = [getattr(torch, name) for name in _TORCH_MODES if torch]
        self._modes = {id(getter): (getter, (), getter()) for getter in getters}

    def mode(self, getter: Any) -> None:
        """Records a call in the user's code, if it asks for one of PyTorch's modes."""
        if id(getter) in self._modes:
            self._reads[getter] = self._modes[id(getter)]

    def all(self) -> tuple[Read, ...]:
        """All the reads. It is to be called once the trace has ended."""
        if self._random_states and self._random_states != _torch_random_states():
            self.give_up()
        return tuple(self._reads.values())

    def give_up(self) -> None:
        """Adds a read that never holds, so that the trace is not used again."""
        self._reads[None] = _NEVER_HOLDS

    def is_outside(self, value: Any) -> bool:
        return id(value) in self._outside

    def reach(self, value: Any) -> None:
        """Marks the value as an object from outside the trace."""
        if type(value) in _PLAIN or _is_a(value, Operand) or self.is_outside(value):
            return
        self._outside[id(value)] = value
        if _is_a(value, types.ModuleType):
            has_state = not is_library(vars(value))
        else:
            has_state = (value if _is_a(value, type) else type(value)).__module__ != "builtins"
        if has_state:
            self._objects.append(value)
        if _is_a(value, types.BuiltinMethodType):
            self.reach(value.__self__)
        for kind in value.__bases__ if _is_a(value, type) else ():
            self.reach(kind)
        self.reach(type(value))

    def _read(self, place: Hashable, function: Callable[..., Any], *args: Any) -> Any:
        """Gives `function(*args)`, and records that if `args[0]` is from outside and the trace has
        not written to this place of it."""
        try:
            value = function(*args)
        except Exception:  # The traced code is about to raise it, too.
            return UNKNOWN
        key = id(args[0]), place
        if self.is_outside(args[0]) and not _is_a(value, Operand):
            if key in self._counted and not self.is_counting:
                self._reads.setdefault(key, self._counted[key])
            elif key not in self._written:
                reads = self._counted if self.is_counting else self._reads
                reads.setdefault(key, (function, args, value))
                self.reach(value)
        return UNKNOWN if value is _ABSENT else value

    def write(self, holder: Any, key: Any) -> None:
        """Records a store to an attribute or an item. The trace may read that back with no
        guard."""
        if self.is_outside(holder) and _is_key(key):
            self._written.add((id(holder), key))

    def note(self, function: Callable[..., Any], *args: Any) -> None:
        """Records a read that Tenloom itself makes, where no frame is followed."""
        self._reads[(function, *map(id, args))] = function, args, function(*args)

    def arrays(self) -> list[Any]:
        """The arrays whose elements were read."""
        return [args[0] for function, args, _ in self._reads.values() if function is _elements]

    def first_value(self, holder: Any, key: Any) -> Any:
        _, _, value = self._reads.get((id(holder), key), _NEVER_HOLDS)
        return value

    def written_places(self) -> list[tuple[Any, Any]]:
        return [(self._outside[holder], key) for holder, key in self._written]

    def variable(self, namespace: dict[str, Any], name: str) -> Any:
        if is_library(namespace):
            return namespace.get(name, UNKNOWN)
        self.reach(namespace)
        return self._read(name, dict.get, namespace, name, _ABSENT)

    def cells(self, name: str, value: Any) -> list[types.CellType]:
        """The outside cells that may hold a free variable, since a frame does not expose its
        own."""
        return [cell for cell in self._cells[name] if _contents(cell) is value]

    def free_variable(self, name: str, value: Any) -> None:
        for cell in self.cells(name, value):
            self._read(name, getattr, cell, "cell_contents")

    def attribute(self, holder: Any, name: str) -> Any:
        if holder is UNKNOWN:
            self._attribute_of_any(name)
            return UNKNOWN
        if type(holder) is str and name in ("format", "format_map"):
            return getattr(holder, name)
        if type(holder) in _PLAIN or _is_a(holder, Operand):
            return UNKNOWN
        if _is_a(holder, types.ModuleType) and package_of(vars(holder)) == "tenloom":
            return vars(holder).get(name, UNKNOWN)
        found, kind = inspect.getattr_static(holder, name, _ABSENT), type(holder)
        is_inherited = name not in _own_attributes(holder) and not _is_a(holder, type)
        if is_inherited and _runs_python(found):
            # The getter's own reads are recorded as it runs.
            owner = next(base for base in kind.__mro__ if name in vars(base))
            if self.is_outside(kind):
                self._reads[id(owner), name] = operator.getitem, (vars(owner), name), found
                self.reach(found)
                self.use(found)
            return UNKNOWN
        if found is _ABSENT and _is_a(getattr(kind, "__getattr__", None), types.FunctionType):
            if self.is_outside(holder):
                self.reach(_own_attributes(holder))
                self.item(_own_attributes(holder), name)
            return UNKNOWN
        if is_inherited and found is not _ABSENT and not self.is_outside(holder):
            self.attribute(kind, name)
        try:
            first, second = getattr(holder, name, _ABSENT), getattr(holder, name, _ABSENT)
        except Exception:
            return UNKNOWN
        if _core.is_same_value(first, second):
            return self._read(name, getattr, holder, name, _ABSENT)
        # The attribute is made anew at each read, as a list's method or an array's transpose is.
        if _is_a(first, np.ndarray) or _is_torch_tensor(first):
            self.use(holder)
        elif _is_a(first, types.MappingProxyType) and self.is_outside(holder):
            self.all_attributes(holder)
        return first

    def _attribute_of_any(self, name: str) -> None:
        """Reads the attribute of every outside object that has it, when its holder is not known."""
        first, self._asked[name] = self._asked.get(name, 0), len(self._objects)
        for candidate in self._objects[first:]:
            if inspect.getattr_static(candidate, name, _ABSENT) is not _ABSENT:
                self.use(self.attribute(candidate, name))

    def all_attributes(self, holder: Any) -> None:
        """Reads every attribute of the holder, when the name that is asked for is not known."""
        if _is_a(holder, types.ModuleType) and is_library(vars(holder)):
            return
        if _is_a(holder, list | tuple):
            for item in holder:
                self.all_attributes(item)
        elif self.is_outside(holder):
            kind = holder if _is_a(holder, type) else type(holder)
            names = [
                name
                for base in kind.__mro__[:-1]
                if not _is_library_class(base)
                for name in vars(base)
            ]
            for name in [*names, *_own_attributes(holder)]:
                if not name.startswith("__"):
                    self.use(self.attribute(holder, name))
            if attributes := _own_attributes(holder):
                self.reach(attributes)
                self._read(len, len, attributes)

    def item(self, holder: Any, key: Any) -> Any:
        getter = getattr(type(holder), "__getitem__", None)
        if _is_key(key) and getter is dict.__getitem__:
            return self._read(key, dict.get, holder, key, _ABSENT)
        if type(key) is int and getter in (list.__getitem__, tuple.__getitem__):
            value = self._read(key, operator.getitem, holder, key)
            if value is not UNKNOWN:
                return value
        self.use(holder)
        self.use(key)
        return UNKNOWN

    def membership(self, holder: Any, key: Any) -> None:
        if _is_key(key) and type(holder) in (dict, set):
            self._read((operator.contains, key), operator.contains, holder, key)
        else:
            self.use(holder)
            self.use(key)

    def call(self, function: Any, args: Sequence[Any]) -> Any:
        """Records a call of a function that is not followed, and so may read all of its
        arguments."""
        is_method = _is_a(function, types.BuiltinMethodType)
        owner, name = (function.__self__, function.__name__) if is_method else (None, "")
        if (function is getattr or function is hasattr) and args[1:] and type(args[1]) is str:
            value = self.attribute(args[0], args[1])
            for default in args[2:]:
                self.use(default)
            return value if function is getattr else UNKNOWN
        if function is operator.attrgetter and args and all(type(x) is str for x in args):
            return function(*args)
        if function is len and args and _is_a(args[0], (dict, *_COLLECTIONS, np.ndarray)):
            return self._read(len, len, args[0])
        if name == "get" and args and _is_a(owner, dict):
            for default in args[1:]:
                self.use(default)
            return self.item(owner, args[0])
        if name == "get" and _is_a(owner, contextvars.ContextVar):
            return self._read(name, contextvars.ContextVar.get, owner, *args)
        self.use_all([function, *args])
        return UNKNOWN

    def use_all(self, values: Sequence[Any]) -> None:
        """Uses the values, of which one may be a function that is about to be called on the rest.
        If it can read attributes by name, all of theirs count as read."""
        reflects = any(
            x is getattr
            or x is hasattr
            or x is vars
            or x is object.__getattribute__
            or _is_a(x, operator.attrgetter)
            or (_is_a(x, types.BuiltinMethodType) and type(x.__self__) is str)
            for x in values
        )
        for value in values:
            self.use(value)
            if reflects:
                self.all_attributes(value)

    def use(self, value: Any) -> None:
        """Counts all that the value contains as read, since it escapes to where it cannot be
        followed. An object's attributes are left out: whichever code reads them is followed."""
        seen: dict[int, Any] = {}
        pending = [value]
        while pending:
            value = pending.pop()
            if type(value) in _PLAIN or id(value) in seen or _is_a(value, Operand):
                continue
            seen[id(value)] = value
            parts = list(self._parts(value))
            if self.is_outside(value):
                for part in parts:
                    self.reach(part)
            pending += parts

    def _parts(self, value: Any) -> Iterable[Any]:
        """The values that this one contains. It records a read of any contents that can change."""
        if _is_a(value, dict):
            self._read(_entries, _entries, value)
            return dict.values(value)
        if _is_a(value, _COLLECTIONS):
            self._read(tuple, tuple, value)
            return value  # type: ignore[no-any-return]
        if _is_a(value, tuple | frozenset):
            return value  # type: ignore[no-any-return]
        if _is_a(value, np.ndarray) or _is_torch_tensor(value):
            if self.is_outside(value):
                self._read(_elements, _elements, value)
        elif _is_volatile(value) and (self.is_outside(value) or callable(value)):
            self.give_up()
        elif _is_a(value, types.FunctionType):
            return self._parts_of_function(value)
        elif _is_a(value, types.BuiltinMethodType):
            if value.__name__ in _SHAPE_METHODS and _is_torch_tensor(value.__self__):
                self.attribute(value.__self__, "shape")
            elif value.__name__ == "__reduce_ex__":  # `copy` reads an object through it.
                self.all_attributes(value.__self__)
            elif value.__name__ not in _WRITING_METHODS:
                return [value.__self__]
        elif _is_a(value, weakref.ref):
            return [value()]
        elif _is_a(value, functools._lru_cache_wrapper):
            # Its cache fills as the trace runs, but what it holds is from outside.
            caches = [x for x in gc.get_referents(value) if type(x) is dict]
            return [
                *(y for x in caches for y in x.values()),
                *(x for x in gc.get_referents(value) if type(x) is not dict),
            ]
        elif _is_a(value, _WRAPPERS):
            return gc.get_referents(value)
        elif "__wrapped__" in _own_attributes(value):
            return [value.__wrapped__]
        return ()

    def _parts_of_function(self, function: types.FunctionType) -> Iterable[Any]:
        if self.is_outside(function) and package_of(function.__globals__) != "tenloom":
            self.met_code.add(function.__code__)
            for name, cell in zip(
                function.__code__.co_freevars, function.__closure__ or (), strict=True
            ):
                if not self.is_outside(cell):
                    self.reach(cell)
                    self._cells[name].append(cell)
            if function.__defaults__ and not is_library(function.__globals__):
                self._read("__defaults__", getattr, function, "__defaults__")
            if function.__kwdefaults__ and not is_library(function.__globals__):
                self.use(self._read("__kwdefaults__", getattr, function, "__kwdefaults__"))
            for default in (
                *(function.__defaults__ or ()),
                *(function.__kwdefaults__ or {}).values(),
            ):
                self.reach(default)
        return ()


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _is_library_class(kind: type) -> bool:
    return is_library({"__name__": kind.__module__})


def _can_stand_for(new: Any, old: Any) -> bool:
    """Whether `new` is an object equal to `old`, whose parts can be read in place of the
    other's."""
    try:
        is_object = type(new) is type(old) and not isinstance(new, float | tuple)
        return is_object and (new == old) is True
    except Exception:
        return False


def holding_for(
    reads: tuple[Read, ...], traced: Sequence[Any], arguments: Sequence[Any]
) -> tuple[Read, ...] | None:
    """Checks the reads of a trace on the arguments `traced` for a call with `arguments`.

    Gives those reads, and the same ones on each argument that is an equal but different object.
    Gives None if any of them has changed.
    """
    stand_ins = {}
    for old, new in zip(traced, arguments, strict=True):
        if not _core.is_same_value(old, new):
            if not _can_stand_for(new, old):
                return None
            stand_ins[id(old)] = new
    if not _core.reads_hold(reads):
        return None
    if not stand_ins:
        return reads
    more = []
    for function, old_args, old in reads:
        if old_args and id(old_args[0]) in stand_ins:
            holder, *rest = old_args
            args = (stand_ins[id(holder)], *rest)
            try:
                new = function(*args)
            except Exception:
                return None
            if not _core.is_same_value(old, new):
                if not _can_stand_for(new, old):
                    return None
                stand_ins[id(old)] = new
            more.append((function, args, new))
    return (*reads, *more)
