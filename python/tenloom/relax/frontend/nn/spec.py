"""Describes the arguments of the methods that are exported."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import error

__all__ = ["Int", "MethodSpec", "ModuleSpec", "Object", "Tensor", "Tuple"]


@dataclass
class Int:
    """A size variable. The function takes it as a shape of one element."""


@dataclass
class Tensor:
    """A string in the shape is a symbolic size."""

    shape: Sequence[Any]
    dtype: str


@dataclass
class Object:
    object_type: type


@dataclass
class Tuple:
    """The method gets a list or a tuple, as `elements` is."""

    name: str
    elements: Sequence[Any]


def _spec_of(name: str, given: Any) -> Any:
    if given is int or given is Int or given == "int":
        return Int()
    if isinstance(given, list | tuple):
        return Tuple(name, type(given)(_spec_of(f"{name}_{d}", x) for d, x in enumerate(given)))
    if not isinstance(given, Int | Tensor | Object | Tuple):
        raise error.TypeError(
            f"expected spec.Tensor, int or a tuple of them for {name!r}, got {given!r}"
        )
    return given


@dataclass
class MethodSpec:
    """A mode passes weights or effects one by one ("plain"), as a tuple ("packed"), or "none"."""

    method: Callable[..., Any]
    arg_names: list[str]
    arg_specs: list[Any]
    param_mode: str = "plain"
    effect_mode: str = "plain"

    def __post_init__(self) -> None:
        for mode in (self.param_mode, self.effect_mode):
            if mode not in ("plain", "packed", "none"):
                raise error.ValueError(
                    f"expected the mode 'plain', 'packed' or 'none', got {mode!r}"
                )

    @staticmethod
    def from_raw(spec: Any, method: Callable[..., Any]) -> MethodSpec:
        """Reads a dict with a spec for each argument, by name. Its key "$" holds the modes."""
        if isinstance(spec, MethodSpec):
            return spec
        parameters = inspect.signature(method).parameters
        needed = {name for name, p in parameters.items() if p.default is p.empty}
        if not needed <= spec.keys() - {"$"} <= parameters.keys():
            raise error.ValueError(
                f"the method takes ({', '.join(parameters)}), and its spec has ({', '.join(spec)})"
            )
        names = [name for name in parameters if name in spec]
        specs = [_spec_of(name, spec[name]) for name in names]
        return MethodSpec(method, names, specs, **spec.get("$", {}))


@dataclass
class ModuleSpec:
    module: Any
    method_names: list[str]
    method_specs: list[MethodSpec]

    @staticmethod
    def from_raw(spec: ModuleSpec | Mapping[str, Any], module: Any) -> ModuleSpec:
        if isinstance(spec, ModuleSpec):
            return spec
        methods = [MethodSpec.from_raw(own, getattr(module, name)) for name, own in spec.items()]
        return ModuleSpec(module, list(spec), methods)
