"""Trains the function `backbone` of a module.

It takes inputs, then `param_num` weights, and then `state_num` states. It gives predictions, and
then the new states. The two counts are attributes of the module.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenloom import error, runtime
from tenloom.ir import IRModule
from tenloom.ir.transform import Pass
from tenloom.relax import transform
from tenloom.relax.expr import Var
from tenloom.relax.training.loss import Loss
from tenloom.relax.training.optimizer import Optimizer
from tenloom.relax.training.utils import AppendLoss
from tenloom.relax.vm import VirtualMachine

__all__ = ["SetupTrainer", "Trainer"]


def _parameter_groups(module: IRModule) -> tuple[Sequence[Var], Sequence[Var], Sequence[Var]]:
    """Splits the parameters of `backbone` into inputs, weights and states."""
    if "backbone" not in module or not {"param_num", "state_num"} <= module.attrs.keys():
        raise error.ValueError(
            "expected a module with `backbone`, and with the attributes param_num and state_num"
        )
    params = module["backbone"].params
    first_state = len(params) - int(module.attrs["state_num"])
    first_weight = first_state - int(module.attrs["param_num"])
    return params[:first_weight], params[first_weight:first_state], params[first_state:]


class SetupTrainer(Pass):
    """Adds `backbone_loss`, `backbone_loss_adjoint` and `optimizer`. `loss_args` has the types of
    the loss's arguments."""

    def __init__(
        self, loss: Loss, optimizer: Optimizer, loss_args: Sequence[Any], legalize: bool = True
    ) -> None:
        def set_up(module: IRModule, context: Any) -> IRModule:
            inputs, weights, _ = _parameter_groups(module)
            module = AppendLoss("backbone", loss(*loss_args), loss.num_backbone_outputs)(module)  # type: ignore[operator]
            module = transform.DecomposeOpsForInference("backbone")(module)
            module = transform.DecomposeOpsForTraining("backbone_loss")(module)
            trained = module["backbone_loss"].params[len(inputs) : len(inputs) + len(weights)]
            module = transform.Gradient("backbone_loss", trained)(module)
            module["optimizer"] = optimizer.init(weights).get_function()
            module = module.with_attrs({"input_num": len(inputs), "optim_state": optimizer.state})
            return transform.LegalizeOps()(module) if legalize else module

        super().__init__(set_up, "SetupTrainer")


class Trainer:
    """Holds the weights and the states of a module from SetupTrainer, and runs it on `vm`."""

    BACKBONE_FUNC, BACKBONE_LOSS_FUNC = "backbone", "backbone_loss"
    ADJOINT_FUNC, OPTIMIZER_FUNC = "backbone_loss_adjoint", "optimizer"

    def __init__(
        self,
        train_mod: IRModule,
        vm: VirtualMachine,
        device: runtime.Device,
        zero_init_param_state: bool = True,
    ) -> None:
        self.mod, self.vm, self.device = train_mod, vm, device
        _, self._param_vars, self._state_vars = _parameter_groups(train_mod)
        self._optim_state = [x.copyto(device) for x in train_mod.attrs["optim_state"]]
        self._values: dict[Var, runtime.Tensor] = {}
        if zero_init_param_state:
            self.zero_init_params()
            self.zero_init_states()

    def _fill(self, variables: Sequence[Var], make: Any) -> None:
        self._load(
            variables, [make(list(map(int, v.ty.shape))).astype(str(v.ty.dtype)) for v in variables]
        )

    def _load(self, variables: Sequence[Var], values: Any) -> None:
        by_name = {var.name: var for var in variables}
        if isinstance(values, Mapping) and values.keys() <= by_name.keys():
            variables, values = [by_name[name] for name in values], list(values.values())
        if isinstance(values, Mapping) or len(values) != len(variables):
            raise error.ValueError(f"expected values for ({', '.join(by_name)})")
        self._values.update(
            zip(variables, (runtime.tensor(x, self.device) for x in values), strict=True)
        )

    def _current(self, variables: Sequence[Var]) -> list[runtime.Tensor]:
        if missing := [var.name for var in variables if var not in self._values]:
            raise error.Error(f"{', '.join(missing)} must be initialized or loaded first")
        return [self._values[var] for var in variables]

    def zero_init_params(self) -> None:
        self._fill(self._param_vars, np.zeros)

    def zero_init_states(self) -> None:
        self._fill(self._state_vars, np.zeros)

    def xaiver_uniform_init_params(self) -> None:
        """Xavier's uniform initialization. The misspelt name is TVM's."""

        def uniform(shape: list[int]) -> Any:
            fans = sum(shape[:2]) * math.prod(shape[2:]) or 1
            return np.random.uniform(-1, 1, shape) * math.sqrt(6 / fans)

        self._fill(self._param_vars, uniform)

    def load_params(self, params: Any) -> None:
        """Loads weights from a list in their order, or from a mapping by their names."""
        self._load(self._param_vars, params)

    def load_states(self, states: Any) -> None:
        self._load(self._state_vars, states)

    def export_params(self) -> dict[str, runtime.Tensor]:
        return {var.name: self._current([var])[0] for var in self._param_vars}

    def export_states(self) -> dict[str, runtime.Tensor]:
        return {var.name: self._current([var])[0] for var in self._state_vars}

    def predict(self, *input_instances: Any) -> Any:
        held = self._current([*self._param_vars, *self._state_vars])
        return self.vm[self.BACKBONE_FUNC](*input_instances, *held)

    def update(self, input_instances: Any, targets: Any) -> runtime.Tensor:
        """Takes one step of training, and gives the loss from before that step."""
        inputs, wanted = (x if isinstance(x, list) else [x] for x in (input_instances, targets))
        weights, states = self._current(self._param_vars), self._current(self._state_vars)
        result, grads = self.vm[self.ADJOINT_FUNC](*inputs, *weights, *states, *wanted)
        loss, *states = result if isinstance(result, tuple) else [result]
        weights, self._optim_state = self.vm[self.OPTIMIZER_FUNC](weights, grads, self._optim_state)
        self._values.update(
            zip([*self._param_vars, *self._state_vars], [*weights, *states], strict=True)
        )
        return loss  # type: ignore[no-any-return]
