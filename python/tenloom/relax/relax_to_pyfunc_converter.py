"""Converts functions of Relax to Python functions over PyTorch's tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, runtime
from tenloom.ir import IRModule
from tenloom.relax import _types, _walk
from tenloom.relax._rewriting import Copier
from tenloom.relax._torch_values import to_torch
from tenloom.relax.expr import Function, Var
from tenloom.relax.type import TensorType
from tenloom.relax.vm import VirtualMachine
from tenloom.relax.vm_build import build

__all__ = ["RelaxToPyFuncConverter", "convert_relax_to_pyfunc"]


def _for_types(function: Function, types: Sequence[Any]) -> Function:
    """A copy of `function` whose parameters have these types."""
    sizes = _types.matched(function.ty.params, types)
    params = [Var(param.name, ty) for param, ty in zip(function.params, types, strict=True)]
    copier = Copier(dict(zip(function.params, params, strict=True)), sizes)
    return Function(params, copier.visit_expr(function.body), None, function.is_pure)


class RelaxToPyFuncConverter:
    def __init__(self, ir_module: IRModule) -> None:
        self.ir_module = ir_module

    def convert(self, relax_function_names: str | Sequence[str]) -> IRModule:
        """A copy of the module, with these functions among its `pyfuncs`. As in Python, their
        annotations are not enforced: each is compiled for the tensors of its calls."""
        is_one = isinstance(relax_function_names, str)
        module = self.ir_module.clone()
        for name in map(str, [relax_function_names] if is_one else relax_function_names):
            module.pyfuncs[name] = self._function(name)
        return module

    def _function(self, name: str) -> Callable[..., Any]:
        function = _walk.graph_function("convert", self.ir_module, name)

        @functools.cache
        def compiled(*types: Any) -> Callable[..., Any]:
            names = _walk.reachable(self.ir_module, _walk.callees(self.ir_module, function))
            module = IRModule({key: self.ir_module[key] for key in names})
            module[entry := f"{name}.converted"] = _for_types(function, types)
            return VirtualMachine(build(module, "llvm"), runtime.cpu())[entry]

        def type_of(param: Var, value: Any) -> Any:
            """The declared type if the value may have it, so all its sizes share one build."""
            if not hasattr(value, "__dlpack__"):
                return param.ty
            actual = TensorType(tuple(value.shape), value.dtype)
            return actual if _types.are_disjoint(param.ty, actual) else param.ty

        def call(*args: Any) -> Any:
            if len(args) != (count := len(function.params)):
                raise error.ValueError(f"{name}: expected {count} arguments, got {len(args)}")
            result = to_torch(compiled(*map(type_of, function.params, args))(*args))
            return tuple(result) if isinstance(result, list) else result

        call.__name__ = name
        return call


def convert_relax_to_pyfunc(
    ir_module: IRModule, relax_function_names: str | Sequence[str]
) -> IRModule:
    return RelaxToPyFuncConverter(ir_module).convert(relax_function_names)
