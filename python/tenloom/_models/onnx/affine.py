"""Affine quantization, in which an integer `q` stands for `(q - zero) * scale`.

The formulas are the textbook ones, in which the compiler finds the integer dot products. A
*parameter* is a scale or a zero point. The `per_` functions shape one to broadcast against its
tensor.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tenloom import error, te, tirx, topi
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted
from tenloom._models.onnx import narrow
from tenloom._models.onnx.formats import FORMATS, Float, Integer
from tenloom._models.onnx.node import Node
from tenloom.topi._products import matrix_product
from tenloom.topi._shapes import axis_of, replaced, shape_of
from tenloom.topi.broadcast import elementwise


def is_single(x: te.Tensor) -> bool:
    return all(isinstance(n, int) and n == 1 for n in shape_of(x))


def unless_zeros(node: Node, zero: te.Tensor | None) -> te.Tensor | None:
    """The zero point, or None if it is a constant that is all zeros."""
    if zero is None:
        return None
    # A narrow constant is tested by the packed bytes that it is decoded from.
    packed = narrow.bytes_behind(zero)
    stored = zero if packed is None else packed
    if isinstance(stored.op, te.ComputeOp):
        body = stored.op.body[0]
        is_zero = isinstance(body, tirx.IntImm | tirx.FloatImm) and body.value == 0
    else:
        is_zero = node.graph.fix_if_zeros(stored)
    return None if is_zero else zero


def per_tensor(parameter: te.Tensor | None) -> Any:
    """Reshapes a parameter that must be a single number to a scalar."""
    if parameter is None or parameter.ndim == 0:
        return parameter
    if not is_single(parameter):
        raise error.ValueError(f"expected one number, got the shape {shape_of(parameter)}")
    return topi.reshape(parameter, [])


def per_axis(node: Node, parameter: te.Tensor | None, x: te.Tensor, axis: int) -> Any:
    """Shapes a parameter that is a single number, or a vector along an axis of `x`."""
    if parameter is None or is_single(parameter):
        return per_tensor(parameter)
    d, shape = axis_of(node.kind, axis, x.ndim), shape_of(parameter)
    message = f"has {shape} scales or zero points for axis {d} of {shape_of(x)}"
    if len(shape) != 1:
        raise error.ValueError(message)
    node.require_zero(shape[0] - shape_of(x)[d], message)
    return topi.reshape(parameter, [shape[0], *[1] * (x.ndim - d - 1)])


def per_block(node: Node, parameter: te.Tensor | None, x: te.Tensor, axis: int, size: int) -> Any:
    """Expands a parameter that has one element for each block of `size` along an axis of `x`."""
    if parameter is None:
        return None
    d, shape = axis_of(node.kind, axis, x.ndim), shape_of(x)
    message = f"has {shape_of(parameter)} scales or zero points for blocks of {size} in {shape}"
    if size <= 0 or parameter.ndim != x.ndim:
        raise error.ValueError(message)
    wanted = replaced(shape, d, (shape[d] + size - 1) // size)
    for actual, extent in zip(shape_of(parameter), wanted, strict=True):
        node.require_zero(actual - extent, message)
    return te.compute(shape, lambda *i: parameter(*replaced(i, d, i[d] // size)), "blocks")


def per_row_or_column(node: Node, parameter: te.Tensor | None, x: te.Tensor, axis: int) -> Any:
    """Shapes a parameter of a matmul's operand, which may vary by row (axis -2) or by column (axis
    -1), but not along the reduction."""
    if parameter is None or is_single(parameter):
        return per_tensor(parameter)
    reduced_axis = -1 if axis == -2 else -2
    if x.ndim < 2 or (parameter.ndim > 1 and shape_of(parameter)[reduced_axis] != 1):
        refuse("scales or zero points that vary along the sum")
    return parameter if parameter.ndim > 1 else per_axis(node, parameter, x, axis)


def centred(q: te.Tensor, zero: te.Tensor | None) -> Any:
    """Computes `q - zero` in int32, or for floats in float32."""
    wide = "float32" if q.dtype._is_float else "int32"
    if zero is None:
        return converted(q, wide)
    return elementwise("centre", lambda v, z: v.astype(wide) - z.astype(wide), q, zero)


def scaled(x: te.Tensor, scale: te.Tensor) -> Any:
    return elementwise("scale", lambda v, s: v.astype("float32") * s.astype("float32"), x, scale)


def dequantized(q: te.Tensor, scale: te.Tensor, zero: te.Tensor | None) -> Any:
    return scaled(centred(q, zero), scale)


def real_of(node: Node, q: te.Tensor, scale: te.Tensor, zero: te.Tensor | None) -> Any:
    """Dequantizes with a per-tensor scale and zero point."""
    return dequantized(q, per_tensor(scale), per_tensor(unless_zeros(node, zero)))


def _limits(to: str) -> tuple[int, int]:
    if isinstance(wanted := FORMATS.get(to), Integer):
        return wanted.limits
    if to not in ("int8", "uint8", "int16", "uint16"):
        refuse(f"quantizing to {to}")
    return int(np.iinfo(to).min), int(np.iinfo(to).max)


def rounded_to(
    quotients: te.Tensor, zero: te.Tensor | None, to: str, saturates: bool = True
) -> Any:
    """Finishes quantizing values that have been divided by their scale: rounds them, adds the zero
    point, and saturates to the type `to`."""
    wanted = FORMATS.get(to)
    if isinstance(wanted, Float):
        return narrow.cast(quotients if zero is None else topi.add(quotients, zero), to, saturates)
    least, most = _limits(to)

    def formula(v: Any, *offset: Any) -> Any:
        whole = sum((z.astype(v.dtype) for z in offset), te.nearbyint(v))
        return te.min(te.max(whole, least), most).astype(wanted.carrier if wanted else to)

    operands = [quotients] if zero is None else [quotients, zero]
    return narrow.tagged(elementwise("quantize", formula, *operands), wanted)


def quantized(node: Node, x: te.Tensor, scale: te.Tensor, zero: te.Tensor | None, to: str) -> Any:
    """Quantizes with a per-tensor scale and zero point."""
    quotients = topi.divide(x, converted(per_tensor(scale), "float32"))
    return rounded_to(quotients, per_tensor(unless_zeros(node, zero)), to)


def requantized(
    node: Node, sums: te.Tensor, scale: te.Tensor, new_scale: te.Tensor, zero: te.Tensor
) -> Any:
    """Converts accumulators that have `scale` to the zero point's type, with `new_scale`."""
    factor = topi.divide(scale, converted(per_tensor(new_scale), "float32"))
    return rounded_to(
        scaled(sums, factor), per_tensor(unless_zeros(node, zero)), narrow.type_of(zero)
    )


