"""Losses. Calling one with the types of its arguments gives a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error
from tenloom.relax import op
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Function, Var

__all__ = ["CrossEntropyLoss", "L1Loss", "Loss", "MSELoss"]


class Loss:
    """The base of losses. The first `num_backbone_outputs` arguments are the model's results."""

    def __init__(self, loss_name: str, num_backbone_outputs: int, reduction: str = "mean") -> None:
        if reduction not in ("mean", "sum", "none"):
            raise error.ValueError(
                f"expected the reduction 'mean', 'sum' or 'none', got {reduction!r}"
            )
        self._name, self._reduction = loss_name, reduction
        self.num_backbone_outputs = num_backbone_outputs

    def _reduced(self, terms: Any) -> Any:
        return terms if self._reduction == "none" else getattr(op, self._reduction)(terms)

    def _function(self, formula: Callable[..., Any], **given: Any) -> Function:
        params = [Var(name, getattr(x, "ty", x)) for name, x in given.items() if x is not None]
        builder = BlockBuilder()
        with builder.function(self._name, params):
            with builder.dataflow():
                result = builder.emit_output(formula(*params))
            builder.emit_func_output(result)
        return builder.get()[self._name]  # type: ignore[no-any-return]


class _DifferenceLoss(Loss):
    _term: Any

    def __call__(self, predictions: Any, targets: Any) -> Function:
        return self._function(
            lambda a, b: self._reduced(self._term(a - b)), predictions=predictions, targets=targets
        )


class L1Loss(_DifferenceLoss):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__("l1_loss", 1, reduction)
        self._term = op.abs


class MSELoss(_DifferenceLoss):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__("mse_loss", 1, reduction)
        self._term = op.square


class CrossEntropyLoss(Loss):
    """The cross entropy between logits (`predictions`) and class indices (`targets`)."""

    def __init__(self, reduction: str = "mean", ignore_index: int = -100) -> None:
        super().__init__("cross_entropy_loss", 1, reduction)
        self.ignore_index = ignore_index

    def __call__(self, predictions: Any, targets: Any, weights: Any = None) -> Function:
        def formula(logits: Var, classes: Var, scales: Var | None = None) -> Any:
            logs = op.nn.log_softmax(logits, min(logits.ty.ndim - 1, 1))
            return op.nn.nll_loss(logs, classes, scales, self._reduction, self.ignore_index)

        return self._function(formula, predictions=predictions, targets=targets, weights=weights)
