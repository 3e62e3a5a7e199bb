"""Records whose fields are declared and checked, and functions that are saved by name."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from tenloom import _core, _spellings, error
from tenloom.runtime import Array, Function, Map, get_global_func
from tenloom.runtime._values import Opaque
from tenloom.tirx import const

__all__ = ["AttrField", "Attrs", "DictAttrs", "EnvFunc", "make_node"]


def as_nodes(value: Any) -> Any:
    """Numbers and strings become constants, also inside lists and dicts."""
    if isinstance(value, list | tuple):
        return Array(map(as_nodes, value))
    if isinstance(value, dict):
        return Map({key: as_nodes(item) for key, item in value.items()})
    if isinstance(value, str):
        return _core.string_constant(value)
    return const(value) if isinstance(value, int | float) else _core.convert(value)


class EnvFunc(Opaque):
    """A global function. Only its name is saved."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.func: Function = get_global_func(name)

    @staticmethod
    def get(name: str) -> EnvFunc:
        return EnvFunc(name)

    def __call__(self, *args: Any) -> Any:
        return self.func(*args)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvFunc) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"EnvFunc({self.name!r})"


@dataclass(frozen=True)
class AttrField:
    """Declares a field of an Attrs. Without a default the field is required, and with the default
    None it may be None."""

    kind: type
    default: Any = ...
    lower_bound: float | None = None
    upper_bound: float | None = None

    def _checked(self, name: str, given: Any) -> Any:
        if given is ...:
            raise error.AttributeError(f"{name} is required")
        if given is None and self.default is None:
            return None
        value: Any = (
            getattr(given, "value", given) if self.kind in (int, float, str, bool) else given
        )
        if self.kind is Array:
            value = as_nodes(value)
        elif self.kind is float and isinstance(value, int):
            value = float(value)
        elif self.kind is int and hasattr(value, "__index__"):
            value = operator.index(value)
        if not issubclass(type(value), self.kind):
            raise error.TypeError(f"{name}: expected {self.kind.__name__}, got {given!r}")
        for side, bound, holds in (
            ("lower", self.lower_bound, operator.ge),
            ("upper", self.upper_bound, operator.le),
        ):
            if bound is not None and not holds(value, bound):
                raise error.ValueError(f"{name}: {value} is past the {side} bound {bound}")
        return value


class Attrs(Opaque):
    """An immutable record. `class Conv(Attrs, type_key="attrs.Conv")` declares one, whose fields
    are its `AttrField`s. `make_node` and `load_json` then know it by that key."""

    _classes: ClassVar[dict[str, type[Attrs]]] = {}
    type_key: ClassVar[str]

    def __init_subclass__(cls, type_key: str) -> None:
        cls.type_key = type_key
        Attrs._classes[type_key] = cls

    def __init__(self, /, **fields: Any) -> None:
        declared = {
            name: x
            for cls in reversed(type(self).__mro__)
            for name, x in vars(cls).items()
            if isinstance(x, AttrField)
        }
        for name in fields.keys() - declared.keys():
            raise error.AttributeError(
                f"{self.type_key} has no field {name!r}, only {', '.join(declared)}"
            )
        for name, field in declared.items():
            vars(self)[name] = field._checked(
                f"{self.type_key}.{name}", fields.get(name, field.default)
            )

    def keys(self) -> list[str]:
        return list(vars(self))

    def items(self) -> list[tuple[str, Any]]:
        return list(vars(self).items())

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __setattr__(self, name: str, value: Any) -> None:
        raise error.AttributeError(f"{self.type_key} cannot be changed")

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in vars(self).items())
        return f"{self.type_key}({fields})"


class DictAttrs(Attrs, type_key="DictAttrs"):
    """A record with arbitrary fields, whose values are converted to nodes."""

    def __init__(self, /, **fields: Any) -> None:
        vars(self).update(as_nodes(fields))


def attrs_class(type_key: str) -> Callable[..., Attrs] | None:
    _spellings.declare_old(type_key)
    return Attrs._classes.get(type_key) or Attrs._classes.get(type_key.removeprefix("ir."))


def make_node(type_key: str, /, **fields: Any) -> Any:
    """A record or an IR node, by the name of its type and its fields."""
    if declared := attrs_class(type_key):
        return declared(**fields)
    fields.pop("span", None)
    kind = type_key.rpartition(".")[2]
    nodes = {key: as_nodes(x) if isinstance(x, list | tuple) else x for key, x in fields.items()}
    return _core.make({"Tensor": "SymbolicTensor"}.get(kind, kind), **nodes)
