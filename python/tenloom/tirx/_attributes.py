"""Converts the attributes of loops, blocks and functions between Python values and IR nodes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tenloom import _core, error
from tenloom._node import Node
from tenloom._register import stands_for
from tenloom.runtime import Array, Map
from tenloom.target import Target
from tenloom.tirx._operands import as_expr, const
from tenloom.tirx.expr import FloatImm, IntImm, StringImm


@stands_for("Attribute")
class _Attribute(Node): ...


@stands_for("Tuple")
class _Tuple(Node): ...


def current_key(key: object) -> str:
    """Translates the older prefix "tir." of an attribute key to "tirx."."""
    if not isinstance(key, str):
        raise error.TypeError(f"expected a string as the key of an attribute, got {key!r}")
    return "tirx." + key.removeprefix("tir.") if key.startswith("tir.") else key


class Attributes(Map[str, Any]):
    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(current_key(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(current_key(key))

    def get(self, key: str, default: Any = None, /) -> Any:
        return super().get(current_key(key), default)

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"there is no attribute {key!r}")
        return self[key]


def to_node(value: Any) -> Node:
    if isinstance(value, _Tuple):
        return value
    if isinstance(value, Target):
        value = value.export()
    if isinstance(value, str):
        return _core.string_constant(value)
    if isinstance(value, Mapping):
        return _core.make("Tuple", items=to_nodes(value))  # type: ignore[no-any-return]
    if isinstance(value, list | tuple):
        return _core.make("Tuple", items=[to_node(item) for item in value])  # type: ignore[no-any-return]
    return const(value, "float64") if isinstance(value, float) else as_expr(value)


def to_nodes(attributes: Mapping[str, Any] | None) -> list[Node]:
    values = {current_key(key): value for key, value in (attributes or {}).items()}
    return [_core.make("Attribute", key=key, value=to_node(values[key])) for key in sorted(values)]


def _from_node(node: Node) -> Any:
    if isinstance(node, IntImm | FloatImm | StringImm):
        return bool(node.value) if node.dtype == "bool" else node.value
    if not isinstance(node, _Tuple):
        return node
    items = node._field("items")
    is_mapping = items and all(isinstance(item, _Attribute) for item in items)
    return from_nodes(items) if is_mapping else Array(map(_from_node, items))


def from_nodes(nodes: Iterable[Node]) -> Attributes:
    return Attributes({node._field("key"): _from_node(node._field("value")) for node in nodes})


def llvm_text(source: Any) -> str:
    """Returns the LLVM IR that `source` gives, either as text or as the path of a .ll file."""
    if not isinstance(source, str | os.PathLike):
        raise error.TypeError(
            f"import_llvm: expected LLVM IR or the path of a .ll file, got {source!r}"
        )
    text = os.fspath(source)
    return Path(text).read_text() if text.endswith(".ll") and "\n" not in text else text
