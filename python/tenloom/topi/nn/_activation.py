"""Activations, each in the dtype of its input."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tenloom import te
from tenloom.tirx._operands import const_like
from tenloom.topi import reduction
from tenloom.topi._shapes import as_float, axis_of, fractional_dtype, replaced, shape_of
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
    """Applies `formula` with `x` in at least float32, and rounds to the fractional dtype of `x`."""
    return elementwise(
        name,
        lambda first, *rest: formula(first.astype(as_float(x)), *rest).astype(fractional_dtype(x)),
        x,
        *more,
    )


def along_axis(vector: te.Tensor, axis: int, rank: int) -> Any:
    """A vector, shaped to be broadcast along one axis."""
    return reshape(vector, replaced([1] * rank, axis_of("axis", axis, rank), *shape_of(vector)))


def _rectified(v: Any) -> Any:
    zero = const_like(0, v)
    # The gradient at zero must be 0, whereas `max` would split it between its operands.
    return te.if_then_else(v <= zero, zero, v) if v.dtype._is_float else te.max(v, zero)


def relu(x: te.Tensor) -> Any:
    return elementwise("relu", _rectified, x)


def leaky_relu(x: te.Tensor, alpha: Any) -> Any:
    def formula(v: Any, slope: Any) -> Any:
        return te.if_then_else(v > 0, v, (v * slope).astype(fractional_dtype(x)))

    return (in_floats if x.dtype._is_float else elementwise)("leaky_relu", formula, x, alpha)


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


def _largest(x: te.Tensor, axis: int) -> Any:
    return te.stop_gradient(reduction.max(x, axis, True))


def softmax(x: te.Tensor, axis: int = -1) -> Any:
    powers = elementwise(
        "softmax_exp", lambda v, top: te.exp(v.astype(as_float(x)) - top), x, _largest(x, axis)
    )
    total = reduction.sum(powers, axis, True)
    return elementwise(
        "softmax_norm", lambda a, b: (a / b).astype(fractional_dtype(x)), powers, total
    )


fast_softmax = softmax


def shifted_logsumexp(x: te.Tensor, largest: te.Tensor, axes: Any) -> Any:
    """Returns `log(sum(exp(x - largest)))`, keeping the axes. Each maximum contributes exactly 1,
    and those are counted separately, since adding small terms to 1 would round them away."""
    dtype = as_float(x)

    def is_top(v: Any, top: Any) -> Any:
        return te.if_then_else(v == top, te.const(1, dtype), te.const(0, dtype))

    rest = elementwise(
        "softmax_exp", lambda v, top: te.exp(v.astype(dtype) - top) - is_top(v, top), x, largest
    )
    ones = te.stop_gradient(reduction.sum(elementwise("is_top", is_top, x, largest), axes, True))
    return elementwise(
        "log", lambda a, b: te.log1p(a + (b - 1)), reduction.sum(rest, axes, True), ones
    )


def log_softmax(x: te.Tensor, axis: int = -1) -> Any:
    largest = _largest(x, axis)
    return in_floats(
        "log_softmax",
        lambda v, top, rest: v - top - rest,
        x,
        largest,
        shifted_logsumexp(x, largest, axis),
    )
