"""ATen's products, convolutions, pools, norms and attention."""

from __future__ import annotations

import math
from typing import Any

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.aten.call import Call, converts
from tenloom._models.aten.patches import Patches
from tenloom._models.converters import refuse
from tenloom._models.formulas import is_inside, working_dtype
from tenloom.topi._products import contracted, matrix_product
from tenloom.topi._shapes import (
    as_float,
    get_const_int,
    position_dtype,
    prod,
    ravel_index,
    shape_of,
)
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._activation import along_axis
from tenloom.topi.nn._linear import attention_logits


@converts("bmm dot mm mv")
def _product(call: Call, a: te.Tensor, b: te.Tensor) -> Any:
    return matrix_product(a, b, working_dtype(a.dtype))


@converts("addmm addmv baddbmm")
def _added_product(
    call: Call, c: te.Tensor, a: te.Tensor, b: te.Tensor, beta: Any = 1, alpha: Any = 1
) -> Any:
    if not a.dtype._is_float:
        alpha, beta = (int(n) if isinstance(n, float) else n for n in (alpha, beta))
    if isinstance(alpha, int | float) and alpha == 0:
        refuse("alpha=0, with which only some of eager mode's kernels read the factors")
    return formulas.scaled_sum(_product(call, a, b), alpha, c, beta)


def per_axis(values: Any, count: int) -> list[Any]:
    """Expands a single value to one for each of `count` axes."""
    listed = list(values) if isinstance(values, list | tuple) else [values]
    return listed * count if len(listed) == 1 else listed


