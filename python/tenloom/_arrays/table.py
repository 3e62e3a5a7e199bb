"""The registry of the functions that a trace can call, by NumPy's names, and how one is called."""

from __future__ import annotations

import functools
import inspect
import linecache
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from tenloom import error, te
from tenloom._arrays import views
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.operands import (
    CANNOT_CHANGE_CAPTURED,
    any_array,
    is_traced,
    parts_of,
    plain,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
# These create arrays, and so must be traced even if none of their arguments is.
CREATING: set[str] = set()

_LIBRARIES = ("tenloom", "numpy", "torch", "jax", "scipy", "functools")
# For each of NumPy's keyword arguments that a function may lack, whether a value can be ignored.
_NEUTRAL: dict[str, Callable[[Any], bool]] = {
    "order": lambda value: value in (None, "C", "K"),
    "casting": lambda value: value == "same_kind",
    "where": lambda value: value is True,
    **dict.fromkeys(["device", "like", "subok", "optimize", "overwrite_input"], lambda _: True),
}


def function(*names: str, creates: bool = False) -> Callable[[_Function], _Function]:
    """A decorator that registers a function under these names, or else under its own."""

    def enter(implementation: _Function) -> _Function:
        for name in names or [implementation.__name__]:
            FUNCTIONS[name] = implementation
            if creates:
                CREATING.add(name)
        return implementation

    return enter


def by_parts(implementation: Callable[..., Any]) -> Callable[..., Any]:
    """Extends a function that is linear in its first argument, a real array, to complex arrays."""

    @functools.wraps(implementation)
    def lifted(a: Any, *args: Any, **kwargs: Any) -> Any:
        x = any_array(a)
        results = [implementation(part, *args, **kwargs) for part in parts_of(x)]
        if not isinstance(x, Complex):
            return results[0]
        if isinstance(results[0], list | tuple):
            return type(results[0])(map(Complex, *results))
        return Complex(*results)

    return lifted


def users_line() -> str:
    """The location and the text of the innermost line of the user's code that is running."""
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    name, number = frame.f_code.co_filename, frame.f_lineno
    return f"{name}, line {number}: {linecache.getline(name, number).strip()}".removesuffix(": ")


def unsupported(what: str) -> error.NotImplementedError:
    return error.NotImplementedError(f"jit does not support {what}\n  at {users_line()}")


@functools.cache
def _signature(implementation: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(implementation)


def call(name: str, implementation: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls a function of the table, after checking the arguments against its signature. The result
    is stored in `out` here, unless the function has that parameter itself."""
    signature = _signature(implementation)
    named = {
        key: plain(value)
        for key, value in kwargs.items()
        if key in signature.parameters or not (key in _NEUTRAL and _NEUTRAL[key](value))
    }
    out = None if "out" in signature.parameters else named.pop("out", None)
    try:
        signature.bind(*args, **named)
    except TypeError as mismatch:
        raise unsupported(f"this call of {name}: {mismatch}") from None
    try:
        result = implementation(*map(plain, args), **named)
        return result if out is None else stored(out, result)
    except error.NotImplementedError as gap:
        raise gap if "\n  at " in str(gap) else unsupported(f"this call of {name}: {gap}") from None


def stored(out: Any, result: Any) -> Any:
    (target,) = out if isinstance(out, tuple) else [out]
    if not is_traced(target):
        raise error.NotImplementedError(CANNOT_CHANGE_CAPTURED)
    return views.store(target, result)


def where_given(condition: Any, result: Any, out: Any) -> Any:
    """What a ufunc with `where` leaves in `out`: the result where that is true, and else the old
    value."""
    if out is None or not isinstance(parts_of(out)[0], te.Tensor):
        raise error.NotImplementedError("`where` needs an `out` of the trace's own")
    return FUNCTIONS["where"](condition, result, out)
