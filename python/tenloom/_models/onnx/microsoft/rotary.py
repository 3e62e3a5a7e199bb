"""Rotary position embeddings (RoPE)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models.converters import refuse
from tenloom._models.formulas import widened
from tenloom._models.onnx.microsoft.heads import joined_heads, split_heads, width_of
from tenloom._models.onnx.microsoft.operators import converts
from tenloom._models.onnx.node import Node, scalar
from tenloom.topi._shapes import shape_of

# Gives a token's position, from its batch index and its index among the new tokens.
Position = Callable[[Any, Any], Any]


def rotated(
    x: te.Tensor,
    position: Position,
    cos: te.Tensor,
    sin: te.Tensor,
    half: int,
    is_interleaved: bool,
) -> Any:
    """Rotates the first `half` pairs of elements in each head, and leaves the rest unchanged."""
    (batch, _, length, _), depth = shape_of(x), width_of(x)
    if 2 * half > depth or half > min(width_of(cos), width_of(sin)):
        raise error.ValueError(f"cannot turn heads of {depth} by {shape_of(cos)}, {shape_of(sin)}")
    positions = te.compute([batch, length], position, "positions")
    cosines, sines = (widened(topi.take(table, positions, 0, mode="fast")) for table in (cos, sin))

    def element(b: Any, h: Any, i: Any, side: Any, pair: Any) -> Any:
        own, other = (
            x(b, h, i, 2 * pair + s if is_interleaved else s * half + pair)
            for s in (side, 1 - side)
        )
        sign = te.if_then_else(side == 0, -1.0, 1.0)
        return own * cosines(b, i, pair) + other * sign * sines(b, i, pair)

    outer = shape_of(x)[:3]
    pairs = te.compute([*outer, 2, half], element, "rotate")
    ordered = topi.transpose(pairs, [0, 1, 2, 4, 3]) if is_interleaved else pairs
    result = topi.reshape(ordered, [*outer, 2 * half])
    if 2 * half == depth:
        return result
    return topi.concatenate([result, topi.strided_slice(x, [2 * half], [depth], [1], [3])], 3)


@converts("RotaryEmbedding", tables="cos sin")
def _rotary(
    node: Node,
    x: te.Tensor,
    positions: te.Tensor,
    cos: te.Tensor,
    sin: te.Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
) -> Any:
    if scale != 1:
        refuse(f"scale={scale}")
    span = rotary_embedding_dim or 2 * width_of(cos)
    if rotary_embedding_dim and x.ndim == 3 and not num_heads:
        raise error.ValueError("rotary_embedding_dim needs num_heads")
    heads = x if x.ndim == 4 else split_heads(x, num_heads or width_of(x) // span)
    if span % 2 or not (rotary_embedding_dim or span == width_of(heads)):
        raise error.ValueError(f"cannot turn the heads of {shape_of(x)} by {shape_of(cos)}")

    def position(b: Any, i: Any) -> Any:
        if positions.ndim < 2:  # A single number is the position of the first token.
            return scalar(positions) + i.astype(positions.dtype)
        return positions(b, i)

    result = rotated(heads, position, cos, sin, span // 2, bool(interleaved))
    return result if x.ndim == 4 else joined_heads(result)
