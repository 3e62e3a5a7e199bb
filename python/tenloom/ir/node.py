from __future__ import annotations

import difflib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tenloom import _core, error

if TYPE_CHECKING:
    from tenloom.tirx import PrimExpr


def field(name: str) -> Any:
    """An attribute that reads a field of the C++ node."""
    return property(lambda node: node._field(name))


class Node(_core.Node):
    """An immutable node of the IR. Two Python objects may stand for the same one."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise error.TypeError(f"a {type(self).__name__} cannot be constructed directly")

    def same_as(self, other: object) -> bool:
        return isinstance(other, Node) and self._address == other._address

    def script(self) -> str:
        return self._script()

    def show(self) -> None:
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

    def __reduce__(self) -> tuple[Callable[[str], Node], tuple[str]]:
        return load_json, (save_json(self),)


class Range(NamedTuple):
    min: PrimExpr
    extent: PrimExpr


def _node(value: object, user: str) -> Node:
    if not isinstance(value, Node):
        raise error.TypeError(f"{user}: expected an IR node, got {type(value).__name__}")
    return value


def structural_equal(lhs: Node, rhs: Node, map_free_vars: bool = False) -> bool:
    """Equality up to the names of the variables and buffers that each side defines, and with
    `map_free_vars` of those that it does not."""
    user = "structural_equal"
    return _core.structural_equal(_node(lhs, user), _node(rhs, user), map_free_vars)


def assert_structural_equal(lhs: Node, rhs: Node, map_free_vars: bool = False) -> None:
    """Raises a ValueError that shows the difference."""
    if not structural_equal(lhs, rhs, map_free_vars):
        lines = difflib.ndiff(lhs.script().splitlines(), rhs.script().splitlines())
        raise error.ValueError("\n".join(["the nodes are not structurally equal:", *lines]))


def structural_hash(node: Node, map_free_vars: bool = False) -> int:
    """Agrees with `structural_equal`, and is the same in every process."""
    return _core.structural_hash(_node(node, "structural_hash"))


def save_json(node: Node) -> str:
    """A node with all that it refers to, as text that keeps what is shared."""
    return _core.save_json(_node(node, "save_json"))


def load_json(json_str: str) -> Node:
    return _core.load_json(json_str)
