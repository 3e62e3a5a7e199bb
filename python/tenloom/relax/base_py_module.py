"""A module whose Python functions, PrimFuncs and functions of Relax share PyTorch's tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, SupportsIndex

from tenloom import error
from tenloom._compile import compile
from tenloom.ir import IRModule, structural_equal
from tenloom.relax import _walk
from tenloom.relax._builtins import PYTHON_FUNCTIONS
from tenloom.relax._torch_values import to_torch
from tenloom.relax.type import TensorType
from tenloom.relax.vm import VirtualMachine
from tenloom.relax.vm_build import build
from tenloom.runtime import Device, Function, get_global_func
from tenloom.script.ir import CompiledOnCall
from tenloom.target import Target, TargetLike
from tenloom.tirx import PrimFunc

__all__ = ["BasePyModule"]


def _takes_self(function: Callable[..., Any]) -> bool:
    if not inspect.isfunction(function):
        return False
    return next(iter(inspect.signature(function).parameters), None) == "self"


def _as_argument(value: Any) -> Any:
    import torch

    is_list = isinstance(value, list | tuple)
    return torch.tensor(value, dtype=torch.float32) if is_list else value


def _allocate(wanted: TensorType | Sequence[int], inputs: list[Any]) -> Any:
    """Allocates an output. A symbolic extent is taken from the first input of the same rank."""
    import torch

    if wanted is None:
        raise error.TypeError(
            "expected a description of the outputs, such as R.Tensor((3,), 'float32')"
        )
    described = wanted if isinstance(wanted, TensorType) else TensorType(wanted)
    if described.shape is None:
        raise error.ValueError("an output's description needs a shape")
    shapes = [x.shape for x in inputs if hasattr(x, "shape") and len(x.shape) == described.ndim]
    if not shapes and not all(isinstance(n, SupportsIndex) for n in described.shape):
        raise error.ValueError(f"no input has the rank of the symbolic shape {described.extents}")
    extents = [
        int(n) if isinstance(n, SupportsIndex) else shapes[0][d]
        for d, n in enumerate(described.shape)
    ]
    return torch.zeros(extents, dtype=getattr(torch, str(described.dtype or "float32")))


def _call(function: Function, args: Any, out_ty: Any) -> Any:
    inputs = [_as_argument(x) for x in (args if isinstance(args, list | tuple) else [args])]
    wanted = out_ty if isinstance(out_ty, list) else [out_ty]
    outputs = [_allocate(description, inputs) for description in wanted]
    function(*inputs, *outputs)
    return outputs[0] if len(outputs) == 1 else outputs


class BasePyModule(CompiledOnCall):
    """Compiles an IRModule, and calls its functions with outputs allocated as torch tensors. Each
    function of Relax is a method, from NumPy's or PyTorch's tensors to PyTorch's."""

    def __init__(self, ir_mod: IRModule, device: Device, target: TargetLike | None = None) -> None:
        self.ir_mod = ir_mod
        self.device = device
        self.target = Target.from_device(device) if target is None else Target(target)
        self.pyfuncs: dict[str, Callable[..., Any]] = {
            name: MethodType(f, self) if _takes_self(f) else f for name, f in ir_mod.pyfuncs.items()
        }
        for name in self.pyfuncs:
            self._register(name)
        self._extern_funcs: dict[str, Function] = {}
        kernels = ir_mod._prim_funcs()
        compiled = compile(IRModule(kernels), self.target)
        self.compiled_tir_funcs = {name: compiled[name] for name in kernels}
        self.relax_func_names = list(_walk.graph_functions(ir_mod))
        self.relax_vm = (
            VirtualMachine(build(ir_mod, self.target), device) if self.relax_func_names else None
        )
        self._relax_funcs = {name: self._from_torch(name) for name in self.relax_func_names}

    def _from_torch(self, name: str) -> Callable[..., Any]:
        return lambda *args: to_torch(self.relax_vm[name](*args))  # type: ignore[index]

    def _register(self, name: str) -> None:
        """Lets `R.call_py_func` call the Python function of this name."""
        PYTHON_FUNCTIONS[name] = lambda *args: self.pyfuncs[name](*to_torch(args))

    def call_py_func(self, func_name: str, args: Sequence[Any]) -> Any:
        if func_name not in self.pyfuncs:
            known = ", ".join(self.pyfuncs)
            raise error.ValueError(f"call_py_func: {func_name!r} not found among ({known})")
        return self.pyfuncs[func_name](*args)

    def call_tir(
        self, tir_func: Any, args: Any, out_ty: Any = None, *, out_sinfo: Any = None
    ) -> Any:
        """Calls a function on `args` and on newly allocated outputs, and returns the outputs.

        Args:
            tir_func: A name, a PrimFunc of that name, or a compiled function.
            out_ty: An `R.Tensor` or a shape of float32, or a list of them for several outputs.
            out_sinfo: The older name of `out_ty`.
        """
        out_ty = out_sinfo if out_ty is None else out_ty
        if isinstance(tir_func, Function):
            return _call(tir_func, args, out_ty)
        name: Any = tir_func
        if not isinstance(tir_func, str):
            name = getattr(tir_func, "__name__", None) or getattr(tir_func, "name", None)
        if isinstance(tir_func, PrimFunc):
            # The module may hold the function under another name, so it is found by structure.
            matches = [
                g.name_hint
                for g, f in self.ir_mod.functions_items()
                if structural_equal(f, tir_func)
            ]
            if matches and name not in matches:
                name = matches[0]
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

    def get_function(self, name: str) -> Callable[..., Any] | None:
        own = self.compiled_tir_funcs.get(name) or self._relax_funcs.get(name)
        return own or self._extern_funcs.get(name)

    def list_functions(self) -> dict[str, list[str]]:
        compiled = list(self.compiled_tir_funcs)
        others = {"relax": self.relax_func_names, "extern": list(self._extern_funcs)}
        return {"tirx": compiled, "tir": compiled, **others}

    def add_python_function(self, name: str, func: Callable[..., Any]) -> None:
        """Adds a Python function. It becomes a method if its first parameter is named `self`."""
        self.pyfuncs[name] = MethodType(func, self) if _takes_self(func) else func
        self._register(name)

    def __getattr__(self, name: str) -> Any:
        for kind in ("pyfuncs", "compiled_tir_funcs", "_relax_funcs"):
            if name in vars(self).get(kind, ()):
                return vars(self)[kind][name]
        if not name.startswith("_") and hasattr(vars(self).get("ir_mod"), name):
            return getattr(self.ir_mod, name)
        raise AttributeError(f"{type(self).__name__} has no attribute or function {name!r}")
