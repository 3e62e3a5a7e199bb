"""The base class of all IR nodes in Python."""

from __future__ import annotations

from typing import Any

from tenloom import _core, error
from tenloom._spellings import with_old_members


def field(name: str) -> Any:
    """An attribute that reads a field of the C++ node."""
    return property(lambda node: node._field(name))


@with_old_members
class Node(_core.Node):
    """An immutable node of the IR. Two Python objects may stand for the same one."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise error.TypeError(f"a {type(self).__name__} cannot be constructed directly")

    def same_as(self, other: object) -> bool:
        return isinstance(other, Node) and self._address == other._address

    def script(self, **style: Any) -> str:
        return self._script()

    def show(self, *args: Any, **style: Any) -> None:
        print(self.script())

    def __eq__(self, other: object) -> bool:
        return self.same_as(other)

    def __hash__(self) -> int:
        return self._address

    def __repr__(self) -> str:
        return self._script()

    def __copy__(self) -> Node:
        return self

    def __deepcopy__(self, memo: object) -> Node:
        return self
