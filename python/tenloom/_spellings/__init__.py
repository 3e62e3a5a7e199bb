"""Resolves the names of earlier generations of Apache TVM. The tables name their targets by
strings, so this layer can stand below all the modules that it refers to."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

from tenloom import error
from tenloom._spellings import absent, aliases, tables

_Class = TypeVar("_Class", bound=type)


def old_name(module: str, name: str) -> Any:
    """What `name` once meant in a module of Tenloom's. It serves as the module's `__getattr__`."""
    whole = f"{module}.{name}"
    if whole in tables.MODULES or whole in absent.MODULES:
        return importlib.import_module(whole)
    if whole in absent.NAMES:
        return absent.Absent(whole, absent.NAMES[whole])
    if name not in tables.NAMES.get(module, ()):
        raise error.AttributeError(f"module {module!r} has no attribute {name!r}. {absent.POINTER}")
    home, _, current = tables.NAMES[module][name].rpartition(".")
    return getattr(importlib.import_module(f"tenloom.{home}".rstrip(".")), current)


class OldMember:
    """A descriptor that gives a class an attribute under the name that TVM once had for it."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self._getter = getter

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._getter(instance)


def with_old_members(cls: _Class) -> _Class:
    for old, getter in tables.MEMBERS[cls.__name__].items():
        setattr(cls, old, OldMember(getter))
    return cls


def declare_old(name: str) -> None:
    """Declares a global function or a record that TVM had, when it is first asked for."""
    for prefix, module in tables.DECLARED_BY.items():
        if name.startswith(prefix):
            importlib.import_module(module)


aliases.install_modules(tables.MODULES)
aliases.install_absent_modules()
