"""Comparing, hashing and saving nodes, and the Python values that hold them.

A list becomes a Tuple node. Any other value that is no node becomes an Attribute, whose key says
what it is and whose value is a Tuple of its parts.
"""

from __future__ import annotations

import base64
import difflib
from collections.abc import Callable, Iterable
from typing import Any

from tenloom import _core, error
from tenloom._node import Node
from tenloom.ir.attrs import Attrs, EnvFunc, attrs_class
from tenloom.ir.module import GlobalVar, IRModule
from tenloom.runtime import Array, Map, Tensor
from tenloom.runtime._pickles import load_tensor, tensor_state
from tenloom.target import Target
from tenloom.tirx._attributes import to_node
from tenloom.tirx._range import Range


class Structured:
    """A node of a higher layer, such as Relax, which compares by the value of `_structure`."""

    def _structure(self, map_free_vars: bool) -> Any:
        raise NotImplementedError


def _flat(items: Iterable[tuple[Any, Any]]) -> list[Any]:
    return [part for pair in items for part in pair]


def _paired(parts: Iterable[Any]) -> dict[Any, Any]:
    """Undoes `_flat`: makes a dict of alternating keys and values."""
    each = iter(parts)
    return dict(zip(each, each, strict=True))


def _record(type_key: str, fields: Any) -> Attrs:
    declared = attrs_class(type_key)
    if declared is None:
        raise error.ValueError(f"no record is declared as {type_key!r}")
    return declared(**fields)


_DECODERS: dict[str, Callable[..., Any]] = {
    "tenloom.None": lambda: None,
    "tenloom.scalar": lambda constant: (
        bool(constant.value) if constant.dtype == "bool" else constant.value
    ),
    "tenloom.Map": lambda *parts: Map(_paired(parts)),
    "tenloom.Range": Range.from_min_extent,
    "tenloom.EnvFunc": EnvFunc,
    "tenloom.Attrs": _record,
    "tenloom.IRModule": IRModule,
    "tenloom.Target": Target,
    "tenloom.Tensor": lambda text: load_tensor(base64.b64decode(text, validate=True)),
}


class _Encoder:
    def __init__(self, user: str, compares: bool, map_free_vars: bool = False) -> None:
        self._user, self._map_free_vars = user, map_free_vars
        # When comparing, a number equals the constant that it converts to, and dicts are unordered.
        self._compares = compares
        self._known: dict[int, tuple[Any, Node]] = {}

    def root(self, value: Any) -> Node:
        try:
            return self._node(value)
        except RecursionError:
            raise error.ValueError(
                f"{self._user}: the value is nested too deeply, or holds itself"
            ) from None

    def _node(self, value: Any) -> Node:
        if isinstance(value, Node):
            return value
        if isinstance(value, str | int | float) and not isinstance(value, Structured):
            return to_node(value) if self._compares else self._tagged("scalar", to_node(value))
        if id(value) not in self._known:
            self._known[id(value)] = value, self._container(value)
        return self._known[id(value)][1]

    def _tuple(self, items: Iterable[Any]) -> Node:
        return _core.make("Tuple", items=[self._node(item) for item in items])  # type: ignore[no-any-return]

    def _tagged(self, kind: str, *parts: Any) -> Node:
        return _core.make("Attribute", key=f"tenloom.{kind}", value=self._tuple(parts))  # type: ignore[no-any-return]

    def _sort_key(self, entry: tuple[Any, Any]) -> tuple[int, int]:
        key = self._node(entry[0])
        return _core.structural_hash(key), key._address

    def _container(self, value: Any) -> Node:
        match value:
            case None:
                return self._tagged("None")
            case list() | tuple():
                return self._tuple(value)
            case dict():
                entries = list(value.items())
                if self._compares:
                    entries.sort(key=self._sort_key)
                return self._tagged("Map", *_flat(entries))
            case Range():
                return self._tagged("Range", *value)
            case Target():
                return self._tagged("Target", value.export())
            case Tensor():
                return self._tagged("Tensor", base64.b64encode(tensor_state(value)).decode())
            case EnvFunc():
                return self._tagged("EnvFunc", value.name)
            case Attrs():
                return self._tagged("Attrs", value.type_key, vars(value))
            case Structured() if self._compares:
                return self._tagged("Structured", value._structure(self._map_free_vars))
            case Structured():
                raise error.NotImplementedError(
                    f"{self._user}: Relax has no JSON: save `script(show_meta=True)`"
                )
            case GlobalVar() if self._compares:
                return self._tagged("GlobalVar", value.name_hint)
            case IRModule():
                functions = {name.name_hint: f for name, f in value.functions_items()}
                if self._compares:
                    return self._tagged("IRModule", functions)
                return self._tagged("IRModule", functions, value.attrs)
        raise error.TypeError(
            f"{self._user}: expected an IR node, or a container of them, got {type(value).__name__}"
        )


def _decoded(node: Node, known: dict[int, Any]) -> Any:
    kind = type(node).__name__
    if kind not in ("_Tuple", "_Attribute"):
        return node
    if node._address not in known:
        if kind == "_Tuple":
            known[node._address] = Array(_decoded(item, known) for item in node._field("items"))
        else:
            known[node._address] = _DECODERS[node._field("key")](
                *_decoded(node._field("value"), known)
            )
    return known[node._address]


def structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> bool:
    """Equality up to the names of the variables and buffers that each side defines, and with
    `map_free_vars` of those that it does not."""
    a, b = (_Encoder("structural_equal", True, map_free_vars).root(side) for side in (lhs, rhs))
    return _core.structural_equal(a, b, map_free_vars)


def assert_structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> None:
    """Raises a ValueError that shows the difference."""
    if not structural_equal(lhs, rhs, map_free_vars):
        lines = difflib.ndiff(repr(lhs).splitlines(), repr(rhs).splitlines())
        raise error.ValueError("\n".join(["the nodes are not structurally equal:", *lines]))


def structural_hash(node: Any, map_free_vars: bool = False) -> int:
    """Agrees with `structural_equal`, and is the same in every process."""
    return _core.structural_hash(_Encoder("structural_hash", True, True).root(node))


def save_json(node: Any) -> str:
    """Serialises a node, a module, a record or a container, with all that it refers to. Shared
    nodes stay shared."""
    return _core.save_json(_Encoder("save_json", False).root(node))


def load_json(json_str: str) -> Any:
    """Lists come back as Arrays, and dicts as Maps."""
    if not isinstance(json_str, str):
        raise error.TypeError(f"load_json: expected text, got {type(json_str).__name__}")
    root = _core.load_json(json_str)
    try:
        return _decoded(root, {})
    except (RecursionError, KeyError, TypeError, ValueError, AttributeError) as cause:
        raise error.ValueError(f"load_json: a value cannot be rebuilt: {cause!r}") from None


load_json.__module__ = "tenloom.ir"  # Pickles hold this name.


def _pickled(value: Any) -> tuple[Any, ...]:
    return load_json, (save_json(value),)


# These classes are pickled as their JSON.
for _kind in (Node, Attrs, EnvFunc):
    _kind.__reduce__ = _pickled  # type: ignore[method-assign,assignment]
