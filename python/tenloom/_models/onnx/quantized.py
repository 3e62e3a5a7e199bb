"""ONNX's operators on quantized tensors."""

from __future__ import annotations

from typing import Any

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom._models.formulas import converted
from tenloom._models.onnx import affine, layers, narrow
from tenloom._models.onnx.node import Node, converts, dtype_of, moves
from tenloom.runtime import DataType


def _broadcastable(
    node: Node, x: te.Tensor, scale: Any, zero: Any, axis: int, block_size: int
) -> Any:
    """Shapes the scale and the zero point to broadcast against `x`."""
    parameters = scale, affine.unless_zeros(node, zero)
    if block_size and not (scale.ndim < x.ndim and affine.is_single(scale)):
        return [affine.per_block(node, p, x, axis, block_size) for p in parameters]
    return [affine.per_axis(node, p, x, axis) for p in parameters]


# The standard specifies the precision of the next two operators, so they use `moves`, which does
# not widen 16-bit floats.
@moves("QuantizeLinear")
def quantize(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    implied = "uint8" if zero is None else narrow.type_of(zero)
    to = narrow.type_named_by(output_dtype) if output_dtype else implied
    if zero is not None and to != implied:
        raise error.ValueError(f"output_dtype is {to}, but the zero point is {implied}")
    dtype = dtype_of(precision) if precision else scale.dtype
    dtype = dtype if dtype._is_float else DataType("float64")
    scale, zero = _broadcastable(node, x, scale, zero, axis, block_size)
    wide = formulas.working_dtype(dtype)

    def at_precision(v: te.Tensor) -> Any:
        return converted(converted(v, dtype), wide)

    quotient = topi.divide(at_precision(x), at_precision(scale))
    return affine.rounded_to(at_precision(quotient), zero, to, bool(saturate))


@moves("DequantizeLinear")
def dequantize(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    result = affine.dequantized(x, *_broadcastable(node, x, scale, zero, axis, block_size))
    return formulas.rounded(result, dtype_of(output_dtype) if output_dtype else scale.dtype)


@converts("DynamicQuantizeLinear")
def _quantize_dynamically(node: Node, x: te.Tensor) -> Any:
    return affine.dynamically_quantized(x)


@converts("MatMulInteger")
def _integer_matmul(
    node: Node, a: te.Tensor, b: te.Tensor, a_zero: Any = None, b_zero: Any = None
) -> Any:
    return affine.product(node, a, b, a_zero, b_zero)


@converts("QLinearMatMul")
def _quantized_matmul(
    node: Node,
    a: te.Tensor,
    a_scale: te.Tensor,
    a_zero: te.Tensor,
    b: te.Tensor,
    b_scale: te.Tensor,
    b_zero: te.Tensor,
    scale: te.Tensor,
    zero: te.Tensor,
) -> Any:
    sums = affine.product(node, a, b, a_zero, b_zero)
    sum_scale = affine.product_scale(node, a, b, a_scale, b_scale)
    return affine.requantized(node, sums, sum_scale, scale, zero)


@converts("ConvInteger", passes_to=layers.conv)
def _integer_conv(
    node: Node,
    x: te.Tensor,
    w: te.Tensor,
    x_zero: Any = None,
    w_zero: Any = None,
    **geometry: Any,
) -> Any:
    image = affine.centred(x, affine.per_tensor(affine.unless_zeros(node, x_zero)))
    weights = affine.centred(w, affine.per_axis(node, affine.unless_zeros(node, w_zero), w, 0))
    return layers.conv(node, image, weights, **geometry)


@converts("QLinearConv", passes_to=layers.conv)
def _quantized_conv(
    node: Node,
    x: te.Tensor,
    x_scale: te.Tensor,
    x_zero: te.Tensor,
    w: te.Tensor,
    w_scale: te.Tensor,
    w_zero: te.Tensor,
    scale: te.Tensor,
    zero: te.Tensor,
    bias: Any = None,
    **geometry: Any,
) -> Any:
    sums = formulas.with_bias(_integer_conv(node, x, w, x_zero, w_zero, **geometry), bias)
    sum_scale = affine.scaled(affine.per_tensor(x_scale), affine.per_axis(node, w_scale, sums, 1))
    return affine.requantized(node, sums, sum_scale, scale, zero)
