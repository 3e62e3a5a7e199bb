"""What the types, expressions and bindings of Relax have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NoReturn, TypeVar

from tenloom import error
from tenloom.ir._reflection import Structured

_Node = TypeVar("_Node")


def all_same(a: Iterable[Any], b: Iterable[Any]) -> bool:
    """Whether two sequences of equal length hold the very same objects."""
    return all(x is y for x, y in zip(a, b, strict=True))


class LateBound:
    """Functions that nodes call, but that are defined in modules which import the nodes.

    `relax/__init__.py` assigns them, which avoids a cycle of imports.
    """

    script: ClassVar[Callable[..., str]]
    structure: ClassVar[Callable[..., Any]]
    shape_expr: ClassVar[Callable[..., Any]]
    build: ClassVar[Callable[..., Any]]
    bind_params: ClassVar[Callable[..., Any]]
    bind_symbolic_vars: ClassVar[Callable[..., Any]]


class Node(Structured):
    """A node is immutable, except that a BlockBuilder sets the type of an expression."""

    span = None

    def same_as(self, other: object) -> bool:
        return self is other

    def script(self, **style: Any) -> str:
        """With `show_meta=True` it includes the large constants, and so parses back."""
        return LateBound.script(self, **style)

    def show(self, *args: Any, **style: Any) -> None:
        print(self.script(**style))

    def _structure(self, map_free_vars: bool) -> Any:
        return LateBound.structure(self, map_free_vars)

    def __repr__(self) -> str:
        return self.script()

    def __deepcopy__(self: _Node, memo: object) -> _Node:
        return self

    def __copy__(self: _Node) -> _Node:
        return self

    def __reduce__(self) -> NoReturn:
        raise error.TypeError("Relax does not pickle: save `script(show_meta=True)`")
