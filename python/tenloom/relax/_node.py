"""What the types, expressions and bindings of Relax have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeVar

from tenloom import error
from tenloom.ir._reflection import Structured

_Node = TypeVar("_Node")


class Above:
    """What nodes need of the files that import them. The package connects the two."""

    script: ClassVar[Callable[..., str]]
    structure: ClassVar[Callable[..., Any]]
    shape_expr: ClassVar[Callable[..., Any]]
    build: ClassVar[Callable[..., Any]]
    bind_params: ClassVar[Callable[..., Any]]
    bind_symbolic_vars: ClassVar[Callable[..., Any]]


class Node(Structured):
    """Immutable, except that a builder gives an expression its type."""

    span = None

    def same_as(self, other: object) -> bool:
        return self is other

    def script(self, **style: Any) -> str:
        """With `show_meta=True` it includes the large constants, and so parses back."""
        return Above.script(self, **style)

    def show(self, *args: Any, **style: Any) -> None:
        print(self.script(**style))

    def _structure(self, map_free_vars: bool) -> Any:
        return Above.structure(self, map_free_vars)

    def __repr__(self) -> str:
        return self.script()

    def __deepcopy__(self: _Node, memo: object) -> _Node:
        return self

    def __copy__(self: _Node) -> _Node:
        return self

    def __reduce__(self) -> NoReturn:
        raise error.TypeError("Relax does not pickle: save `script(show_meta=True)`")
