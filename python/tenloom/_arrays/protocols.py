"""Dispatches Python's operators and the libraries' protocols on traced arrays to the tables."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import error, te
from tenloom._arrays import methods, operands, pytorch, table
from tenloom._arrays.functions import CREATING, FUNCTIONS
from tenloom._arrays.memory import key_of
from tenloom._arrays.operands import (
    CANNOT_CHANGE_CAPTURED,
    holds_traced,
    is_foreign,
    is_pytorch,
    is_traced,
    plain,
    trace,
)
from tenloom.topi._shapes import is_known

_OPERATORS = {
    **{"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "EQ": "equal"},
    **{"FloorDiv": "floor_divide", "FloorMod": "remainder", "NE": "not_equal", "LT": "less"},
    **{"LE": "less_equal", "And": "bitwise_and", "Or": "bitwise_or", "Xor": "bitwise_xor"},
    **{"ShiftLeft": "left_shift", "ShiftRight": "right_shift"},
}
_SCIPY_UFUNCS = {"erf": te.erf, "expit": te.sigmoid}
# These write to an argument, and so cannot be evaluated on a copy of it.
_WRITING = ("copyto", "put", "place", "putmask", "fill_diagonal", "put_along_axis", "at", "shuffle")


def operator(op: str, *values: Any) -> Any:
    is_sequence = isinstance(values[0], list | tuple) or isinstance(values[-1], list | tuple)
    if is_sequence and not any(is_traced(x) and operands.shape(x) for x in values):
        return NotImplemented  # As in `[0] * n`.
    for x in values:
        is_python_data = isinstance(x, list | tuple | range | numbers.Number | np.generic)
        if not (is_traced(x) or is_foreign(x) or is_python_data):
            return NotImplemented
    return FUNCTIONS[_OPERATORS.get(op, op)](*values)


def _with_values(item: Any) -> Any:
    """The item, with each traced array replaced by its elements, which must be known."""
    if isinstance(item, list | tuple) and holds_traced(item):
        return type(item)(map(_with_values, item))
    return np.asarray(item)[()] if is_traced(item) else item


def _is_constant(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return all(map(_is_constant, item))
    parts = operands.parts_of(item) if is_traced(item) else ()
    return all(operands.known(part) is not None for part in parts)


def writes(name: str) -> bool:
    return name.rpartition(".")[2] in _WRITING


def numpy_call(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls a function of NumPy's by way of the table. NumPy itself evaluates one that the table
    lacks, if its arguments do not depend on the call."""
    trace()
    given = plain([*args, *kwargs.values()])
    if not holds_traced(given) and name not in CREATING:
        return function(*plain(list(args)), **{key: plain(x) for key, x in kwargs.items()})
    if name in FUNCTIONS:
        result = table.call(f"numpy.{name}", FUNCTIONS[name], args, kwargs)
        if name in CREATING and name != "astype":
            parts = [x for x in operands.parts_of(result) if isinstance(x, te.Tensor)]
            trace().memory.created.update(map(key_of, parts))
        return result
    if name in _SCIPY_UFUNCS and isinstance(function, np.ufunc) and len(given) == 1:
        return _SCIPY_UFUNCS[name](operands.array(operands.inexact(*args)))
    if writes(name) or "out" in kwargs or not _is_constant(given):
        is_foreign_ufunc = isinstance(function, np.ufunc) and not hasattr(np, name)
        raise table.unsupported(f"the ufunc {name}" if is_foreign_ufunc else f"numpy.{name}")
    return function(
        *_with_values(list(args)), **{key: _with_values(x) for key, x in kwargs.items()}
    )


def numpy_name(function: Any) -> str:
    """The function's key in the table, such as "sum", "linalg.norm" or "add.at"."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{owner.__name__}.{function.__name__}"
    module = str(getattr(function, "__module__", "numpy")).removeprefix("jax.")
    is_public = not any(part.startswith("_") for part in module.split("."))
    return f"{module if is_public else 'numpy'}.{function.__name__}".removeprefix("numpy.")


def array_ufunc(ufunc: Any, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    return numpy_call(function, numpy_name(function), args, kwargs)


def array_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return numpy_call(function, numpy_name(function), args, kwargs)


def torch_name(function: Any) -> str:
    return str(function.__name__).replace("linalg_", "linalg.")


def _with_dim(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Translates NumPy's names of keyword arguments, which PyTorch accepts too, into PyTorch's."""
    renamed = {"axis": "dim", "keepdims": "keepdim"}
    return {renamed.get(key, key): x for key, x in kwargs.items()}


def torch_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    trace()
    name = torch_name(function)
    is_method = getattr(sys.modules["torch"].Tensor, name, None) is function
    ends_in_one_underscore = name.endswith("_") and not name.endswith("__")
    is_in_place = name.startswith("__i") or name == "__setitem__" or ends_in_one_underscore
    if is_method and is_in_place:
        raise table.unsupported(f"{name}: {CANNOT_CHANGE_CAPTURED}")
    if is_method:
        return getattr(operands.operand(args[0]), name)(*args[1:], **kwargs)
    if name not in pytorch.FUNCTIONS:
        raise table.unsupported(f"torch.{name}")
    args = [
        operands.operand(x) if is_foreign(x) and name not in pytorch.CREATING else x for x in args
    ]
    return table.call(f"torch.{name}", pytorch.FUNCTIONS[name], args, _with_dim(kwargs))


def attribute(x: Any, name: str) -> Any:
    is_torch = is_pytorch()
    if is_torch and name in pytorch.METHODS:
        method = pytorch.METHODS[name]
        return lambda *args, **kwargs: table.call(name, method, (x, *args), _with_dim(kwargs))
    if name in methods.PROPERTIES:
        return methods.PROPERTIES[name](x)
    if name in methods.METHODS:
        return lambda *args, **kwargs: table.call(name, methods.METHODS[name], (x, *args), kwargs)
    if hasattr(sys.modules["torch"].Tensor if is_torch else np.ndarray, name) and name[0] != "_":
        raise error.AttributeError(*table.unsupported(f"the attribute {name!r} of an array").args)
    if name == "at":
        raise error.AttributeError("jit does not support JAX's `x.at[...]`: use te.update")
    raise error.AttributeError(f"{type(x).__name__!r} object has no attribute {name!r}")


def elements(x: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    """The elements as a NumPy array, for `__array__`. They must not depend on the call."""
    trace()
    return np.array(operands.value_of(x), dtype, copy=copy)


def truth(x: Any) -> bool | None:
    """The truth value of an array of one element, or None if it is not known while tracing."""
    if not is_known(FUNCTIONS["size"](x) == 1):
        return None
    values = operands.known(x)
    return None if values is None else bool(values)


class _Namespace:
    """The namespace of the Array API standard, which also has all the table's other functions."""

    __array_api_version__ = "2024.12"

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.__name__ = f"tenloom.{prefix}".rstrip(".")

    def __getattr__(self, name: str) -> Any:
        qualified = self._prefix + name
        if qualified in FUNCTIONS:
            return lambda *args, **kwargs: table.call(qualified, FUNCTIONS[qualified], args, kwargs)
        if any(other.startswith(f"{qualified}.") for other in FUNCTIONS):
            return _Namespace(f"{qualified}.")
        value = getattr(np, qualified, _Namespace)
        if qualified == "__array_namespace_info__" or value is None or isinstance(value, float):
            return value
        if isinstance(value, type) and issubclass(value, np.generic):
            return value
        raise error.AttributeError(*table.unsupported(qualified).args)


namespace: Callable[[], Any] = functools.cache(_Namespace)
