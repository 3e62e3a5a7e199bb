"""Walking and rewriting statements and expressions. Buffers and tensors are not entered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tenloom import _core, error
from tenloom._node import Node
from tenloom.tirx._operands import ExprLike, as_expr

__all__ = ["ir_transform", "post_order_visit", "pre_order_visit", "substitute"]

_OLD_CLASSES = {"Block": "SBlock", "LetStmt": "Bind", "Load": "BufferLoad", "Store": "BufferStore"}


def post_order_visit(stmt: Node, fvisit: Callable[[Any], object]) -> None:
    """Calls `fvisit` once on each node, after its children."""
    seen: set[int] = set()
    pending = [(stmt, False)]
    while pending:
        node, children_visited = pending.pop()
        if children_visited:
            fvisit(node)
        elif node._address not in seen:
            seen.add(node._address)
            pending.append((node, True))
            pending += [(child, False) for child in reversed(_core.children(node))]


def pre_order_visit(stmt: Node, fvisit: Callable[[Any], object]) -> None:
    """Calls `fvisit` once on each node, and then visits its children unless that returned False."""
    seen: set[int] = set()
    pending = [stmt]
    while pending:
        node = pending.pop()
        if node._address not in seen:
            seen.add(node._address)
            if fvisit(node) is not False:
                pending += reversed(_core.children(node))


def nodes_in(root: Any, kind: Any) -> list[Any]:
    """The instances of `kind` among `root` and its descendants, children first."""
    nodes: list[Any] = []
    post_order_visit(root, nodes.append)
    return [node for node in nodes if isinstance(node, kind)]


def ir_transform(
    stmt: Node,
    preorder: Callable[[Any], Any] | None,
    postorder: Callable[[Any], Any] | None,
    only_enable: Iterable[str] | None = None,
) -> Any:
    """Rewrites a tree. Each callback returns a node's replacement, or None to keep the node. A
    replacement from `preorder` is not traversed. `only_enable` names the classes that the callbacks
    see, such as "tirx.For"."""
    given = (name.rpartition(".")[2] for name in only_enable or ())
    names = {_OLD_CLASSES.get(name, name) for name in given}

    def replacement(function: Callable[[Any], Any] | None, node: Node) -> Any:
        return function(node) if function and (not names or type(node).__name__ in names) else None

    def rewrite(node: Node) -> Any:
        if (result := replacement(preorder, node)) is not None:
            return result
        rebuilt = _core.map_children(node, rewrite)
        return rebuilt if (result := replacement(postorder, rebuilt)) is None else result

    try:
        return rewrite(stmt)
    except RecursionError:
        raise error.ValueError(
            "ir_transform: the nodes are nested more deeply than Python's recursion limit"
        ) from None


def substitute(node: Node, vmap: Mapping[Any, ExprLike]) -> Any:
    values = [(as_expr(var), as_expr(value)) for var, value in vmap.items()]
    converted = [
        (var, _core.as_index(x) if var.dtype == "index" else x.astype(var.dtype))
        for var, x in values
    ]
    return _core.substitute(node, converted)
