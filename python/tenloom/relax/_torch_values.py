"""Calls of Relax from PyTorch's side."""

from __future__ import annotations

from typing import Any

from tenloom import runtime


def to_torch(value: Any) -> Any:
    """Each tensor in it becomes PyTorch's, without a copy, and each tuple a list."""
    import torch

    if isinstance(value, runtime.Tensor):
        return torch.from_dlpack(value)
    is_tuple = isinstance(value, tuple) and not isinstance(value, runtime.Shape)
    return list(map(to_torch, value)) if is_tuple else value
