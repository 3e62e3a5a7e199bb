"""The Python classes of the containers that packed functions take and return."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Iterable
from typing import Any, NoReturn, TypeVar

import numpy as np

from tenloom import _core, error
from tenloom._core import convert
from tenloom._register import registered

__all__ = ["Array", "Map", "Shape", "convert"]

_Item = TypeVar("_Item", covariant=True)
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@registered
class Opaque:
    """The base of Python objects that pass through a packed function unchanged."""


@registered
class Array(tuple[_Item, ...]):
    """An immutable list, equal to a list or a tuple of the same items."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return tuple.__ne__(self, tuple(other) if isinstance(other, list) else other)

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Array(found) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        return repr(list(self))


class Shape(Array[int]):
    """The value of a shape in Relax. A packed function receives it as an Array."""

    __slots__ = ()

    def __new__(cls, content: Iterable[Any] = ()) -> Shape:
        return super().__new__(cls, map(operator.index, content))


@registered
class Map(dict[_Key, _Value]):
    """An immutable dict."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise error.TypeError("a Map cannot be changed: copy it with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def items(self) -> list[tuple[_Key, _Value]]:  # type: ignore[override]
        return list(super().items())

    def __reduce__(self) -> tuple[Any, ...]:
        return Map, (dict(self),)


_core.register("pointer", ctypes.c_void_p)
_core.register("numpy_scalar", np.generic)


Map.__module__ = "tenloom.runtime"  # Pickles hold this name.
