from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenloom import _core, error

if TYPE_CHECKING:
    from tenloom.tirx import PrimFunc


@dataclass(frozen=True)
class GlobalVar:
    """The name of a function in an IRModule."""

    name_hint: str


def _name(key: str | GlobalVar) -> str:
    if not isinstance(key, str | GlobalVar):
        raise error.TypeError(f"IRModule: expected a function's name, got {key!r}")
    return key.name_hint if isinstance(key, GlobalVar) else key


class IRModule:
    """Functions by name, which `compile` makes one module of."""

    def __init__(self, functions: Mapping[str | GlobalVar, PrimFunc] | None = None) -> None:
        self._functions: dict[str, PrimFunc] = {}
        for key, function in (functions or {}).items():
            self[key] = function

    @staticmethod
    def from_expr(expr: PrimFunc) -> IRModule:
        return IRModule({expr.__name__: expr})

    def functions_items(self) -> list[tuple[GlobalVar, PrimFunc]]:
        return [(GlobalVar(name), function) for name, function in self._functions.items()]

    def get_global_vars(self) -> list[GlobalVar]:
        return [GlobalVar(name) for name in self._functions]

    def script(self) -> str:
        return "\n\n".join(function.script() for function in self._functions.values())

    def show(self) -> None:
        print(self.script())

    def __getitem__(self, key: str | GlobalVar) -> PrimFunc:
        return self._functions[_name(key)]

    def __setitem__(self, key: str | GlobalVar, function: PrimFunc) -> None:
        from tenloom.tirx import PrimFunc

        if not isinstance(function, PrimFunc):
            raise error.TypeError(f"IRModule: expected a PrimFunc, got {type(function).__name__}")
        self._functions[_name(key)] = _core.renamed(function, _name(key))

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name(key) in self._functions

    def __repr__(self) -> str:
        return self.script()
