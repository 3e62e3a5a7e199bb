"""Converts the values of a running program to PyTorch's."""

from __future__ import annotations

from typing import Any

from tenloom import runtime
from tenloom.relax._values import is_tuple


def to_torch(value: Any) -> Any:
    """Converts each tensor in `value` to PyTorch's, without a copy, and each tuple to a list."""
    import torch

    if isinstance(value, runtime.Tensor):
        return torch.from_dlpack(value)
    return list(map(to_torch, value)) if is_tuple(value) else value
