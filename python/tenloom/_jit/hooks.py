"""What a rewritten function calls. Outside a trace, and inside a formula, each changes nothing."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import _core
from tenloom._arrays import indexing, methods, operands, protocols, pytorch, table
from tenloom._arrays.functions import CREATING, FUNCTIONS
from tenloom._arrays.operands import CANNOT_CHANGE_CAPTURED, holds_traced, is_traced, plain
from tenloom._jit import carried, source, stand_ins
from tenloom._jit.branches import Branch, choice, joined, negation, truth
from tenloom._jit.loops import Loop, counts, items
from tenloom._jit.reads import is_library
from tenloom.tirx._operands import jit_rules
from tenloom.tirx._truth import is_in_formula

__all__ = ["Branch", "Loop", "choice", "counts", "items", "joined", "negation", "truth"]

_IMMUTABLE = (int, float, complex, str, bytes, tuple, frozenset, range, np.generic)
_READING_METHODS = ("get", "keys", "values", "items", "index", "count", "copy")
_PURE_MODULES = ("tenloom", "math", "cmath", "operator", "_operator", "itertools")
_PURE = (np.errstate, np.dtype, np.finfo, np.iinfo, functools.partial, functools.reduce)


def effect(description: str) -> None:
    """Says that something is about to happen which a trial could not take back."""
    if (rules := jit_rules.get()) and rules.trials:
        raise rules.trials[-1].refuse(description)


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


def with_hooks(function: Any) -> Any:
    """Rewritten, or else None."""
    if isinstance(function, types.FunctionType):
        return (
            None
            if is_library(function.__globals__)
            else source.rewritten(function, sys.modules[__name__])
        )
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


def _is_own_library(name: str) -> bool:
    wanted = {
        "numpy": _core.Library.NUMPY,
        "torch": _core.Library.PYTORCH,
        "jax": _core.Library.JAX,
    }
    return operands.trace().promotion.library == wanted[name]


def _is_numeric(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a function that makes arrays is asked for one that a kernel could hold."""
    for x in [*args, kwargs.get("dtype")]:
        is_dtype = isinstance(x, type | np.dtype) and type(x).__module__ != "torch"
        if (
            is_dtype
            or isinstance(x, str | np.ndarray)
            or (isinstance(x, list | tuple) and not holds_traced(x))
        ):
            try:
                dtype = np.dtype(x) if is_dtype or isinstance(x, str) else np.asarray(x).dtype
            except (TypeError, ValueError):
                return False
            if dtype.kind not in "biufc" and dtype.name != "bfloat16":
                return False
    return True


def _of_numpy(package: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    """JAX's functions have NumPy's names and meanings."""
    name, given = protocols.numpy_name(function), plain([*args, *kwargs.values()])
    creates = name in CREATING and _is_own_library(package) and _is_numeric(args, kwargs)
    if name.startswith("as") and args and operands.is_foreign(args[0]):
        creates = False  # It may give that very array.
    if creates or holds_traced(given):
        return protocols.numpy_call(function, name, args, kwargs)
    if name not in FUNCTIONS or "out" in kwargs or protocols.writes(name):
        effect(f"calls {package}.{name}")
    return function(*plain(list(args)), **{key: plain(x) for key, x in kwargs.items()})


def _of_torch(function: Any, *args: Any, **kwargs: Any) -> Any:
    name = protocols.torch_name(function)
    creates = name in pytorch.CREATING and _is_own_library("torch")
    if creates or holds_traced(plain([*args, *kwargs.values()])):
        return protocols.torch_function(function, args, kwargs)
    if name not in pytorch.FUNCTIONS or "out" in kwargs:
        effect(f"calls torch.{name}")
    return function(*args, **kwargs)


def _of_array(method: Any, *args: Any, **kwargs: Any) -> Any:
    """Of one of NumPy's own."""
    name, given = method.__name__, plain([*args, *kwargs.values()])
    copies = (
        name in ("copy", "astype")
        and _is_own_library("numpy")
        and _is_numeric([method.__self__, *args], kwargs)
    )
    if copies or holds_traced(given):
        return getattr(operands.any_array(method.__self__), name)(*args, **kwargs)
    if name not in methods.METHODS or name in ("fill", "sort") or "out" in kwargs:
        effect(f"calls an array's {name}")
    return method(*args, **kwargs)


def _shuffle(method: Any, x: Any, **options: Any) -> None:
    effect("draws random numbers")
    values = np.array(x) if is_traced(x) else x
    method(values, **options)
    if is_traced(x):
        x[...] = values


def _cast(dtype: Any, *args: Any) -> Any:
    given = plain(list(args))
    return operands.copy_as(given[0], dtype) if holds_traced(given) else dtype(*given)


def _stand_in(function: Any) -> Callable[..., Any] | None:
    owner = (
        getattr(function, "__self__", None)
        if isinstance(function, types.BuiltinMethodType)
        else None
    )
    if getattr(function, "__name__", "") == "shuffle" and type(
        getattr(function, "__self__", None)
    ).__module__.startswith("numpy.random"):
        return functools.partial(_shuffle, function)
    if isinstance(owner, np.ndarray):
        return functools.partial(_of_array, function)
    if isinstance(function, type):
        is_dtype = issubclass(function, np.number | np.bool_)
        return functools.partial(_cast, function) if is_dtype else stand_ins.STAND_INS.get(function)
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc):
        return functools.partial(_of_numpy, "numpy", function)
    if isinstance(function, types.MethodType) or not hasattr(function, "__name__"):
        return None
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    if owner is not None and not isinstance(owner, types.ModuleType):
        return None
    if package == "numpy" or (
        package == "jax"
        and getattr(sys.modules.get("jax.numpy"), function.__name__, None) is function
    ):
        return functools.partial(_of_numpy, package, function)
    if package == "torch":
        return functools.partial(_of_torch, function)
    return stand_ins.STAND_INS.get(function) if package in ("builtins", "math") else None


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
    if (own := with_hooks(function) or _stand_in(function)) is not None:
        return own
    if rules.trials and not _is_pure(function):
        effect(f"calls {getattr(function, '__name__', type(function).__name__)}")
    return function


# To the recorder of reads, each of these gives what it was given.
TRANSPARENT = (callee, indexed, assigned, changed, made, consumed, returned)
