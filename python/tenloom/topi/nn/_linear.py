"""Dense layers and attention."""

from __future__ import annotations

import math
from typing import Any

from tenloom import error, te
from tenloom.topi._products import batched_product, contracted
from tenloom.topi._shapes import as_float, fractional_dtype, prod, product_dtype, shape_of
from tenloom.topi.broadcast import broadcast_indices, elementwise
from tenloom.topi.math import cast
from tenloom.topi.nn._activation import softmax
from tenloom.topi.transform import reshape

__all__ = ["attention", "batch_matmul", "dense", "flatten", "matmul"]


def matmul(
    tensor_a: te.Tensor,
    tensor_b: te.Tensor,
    bias: te.Tensor | None = None,
    out_dtype: Any = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Any:
    dtype = out_dtype or product_dtype(tensor_a, tensor_b, bias)
    product = batched_product("matmul", tensor_a, tensor_b, (transpose_a, transpose_b), dtype)
    return (
        product
        if bias is None
        else elementwise("bias_add", lambda x, b: x + b.astype(dtype), product, bias)
    )


def dense(
    data: te.Tensor, weight: te.Tensor, bias: te.Tensor | None = None, out_dtype: Any = None
) -> Any:
    """The weight is (outputs, inputs)."""
    return matmul(data, weight, bias, out_dtype, False, True)


def batch_matmul(
    tensor_a: te.Tensor,
    tensor_b: te.Tensor,
    oshape: Any = None,
    out_dtype: Any = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Any:
    dtype = out_dtype or product_dtype(tensor_a, tensor_b)
    return batched_product("batch_matmul", tensor_a, tensor_b, (transpose_a, transpose_b), dtype)


def flatten(data: te.Tensor) -> Any:
    first, *rest = shape_of(data)
    return reshape(data, [first, prod(rest)])


def attention_logits(
    query: te.Tensor,
    key: te.Tensor,
    bias: te.Tensor | None,
    scale: float | None,
    causal_offset: Any,
) -> Any:
    """Returns the scaled scores plus the bias. Unless `causal_offset` is None, query i sees only
    the keys up to `i + causal_offset`."""
    dtype = as_float(query)
    scores = contracted("scores", [(query, "bhid"), (key, "bhjd")], "bhij", dtype)
    factor = te.rsqrt(te.const(query.shape[3], dtype)) if scale is None else te.const(scale, dtype)

    def logit(*i: Any) -> Any:
        score = scores(*i) * factor
        if bias is not None:
            score += bias(*broadcast_indices(bias.shape, i)).astype(dtype)
        if causal_offset is None:
            return score
        _, _, row, column = i
        return te.if_then_else(column <= row + causal_offset, score, -math.inf)

    return te.compute(scores.shape, logit, "logits")


def attention(
    query: te.Tensor,
    key: te.Tensor,
    value: te.Tensor,
    bias: te.Tensor | None = None,
    scale: float | None = None,
    causal_mask: str | None = None,
) -> Any:
    """softmax(query key^T scale + bias) value.

    Args:
        query: (batch, heads, length, width), as are `key` and `value`.
        bias: Is broadcast to (batch, heads, queries, keys).
        scale: By default one over the square root of the width.
        causal_mask: "TopLeft" lines up the first query and key, and "BottomRight" the last.
    """
    if causal_mask not in (None, "TopLeft", "BottomRight"):
        raise error.ValueError(
            f"attention: expected the causal_mask 'TopLeft' or 'BottomRight', got {causal_mask!r}"
        )
    dtype = as_float(query)
    causal_offset = key.shape[2] - query.shape[2] if causal_mask == "BottomRight" else 0
    logits = attention_logits(query, key, bias, scale, causal_offset if causal_mask else None)
    weights = softmax(logits)
    result = contracted("attention", [(weights, "bhij"), (value, "bhjd")], "bhid", dtype)
    wanted = fractional_dtype(query)
    return result if wanted == dtype else cast(result, wanted)
