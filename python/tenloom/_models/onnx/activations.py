"""ONNX's activations."""

from __future__ import annotations

from typing import Any, Literal

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.onnx.node import Node, converts
from tenloom.topi._shapes import axis_of, prod, shape_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._activation import in_floats


@converts("LeakyRelu")
def _leaky_relu(node: Node, x: te.Tensor, *, alpha: float = 0.01) -> Any:
    return topi.nn.leaky_relu(x, alpha)


@converts("PRelu")
def _prelu(node: Node, x: te.Tensor, slope: te.Tensor) -> Any:
    # Before opset 7 there was no broadcasting, and a vector had a slope for each channel.
    if node.opset < 7 and slope.ndim == 1 and x.ndim > 1:
        return topi.nn.prelu(x, slope)
    return topi.nn.leaky_relu(x, slope)


@converts("HardSigmoid")
def _hard_sigmoid(node: Node, x: te.Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return in_floats("hard_sigmoid", lambda v: te.max(te.min(v * alpha + beta, 1), 0), x)


@converts("Gelu")
def _gelu(node: Node, x: te.Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Any:
    return formulas.gelu(x, approximate)


# The next four have converters because the standard's function bodies compute exp(x) - 1, which
# loses small values, or else work in float64.
@converts("Elu")
def _elu(node: Node, x: te.Tensor, *, alpha: float = 1) -> Any:
    return elementwise("elu", lambda v: te.if_then_else(v < 0, te.expm1(v) * alpha, v), x)


@converts("Selu", since=6)
def _selu(
    node: Node,
    x: te.Tensor,
    *,
    alpha: float = 1.67326319217681885,
    gamma: float = 1.05070102214813232,
) -> Any:
    return topi.multiply(_elu(node, x, alpha=alpha), te.const(gamma, x.dtype))


@converts("Celu")
def _celu(node: Node, x: te.Tensor, *, alpha: float = 1) -> Any:
    return elementwise("celu", lambda v: te.if_then_else(v < 0, te.expm1(v / alpha) * alpha, v), x)


@converts("Mish")
def _mish(node: Node, x: te.Tensor) -> Any:
    return elementwise("mish", formulas.mish, x)


@converts("Shrink")
def _shrink(node: Node, x: te.Tensor, *, bias: float = 0, lambd: float = 0.5) -> Any:
    # The standard's definition casts the attributes to the type of x, which may be unsigned.
    def formula(v: Any) -> Any:
        return te.if_then_else(v < -lambd, v + bias, te.if_then_else(v > lambd, v - bias, 0.0))

    real = x if x.dtype._is_float else topi.cast(x, "float64")
    return formulas.converted(elementwise("shrink", formula, real), x.dtype)


@converts("Softmax LogSoftmax")
def softmax(node: Node, x: te.Tensor, *, axis: int | None = None) -> Any:
    function = topi.nn.softmax if node.kind == "Softmax" else topi.nn.log_softmax
    if node.opset >= 13:
        return function(x, -1 if axis is None else axis)
    # Before opset 13, the softmax is over `axis` and all later axes together.
    shape, first = shape_of(x), axis_of(node.kind, 1 if axis is None else axis, x.ndim)
    return topi.reshape(function(topi.reshape(x, [*shape[:first], prod(shape[first:])])), shape)
