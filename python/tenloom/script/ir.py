"""`I`: modules of several functions."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tenloom import error, tirx
from tenloom.ir import GlobalVar, IRModule
from tenloom.runtime import Device, cpu
from tenloom.script._calls import name_in_module, parsed
from tenloom.tirx._module import GraphFunction

__all__ = ["GlobalVar", "ir_module", "module_attrs", "module_global_infos", "pyfunc", "vdevice"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def pyfunc(function: _Function) -> _Function:
    """Marks a method of a module as ordinary Python."""
    function._is_pyfunc = True  # type: ignore[attr-defined]
    return function


def module_attrs(attrs: Mapping[str, Any]) -> None:
    """In the body of a module's class: sets the module's `attrs`."""
    caller = inspect.stack(0)[1].frame
    caller.f_locals["__module_attrs__"] = dict(attrs)


def module_global_infos(global_infos: Mapping[str, Any]) -> None:
    """In the body of a module's class: sets the module's `global_infos`."""
    sys._getframe(1).f_locals["__global_infos__"] = dict(global_infos)


def vdevice(target: Any = None, vdevice_id: int = 0, memory_scope: str = "global") -> Any:
    """Returns a `relax.VDevice`. Relax is a higher layer, so it is imported at the call."""
    return importlib.import_module("tenloom.relax").VDevice(target, vdevice_id, memory_scope)


class CompiledOnCall:
    """The base of classes, such as BasePyModule, that take a module, a device and a target."""


class ModuleFactory:
    """What `ir_module` makes of a class that derives from CompiledOnCall. A call compiles it."""

    def __init__(self, cls: type, module: IRModule) -> None:
        self._cls = cls
        self.ir_module = module
        functools.update_wrapper(self, cls, updated=())

    def __call__(self, device: Device | None = None, target: Any = None) -> Any:
        return self._cls(self.ir_module, cpu() if device is None else device, target)

    def __getitem__(self, name: str) -> Any:
        return self.ir_module[name]

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("ir_module"), name)


def ir_module(mod: type | None = None, check_well_formed: bool = True, s_tir: bool = False) -> Any:
    """Makes an IRModule of the functions of a class. The options are TVM's, and have no effect."""
    if mod is None:
        return ir_module
    if not inspect.isclass(mod):
        raise error.TypeError(f"ir_module: expected a class, got {mod!r}")
    members = parsed({name: getattr(value, "__func__", value) for name, value in vars(mod).items()})
    kinds = tirx.PrimFunc, GraphFunction
    functions = {name: value for name, value in members.items() if isinstance(value, kinds)}
    named = {name_in_module(name, function): function for name, function in functions.items()}
    module = IRModule(named, members.get("__module_attrs__"), members.get("__global_infos__"))
    module.pyfuncs = {
        name: value
        for name, value in members.items()
        if getattr(value, "_is_pyfunc", False) is True
    }
    if issubclass(mod, CompiledOnCall):
        # An instance has the compiled functions under these names, so the class must drop its own.
        for name in functions.keys() & vars(mod).keys():
            delattr(mod, name)
        return ModuleFactory(mod, module)
    for name, value in members.items():
        if (
            inspect.isfunction(value)
            and name not in module.pyfuncs
            and value.__module__ == mod.__module__
        ):
            raise error.ValueError(
                f"{mod.__name__}.{name} needs @T.prim_func, @R.function or @I.pyfunc"
            )
    return module
