"""ONNX Runtime's attention operators. Internally, tensors are [batch, heads, length, depth]."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models.converters import refuse
from tenloom._models.graph import is_from_elements
from tenloom._models.onnx.microsoft.heads import joined_heads, split_heads, width_of
from tenloom._models.onnx.microsoft.operators import converts
from tenloom._models.onnx.microsoft.qlinear import matmul_to_float
from tenloom._models.onnx.microsoft.rotary import rotated
from tenloom._models.onnx.node import Node
from tenloom.topi._products import contracted, matrix_product
from tenloom.topi._shapes import equal_const_int, larger, shape_of, smaller
from tenloom.topi.broadcast import elementwise

# A predicate of (batch, query, key): whether that query may attend to that key.
_Visibility = Callable[[Any, Any, Any], Any]

_MASKED = -10000.0  # The default of `mask_filter_value`, which is added to masked logits.


def _split_widths(x: te.Tensor, widths: Sequence[int]) -> Any:
    if sum(widths) != width_of(x):
        raise error.ValueError(f"cannot cut the width {width_of(x)} into {list(widths)}")
    return topi.split(x, list(itertools.accumulate(widths[:-1])), x.ndim - 1)


def _logits(query: te.Tensor, key: te.Tensor, scale: float) -> Any:
    products = contracted("logits", [(query, "bhid"), (key, "bhjd")], "bhij")
    return topi.multiply(products, scale or 1 / math.sqrt(width_of(query)))


def _plus(node: Node, x: te.Tensor, bias: te.Tensor | None) -> Any:
    return x if bias is None else topi.add(x, node.stretched(bias, shape_of(x)))


def _masked(logits: te.Tensor, is_visible: _Visibility, hidden: Callable[[Any], Any]) -> Any:
    """Applies `hidden` to each logit that is not visible."""

    def element(b: Any, h: Any, i: Any, j: Any) -> Any:
        return te.if_then_else(is_visible(b, i, j), logits(b, h, i, j), hidden(logits(b, h, i, j)))

    return te.compute(logits.shape, element, "mask")


def _masked_out(logits: te.Tensor, is_visible: _Visibility) -> Any:
    return _masked(logits, is_visible, lambda _: te.const(-math.inf, logits.dtype))


def _weighted(weights: te.Tensor, value: te.Tensor) -> Any:
    return joined_heads(contracted("attention", [(weights, "bhij"), (value, "bhjd")], "bhid"))


def _visibility_of(node: Node, mask: te.Tensor, logits: te.Tensor) -> _Visibility:
    """Interprets a mask.

    It has a flag for each key or each (query, key) pair. A vector instead has each sequence's end,
    optionally followed by each one's start.
    """
    batch, _, queries, keys = shape_of(logits)
    if mask.ndim == 1:
        (count,) = shape_of(mask)
        if equal_const_int(count - 2 * batch, 0):
            return lambda b, i, j: te.all(j < mask(b), j >= mask(batch + b))
        node.require_zero(count - batch, f"has {count} lengths for a batch of {batch}")
        return lambda b, i, j: j < mask(b)
    if mask.ndim > 3:
        refuse(f"a mask of rank {mask.ndim}")
    whole = [batch, keys] if mask.ndim == 2 else [batch, queries, keys]
    flags = topi.broadcast_to(node.stretched(mask, whole), whole)
    return lambda b, i, j: (flags(b, j) if mask.ndim == 2 else flags(b, i, j)) > 0


def _attend(
    node: Node,
    heads: Sequence[te.Tensor],
    past: Sequence[te.Tensor],
    mask: te.Tensor | None,
    bias: te.Tensor | None,
    *,
    scale: float,
    mask_filter_value: float,
    unidirectional: int,
) -> tuple[Any, Any, Any]:
    """Attends with `heads`, which has the queries, keys and values, after any `past` keys and
    values. Gives the result, and the keys and the values with their past."""
    query, key, value = heads
    if past:
        key, value = (topi.concatenate(pair, 2) for pair in zip(past, (key, value), strict=True))
    logits = _plus(node, _logits(query, key, scale), bias)
    if mask is not None:
        is_visible = _visibility_of(node, mask, logits)
        logits = _masked(logits, is_visible, lambda v: v + mask_filter_value)
    if unidirectional:
        past_length = shape_of(past[0])[2] if past else 0
        logits = _masked_out(logits, lambda b, i, j: j <= i + past_length)
    return _weighted(topi.nn.softmax(logits), value), key, value


def _self_attention(
    node: Node,
    projected: te.Tensor,
    widths: Sequence[int] | None,
    count: int,
    past: te.Tensor | None,
    mask: te.Tensor | None,
    bias: te.Tensor | None,
    **options: Any,
) -> Any:
    """Attends with one packed projection.

    The past and the present each stack the keys and the values in one tensor.
    """
    parts = _split_widths(projected, widths or [width_of(projected) // 3] * 3)
    heads = [split_heads(x, count) for x in parts]
    earlier = [] if past is None else [topi.squeeze(x, 0) for x in topi.split(past, 2, 0)]
    result, key, value = _attend(node, heads, earlier, mask, bias, **options)
    return result, topi.stack([key, value], 0) if width_of(key) == width_of(value) else None


@converts("Attention", later_inputs="past_sequence_length")
def _attention(
    node: Node,
    x: te.Tensor,
    weights: te.Tensor,
    bias: Any = None,
    mask: Any = None,
    past: Any = None,
    attention_bias: Any = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = _MASKED,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Any = None,
    rotary_embedding_dim: Literal[0] = 0,
    scale: float = 0,
    unidirectional: int = 0,
) -> Any:
    return _self_attention(
        node,
        _plus(node, matrix_product(x, weights), bias),
        qkv_hidden_sizes,
        num_heads,
        past,
        mask,
        attention_bias,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )


@converts("QAttention")
def _quantized_attention(
    node: Node,
    x: te.Tensor,
    weights: te.Tensor,
    bias: te.Tensor,
    x_scale: te.Tensor,
    weight_scale: te.Tensor,
    mask: Any = None,
    x_zero: Any = None,
    weight_zero: Any = None,
    past: Any = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = _MASKED,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0,
    unidirectional: int = 0,
) -> Any:
    return _self_attention(
        node,
        matmul_to_float(node, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias),
        None,
        num_heads,
        past,
        mask,
        None,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )


def _pair(past_key: te.Tensor | None, past_value: te.Tensor | None) -> list[te.Tensor]:
    past = [x for x in (past_key, past_value) if x is not None]
    if len(past) == 1:
        raise error.ValueError("expected both past_key and past_value, or neither")
    return past


@converts("MultiHeadAttention", later_inputs="past_sequence_length cache_indirection")
def _multi_head(
    node: Node,
    query: te.Tensor,
    key: Any = None,
    value: Any = None,
    bias: Any = None,
    mask: Any = None,
    attention_bias: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED,
    scale: float = 0,
    unidirectional: int = 0,
) -> Any:
    if key is None or value is None:
        refuse("packed queries, keys or values")
    parts = query, key, value
    widths = [width_of(x) * (num_heads if x.ndim == 4 else 1) for x in parts]
    biases = [None] * 3 if bias is None else _split_widths(bias, widths)
    # Keys and values that are already split into heads come from a cache, and include their bias.
    heads = [
        x if x.ndim == 4 else split_heads(_plus(node, x, part_bias), num_heads)
        for x, part_bias in zip(parts, biases, strict=True)
    ]
    return _attend(
        node,
        heads,
        _pair(past_key, past_value),
        mask,
        attention_bias,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )


def _cache_with(new: te.Tensor, past: te.Tensor | None, starts: te.Tensor, capacity: Any) -> Any:
    """The new cache, with `capacity` rows.

    Each sequence has its past up to its start, then the new rows, and then zeros.
    """
    batch, heads, count, depth = shape_of(new)

    def element(b: Any, h: Any, j: Any, d: Any) -> Any:
        place, zero = j.astype("int32") - starts(b), te.const(0, new.dtype)
        fresh = te.if_then_else(te.all(place >= 0, place < count), new(b, h, place, d), zero)
        if past is None:
            return fresh
        return te.if_then_else(te.all(j < past.shape[2], place < 0), past(b, h, j, d), fresh)

    return te.compute([batch, heads, capacity, depth], element, "cache")


def _softmax_with_sink(logits: te.Tensor, sink: Any) -> Any:
    """A softmax with an attention sink: an extra logit that adds only to each denominator."""
    top = topi.maximum(topi.max(logits, 3, True), sink)
    powers, sink_power = (
        elementwise("exp", lambda v, m: te.exp(v - m), x, top) for x in (logits, sink)
    )
    return topi.divide(powers, topi.add(topi.sum(powers, 3, True), sink_power))


@converts(
    "GroupQueryAttention",
    later_inputs="k_scale v_scale q_norm_weight k_norm_weight query_seqlens",
    tables="cos sin",
)
def _grouped(
    node: Node,
    query: te.Tensor,
    key: Any,
    value: Any,
    past_key: Any,
    past_value: Any,
    lasts: te.Tensor,
    total: te.Tensor,
    cos: Any = None,
    sin: Any = None,
    positions: Any = None,
    attention_bias: Any = None,
    sink: Any = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[1] = 1,
    do_rotary: int = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    local_window_size: int = -1,
    qk_output: Literal[0] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0,
    sliding_window_cache: Literal[0] = 0,
    smooth_softmax: int = -1,
    softcap: float = 0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> Any:
    """`lasts` has the position of each sequence's last token. A cache may have room beyond it."""
    if kv_num_heads <= 0 or num_heads % kv_num_heads:
        raise error.ValueError(f"{num_heads} heads cannot share {kv_num_heads}")
    counts, parts = (num_heads, kv_num_heads, kv_num_heads), (query, key, value)
    if key is None and value is None:
        parts = _split_widths(query, [width_of(query) // sum(counts) * n for n in counts])
    query, key, value = map(split_heads, parts, counts)
    batch, _, length, _ = shape_of(query)
    node.require_zero(shape_of(key)[2] - length, "has queries and keys that differ in number")
    ends = topi.reshape(lasts, [batch])
    # A first prompt may be padded beyond its last token.
    starts = te.compute(
        [batch], lambda b: te.max(ends(b) + 1 - length, 0).astype("int32"), "starts"
    )

    def query_position(b: Any, i: Any) -> Any:
        return starts(b) + i.astype("int32")

    if do_rotary:
        position = query_position if positions is None else lambda b, i: positions(b, i)
        query, key = (
            rotated(x, position, cos, sin, width_of(cos), bool(rotary_interleaved))
            for x in (query, key)
        )
    past = _pair(past_key, past_value)
    (longest,) = node.values(total)
    capacity = larger(longest, shape_of(past_key)[2] if past else 0)
    capacity = node.graph.extent_from(capacity) if is_from_elements(capacity) else capacity
    (last,) = node.values(topi.max(ends))
    most = smaller(capacity, length + (shape_of(past_key)[2] if past else 0))
    node.graph.require(
        te.const(last, "int64") < most, f"{node.kind} has a seqlens_k beyond its keys"
    )
    caches = [
        _cache_with(x, old, starts, capacity) for x, old in ((key, past_key), (value, past_value))
    ]
    heads_per_group = num_heads // kv_num_heads
    keys, values = (
        topi.repeat(x, heads_per_group, 1) if heads_per_group > 1 else x for x in caches
    )
    logits = _logits(query, keys, scale)
    if softcap:
        logits = elementwise("cap", lambda v: te.tanh(v / softcap) * softcap, logits)
    if attention_bias is not None:
        spare = capacity - shape_of(attention_bias)[3]
        logits = _plus(node, logits, topi.nn.pad(attention_bias, [0] * 4, [0, 0, 0, spare]))

    def is_visible(b: Any, i: Any, j: Any) -> Any:
        distance = te.min(query_position(b, i), ends(b)) - j.astype("int32")
        return (
            te.all(distance >= 0, distance < local_window_size)
            if local_window_size > 0
            else distance >= 0
        )

    logits = _masked_out(logits, is_visible)
    if sink is None and smooth_softmax != 1:
        weights = topi.nn.softmax(logits)
    else:
        weights = _softmax_with_sink(
            logits, 0.0 if sink is None else topi.reshape(sink, [-1, 1, 1])
        )
    return _weighted(weights, values), *caches
