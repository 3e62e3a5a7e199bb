"""The stand-ins for NumPy's, PyTorch's and JAX's functions, which a rewritten function calls."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import _core
from tenloom._arrays import methods, operands, protocols, pytorch
from tenloom._arrays.functions import CREATING, FUNCTIONS
from tenloom._arrays.operands import holds_traced, is_traced, plain
from tenloom._jit.branches import effect
from tenloom._jit.stand_ins import STAND_INS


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
    """Calls a function of NumPy's or `jax.numpy`'s, which share their names and meanings."""
    name, given = protocols.numpy_name(function), plain([*args, *kwargs.values()])
    creates = name in CREATING and _is_own_library(package) and _is_numeric(args, kwargs)
    if name.startswith("as") and args and operands.is_foreign(args[0]):
        creates = False  # `asarray` and its kin may return that very array.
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
    """Calls a bound method of a concrete NumPy array."""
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


def stand_in(function: Any) -> Callable[..., Any] | None:
    """What a trace calls in place of the function, or None if it calls the function itself."""
    is_builtin = isinstance(function, types.BuiltinMethodType)
    owner = getattr(function, "__self__", None) if is_builtin else None
    is_random = type(getattr(function, "__self__", None)).__module__.startswith("numpy.random")
    if is_random and function.__name__ == "shuffle":
        return functools.partial(_shuffle, function)
    if isinstance(owner, np.ndarray):
        return functools.partial(_of_array, function)
    if isinstance(function, type):
        is_dtype = issubclass(function, np.number | np.bool_)
        return functools.partial(_cast, function) if is_dtype else STAND_INS.get(function)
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
    return STAND_INS.get(function) if package in ("builtins", "math") else None
