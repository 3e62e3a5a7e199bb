"""The global registry of functions, which Python, C, C++ and kernels share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, overload

from tenloom import _core, _spellings, error
from tenloom.runtime.module import Function

_Callable = Callable[..., Any]


@overload
def register_global_func(
    func_name: str, f: None = None, override: bool = False
) -> Callable[[_Callable], Function]: ...
@overload
def register_global_func(func_name: str, f: _Callable, override: bool = False) -> Function: ...
@overload
def register_global_func(func_name: _Callable, *, override: bool = False) -> Function: ...
def register_global_func(
    func_name: str | _Callable, f: _Callable | None = None, override: bool = False
) -> Any:
    """Registers `f` under a name, and returns it as a Function.

    It is also a decorator, with a name or with none. A name that is taken is an error, unless
    `override`.
    """
    if callable(func_name) and f is None:
        return register_global_func(func_name.__name__, func_name, override)
    if not isinstance(func_name, str):
        raise error.TypeError(f"register_global_func: expected a name, got {func_name!r}")
    if f is None:
        return lambda function: register_global_func(func_name, function, override)
    if not callable(f):
        raise error.TypeError(f"register_global_func: expected a function, got {f!r}")
    function = _core.convert(f)
    if not isinstance(function, Function):
        function = _core.convert(lambda *args: f(*args))
    _core.register_global(func_name, function, override)
    function._origin = get_global_func, (func_name,)
    return function


@overload
def get_global_func(name: str, allow_missing: Literal[False] = False) -> Function: ...
@overload
def get_global_func(name: str, allow_missing: bool) -> Function | None: ...
def get_global_func(name: str, allow_missing: bool = False) -> Function | None:
    function = _core.find_global(name)
    if function is None:
        _spellings.declare_old(name)
        function = _core.find_global(name)
    if function is not None:
        function._origin = get_global_func, (name,)
    elif not allow_missing:
        raise error.ValueError(f"no global function is registered as {name!r}")
    return function


def remove_global_func(name: str) -> None:
    """Removes a function from the registry. Existing references to it stay callable."""
    if not _core.remove_global(name):
        raise error.ValueError(f"no global function is registered as {name!r}")


def list_global_func_names() -> list[str]:
    return _core.global_names()


get_global_func.__module__ = "tenloom.runtime"  # Pickles hold this name.
