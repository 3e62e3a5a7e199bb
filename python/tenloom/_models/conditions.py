"""Checks what a model assumes about the memory of its inputs, which its kernels cannot see."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenloom import error
from tenloom._overlaps import require_apart
from tenloom.runtime._tensor import as_tensor


def is_dense(shape: Sequence[int], strides: Sequence[int], order: Sequence[int]) -> bool:
    """Whether the tensor is contiguous when its axes are taken in `order`, outermost first."""
    step = 1
    for axis in reversed(order):
        if shape[axis] > 1 and strides[axis] != step:
            return 0 in shape
        step *= shape[axis]
    return True


@dataclass(frozen=True)
class Conditions:
    """A model's assumptions about aliasing and strides. Inputs are identified by position."""

    written: Sequence[int] = ()  # Inputs updated in place, which may overlap no other input.
    # For each input that must be contiguous, the order of its axes, outermost first.
    axis_orders: Mapping[int, Sequence[int]] = field(default_factory=dict)

    def require(self, names: Sequence[str], inputs: Sequence[Any]) -> None:
        if self.written:
            require_apart("the model", names, inputs, self.written)
        for position in self.axis_orders:
            self.require_layout(position, names[position], inputs[position])

    def require_layout(self, position: int, name: str, values: Any) -> None:
        if (order := self.axis_orders.get(position)) is None:
            return
        tensor = as_tensor(values)
        # A wrong rank is reported by the call itself.
        if tensor.ndim == len(order) and not is_dense(tensor.shape, tensor.strides, order):
            raise error.ValueError(
                f"as_strided depends on the strides of {name!r}, which are {tensor.strides}: it "
                f"must lie as it was exported, without gaps and with its axes in the order "
                f"{tuple(order)}"
            )
