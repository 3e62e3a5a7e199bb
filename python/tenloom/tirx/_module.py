"""IRModule: a collection of named functions."""

from __future__ import annotations

import importlib
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tenloom import error
from tenloom._spellings import with_old_members
from tenloom.tirx.function import PrimFunc


class GraphFunction:
    """The base of Relax functions. Relax is a higher layer, so IRModule reaches it only through
    these methods."""

    attrs: Mapping[str, Any]
    ty: Any

    def _named(self, name: str) -> GraphFunction:
        """Returns this function as a module stores it under `name`."""
        raise NotImplementedError

    def _module_script(self, module: IRModule, **style: Any) -> str:
        raise NotImplementedError

    def _compile_module(self, module: IRModule, target: Any, **pipelines: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class GlobalVar:
    """The name of a function in an IRModule. Calling it builds a `relax.Call`."""

    name_hint: str
    ty: Any = field(default=None, compare=False, repr=False)

    struct_info = property(lambda self: self.ty)

    def same_as(self, other: object) -> bool:
        return self == other

    def __call__(self, *args: Any) -> Any:
        return importlib.import_module("tenloom.relax").Call(self, args)


def _name(key: str | GlobalVar) -> str:
    if not isinstance(key, str | GlobalVar):
        raise error.TypeError(f"IRModule: expected a function's name, got {key!r}")
    return key.name_hint if isinstance(key, GlobalVar) else key


@with_old_members
class IRModule:
    """Maps names to PrimFuncs and Relax functions. `compile` builds them into one library."""

    def __init__(
        self,
        functions: Mapping[Any, PrimFunc | GraphFunction] | None = None,
        attrs: Mapping[str, Any] | None = None,
        global_infos: Any = None,
    ) -> None:
        self._functions: dict[str, PrimFunc | GraphFunction] = {}
        self.attrs = dict(attrs or {})
        self.global_infos = dict(global_infos or {})
        self.pyfuncs: dict[str, Callable[..., Any]] = {}
        for key, function in (functions or {}).items():
            self[key] = function

    @staticmethod
    def from_expr(
        expr: PrimFunc | GraphFunction, functions: Mapping[Any, Any] | None = None
    ) -> IRModule:
        if not isinstance(expr, PrimFunc | GraphFunction):
            raise error.TypeError(f"from_expr: expected a function, got {type(expr).__name__}")
        return IRModule({**(functions or {}), expr.attrs.get("global_symbol", "main"): expr})

    def functions_items(self) -> list[tuple[GlobalVar, Any]]:
        return [(self.get_global_var(name), f) for name, f in self._functions.items()]

    def get_global_vars(self) -> list[GlobalVar]:
        return list(map(self.get_global_var, self._functions))

    @property
    def functions(self) -> dict[GlobalVar, Any]:
        return dict(self.functions_items())

    def _prim_funcs(self) -> dict[str, PrimFunc]:
        return {name: f for name, f in self._functions.items() if isinstance(f, PrimFunc)}

    def _graph_function(self) -> GraphFunction | None:
        return next((f for f in self._functions.values() if isinstance(f, GraphFunction)), None)

    def get_global_var(self, name: str) -> GlobalVar:
        function = self[name]
        return GlobalVar(name, function.ty if isinstance(function, GraphFunction) else None)

    def clone(self) -> IRModule:
        module = IRModule(None, self.attrs, self.global_infos)
        module._functions, module.pyfuncs = dict(self._functions), dict(self.pyfuncs)
        return module

    __copy__ = clone

    def get_attr(self, attr_key: str) -> Any:
        return self.attrs.get(attr_key)

    def with_attr(self, attr_key: str, attr_value: Any) -> IRModule:
        return self.with_attrs({attr_key: attr_value})

    def with_attrs(self, attr_map: Mapping[str, Any]) -> IRModule:
        module = self.clone()
        module.attrs.update(attr_map)
        return module

    def without_attr(self, attr_key: str) -> IRModule:
        module = self.clone()
        module.attrs.pop(attr_key, None)
        return module

    def update_func(self, var: str | GlobalVar, func: PrimFunc | GraphFunction) -> None:
        self[var] = func

    def update(self, other: IRModule | Mapping[Any, PrimFunc | GraphFunction]) -> None:
        items = other.functions_items() if isinstance(other, IRModule) else other.items()
        for key, function in items:
            self[key] = function

    def script(self, **style: Any) -> str:
        if graph := self._graph_function():
            return graph._module_script(self, **style)
        body = "\n\n".join(function.script() for function in self._prim_funcs().values())
        return "@I.ir_module\nclass Module:\n" + textwrap.indent(body or "pass", "    ")

    def show(self, *args: Any, **style: Any) -> None:
        print(self.script(**style))

    def __getitem__(self, key: str | GlobalVar) -> Any:
        if key not in self:
            raise error.ValueError(
                f"the module has no function {_name(key)!r}, only {list(self._functions)}"
            )
        return self._functions[_name(key)]

    def __setitem__(self, key: str | GlobalVar, function: PrimFunc | GraphFunction) -> None:
        if isinstance(function, GraphFunction):
            self._functions[_name(key)] = function._named(_name(key))
        elif isinstance(function, PrimFunc):
            self._functions[_name(key)] = function.with_attr("global_symbol", _name(key))
        else:
            raise error.TypeError(
                "IRModule: expected a PrimFunc or a function of Relax, "
                f"got {type(function).__name__}"
            )

    def __delitem__(self, key: str | GlobalVar) -> None:
        del self._functions[self.get_global_var(_name(key)).name_hint]

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name(key) in self._functions

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_functions", ()):
            raise AttributeError(f"an IRModule has no attribute or function {name!r}")
        return self._functions[name]

    def __repr__(self) -> str:
        return self.script()
