"""Whose arrays these are, found out without importing anyone's package."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np


def _has_any(tensors: Sequence[Any], module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, ())
    return any(isinstance(tensor, kind) for tensor in tensors)


def framework_of(tensors: Sequence[Any]) -> Literal["torch", "jax", "numpy"] | None:
    """The one whose arrays a call on these gives."""
    if _has_any(tensors, "torch", "Tensor"):
        return "torch"
    if _has_any(tensors, "jax", "Array"):
        return "jax"
    return "numpy" if all(isinstance(tensor, np.ndarray) for tensor in tensors) else None


def converter_for(tensors: Sequence[Any]) -> Callable[[Any], Any]:
    """From one of Tenloom's tensors to the kind that these are."""
    framework = framework_of(tensors)
    if framework in ("torch", "jax"):
        return sys.modules["jax.numpy" if framework == "jax" else "torch"].from_dlpack  # type: ignore[no-any-return]
    return np.asarray if framework else lambda tensor: tensor
