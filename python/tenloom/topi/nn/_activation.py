"""Activations, each in the dtype of its input."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tenloom import te
from tenloom.topi import reduction
from tenloom.topi._shapes import as_float, axis_of, replaced, shape_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.transform import reshape

__all__ = [
    "fast_softmax",
    "gelu",
    "leaky_relu",
    "log_softmax",
    "prelu",
    "relu",
    "silu",
    "softmax",
    "softplus",
]


def in_floats(name: str, formula: Callable[..., Any], x: te.Tensor, *more: Any) -> Any:
    return elementwise(
        name,
        lambda first, *rest: formula(first.astype(as_float(x)), *rest).astype(x.dtype),
        x,
        *more,
    )


def along_axis(vector: te.Tensor, axis: int, rank: int) -> Any:
    """A vector, shaped to be broadcast along one axis."""
    return reshape(vector, replaced([1] * rank, axis_of("axis", axis, rank), *shape_of(vector)))


def relu(x: te.Tensor) -> Any:
    return elementwise("relu", lambda v: te.max(v, te.const(0, v.dtype)), x)


def leaky_relu(x: te.Tensor, alpha: Any) -> Any:
    return elementwise(
        "leaky_relu",
        lambda v, slope: te.if_then_else(v > 0, v, (v * slope).astype(v.dtype)),
        x,
        alpha,
    )


def prelu(x: te.Tensor, slope: te.Tensor, axis: int = 1) -> Any:
    return leaky_relu(x, along_axis(slope, axis, len(shape_of(x))))


def gelu(x: te.Tensor) -> Any:
    return in_floats("gelu", lambda v: v * 0.5 * (1 + te.erf(v * math.sqrt(0.5))), x)


def silu(x: te.Tensor) -> Any:
    return in_floats("silu", lambda v: v * te.sigmoid(v), x)


def softplus(x: te.Tensor, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return in_floats(
        "softplus",
        lambda v: te.if_then_else(v * beta > threshold, v, te.log1p(te.exp(v * beta)) / beta),
        x,
    )


def _powers(x: te.Tensor, axis: int) -> tuple[Any, Any, Any]:
    """The greatest value, the exponentials of the differences from it, and their sum."""
    largest = te.stop_gradient(reduction.max(x, axis, True))
    powers = elementwise(
        "softmax_exp", lambda v, top: te.exp(v.astype(as_float(x)) - top), x, largest
    )
    return largest, powers, reduction.sum(powers, axis, True)


def softmax(x: te.Tensor, axis: int = -1) -> Any:
    _, powers, total = _powers(x, axis)
    return elementwise("softmax_norm", lambda a, b: (a / b).astype(x.dtype), powers, total)


fast_softmax = softmax


def log_softmax(x: te.Tensor, axis: int = -1) -> Any:
    largest, _, total = _powers(x, axis)
    return in_floats(
        "log_softmax",
        lambda v, top, rest: v - top - rest,
        x,
        largest,
        elementwise("log", te.log, total),
    )
