"""Pickles jitted functions. Stored pickles name `load`, so its signature must not change."""

from __future__ import annotations

import functools
import io
import pickle
import sys
from typing import Any

from tenloom import error
from tenloom._jit.function import JitFunction

_VERSION = 2  # Version 2 added the constants.


def _importable_name(function: JitFunction) -> str | None:
    name: str = getattr(function, "__qualname__", "")
    found: Any = sys.modules.get(function.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is function and function.__module__ != "__main__" else None


def reduced(function: JitFunction) -> str | tuple[Any, ...]:
    """The function's `__reduce__`: its name if another process can import that, or else its
    code."""
    if name := _importable_name(function):
        return name
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if type(value) is not type(function) or _importable_name(value):
                return super().reducer_override(value)
            # The object is created first and filled afterwards, since it may refer to itself.
            return blank, (), (value._function, value._constants), None, None, fill

    file = io.BytesIO()
    Pickler(file).dump(function)
    return load, (_VERSION, sys.version_info[:2], file.getvalue())


def blank() -> JitFunction:
    return object.__new__(JitFunction)


def fill(jitted: JitFunction, state: Any) -> None:
    type(jitted).__init__(jitted, *(state if isinstance(state, tuple) else [state]))


# A worker that gets the same function with each task keeps its kernels.
@functools.lru_cache(maxsize=64)
def load(version: int, python: tuple[int, int], code: bytes) -> Any:
    if not 1 <= version <= _VERSION:
        raise error.ValueError(
            f"the pickled function has format version {version}, and this release of "
            f"Tenloom reads up to version {_VERSION}"
        )
    if python != sys.version_info[:2]:
        raise error.ValueError(
            f"the pickled function holds bytecode of Python {python[0]}.{python[1]}: define it "
            "in a module, and it is pickled by its name"
        )
    return pickle.loads(code)