def dynamically_quantized(x: te.Tensor) -> tuple[Any, Any, Any]:
    """Quantizes to uint8, over the smallest range that covers the values and zero.

    Gives the codes, the scale and the zero point.
    """
    least = elementwise("least", lambda v: te.min(v, 0), topi.min(x))
    span = elementwise("span", lambda top, low: te.max(top, 0) - low, topi.max(x), least)
    scale = elementwise("scale", lambda v: te.if_then_else(v == 0, 1.0, v / 255), span)
    zero = rounded_to(elementwise("zero", lambda low, s: -low / s, least, scale), None, "uint8")
    return rounded_to(topi.divide(x, scale), zero, "uint8"), scale, zero


def product(node: Node, a: te.Tensor, b: te.Tensor, a_zero: Any, b_zero: Any) -> Any:
    """The matrix product of `a - a_zero` and `b - b_zero`."""
    left, right = (
        centred(x, per_row_or_column(node, unless_zeros(node, zero), x, axis))
        for x, zero, axis in ((a, a_zero, -2), (b, b_zero, -1))
    )
    if left.dtype != right.dtype:
        left, right = converted(left, "float32"), converted(right, "float32")
    return matrix_product(*node.broadcast_batches(left, right))


def product_scale(node: Node, a: te.Tensor, b: te.Tensor, a_scale: Any, b_scale: Any) -> Any:
    """The scale of `product`: the row scales of `a` times the column scales of `b`."""
    rows, columns = per_row_or_column(node, a_scale, a, -2), per_row_or_column(node, b_scale, b, -1)
    # An operand that is a vector contributes no axis to the product.
    if b.ndim == 1 and rows.ndim:
        rows = topi.squeeze(rows, -1)
    if a.ndim == 1 and columns.ndim > 1:
        columns = topi.squeeze(columns, -2)
    return scaled(rows, columns)
