"""The hooks that `rewriting.py` inserts. Outside a trace and inside a formula, they do nothing."""

from __future__ import annotations

import functools
import site
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tenloom._arrays import indexing, operands, table
from tenloom._arrays.operands import CANNOT_CHANGE_CAPTURED, holds_traced, is_traced, plain
from tenloom._jit import carried, source, stand_ins, trees
from tenloom._jit.branches import Branch, choice, effect, is_tracing, negation, truth
from tenloom._jit.iterables import COUNTED, Counts, Deferred, counts_of
from tenloom._jit.library_calls import stand_in
from tenloom._jit.loops import Loop
from tenloom._jit.reads import is_library
from tenloom.tirx._operands import jit_rules
from tenloom.tirx._truth import is_in_formula

__all__ = ["Branch", "Loop", "choice", "negation", "truth"]

_INSTALLED = tuple(site.getsitepackages())
_IMMUTABLE = (int, float, complex, str, bytes, tuple, frozenset, range, np.generic)
_READING_METHODS = ("get", "keys", "values", "items", "index", "count", "copy")
_PURE_MODULES = ("tenloom", "math", "cmath", "operator", "_operator", "itertools")
_PURE = (np.errstate, np.dtype, np.finfo, np.iinfo, functools.partial, functools.reduce)


def made(container: Any) -> Any:
    """Wraps a new list or dict. The trial that made it may change it."""
    if (rules := jit_rules.get()) and rules.trials:
        rules.trials[-1].own_objects.append(container)
    return container


def changed(value: Any) -> Any:
    """Wraps an object that is about to be changed, which ends a trial unless it can be rolled
    back."""
    rules = jit_rules.get()
    is_mutable = not (is_traced(value) or isinstance(value, _IMMUTABLE))
    if rules and rules.trials and is_mutable:
        is_made_on_trial = any(value is x for x in rules.trials[-1].own_objects)
        if not is_made_on_trial:
            effect(f"changes a {type(value).__name__}")
    return value


def typed(value: Any) -> Any:
    """Wraps a value whose `dtype` is about to be read."""
    return operands.require_one_dtype(value) if is_traced(value) else value


def consumed(value: Any) -> Any:
    """Wraps a value that may be iterated. Advancing an iterator cannot be rolled back."""
    if hasattr(type(value), "__next__"):
        effect("takes from an iterator")
    return value


def comprehended(value: Any) -> Any:
    """Wraps what a comprehension iterates over. Its iterations are always unrolled."""
    rules = jit_rules.get()
    shape = operands.shape(value) if rules and is_traced(value) else ()
    if rules and shape and isinstance(shape[0], int):
        rules.note_unrolled(shape[0], "it is a comprehension")
    return value


def _called(value: Any) -> Any:
    if not isinstance(value, Deferred):
        return value
    return callee(value.function)(*map(_called, value.args), **value.kwargs)


