"""ONNX Runtime's operators on block-quantized weights of 2, 4 or 8 bits."""

from __future__ import annotations

import math
from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.onnx import affine, narrow
from tenloom._models.onnx.microsoft.operators import converts
from tenloom._models.onnx.node import Node
from tenloom.topi._shapes import axis_of, get_const_int, shape_of
from tenloom.topi.broadcast import elementwise

_Bits = Literal[2, 4, 8]
_INT8_ACTIVATIONS = 4  # The `accuracy_level` that allows quantizing the input to int8.


def _as_rows(name: str, x: te.Tensor, rows: int, columns: int) -> Any:
    """Reshapes an operand to a matrix. Files store it flat, or with an axis for the blocks."""
    if math.prod(map(get_const_int, x.shape)) != rows * columns:
        raise error.ValueError(f"expected {rows} by {columns} {name}, got the shape {shape_of(x)}")
    return x if shape_of(x) == (rows, columns) else topi.reshape(x, [rows, columns])


def _in_int8(x: te.Tensor, size: int) -> tuple[Any, Any]:
    """Quantizes to int8 in blocks along the last axis, and gives the codes and the scales.

    Each scale maps its block's largest magnitude to 127.
    """
    *rows, depth = shape_of(x)
    count = -(-depth // size)
    padded = x
    if depth % size:
        padded = topi.nn.pad(x, [0] * x.ndim, [*[0] * len(rows), count * size - depth])
    largest = topi.max(topi.abs(topi.reshape(padded, [*rows, count, size])), -1)
    scales = elementwise("scale", lambda v: te.if_then_else(v == 0, 1.0, v / 127), largest)
    quotients = te.compute(x.shape, lambda *i: x(*i) / scales(*i[:-1], i[-1] // size), "steps")
    return affine.rounded_to(quotients, None, "int8"), scales


@converts("MatMulNBits")
def _matmul(
    node: Node,
    a: te.Tensor,
    b: te.Tensor,
    scales: te.Tensor,
    zeros: Any = None,
    g_idx: Any = None,
    bias: Any = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: Literal[0, 1, 2, 3, 4] = 0,
    bits: _Bits = 4,
    weight_prepacked: Literal[0] = 0,
) -> Any:
    if g_idx is not None:
        refuse("the input g_idx")
    if b.dtype != "uint8" or 0 in shape_of(b):
        refuse(f"weights of {b.dtype} with the shape {shape_of(b)}")
    if block_size <= 0 or block_size * bits % 8:
        raise error.ValueError(f"block_size={block_size} is not a number of whole bytes")
    *rows, depth = shape_of(a)
    node.require_zero(depth - K, f"has K={K}, and an input of the shape {shape_of(a)}")
    count = -(-K // block_size)
    packed = _as_rows("bytes of weights", b, N, count * block_size * bits // 8)
    scales = _as_rows("scales", scales, N, count)
    if zeros is not None:
        columns = count if zeros.dtype._is_float else -(-count * bits // 8)
        zeros = _as_rows("zero points", zeros, N, columns)

    def weight(n: Any, k: Any) -> Any:
        code, block = narrow.code_at(packed, bits, [n], k), k // block_size
        if zeros is not None and zeros.dtype._is_float:
            return (code.astype("float32") - zeros(n, block)) * scales(n, block)
        zero = 2 ** (bits - 1) if zeros is None else narrow.code_at(zeros, bits, [n], block)
        return (code - zero).astype("float32") * scales(n, block)

    activation: Any = a
    if accuracy_level == _INT8_ACTIVATIONS:
        codes, input_scales = _in_int8(te.compute([*rows, K], a, "rows"), block_size)

        def activation(*i: Any) -> Any:
            scale = input_scales(*i[:-1], i[-1] // block_size)
            return codes(*i).astype("int32").astype("float32") * scale

    k = te.reduce_axis((0, K), "k")
    result = te.compute(
        [*rows, N], lambda *i: te.sum(activation(*i[:-1], k) * weight(i[-1], k), axis=k), "matmul"
    )
    return formulas.scaled_sum(result, 1, bias, 1)


def _unpacked(packed: te.Tensor, bits: int, length: int) -> Any:
    shape = [*shape_of(packed)[:-1], length]
    return te.compute(shape, lambda *i: narrow.code_at(packed, bits, i[:-1], i[-1]), "decode")


def _picked(table: te.Tensor, rows: te.Tensor, axis: int) -> Any:
    """Gathers rows of a table. A packed table is gathered first, so only those rows are decoded."""
    packed, fmt = narrow.bytes_behind(table), narrow.format_of(table)
    if packed is None or fmt is None or axis == table.ndim - 1:
        return topi.take(table, rows, axis, mode="fast")
    return narrow.decoded(topi.take(packed, rows, axis, mode="fast"), fmt, shape_of(table)[-1])


@converts("GatherBlockQuantized", takes_any_type=True)
def _gather(
    node: Node,
    data: te.Tensor,
    indices: te.Tensor,
    scales: te.Tensor,
    zeros: Any = None,
    *,
    bits: _Bits = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Any:
    """An index that is out of range gives zeros."""
    d, blocked = (axis_of(node.kind, axis, data.ndim) for axis in (gather_axis, quantize_axis))
    kind, is_last = narrow.type_of(data), blocked == data.ndim - 1
    if kind != "uint8" and (kind not in ("int4", "uint4") or bits != 4):
        refuse(f"data of {kind} with bits={bits}")
    if d == blocked or (kind == "uint8" and bits < 8 and not is_last):
        refuse(f"gather_axis={gather_axis} with quantize_axis={quantize_axis}")
    length = shape_of(data)[d]
    is_inside = elementwise("inside", lambda at: te.all(at >= -length, at < length), indices)
    rows = topi.where(is_inside, indices, 0)
    codes, row_scales = _picked(data, rows, d), _picked(scales, rows, d)
    row_zeros = None if zeros is None else _picked(zeros, rows, d)
    if kind == "uint8":
        codes = _unpacked(codes, bits, get_const_int(codes.shape[-1]) * 8 // bits)
        if row_zeros is None:
            row_zeros = topi.full(row_scales.shape, "int32", 2 ** (bits - 1))
        else:
            row_zeros = _unpacked(row_zeros, bits, get_const_int(row_scales.shape[-1]))
    axis = blocked if blocked < d else blocked + indices.ndim - 1
    parameters = (
        affine.per_block(node, p, codes, axis, block_size) for p in (row_scales, row_zeros)
    )
    real = affine.dequantized(codes, *parameters)
    result = te.compute(
        real.shape,
        lambda *i: te.if_then_else(is_inside(*i[d : d + indices.ndim]), real(*i), 0),
        "gather",
    )
    return formulas.rounded(result, scales.dtype)
