"""What only programs written for earlier generations of Apache TVM need."""

from __future__ import annotations

import importlib
import operator
from typing import Any, TypeVar

from tenloom.compat import aliases, spellings

_Class = TypeVar("_Class", bound=type)


def old_name(module: str, name: str) -> Any:
    """What `name` once meant in a module of Tenloom's. It serves as the module's `__getattr__`."""
    if f"{module}.{name}" in spellings.MODULES:
        return importlib.import_module(f"{module}.{name}")
    if name not in spellings.NAMES.get(module, ()):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, current = spellings.NAMES[module][name].rpartition(".")
    return getattr(importlib.import_module(f"tenloom.{home}".rstrip(".")), current)


def with_old_members(cls: _Class) -> _Class:
    for old, current in spellings.MEMBERS[cls.__name__].items():
        setattr(cls, old, property(operator.attrgetter(current)))
    return cls


def register_old_global(name: str) -> bool:
    """Registers a global function that TVM had, when it is first asked for."""
    if name in spellings.GLOBALS:
        importlib.import_module(spellings.GLOBALS[name])
    return name in spellings.GLOBALS


aliases.install_modules(spellings.MODULES)
