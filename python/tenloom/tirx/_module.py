from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tenloom import error
from tenloom._spellings import with_old_members
from tenloom.tirx.function import PrimFunc


@dataclass(frozen=True)
class GlobalVar:
    """The name of a function in an IRModule."""

    name_hint: str


def _name(key: str | GlobalVar) -> str:
    if not isinstance(key, str | GlobalVar):
        raise error.TypeError(f"IRModule: expected a function's name, got {key!r}")
    return key.name_hint if isinstance(key, GlobalVar) else key


@with_old_members
class IRModule:
    """Functions by name, which `compile` makes one module of."""

    def __init__(
        self,
        functions: Mapping[Any, PrimFunc] | None = None,
        attrs: Mapping[str, Any] | None = None,
        global_infos: Any = None,
    ) -> None:
        self._functions: dict[str, PrimFunc] = {}
        self.attrs = dict(attrs or {})
        self.pyfuncs: dict[str, Callable[..., Any]] = {}
        for key, function in (functions or {}).items():
            self[key] = function

    @staticmethod
    def from_expr(expr: PrimFunc) -> IRModule:
        return IRModule({expr.__name__: expr})

    def functions_items(self) -> list[tuple[GlobalVar, PrimFunc]]:
        return [(GlobalVar(name), function) for name, function in self._functions.items()]

    def get_global_vars(self) -> list[GlobalVar]:
        return [GlobalVar(name) for name in self._functions]

    @property
    def functions(self) -> dict[GlobalVar, PrimFunc]:
        return dict(self.functions_items())

    def get_global_var(self, name: str) -> GlobalVar:
        return GlobalVar(self[name].__name__)

    def update(self, other: IRModule | Mapping[Any, PrimFunc]) -> None:
        for key, function in (
            other.functions_items() if isinstance(other, IRModule) else other.items()
        ):
            self[key] = function

    def script(self, **style: Any) -> str:
        body = "\n\n".join(function.script() for function in self._functions.values())
        return "@I.ir_module\nclass Module:\n" + textwrap.indent(body or "pass", "    ")

    def show(self, *args: Any, **style: Any) -> None:
        print(self.script())

    def __getitem__(self, key: str | GlobalVar) -> PrimFunc:
        if key not in self:
            raise error.ValueError(
                f"the module has no function {_name(key)!r}, only {list(self._functions)}"
            )
        return self._functions[_name(key)]

    def __setitem__(self, key: str | GlobalVar, function: PrimFunc) -> None:
        if not isinstance(function, PrimFunc):
            raise error.TypeError(f"IRModule: expected a PrimFunc, got {type(function).__name__}")
        self._functions[_name(key)] = function.with_attr("global_symbol", _name(key))

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name(key) in self._functions

    def __getattr__(self, name: str) -> PrimFunc:
        if name not in vars(self).get("_functions", ()):
            raise AttributeError(f"an IRModule has no attribute or function {name!r}")
        return self._functions[name]

    def __repr__(self) -> str:
        return self.script()
