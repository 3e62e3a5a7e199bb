"""Finds which framework a call's arrays belong to, without importing any framework."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np


def _has_any(tensors: Sequence[Any], module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, ())
    return any(isinstance(tensor, kind) for tensor in tensors)


def framework_of(tensors: Sequence[Any]) -> Literal["torch", "jax", "numpy"] | None:
    """The framework whose arrays a call on these tensors returns, or None for Tenloom's own."""
    if _has_any(tensors, "torch", "Tensor"):
        return "torch"
    if _has_any(tensors, "jax", "Array"):
        return "jax"
    return "numpy" if all(isinstance(tensor, np.ndarray) for tensor in tensors) else None


def converter_for(tensors: Sequence[Any]) -> Callable[[Any], Any]:
    """A function that converts a Tenloom tensor to the framework of these tensors."""
    framework = framework_of(tensors)
    if framework in ("torch", "jax"):
        module = sys.modules["jax.numpy" if framework == "jax" else "torch"]
        return module.from_dlpack  # type: ignore[no-any-return]
    if framework == "numpy":
        return np.asarray
    return lambda tensor: tensor
