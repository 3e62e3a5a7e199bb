"""Layers that emit into the current BlockBuilder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenloom import error, runtime
from tenloom.ir import IRModule
from tenloom.relax import op
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Var
from tenloom.relax.type import TensorType

__all__ = [
    "Linear",
    "LogSoftmax",
    "Module",
    "Parameter",
    "Placeholder",
    "ReLU",
    "Sequential",
    "emit",
    "emit_te",
    "init_params",
]


def _builder() -> BlockBuilder:
    builder = BlockBuilder.current()
    if builder is None:
        raise error.Error("nothing can be emitted outside `with bb.function(...)`")
    return builder


def emit(expr: Any, name_hint: str = "") -> Var:
    return _builder().emit(expr, name_hint)


def emit_te(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Var:
    return _builder().emit_te(func, *args, **kwargs)


def _unique(name: str) -> str:
    builder = BlockBuilder.current()
    return builder.get_unique_name(name) if builder else name


class Placeholder(Var):
    def __init__(self, shape: Sequence[Any], dtype: str = "float32", name: str = "data") -> None:
        super().__init__(_unique(name), TensorType(shape, dtype))


class Parameter(Var):
    def __init__(self, shape: Sequence[Any], dtype: str = "float32", name: str = "param") -> None:
        super().__init__(_unique(name), TensorType(shape, dtype))


def _parameters_in(value: Any) -> list[Parameter]:
    if isinstance(value, Module):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [param for item in value for param in _parameters_in(item)]
    return [value] if isinstance(value, Parameter) else []


class Module:
    def parameters(self) -> list[Parameter]:
        return _parameters_in(self)

    def forward(self, *args: Any) -> Any:
        raise error.NotImplementedError(f"{type(self).__name__} has no `forward`")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)


class Sequential(Module):
    def __init__(self, *modules: Module) -> None:
        self.modules = modules

    def forward(self, *args: Any) -> Any:
        (x,) = args
        for module in self.modules:
            x = module(x)
        return x


class ReLU(Module):
    def forward(self, *args: Any) -> Var:
        return emit(op.nn.relu(*args))


class LogSoftmax(Module):
    def forward(self, *args: Any) -> Var:
        return emit(op.nn.log_softmax(*args))


class Linear(Module):
    """Its weight is (inputs, outputs)."""

    def __init__(self, in_features: Any, out_features: Any, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter((in_features, out_features), name="linear_weight")
        self.bias = Parameter((out_features,), name="linear_bias") if bias else None

    def forward(self, *args: Any) -> Var:
        result = emit(op.matmul(*args, self.weight))
        return result if self.bias is None else emit(op.add(result, self.bias))


def init_params(mod: IRModule) -> list[runtime.Tensor]:
    """Zeros for each parameter of `main` whose name does not start with "data"."""
    types = [param.ty for param in mod["main"].params if not param.name.startswith("data")]
    return [runtime.tensor(np.zeros(list(map(int, ty.shape)), str(ty.dtype))) for ty in types]
