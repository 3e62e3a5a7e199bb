"""What a rewritten function calls. Outside a trace, and inside a formula, each changes nothing."""

from __future__ import annotations

import functools
import site
import sys
import types
from typing import Any

import numpy as np

from tenloom._arrays import indexing, operands, table
from tenloom._arrays.operands import CANNOT_CHANGE_CAPTURED, holds_traced, is_traced, plain
from tenloom._jit import carried, source, stand_ins, trees
from tenloom._jit.branches import Branch, choice, effect, negation, truth
from tenloom._jit.library_calls import stand_in
from tenloom._jit.loops import Loop, counts, items
from tenloom._jit.reads import is_library
from tenloom.tirx._operands import jit_rules
from tenloom.tirx._truth import is_in_formula

__all__ = ["Branch", "Loop", "choice", "counts", "items", "negation", "truth"]

_INSTALLED = tuple(site.getsitepackages())
_IMMUTABLE = (int, float, complex, str, bytes, tuple, frozenset, range, np.generic)
_READING_METHODS = ("get", "keys", "values", "items", "index", "count", "copy")
_PURE_MODULES = ("tenloom", "math", "cmath", "operator", "_operator", "itertools")
_PURE = (np.errstate, np.dtype, np.finfo, np.iinfo, functools.partial, functools.reduce)


def made(container: Any) -> Any:
    if (rules := jit_rules.get()) and rules.trials:
        rules.trials[-1].own_objects.append(container)
    return container


def changed(value: Any) -> Any:
    rules = jit_rules.get()
    is_mutable = not (is_traced(value) or isinstance(value, _IMMUTABLE))
    if (
        rules
        and rules.trials
        and is_mutable
        and not any(value is x for x in rules.trials[-1].own_objects)
    ):
        effect(f"changes a {type(value).__name__}")
    return value


def consumed(value: Any) -> Any:
    if hasattr(type(value), "__next__"):
        effect("takes from an iterator")
    return value


def identified(value: Any) -> Any:
    """What `is True` or `is False` asks about."""
    is_flag = is_traced(value) and operands.is_number(value) and value._expr().dtype == "bool"
    return bool(value) if is_flag else value


def asserted(test: Any) -> bool:
    if not isinstance(value := truth(test), bool):
        raise table.unsupported("an `assert` on data")
    return value


def returned(value: Any) -> Any:
    """On trial, the function goes on after it has returned, and must not change this."""
    rules = jit_rules.get()
    return (
        carried.detached(value)
        if rules and rules.trials and rules.trials[-1].is_in_frame(sys._getframe(1))
        else value
    )


class _Subscripted:
    """An array that is not the trace's, or a scalar. Neither takes a traced subscript."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __getitem__(self, subscripts: Any) -> Any:
        given = plain(subscripts)
        if not (is_traced(self._value) or holds_traced(given)):
            return self._value[given]
        x = operands.any_array(self._value)
        return x[given] if is_in_formula() else indexing.subscripted(x, given)

    def __setitem__(self, subscripts: Any, value: Any) -> None:
        given, own = plain(subscripts), plain(value)
        if holds_traced(given) or (is_traced(own) and operands.known(own) is None):
            raise table.unsupported(f"this assignment: {CANNOT_CHANGE_CAPTURED}")
        self._value[given] = own

    def __delitem__(self, subscripts: Any) -> None:
        del self._value[subscripts]


def indexed(value: Any) -> Any:
    is_scalar = is_traced(value) and not hasattr(type(value), "__getitem__")
    return (
        _Subscripted(value)
        if jit_rules.get() and (is_scalar or operands.is_foreign(value))
        else value
    )


def assigned(value: Any) -> Any:
    return indexed(changed(value))


def _on_traced_only(function: Any, rewritten: Any, *args: Any, **kwargs: Any) -> Any:
    """An installed package works out constants as it always does, as SciPy does a filter's taps."""
    leaves: list[Any] = []
    trees.flatten((args, kwargs), leaves)
    if holds_traced(plain(leaves)) and (own := rewritten()):
        return own(*args, **kwargs)
    effect(f"calls {function.__name__}")
    return function(*args, **kwargs)


def with_hooks(function: Any) -> Any:
    """Rewritten, or else None."""
    if isinstance(function, types.FunctionType):
        if is_library(function.__globals__):
            return None
        rewritten = functools.partial(source.rewritten, function, sys.modules[__name__])
        if not function.__code__.co_filename.startswith(_INSTALLED):
            return rewritten()
        return functools.partial(_on_traced_only, function, rewritten)
    if isinstance(function, types.MethodType):
        own = with_hooks(function.__func__)
        return own and types.MethodType(own, function.__self__)
    if type(function) is functools.partial:
        own = with_hooks(function.func)
        return own and functools.partial(own, *function.args, **function.keywords)
    method = getattr(type(function), "__call__", None)  # noqa: B004
    return (
        with_hooks(types.MethodType(method, function))
        if isinstance(method, types.FunctionType)
        else None
    )


def _is_pure(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    if (
        isinstance(function, types.BuiltinMethodType)
        and owner is not None
        and not isinstance(owner, types.ModuleType)
    ):
        if function.__name__ not in _READING_METHODS:
            changed(owner)
        return True
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return package in _PURE_MODULES or any(function is x for x in (*_PURE, *stand_ins.PURE))


def callee(function: Any) -> Any:
    if (rules := jit_rules.get()) is None or is_in_formula():
        return function
    if (own := with_hooks(function) or stand_in(function)) is not None:
        return own
    if rules.trials and not _is_pure(function):
        effect(f"calls {getattr(function, '__name__', type(function).__name__)}")
    return function


# To the recorder of reads, each of these gives what it was given.
TRANSPARENT = (callee, indexed, assigned, changed, made, consumed, returned)