def deferred(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands for a call such as `zip(...)` in the head of a `for`, which `items` may then count."""
    call = Deferred(function, args, kwargs)
    return call if is_tracing() and any(function is x for x in COUNTED) else _called(call)


def items(values: Any) -> Counts | Iterator[Any]:
    """Wraps what a `for` iterates over. A loop can be rolled only if this gives `Counts`."""
    return counts_of(values, _called) if is_tracing() else iter(values)


def identified(value: Any) -> Any:
    """Wraps the left side of `is True` or `is False`, where a traced bool must become Python's
    own."""
    is_flag = is_traced(value) and operands.is_number(value) and value._expr().dtype == "bool"
    return bool(value) if is_flag else value


def asserted(test: Any) -> bool:
    if not isinstance(value := truth(test), bool):
        raise table.unsupported("an `assert` on data")
    return value


def returned(value: Any) -> Any:
    """Wraps a returned value. On trial, tracing continues after the `return`, so the value is
    copied to protect it from later writes."""
    rules = jit_rules.get()
    if rules and rules.trials and rules.trials[-1].is_in_frame(sys._getframe(1)):
        return carried.detached(value)
    return value


class _Subscripted:
    """Lets a concrete array take traced subscripts, and a traced scalar take any."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __getitem__(self, subscripts: Any) -> Any:
        given = plain(subscripts)
        if not (is_traced(self._value) or holds_traced(given)):
            return self._value[given]
        x = operands.any_array(self._value)
        return x[given] if is_in_formula() else indexing.subscripted(x, given)

    def __setitem__(self, subscripts: Any, value: Any) -> None:
        given, plain_value = plain(subscripts), plain(value)
        if holds_traced(given) or (is_traced(plain_value) and operands.known(plain_value) is None):
            raise table.unsupported(f"this assignment: {CANNOT_CHANGE_CAPTURED}")
        self._value[given] = plain_value

    def __delitem__(self, subscripts: Any) -> None:
        del self._value[subscripts]


class _Concatenator:
    """Lets `np.r_` or `np.c_` take traced arrays."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, subscripts: Any) -> Any:
        given = plain(subscripts if isinstance(subscripts, tuple) else (subscripts,))
        if not holds_traced(given):
            return self._original[given]
        if any(isinstance(x, str) or (isinstance(x, slice) and holds_traced(x)) for x in given):
            raise table.unsupported("a directive or a traced range in `np.r_` or `np.c_`")
        parts = operands.promoted([np.r_[x] if isinstance(x, slice) else x for x in given])
        if self._original is np.c_:
            columns = [x if x.ndim > 1 else x.reshape(-1, 1) for x in parts]
            return np.concatenate(columns, axis=-1)
        return np.concatenate([np.atleast_1d(x) for x in parts])


def indexed(value: Any) -> Any:
    """Wraps the `x` of a load `x[...]`."""
    if jit_rules.get() and (value is np.r_ or value is np.c_):
        return _Concatenator(value)
    is_scalar = is_traced(value) and not hasattr(type(value), "__getitem__")
    if jit_rules.get() and (is_scalar or operands.is_foreign(value)):
        return _Subscripted(value)
    return value


def assigned(value: Any) -> Any:
    """Wraps the `x` of a store `x[...] = value`."""
    return indexed(changed(value))


def _on_traced_only(function: Any, rewritten: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls an installed package's function, which is rewritten only if it gets a traced argument.
    So constants, such as the taps of a SciPy filter, are computed as they always are."""
    if holds_traced(plain(trees.leaves_in((args, kwargs)))) and (hooked := rewritten()):
        return hooked(*args, **kwargs)
    effect(f"calls {getattr(function, '__name__', function)}")
    return function(*args, **kwargs)


def with_hooks(function: Any) -> Any:
    """The callable with hooks in its code, or None if it is a library's or has no source."""
    if isinstance(function, types.FunctionType):
        if is_library(function.__globals__):
            return None
        rewritten = functools.partial(source.rewritten, function, sys.modules[__name__])
        if not function.__code__.co_filename.startswith(_INSTALLED):
            return rewritten()
        return functools.partial(_on_traced_only, function, rewritten)
    if isinstance(function, types.MethodType):
        hooked = with_hooks(function.__func__)
        return hooked and types.MethodType(hooked, function.__self__)
    if type(function) is functools.partial:
        hooked = with_hooks(function.func)
        return hooked and functools.partial(hooked, *function.args, **function.keywords)
    if type(function).__module__ == "tenloom._jit.function":
        # On traced arguments a jitted function is inlined, and announces its own effects.
        return functools.partial(_on_traced_only, function, lambda: function)
    method = getattr(type(function), "__call__", None)  # noqa: B004
    if isinstance(method, types.FunctionType):
        return with_hooks(types.MethodType(method, function))
    return None


def _is_pure(function: Any) -> bool:
    """Whether a call may be part of a trial. A built-in method that may change its object goes
    through `changed`."""
    owner = getattr(function, "__self__", None)
    if (
        isinstance(function, types.BuiltinMethodType)
        and owner is not None
        and not isinstance(owner, types.ModuleType)
    ):
        if function.__name__ not in _READING_METHODS:
            changed(owner)
        return True
    # A decorator's wrapper takes its `__module__` from the function that it wraps.
    module = getattr(function, "__globals__", {}).get("__name__")
    package = str(module or getattr(function, "__module__", "")).partition(".")[0]
    return package in _PURE_MODULES or any(function is x for x in (*_PURE, *stand_ins.PURE))


def callee(function: Any) -> Any:
    """Wraps the function of a call. Gives its rewritten form, its stand-in, or else itself."""
    if not is_tracing():
        return function
    if function is map:
        return lambda each, *values, **options: map(callee(each), *values, **options)
    if (hooked := with_hooks(function) or stand_in(function)) is not None:
        return hooked
    if operands.trace().trials and not _is_pure(function):
        effect(f"calls {getattr(function, '__name__', type(function).__name__)}")
    return function


# The recorder of reads treats each of these hooks as the identity function.
TRANSPARENT = (callee, indexed, assigned, changed, made, consumed, comprehended, returned, typed)
