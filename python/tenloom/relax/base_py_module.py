from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, SupportsIndex

from tenloom import error
from tenloom._compile import compile
from tenloom.ir import IRModule, structural_equal
from tenloom.runtime import Device, Function, get_global_func
from tenloom.script.ir import CompiledOnCall
from tenloom.script.relax import Tensor as Description
from tenloom.target import Target, TargetLike
from tenloom.tirx import PrimFunc

__all__ = ["BasePyModule"]


def _as_argument(value: Any) -> Any:
    import torch

    is_list = isinstance(value, list | tuple)
    return torch.tensor(value, dtype=torch.float32) if is_list else value


def _allocate(wanted: Description | Sequence[int], inputs: list[Any]) -> Any:
    """A symbolic extent is that of the first input of the same rank, in the same position."""
    import torch

    if wanted is None:
        raise error.TypeError(
            "expected a description of the outputs, such as R.Tensor((3,), 'float32')"
        )
    described = wanted if isinstance(wanted, Description) else Description(wanted)
    if described.shape is None:
        raise error.ValueError("an output's description needs a shape")
    shapes = [x.shape for x in inputs if hasattr(x, "shape") and len(x.shape) == described.ndim]
    if not shapes and not all(isinstance(n, SupportsIndex) for n in described.shape):
        raise error.ValueError(f"no input has the rank of the symbolic shape {described.shape}")
    extents = [
        int(n) if isinstance(n, SupportsIndex) else shapes[0][d]
        for d, n in enumerate(described.shape)
    ]
    return torch.zeros(extents, dtype=getattr(torch, described.dtype or "float32"))


def _call(function: Function, args: Any, out_ty: Any) -> Any:
    inputs = [_as_argument(x) for x in (args if isinstance(args, list | tuple) else [args])]
    wanted = out_ty if isinstance(out_ty, list) else [out_ty]
    outputs = [_allocate(description, inputs) for description in wanted]
    function(*inputs, *outputs)
    return outputs[0] if len(outputs) == 1 else outputs


class BasePyModule(CompiledOnCall):
    """Compiles an IRModule, and calls its functions with outputs allocated as torch tensors."""

    def __init__(self, ir_mod: IRModule, device: Device, target: TargetLike | None = None) -> None:
        self.ir_mod = ir_mod
        self.device = device
        self.target = Target.from_device(device) if target is None else Target(target)
        self.pyfuncs: dict[str, Callable[..., Any]] = {
            name: MethodType(f, self) for name, f in ir_mod.pyfuncs.items()
        }
        self._extern_funcs: dict[str, Function] = {}
        compiled = compile(ir_mod, self.target)
        names = [name.name_hint for name in ir_mod.get_global_vars()]
        self.compiled_tir_funcs = {name: compiled[name] for name in names}

    def call_tir(
        self, tir_func: Any, args: Any, out_ty: Any = None, *, out_sinfo: Any = None
    ) -> Any:
        """Calls a function on `args` and on new outputs, and returns those.

        Args:
            tir_func: A name, a PrimFunc of that name, or a compiled function.
            out_ty: An `R.Tensor` or a shape of float32, or a list of them for several outputs.
            out_sinfo: Its older name.
        """
        out_ty = out_sinfo if out_ty is None else out_ty
        if isinstance(tir_func, Function):
            return _call(tir_func, args, out_ty)
        name = (
            tir_func
            if isinstance(tir_func, str)
            else getattr(tir_func, "__name__", None) or getattr(tir_func, "name", None)
        )
        if isinstance(tir_func, PrimFunc):
            # A module renames its functions.
            alike = [
                g.name_hint
                for g, f in self.ir_mod.functions_items()
                if structural_equal(f, tir_func)
            ]
            name = name if name in alike or not alike else alike[0]
        if name not in self.compiled_tir_funcs:
            known = ", ".join(self.compiled_tir_funcs)
            raise error.ValueError(f"call_tir: expected one of {known}, got {name or tir_func!r}")
        return _call(self.compiled_tir_funcs[name], args, out_ty)

    def call_dps_packed(
        self, func_name: str, args: Any, out_ty: Any = None, *, out_sinfo: Any = None
    ) -> Any:
        """As `call_tir`, for a global function. A method of that name is called on `args` alone."""
        if func_name in self.pyfuncs or callable(
            vars(self).get(func_name) or getattr(type(self), func_name, None)
        ):
            return getattr(self, func_name)(*(args if isinstance(args, list | tuple) else [args]))
        function = self._extern_funcs[func_name] = get_global_func(func_name)
        return _call(function, args, out_sinfo if out_ty is None else out_ty)

    def get_function(self, name: str) -> Function | None:
        return self.compiled_tir_funcs.get(name) or self._extern_funcs.get(name)

    def list_functions(self) -> dict[str, list[str]]:
        compiled = list(self.compiled_tir_funcs)
        return {"tirx": compiled, "tir": compiled, "relax": [], "extern": list(self._extern_funcs)}

    def add_python_function(self, name: str, func: Callable[..., Any]) -> None:
        """One whose first parameter is named `self` becomes a method."""
        is_method = inspect.isfunction(func) and func.__code__.co_varnames[
            : func.__code__.co_argcount
        ][:1] == ("self",)
        self.pyfuncs[name] = MethodType(func, self) if is_method else func

    def __getattr__(self, name: str) -> Any:
        for functions in (vars(self).get("pyfuncs", {}), vars(self).get("compiled_tir_funcs", {})):
            if name in functions:
                return functions[name]
        if not name.startswith("_") and hasattr(vars(self).get("ir_mod"), name):
            return getattr(self.ir_mod, name)
        raise AttributeError(f"{type(self).__name__} has no attribute or function {name!r}")
