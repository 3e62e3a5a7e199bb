"""The arithmetic of quantized numbers, each of which stands for `(q - zero) * scale`.

The formulas are the plain ones, in which the compiler finds the integer products. Scales and zero
points here broadcast against their tensor."""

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
    """None for a constant of zeros."""
    if zero is None:
        return None
    # The bytes that a narrow constant is decoded from are zeros too.
    stored = packed if (packed := narrow.bytes_behind(zero)) is not None else zero
    if isinstance(stored.op, te.ComputeOp):
        body = stored.op.body[0]
        is_zero = isinstance(body, tirx.IntImm | tirx.FloatImm) and body.value == 0
    else:
        is_zero = node.graph.fix_if_zeros(stored)
    return None if is_zero else zero


def for_all(parameter: te.Tensor | None) -> Any:
    """A scale or a zero point that must be one number."""
    if parameter is None or parameter.ndim == 0:
        return parameter
    if not is_single(parameter):
        raise error.ValueError(f"expected one number, got the shape {shape_of(parameter)}")
    return topi.reshape(parameter, [])


def along(node: Node, parameter: te.Tensor | None, x: te.Tensor, axis: int) -> Any:
    """One that is a number, or a vector along an axis of `x`."""
    if parameter is None or is_single(parameter):
        return for_all(parameter)
    d, shape = axis_of(node.kind, axis, x.ndim), shape_of(parameter)
    message = f"has {shape} scales or zero points for axis {d} of {shape_of(x)}"
    if len(shape) != 1:
        raise error.ValueError(message)
    node.require_zero(shape[0] - shape_of(x)[d], message)
    return topi.reshape(parameter, [shape[0], *[1] * (x.ndim - d - 1)])


def in_blocks(node: Node, parameter: te.Tensor | None, x: te.Tensor, axis: int, size: int) -> Any:
    """One that has an element for each block along an axis of `x`."""
    if parameter is None:
        return None
    d, shape = axis_of(node.kind, axis, x.ndim), shape_of(x)
    message = f"has {shape_of(parameter)} scales or zero points for blocks of {size} in {shape}"
    if size <= 0 or parameter.ndim != x.ndim:
        raise error.ValueError(message)
    wanted = replaced(shape, d, (shape[d] + size - 1) // size)
    for own, extent in zip(shape_of(parameter), wanted, strict=True):
        node.require_zero(own - extent, message)
    return te.compute(shape, lambda *i: parameter(*replaced(i, d, i[d] // size)), "blocks")


def beside_matrix(node: Node, parameter: te.Tensor | None, x: te.Tensor, axis: int) -> Any:
    """One for each row (-2) or each column (-1) of the matrices of a product."""
    if parameter is None or is_single(parameter):
        return for_all(parameter)
    depth = -3 - axis
    if x.ndim < 2 or (parameter.ndim > 1 and shape_of(parameter)[depth] != 1):
        refuse("scales or zero points that vary along the sum")
    return parameter if parameter.ndim > 1 else along(node, parameter, x, axis)


def centred(q: te.Tensor, zero: te.Tensor | None) -> Any:
    """In int32, or for floats in float32."""
    wide = "float32" if q.dtype._is_float else "int32"
    if zero is None:
        return converted(q, wide)
    return elementwise("centre", lambda v, z: v.astype(wide) - z.astype(wide), q, zero)


def scaled(x: te.Tensor, scale: te.Tensor) -> Any:
    return elementwise("scale", lambda v, s: v.astype("float32") * s.astype("float32"), x, scale)


def dequantized(q: te.Tensor, scale: te.Tensor, zero: te.Tensor | None) -> Any:
    return scaled(centred(q, zero), scale)


def real_of(node: Node, q: te.Tensor, scale: te.Tensor, zero: te.Tensor | None) -> Any:
    """With one scale and zero point."""
    return dequantized(q, for_all(scale), for_all(unless_zeros(node, zero)))


def _limits(to: str) -> tuple[int, int]:
    if isinstance(wanted := FORMATS.get(to), Integer):
        return wanted.limits
    if to not in ("int8", "uint8", "int16", "uint16"):
        refuse(f"quantizing to {to}")
    return int(np.iinfo(to).min), int(np.iinfo(to).max)


def on_grid(steps: te.Tensor, zero: te.Tensor | None, to: str, saturates: bool = True) -> Any:
    """Rounds what has been divided by its scale, and moves it by the zero point."""
    wanted = FORMATS.get(to)
    if isinstance(wanted, Float):
        return narrow.cast(steps if zero is None else topi.add(steps, zero), to, saturates)
    least, most = _limits(to)

    def formula(v: Any, *offset: Any) -> Any:
        whole = sum((z.astype(v.dtype) for z in offset), te.nearbyint(v))
        return te.min(te.max(whole, least), most).astype(wanted.carrier if wanted else to)

    operands = [steps] if zero is None else [steps, zero]
    return narrow.tagged(elementwise("quantize", formula, *operands), wanted)


def quantized(node: Node, x: te.Tensor, scale: te.Tensor, zero: te.Tensor | None, to: str) -> Any:
    """With one scale and zero point."""
    steps = topi.divide(x, converted(for_all(scale), "float32"))
    return on_grid(steps, for_all(unless_zeros(node, zero)), to)


def requantized(
    node: Node, sums: te.Tensor, scale: te.Tensor, new_scale: te.Tensor, zero: te.Tensor
) -> Any:
    """Sums with one scale, as numbers with another and with the zero point's type."""
    factor = topi.divide(scale, converted(for_all(new_scale), "float32"))
    return on_grid(scaled(sums, factor), for_all(unless_zeros(node, zero)), narrow.type_of(zero))


def dynamically_quantized(x: te.Tensor) -> tuple[Any, Any, Any]:
    """As uint8, with the scale and the zero point that just cover its values and zero."""
    least = elementwise("least", lambda v: te.min(v, 0), topi.min(x))
    span = elementwise("span", lambda top, low: te.max(top, 0) - low, topi.max(x), least)
    scale = elementwise("scale", lambda v: te.if_then_else(v == 0, 1.0, v / 255), span)
    zero = on_grid(elementwise("zero", lambda low, s: -low / s, least, scale), None, "uint8")
    return on_grid(topi.divide(x, scale), zero, "uint8"), scale, zero


def product(node: Node, a: te.Tensor, b: te.Tensor, a_zero: Any, b_zero: Any) -> Any:
    """Of the matrices less their zero points."""
    left, right = (
        centred(x, beside_matrix(node, unless_zeros(node, zero), x, axis))
        for x, zero, axis in ((a, a_zero, -2), (b, b_zero, -1))
    )
    if left.dtype != right.dtype:
        left, right = converted(left, "float32"), converted(right, "float32")
    return matrix_product(*node.broadcast_batches(left, right))


def product_scale(node: Node, a: te.Tensor, b: te.Tensor, a_scale: Any, b_scale: Any) -> Any:
    rows, columns = beside_matrix(node, a_scale, a, -2), beside_matrix(node, b_scale, b, -1)
    # A vector leaves no axis in the product.
    if b.ndim == 1 and rows.ndim:
        rows = topi.squeeze(rows, -1)
    if a.ndim == 1 and columns.ndim > 1:
        columns = topi.squeeze(columns, -2)
    return scaled(rows, columns)
