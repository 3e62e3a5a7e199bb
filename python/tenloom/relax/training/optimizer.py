"""Optimizers. Each makes a function from (params, gradients, state) to (params, state)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tenloom import error, runtime, tirx
from tenloom.relax import op
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Function, Var, const
from tenloom.relax.type import TensorType, TupleType

__all__ = ["SGD", "Adam", "MomentumSGD", "Optimizer"]

_Optimizer = TypeVar("_Optimizer", bound="Optimizer")


def _is_static_float_tensor(ty: Any) -> bool:
    if not isinstance(ty, TensorType) or ty.extents is None or ty.dtype is None:
        return False
    return bool(ty.dtype._is_float) and all(isinstance(n, tirx.IntImm) for n in ty.extents)


class Optimizer:
    """The base of optimizers. The first item of `state` is the int64 count of steps."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.param_list: list[Var] | None = None
        self.state: Any = None
        self.dtype = "float32"

    def init(self: _Optimizer, params: Var | Sequence[Var]) -> _Optimizer:
        """Takes the variables to optimize, and gives itself."""
        given: list[Any] = list(params) if isinstance(params, list | tuple) else [params]
        for param in given:
            if not _is_static_float_tensor(getattr(param, "ty", None)):
                raise error.ValueError(
                    f"expected variables of floats with fixed shapes, got {param!r}"
                )
        if len({param.ty.dtype for param in given}) != 1 or len(set(given)) < len(given):
            raise error.ValueError("expected one or more variables of one dtype, each given once")
        self.param_list, self.dtype = given, str(given[0].ty.dtype)
        arrays = [np.zeros((), "int64"), *self._initial_state()]
        self.state = runtime.Array(map(runtime.tensor, arrays))
        return self

    def _zeros(self) -> list[Any]:
        return [np.zeros(list(map(int, p.ty.shape)), self.dtype) for p in self.param_list or ()]

    def _initial_state(self) -> list[Any]:
        return []

    def _number(self, value: float) -> Any:
        return const(value, self.dtype)

    def _decayed(self, params: list[Any], grads: list[Any], decay: float) -> list[Any]:
        """The gradients with weight decay added: `decay * param + grad`."""
        pairs = zip(params, grads, strict=True)
        return [self._number(decay) * p + g for p, g in pairs] if decay else grads

    def _step(self, params: list[Any], grads: list[Any], state: list[Any]) -> tuple[Any, Any]:
        """The new parameters and the new state, without the count."""
        raise NotImplementedError

    def get_function(self) -> Function:
        if self.param_list is None:
            raise error.Error("get_function: the optimizer needs `init` first")
        weights = TupleType(param.ty for param in self.param_list)
        states = TupleType(TensorType(x.shape, x.dtype) for x in self.state)
        args = [Var("params", weights), Var("gradients", weights), Var("optim_states", states)]
        builder = BlockBuilder()
        with builder.function(self.name, args):
            with builder.dataflow():
                params, grads, (count, *state) = (list(map(builder.emit, arg)) for arg in args)
                params, state = self._step(params, grads, state)
                results = [
                    builder.emit_output(params, "params_new"),
                    builder.emit_output([count + const(1, "int64"), *state], "optim_states_new"),
                ]
            builder.emit_func_output(results)
        return builder.get()[self.name]  # type: ignore[no-any-return]


class SGD(Optimizer):
    def __init__(self, lr: float, weight_decay: float = 0) -> None:
        super().__init__("SGD")
        self.lr, self.weight_decay = lr, weight_decay

    def _step(self, params: list[Any], grads: list[Any], state: list[Any]) -> tuple[Any, Any]:
        decayed = self._decayed(params, grads, self.weight_decay)
        return [p - self._number(self.lr) * g for p, g in zip(params, decayed, strict=True)], []


class MomentumSGD(Optimizer):
    """Its state has a velocity for each parameter."""

    def __init__(
        self,
        lr: float,
        momentum: float,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__("MomentumSGD")
        self.lr, self.momentum, self.dampening = lr, momentum, dampening
        self.weight_decay, self.nesterov = weight_decay, nesterov

    _initial_state = Optimizer._zeros

    def _step(self, params: list[Any], grads: list[Any], state: list[Any]) -> tuple[Any, Any]:
        lr, momentum, grad_scale = map(self._number, (self.lr, self.momentum, 1 - self.dampening))
        decayed = self._decayed(params, grads, self.weight_decay)
        velocities = [momentum * v + grad_scale * g for v, g in zip(state, decayed, strict=True)]
        updated = [
            p - lr * (g + momentum * v if self.nesterov else v)
            for p, g, v in zip(params, decayed, velocities, strict=True)
        ]
        return updated, velocities


class Adam(Optimizer):
    """Its state has the powers of both betas, then all first moments, then all second moments."""

    def __init__(
        self,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__("Adam")
        self.lr, (self.beta1, self.beta2) = lr, betas
        self.eps, self.weight_decay = eps, weight_decay

    def _initial_state(self) -> list[Any]:
        return [*[np.ones((), self.dtype)] * 2, *self._zeros(), *self._zeros()]

    def _step(self, params: list[Any], grads: list[Any], state: list[Any]) -> tuple[Any, Any]:
        number, count = self._number, len(params)
        decayed = self._decayed(params, grads, self.weight_decay)

        def averaged(beta: float, olds: list[Any], term: Callable[[Any], Any]) -> list[Any]:
            pairs = zip(olds, decayed, strict=True)
            return [number(beta) * old + number(1 - beta) * term(g) for old, g in pairs]

        old_power1, old_power2, *moments = state
        power1, power2 = old_power1 * number(self.beta1), old_power2 * number(self.beta2)
        firsts = averaged(self.beta1, moments[:count], lambda g: g)
        seconds = averaged(self.beta2, moments[count:], op.square)
        correction1, correction2 = number(1) - power1, number(1) - power2
        updated = [
            p - number(self.lr) * (m / correction1 / (op.sqrt(v / correction2) + number(self.eps)))
            for p, m, v in zip(params, firsts, seconds, strict=True)
        ]
        return updated, [power1, power2, *firsts, *seconds]
