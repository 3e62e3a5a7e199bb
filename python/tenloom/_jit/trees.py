"""Splits nested tuples, lists and dicts into their structure and their leaves.

The structure of a leaf is None. That of a container is its type, its keys if it is a dict, and the
structures of its items.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

# The structure of a result that is None, which has no leaves.
NOTHING: Any = (type(None), None, ())


def flatten(tree: Any, leaves: list[Any]) -> Hashable:
    """Appends the leaves, in the order in which `dispatch.cpp` finds them, and gives the
    structure."""
    if isinstance(tree, dict):
        return dict, tuple(tree), tuple([flatten(item, leaves) for item in tree.values()])
    if isinstance(tree, tuple | list):
        plain_kind = list if isinstance(tree, list) else tuple
        kind = type(tree) if hasattr(tree, "_make") else plain_kind  # A named tuple keeps its type.
        return kind, None, tuple([flatten(item, leaves) for item in tree])
    leaves.append(tree)
    return None


def leaves_in(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    flatten(tree, leaves)
    return leaves


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    if kind is type(None):
        return None
    items = [unflatten(part, leaves) for part in parts]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return getattr(kind, "_make", kind)(items)


def snapshot(tree: Any, changeable: Sequence[Any]) -> Any:
    """The tree, or a copy with the same leaves if any of its containers is among `changeable`."""

    def may_change(part: Any) -> bool:
        if not isinstance(part, dict | list | tuple):
            return False
        items = part.values() if isinstance(part, dict) else part
        return any(part is x for x in changeable) or any(map(may_change, items))

    if not (changeable and may_change(tree)):
        return tree
    leaves: list[Any] = []
    structure = flatten(tree, leaves)
    return unflatten(structure, iter(leaves))


def leaf_names(structure: Any, name: str) -> Iterator[str]:
    if structure is None:
        yield name
        return
    _, keys, parts = structure
    for key, part in zip(keys or range(len(parts)), parts, strict=True):
        yield from leaf_names(part, f"{name}_{key}")