@converts("convolution")
def _convolution(
    call: Call,
    x: te.Tensor,
    w: te.Tensor,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Any:
    strides, pads, dilations, extra = (
        per_axis(v, x.ndim - 2) for v in (stride, padding, dilation, output_padding)
    )
    dtype = working_dtype(x.dtype)
    patches = Patches(x, w, call.shape, strides, pads, dtype)
    if transposed:
        sums = formulas.transposed_convolution(x, w, strides, pads, dilations, groups, extra, dtype)
    elif call.has_trained_weights and groups == max(dilations) == 1 and patches.are_few:
        sums = patches.convolution()
    else:
        sums = formulas.convolution(x, w, strides, pads, dilations, groups, dtype)
    return formulas.with_bias(sums, bias)


def pool_settings(
    call: Call, window: Any, stride: Any, dilations: Any, pads: Any
) -> list[list[Any]]:
    """Gives each setting with a value for every axis. The stride defaults to the window."""
    return [
        per_axis(v, 3 if "3d" in call.kind else 2)
        for v in (window, stride or window, dilations, pads)
    ]


def _pooled(
    call: Call,
    x: te.Tensor,
    kind: str,
    window: Any,
    stride: Any,
    dilations: Any,
    pads: Any,
    *flags: bool,
) -> Any:
    window, stride, dilations, pads = pool_settings(call, window, stride, dilations, pads)
    batch = topi.expand_dims(x, 0, len(window) + 2 - x.ndim)
    return topi.reshape(
        formulas.pool(batch, kind, window, stride, dilations, pads, *flags), call.shape
    )


@converts("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(
    call: Call,
    x: te.Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    """Gives the maxima and their flat indices.

    As in PyTorch, ties go to the first pixel, and NaNs to the last.
    """
    largest = _pooled(call, x, "max", kernel_size, stride, dilation, padding, ceil_mode)
    window, strides, dilations, pads = pool_settings(call, kernel_size, stride, dilation, padding)
    count = len(window)
    taps = [te.reduce_axis((0, n), f"r{d}") for d, n in enumerate(window)]
    extents = shape_of(x)[-count:]
    dtype = position_dtype(prod(extents))
    lowest = te.min_value(dtype)

    # One `max` finds the index. A NaN has the key `index`, so the last one wins. A pixel that
    # equals the maximum has the key `-1 - index`, so the first one wins unless there is a NaN.
    def best_key(*i: Any) -> Any:
        pixel = [
            k * step + tap * gap - pad
            for k, step, tap, gap, pad in zip(
                i[-count:], strides, taps, dilations, pads, strict=True
            )
        ]
        value, index = x(*i[:-count], *pixel), ravel_index(pixel, extents).astype(dtype)
        key = te.if_then_else(value == largest(*i), -1 - index, lowest)
        key = te.if_then_else(value != value, index, key)
        return te.max(te.if_then_else(is_inside(pixel, extents), key, lowest), axis=taps)

    keys = call.compute(best_key)
    return largest, elementwise("indices", lambda v: te.max(v, -1 - v).astype("int64"), keys)


@converts("avg_pool2d avg_pool3d")
def _average_pool(
    call: Call,
    x: te.Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Any:
    if divisor_override is not None:
        refuse("divisor_override")
    return _pooled(call, x, "avg", kernel_size, stride, 1, padding, ceil_mode, count_include_pad)


@converts("_adaptive_avg_pool2d")
def _adaptive_pool(call: Call, x: te.Tensor, output_size: Any) -> Any:
    return topi.reshape(
        topi.nn.adaptive_pool(topi.expand_dims(x, 0, 4 - x.ndim), output_size, "avg"), call.shape
    )


@converts("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call,
    x: te.Tensor,
    weight: Any,
    bias: Any,
    mean: te.Tensor,
    variance: te.Tensor,
    momentum: float,
    eps: float,
) -> Any:
    result = topi.nn.batch_norm(
        x, weight, bias, mean, variance, 1, eps, bias is not None, weight is not None
    )[0]
    no_statistics = topi.full([0], x.dtype, 0)
    return result, no_statistics, no_statistics


@converts("_native_batch_norm_legit.no_stats")
def _norm_by_batch(
    call: Call, x: te.Tensor, weight: Any, bias: Any, training: bool, momentum: float, eps: float
) -> Any:
    scale, shift = (None if v is None else along_axis(v, 1, x.ndim) for v in (weight, bias))
    result, *moments = formulas.layer_norm(x, [0, *range(2, x.ndim)], scale, shift, eps)
    return result, *(topi.reshape(v, [x.shape[1]]) for v in moments)


@converts("native_layer_norm")
def _layer_norm(
    call: Call, x: te.Tensor, normalized_shape: Any, weight: Any, bias: Any, eps: float
) -> Any:
    return formulas.layer_norm(x, range(x.ndim - len(normalized_shape), x.ndim), weight, bias, eps)


@converts("native_group_norm")
def _group_norm(
    call: Call,
    x: te.Tensor,
    weight: Any,
    bias: Any,
    N: Any,
    C: int,
    HxW: Any,
    group: int,
    eps: float,
) -> Any:
    grouped = topi.reshape(x, [N, group, C // group, *shape_of(x)[2:]])
    spread = [group, C // group, *[1] * (x.ndim - 2)]
    scale, shift = (None if v is None else topi.reshape(v, spread) for v in (weight, bias))
    result, *moments = formulas.layer_norm(grouped, range(2, grouped.ndim), scale, shift, eps)
    return topi.reshape(result, call.shape), *(topi.reshape(v, [N, group]) for v in moments)


@converts("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    call: Call,
    query: te.Tensor,
    key: te.Tensor,
    value: te.Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    """Gives the result and each row's log-sum-exp. A fully masked row gives zeros."""
    if dropout_p != 0:
        refuse("dropout")
    dtype = as_float(query)
    heads_per_group = get_const_int(query.shape[1]) // get_const_int(key.shape[1])
    keys, values = (
        topi.repeat(x, heads_per_group, 1) if heads_per_group > 1 else x for x in (key, value)
    )
    logits = attention_logits(query, keys, attn_mask, scale, 0 if is_causal else None)
    largest = topi.max(logits, 3, True)
    shift = topi.where(topi.equal(largest, -math.inf), 0.0, largest)
    powers = elementwise("exp", lambda v, m: te.exp(v - m), logits, shift)
    total = topi.maximum(topi.sum(powers, 3, True), 1.0)
    result = contracted(
        "attention", [(topi.divide(powers, total), "bhij"), (values, "bhjd")], "bhid", dtype
    )
    return result, topi.squeeze(topi.add(shift, topi.log(total)), 3)
