"""ONNX Runtime's operators on quantized tensors. All but the products compute in float32."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom._models.onnx import activations, affine, layers, quantized
from tenloom._models.onnx.affine import real_of
from tenloom._models.onnx.layers import AutoPad
from tenloom._models.onnx.microsoft.operators import converts
from tenloom._models.onnx.node import Node


@converts("QuantizeLinear", takes_any_type=True)
def _quantize(
    node: Node, x: te.Tensor, scale: te.Tensor, zero: Any = None, *, axis: int = 1
) -> Any:
    return quantized.quantize(node, x, scale, zero, axis=axis)


@converts("DequantizeLinear", takes_any_type=True)
def _dequantize(
    node: Node, x: te.Tensor, scale: te.Tensor, zero: Any = None, *, axis: int = 1
) -> Any:
    return quantized.dequantize(node, x, scale, zero, axis=axis)


@converts("QLinearAdd QLinearMul")
def _binary(
    node: Node,
    a: te.Tensor,
    a_scale: te.Tensor,
    a_zero: Any,
    b: te.Tensor,
    b_scale: te.Tensor,
    b_zero: Any,
    scale: te.Tensor,
    zero: Any = None,
) -> Any:
    operands = node.broadcast(real_of(node, a, a_scale, a_zero), real_of(node, b, b_scale, b_zero))
    result = (topi.add if node.kind == "QLinearAdd" else topi.multiply)(*operands)
    return affine.quantized(node, result, scale, zero, a.dtype)


@converts("QLinearSigmoid")
def _sigmoid(
    node: Node, x: te.Tensor, x_scale: te.Tensor, x_zero: Any, scale: te.Tensor, zero: Any = None
) -> Any:
    result = topi.sigmoid(real_of(node, x, x_scale, x_zero))
    return affine.quantized(node, result, scale, zero, x.dtype)


@converts("QLinearLeakyRelu")
def _leaky_relu(
    node: Node,
    x: te.Tensor,
    x_scale: te.Tensor,
    x_zero: Any,
    scale: te.Tensor,
    zero: Any = None,
    *,
    alpha: float = 0.01,
) -> Any:
    result = topi.nn.leaky_relu(real_of(node, x, x_scale, x_zero), alpha)
    return affine.quantized(node, result, scale, zero, x.dtype)


@converts("QLinearSoftmax")
def _softmax(
    node: Node,
    x: te.Tensor,
    x_scale: te.Tensor,
    x_zero: Any,
    scale: te.Tensor,
    zero: Any = None,
    *,
    opset: int,
    axis: int = -1,
) -> Any:
    standard = replace(node, kind="Softmax", opset=opset)
    result = activations.softmax(standard, real_of(node, x, x_scale, x_zero), axis=axis)
    return affine.quantized(node, result, scale, zero, x.dtype)


@converts("QLinearGlobalAveragePool")
def _global_average(
    node: Node,
    x: te.Tensor,
    x_scale: te.Tensor,
    x_zero: Any,
    scale: te.Tensor,
    zero: Any = None,
    *,
    channels_last: int = 0,
) -> Any:
    axes = range(1, x.ndim - 1) if channels_last else range(2, x.ndim)
    result = formulas.mean(real_of(node, x, x_scale, x_zero), axes, True)
    return affine.quantized(node, result, scale, zero, x.dtype)


@converts("QLinearAveragePool")
def _average(
    node: Node,
    x: te.Tensor,
    x_scale: te.Tensor,
    x_zero: Any,
    scale: te.Tensor,
    zero: Any = None,
    *,
    kernel_shape: Any,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    real = real_of(node, x, x_scale, x_zero)
    result = layers.pool(
        replace(node, kind="AveragePool", output_count=1),
        topi.transpose(real, [0, -1, *range(1, x.ndim - 1)]) if channels_last else real,
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    if channels_last:
        result = topi.transpose(result, [0, *range(2, x.ndim), 1])
    return affine.quantized(node, result, scale, zero, x.dtype)


@converts("QLinearConcat")
def _concat(node: Node, scale: te.Tensor, zero: te.Tensor, *parts: te.Tensor, axis: int) -> Any:
    if not parts or len(parts) % 3:
        raise error.ValueError("expected a scale and a zero point after each tensor")
    reals = (real_of(node, *parts[d : d + 3]) for d in range(0, len(parts), 3))
    return topi.concatenate(
        [affine.quantized(node, x, scale, zero, parts[0].dtype) for x in reals], axis
    )


@converts("QLinearWhere")
def _where(
    node: Node,
    condition: te.Tensor,
    x: te.Tensor,
    x_scale: te.Tensor,
    x_zero: Any,
    y: te.Tensor,
    y_scale: te.Tensor,
    y_zero: Any,
    scale: te.Tensor,
    zero: Any = None,
) -> Any:
    sides = real_of(node, x, x_scale, x_zero), real_of(node, y, y_scale, y_zero)
    result = topi.where(*node.broadcast(condition, *sides))
    return affine.quantized(node, result, scale, zero, x.dtype)


@converts("QGemm")
def _gemm(
    node: Node,
    a: te.Tensor,
    a_scale: te.Tensor,
    a_zero: Any,
    b: te.Tensor,
    b_scale: te.Tensor,
    b_zero: Any = None,
    c: Any = None,
    scale: Any = None,
    zero: Any = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    left, right = (
        topi.transpose(x) if is_transposed else x for x, is_transposed in ((a, transA), (b, transB))
    )
    sums = formulas.scaled_sum(affine.product(node, left, right, a_zero, b_zero), 1, c, 1)
    sum_scale = topi.multiply(affine.product_scale(node, left, right, a_scale, b_scale), alpha)
    if scale is None and zero is None:
        return affine.scaled(sums, sum_scale)
    if scale is None or zero is None:
        raise error.ValueError("expected both y_scale and y_zero_point, or neither")
    return affine.requantized(node, sums, sum_scale, scale, zero)


@converts("MatMulIntegerToFloat")
def matmul_to_float(
    node: Node,
    a: te.Tensor,
    b: te.Tensor,
    a_scale: te.Tensor,
    b_scale: te.Tensor,
    a_zero: Any = None,
    b_zero: Any = None,
    bias: Any = None,
) -> Any:
    sums = affine.product(node, a, b, a_zero, b_zero)
    result = affine.scaled(sums, affine.product_scale(node, a, b, a_scale, b_scale))
    return formulas.scaled_sum(result, 1, bias, 1)


@converts("DynamicQuantizeMatMul")
def _dynamic_matmul(
    node: Node, a: te.Tensor, b: te.Tensor, b_scale: te.Tensor, b_zero: Any = None, bias: Any = None
) -> Any:
    codes, scale, zero = affine.dynamically_quantized(a)
    return matmul_to_float(node, codes, b, scale, b_scale, zero, b_zero, bias)
