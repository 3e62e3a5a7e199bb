"""Tells the extension which Python class stands for which C++ object."""

from collections.abc import Callable
from typing import TypeVar

from tenloom import _core

_Class = TypeVar("_Class", bound=type)


def stands_for(name: str) -> Callable[[_Class], _Class]:
    def register(cls: _Class) -> _Class:
        _core.register(name, cls)
        return cls

    return register


def registered(cls: _Class) -> _Class:
    """Registers a class under its own name, which C++ uses for it too."""
    return stands_for(cls.__name__)(cls)
