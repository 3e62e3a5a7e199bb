from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tenloom import _core, error
from tenloom._compat import with_old_members
from tenloom.runtime._values import Opaque

if TYPE_CHECKING:
    from tenloom.tirx._operands import ExprLike, PrimExpr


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

    def __reduce__(self) -> tuple[Callable[[str], Node], tuple[str]]:
        from tenloom.ir._reflection import load_json, save_json

        return load_json, (save_json(self),)


class Range(Opaque):
    """`Range(end)` or `Range(begin, end)`: `extent` integers from `min`."""

    min: PrimExpr
    extent: PrimExpr

    def __init__(self, begin: ExprLike, end: ExprLike | None = None) -> None:
        from tenloom.tirx._operands import as_expr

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

    def __hash__(self) -> int:
        return hash(tuple(map(_core.structural_hash, self)))

    def __repr__(self) -> str:
        return f"Range(min={self.min}, extent={self.extent})"
