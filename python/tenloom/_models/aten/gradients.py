"""The backward forms of ATen's layers that no decomposition serves well."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core, te, topi
from tenloom._models import formulas
from tenloom._models.aten.call import CONVERTERS, Call, converts
from tenloom._models.aten.layers import each
from tenloom._models.aten.resampling import RESAMPLERS
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted, widened, working_dtype
from tenloom.topi._products import contracted
from tenloom.topi._shapes import as_float, get_const_int, ravel_index, shape_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._linear import attention_logits


def _apart(formulas_of: Callable[..., Sequence[te.Tensor]], *operands: te.Tensor) -> Any:
    """Traces on placeholders, so that what one operand has to do with another plays no part."""
    stand_ins = [te.placeholder(x.shape, x.dtype, x.op.name) for x in operands]
    return _core.with_replaced(formulas_of(*stand_ins), stand_ins, operands)


def _transposed(linear: Callable[[te.Tensor], te.Tensor], call: Call, head: te.Tensor) -> Any:
    """The gradient of a linear operator's operand, which has the shape of the call's result."""
    operand = te.placeholder(call.shape, working_dtype(call.dtype), call.kind)
    result = linear(operand)
    return te.gradient(result, operand, te.compute(result.shape, widened(head), "head"))[0]


def _forward(call: Call, head: te.Tensor) -> Callable[..., Any]:
    """The converter of the operator whose backward form the call is."""
    kind = call.kind.removesuffix("_backward")
    forward = dataclasses.replace(call, kind=kind, shape=list(shape_of(head)))
    return lambda *args: CONVERTERS[kind](forward, *args)


@converts("avg_pool2d_backward avg_pool3d_backward")
def _average_pool(call: Call, head: te.Tensor, x: te.Tensor, *options: Any) -> Any:
    return _transposed(lambda v: _forward(call, head)(v, *options), call, head)


@converts("_adaptive_avg_pool2d_backward")
def _adaptive_pool(call: Call, head: te.Tensor, x: te.Tensor) -> Any:
    return _transposed(lambda v: _forward(call, head)(v, shape_of(head)[-2:]), call, head)


@converts(" ".join(f"{name}_backward" for name in RESAMPLERS))
def _resampling(call: Call, head: te.Tensor, size: Any, input_size: Any, *options: Any) -> Any:
    return _transposed(lambda v: _forward(call, head)(v, size, *options), call, head)


@converts("convolution_backward")
def _convolution(
    call: Call,
    head: te.Tensor,
    x: te.Tensor,
    w: te.Tensor,
    bias_sizes: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
    output_mask: Sequence[bool],
) -> Any:
    forward, dtype = _forward(call, head), working_dtype(x.dtype)

    def gradients(head: te.Tensor, x: te.Tensor, w: te.Tensor) -> Any:
        y = forward(x, w, None, stride, padding, dilation, transposed, output_padding, groups)
        return te.gradient(y, [x, w], te.compute(y.shape, converted(head, dtype), "head"))

    of_x, of_w = _apart(gradients, head, x, w)
    steps, pads, gaps = (each(v, x.ndim - 2) for v in (stride, padding, dilation))
    margins = [g * (n - 1) - p for g, n, p in zip(gaps, shape_of(w)[2:], pads, strict=True)]
    is_plain = not transposed and groups == 1 and all(n == 1 for n in steps)
    if is_plain and all(isinstance(n, int) and n >= 0 for n in margins):
        # As a convolution of its own, it gets all that those do, such as Winograd's method.
        turned = topi.transpose(w, [1, 0, *range(2, w.ndim)])
        for axis in range(2, w.ndim):
            turned = topi.flip(turned, axis)
        of_x = formulas.convolution(head, turned, steps, margins, gaps, 1, dtype)
    return of_x, of_w, topi.sum(widened(head), [0, *range(2, x.ndim)])


@converts("max_pool2d_with_indices_backward max_pool3d_with_indices_backward")
def _max_pool(
    call: Call,
    head: te.Tensor,
    x: te.Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    indices: te.Tensor,
) -> Any:
    """Each pixel asks the few windows that cover it, so nothing is scattered."""
    count = 3 if "3d" in call.kind else 2
    window, steps, pads, gaps = (
        each(v, count) for v in (kernel_size, stride or kernel_size, padding, dilation)
    )
    turns = [
        te.reduce_axis((0, (n - 1) * gap // step + 1), f"r{d}")
        for d, (n, gap, step) in enumerate(zip(window, gaps, steps, strict=True))
    ]
    source = widened(head)

    def element(*i: Any) -> Any:
        pixel = i[-count:]
        at = [(p + pad) // n - r for p, pad, n, r in zip(pixel, pads, steps, turns, strict=True)]
        exists = te.all(
            *(te.all(k >= 0, k < n) for k, n in zip(at, shape_of(head)[-count:], strict=True))
        )
        place = ravel_index([p.astype("int64") for p in pixel], call.shape[-count:])
        share = te.if_then_else(indices(*i[:-count], *at) == place, source(*i[:-count], *at), 0)
        return te.sum(te.if_then_else(exists, share, 0), axis=turns)

    return call.compute(element)


@converts("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention(
    call: Call,
    head: te.Tensor,
    query: te.Tensor,
    key: te.Tensor,
    value: te.Tensor,
    out: te.Tensor,
    logsumexp: te.Tensor,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    if dropout_p != 0:
        refuse("dropout")
    dtype, groups = as_float(query), get_const_int(key.shape[1])
    sharing = get_const_int(query.shape[1]) // groups
    factor = te.rsqrt(te.const(query.shape[3], dtype)) if scale is None else te.const(scale, dtype)

    def for_shared(x: te.Tensor) -> Any:
        images, _, *rest = shape_of(x)
        return x if sharing == 1 else topi.sum(topi.reshape(x, [images, groups, sharing, *rest]), 2)

    def gradients(g: Any, q: Any, k: Any, v: Any, y: Any, totals: Any, mask: Any = None) -> Any:
        k, v = (topi.repeat(x, sharing, 1) if sharing > 1 else x for x in (k, v))
        logits = attention_logits(q, k, mask, scale, 0 if is_causal else None)
        weights = elementwise(
            "weights", lambda x, total: te.exp(x - total), logits, topi.expand_dims(totals, 3)
        )
        of_scores = elementwise(
            "scores_grad",
            lambda weight, own, mean: weight * (own - mean) * factor,
            weights,
            contracted("weights_grad", [(g, "bhid"), (v, "bhjd")], "bhij", dtype),
            topi.expand_dims(contracted("mean_grad", [(g, "bhid"), (y, "bhid")], "bhi", dtype), 3),
        )
        results = [
            contracted("query_grad", [(of_scores, "bhij"), (k, "bhjd")], "bhid", dtype),
            for_shared(contracted("key_grad", [(of_scores, "bhij"), (q, "bhid")], "bhjd", dtype)),
            for_shared(contracted("value_grad", [(weights, "bhij"), (g, "bhid")], "bhjd", dtype)),
        ]
        return _core.with_recomputation(results, [])

    masks = [] if attn_mask is None else [attn_mask]
    return _apart(gradients, head, query, key, value, out, logsumexp, *masks)


@converts("nll_loss_backward nll_loss2d_backward")
def _likelihood(
    call: Call,
    head: te.Tensor,
    x: te.Tensor,
    target: te.Tensor,
    weight: Any,
    reduction: int,
    ignore_index: Any,
    total_weight: te.Tensor,
) -> Any:
    """As a formula, it joins the gradient of the softmax before it."""
    axis, source = min(x.ndim - 1, 1), widened(head)
    if target.ndim != x.ndim - 1:
        refuse("a target with an axis to spare")

    def element(*i: Any) -> Any:
        sample = [*i[:axis], *i[axis + 1 :]]
        slope = -source(*sample[: source.ndim])
        if reduction == 1:
            slope /= widened(total_weight)()
        if weight is not None:
            slope *= widened(weight)(i[axis])
        label = target(*sample).astype("int64")
        return te.if_then_else(te.all(label == i[axis], label != ignore_index), slope, 0)

    return call.compute(element)
