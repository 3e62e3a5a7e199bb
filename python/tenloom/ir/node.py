from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tenloom import _core, error
from tenloom.ir.module import IRModule
from tenloom.runtime.values import Opaque

if TYPE_CHECKING:
    from tenloom.tirx.expr import ExprLike, PrimExpr


def field(name: str) -> Any:
    """An attribute that reads a field of the C++ node."""
    return property(lambda node: node._field(name))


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

    def __reduce__(self) -> tuple[Callable[[str], Node], tuple[str]]:
        return load_json, (save_json(self),)


class Range(Opaque):
    """`Range(end)` or `Range(begin, end)`: `extent` integers from `min`."""

    min: PrimExpr
    extent: PrimExpr

    def __init__(self, begin: ExprLike, end: ExprLike | None = None) -> None:
        from tenloom.tirx.expr import as_expr

        self.min = as_expr(0 if end is None else begin)
        self.extent = as_expr(begin) if end is None else as_expr(end) - self.min

    @staticmethod
    def from_min_extent(min_value: ExprLike, extent: ExprLike) -> Range:
        made = Range(extent)
        made.min = Range(min_value).extent
        return made

    def __iter__(self) -> Iterator[PrimExpr]:
        return iter((self.min, self.extent))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Range) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Range(min={self.min}, extent={self.extent})"


def _node(value: object, user: str) -> Node:
    if not isinstance(value, Node):
        raise error.TypeError(f"{user}: expected an IR node, got {type(value).__name__}")
    return value


def _compared(value: object, user: str) -> Node:
    if isinstance(value, IRModule):
        parts = sorted(value.functions_items(), key=lambda item: item[0].name_hint)
        value = [item for name, function in parts for item in (name.name_hint, function)]
    if isinstance(value, list | tuple | Range):
        return _core.make("Tuple", items=[_compared(item, user) for item in value])  # type: ignore[no-any-return]
    if isinstance(value, str | int | float):
        from tenloom.tirx._attributes import to_node

        return to_node(value)
    return _node(value, user)


def structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> bool:
    """Equality up to the names of the variables and buffers that each side defines, and with
    `map_free_vars` of those that it does not."""
    user = "structural_equal"
    return _core.structural_equal(_compared(lhs, user), _compared(rhs, user), map_free_vars)


def assert_structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> None:
    """Raises a ValueError that shows the difference."""
    if not structural_equal(lhs, rhs, map_free_vars):
        lines = difflib.ndiff(repr(lhs).splitlines(), repr(rhs).splitlines())
        raise error.ValueError("\n".join(["the nodes are not structurally equal:", *lines]))


def structural_hash(node: Any, map_free_vars: bool = False) -> int:
    """Agrees with `structural_equal`, and is the same in every process."""
    return _core.structural_hash(_compared(node, "structural_hash"))


def save_json(node: Node) -> str:
    """A node with all that it refers to, as text that keeps what is shared."""
    return _core.save_json(_node(node, "save_json"))


def load_json(json_str: str) -> Node:
    return _core.load_json(json_str)
