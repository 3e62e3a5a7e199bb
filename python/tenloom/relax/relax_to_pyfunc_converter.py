"""Functions of Relax as Python's, over PyTorch's tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import runtime
from tenloom.ir import IRModule
from tenloom.relax import _walk
from tenloom.relax._torch_values import to_torch
from tenloom.relax.vm import VirtualMachine
from tenloom.relax.vm_build import build

__all__ = ["RelaxToPyFuncConverter", "convert_relax_to_pyfunc"]


class RelaxToPyFuncConverter:
    def __init__(self, ir_module: IRModule) -> None:
        self.ir_module = ir_module

    def convert(self, relax_function_names: str | Sequence[str]) -> IRModule:
        """A copy of the module, with these functions among its `pyfuncs`. Each is compiled at its
        first call."""
        is_one = isinstance(relax_function_names, str)
        module = self.ir_module.clone()
        for name in map(str, [relax_function_names] if is_one else relax_function_names):
            _walk.graph_function("convert", module, name)
            module.pyfuncs[name] = self._function(name)
        return module

    def _function(self, name: str) -> Callable[..., Any]:
        @functools.cache
        def compiled() -> Callable[..., Any]:
            needed = {key: self.ir_module[key] for key in _walk.reachable(self.ir_module, [name])}
            return VirtualMachine(build(IRModule(needed), "llvm"), runtime.cpu())[name]

        def call(*args: Any) -> Any:
            result = to_torch(compiled()(*args))
            return tuple(result) if isinstance(result, list) else result

        call.__name__ = name
        return call


def convert_relax_to_pyfunc(
    ir_module: IRModule, relax_function_names: str | Sequence[str]
) -> IRModule:
    return RelaxToPyFuncConverter(ir_module).convert(relax_function_names)
