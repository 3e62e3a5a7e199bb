"""Automatic differentiation of tensor expressions, whose results are tensor expressions too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import _core, error
from tenloom.te.operation import as_dtype, compute
from tenloom.te.tensor import Tensor
from tenloom.tirx._operands import jit_rules

__all__ = ["gradient", "stop_gradient"]


def _require_tensors(user: str, *values: Any) -> None:
    for value in values:
        if not isinstance(value, Tensor):
            raise error.TypeError(f"{user}: expected a te.Tensor, got {type(value).__name__}")


def gradient(
    output: Tensor, inputs: Tensor | Sequence[Tensor], head: Tensor | None = None
) -> list[Tensor]:
    """For each input, the derivative of the sum of `head * output`.

    Args:
        output: A tensor of floats.
        inputs: Placeholders, or any other tensors that `output` is computed from.
        head: Of the shape `batch + output.shape`, which gives results of `batch + input.shape`.
            Without it each result is the whole Jacobian, of `output.shape + input.shape`.
    """
    tensors = list(inputs) if isinstance(inputs, Sequence) else [inputs]
    _require_tensors("gradient", output, *tensors, *([] if head is None else [head]))
    if not (rules := jit_rules.get()):
        return _core.gradient(output, tensors, head, [])
    gradients = _core.gradient(output, list(map(rules.unrounded, tensors)), head, rules.gradients)
    rules.memory.add(gradients)
    return [as_dtype(grad, x.dtype) for grad, x in zip(gradients, tensors, strict=True)]


def stop_gradient(x: Tensor) -> Any:
    """The same values, which count as constants in a derivative."""
    _require_tensors("stop_gradient", x)
    return compute(x.shape, x, x.name, _core.stop_gradient_tag)
