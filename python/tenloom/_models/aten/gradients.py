"""The backward operators of ATen's layers for which no decomposition is efficient.

As in `te.gradient`, `head` is the cotangent: the gradient with respect to the forward result.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core, te, topi
from tenloom._models import formulas
from tenloom._models.aten.call import CONVERTERS, Call, converts
from tenloom._models.aten.layers import per_axis, pool_settings
from tenloom._models.aten.patches import Patches, sum_over_windows
from tenloom._models.aten.resampling import RESAMPLERS
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted, widened, working_dtype
from tenloom.topi._layout import dilated_extents
from tenloom.topi._products import contracted
from tenloom.topi._shapes import as_float, get_const_int, has_shape, ravel_index, shape_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._linear import attention_logits

_MEAN_REDUCTION = 1  # ATen's `Reduction::Mean`.


def _on_placeholders(formulas_of: Callable[..., Sequence[te.Tensor]], *operands: te.Tensor) -> Any:
    """Traces `formulas_of` on placeholders, and then substitutes the operands.

    A gradient taken inside thus treats the operands as independent, even if one is computed from
    another.
    """
    stand_ins = [te.placeholder(x.shape, x.dtype, x.op.name) for x in operands]
    return _core.with_replaced(formulas_of(*stand_ins), stand_ins, operands)


def _transposed(linear: Callable[[te.Tensor], te.Tensor], call: Call, head: te.Tensor) -> Any:
    """Applies the transpose of a linear operator to `head`, which gives its operand's gradient.

    The operand has the shape of the call's result.
    """
    operand = te.placeholder(call.shape, working_dtype(call.dtype), call.kind)
    result = linear(operand)
    return te.gradient(result, operand, te.compute(result.shape, widened(head), "head"))[0]


def _forward(call: Call, head: te.Tensor) -> Callable[..., Any]:
    """The converter of the forward operator that corresponds to this backward call."""
    kind = call.kind.removesuffix("_backward")
    forward = dataclasses.replace(call, kind=kind, shape=list(shape_of(head)))
    return lambda *args: CONVERTERS[kind](forward, *args)


@converts(
    "avg_pool2d_backward avg_pool3d_backward "
    + " ".join(f"replication_pad{n}d_backward" for n in "123")
)
def _linear(call: Call, head: te.Tensor, x: te.Tensor, *options: Any) -> Any:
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
    dtype = working_dtype(x.dtype)
    strides, pads, dilations = (per_axis(v, x.ndim - 2) for v in (stride, padding, dilation))
    bias_grad = topi.sum(widened(head), [0, *range(2, x.ndim)])

    def convolved(image: te.Tensor, w: te.Tensor, shape: Sequence[Any]) -> Any:
        whole = formulas.convolution(image, w, strides, pads, dilations, groups, dtype)
        return whole if has_shape(whole, shape) else te.compute(shape, whole, "cropped")

    def gradients(head: te.Tensor, image: te.Tensor, w: te.Tensor) -> Any:
        return te.gradient(convolved(image, w, shape_of(head)), [image, w], converted(head, dtype))

    # A transposed convolution is the input gradient of an ordinary one, so `x` and `head` swap
    # roles.
    if transposed:
        return (
            convolved(head, w, shape_of(x)),
            _on_placeholders(gradients, x, head, w)[1],
            bias_grad,
        )
    is_simple = groups == max(dilations) == 1
    patches = Patches(x, w, shape_of(head), strides, pads, dtype)
    if is_simple and patches.are_few:
        return patches.image_gradient(head), patches.weight_gradient(head), bias_grad
    x_grad, w_grad = _on_placeholders(gradients, head, x, w)
    full_pads = [n - 1 - pad for n, pad in zip(shape_of(w)[2:], pads, strict=True)]
    if is_simple and max(strides) > 1:
        x_grad = patches.image_gradient(head)
    elif is_simple and all(isinstance(n, int) and n >= 0 for n in full_pads):
        # Written as a convolution with flipped weights, the input gradient gets the layout of
        # convolutions, and skips the taps that read only padding.
        flipped = topi.transpose(w, [1, 0, *range(2, w.ndim)])
        flipped = functools.reduce(topi.flip, range(2, w.ndim), flipped)
        x_grad = formulas.convolution(head, flipped, strides, full_pads, dilations, 1, dtype)
    return x_grad, w_grad, bias_grad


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
    window, strides, dilations, pads = pool_settings(call, kernel_size, stride, dilation, padding)
    count, spans, source = len(window), dilated_extents(call.kind, window, dilations), widened(head)

    def contribution(i: Sequence[Any], window_index: list[Any], _: list[Any]) -> Any:
        flat_index = ravel_index([p.astype("int64") for p in i[-count:]], call.shape[-count:])
        return te.if_then_else(
            indices(*i[:-count], *window_index) == flat_index, source(*i[:-count], *window_index), 0
        )

    return sum_over_windows(call.shape, shape_of(head)[-count:], spans, strides, pads, contribution)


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
    heads_per_group = get_const_int(query.shape[1]) // groups
    factor = te.rsqrt(te.const(query.shape[3], dtype)) if scale is None else te.const(scale, dtype)

    def heads_first(x: te.Tensor, groups: int) -> Any:
        """Sums the heads that share a key or a value, and transposes to [batch, heads, length,
        depth]. The products are computed with the length first, as in the projections around
        them."""
        images, length, heads, width = shape_of(x)
        if heads != groups:
            x = topi.sum(topi.reshape(x, [images, length, groups, heads_per_group, width]), 3)
        return topi.transpose(x, [0, 2, 1, 3])

    def gradients(g: Any, q: Any, k: Any, v: Any, y: Any, totals: Any, mask: Any = None) -> Any:
        k, v = (topi.repeat(x, heads_per_group, 1) if heads_per_group > 1 else x for x in (k, v))
        logits = attention_logits(q, k, mask, scale, 0 if is_causal else None)
        weights = elementwise(
            "weights", lambda x, total: te.exp(x - total), logits, topi.expand_dims(totals, 3)
        )
        scores_grad = elementwise(
            "scores_grad",
            lambda weight, own, mean: weight * (own - mean) * factor,
            weights,
            contracted("weights_grad", [(g, "bhid"), (v, "bhjd")], "bhij", dtype),
            topi.expand_dims(contracted("mean_grad", [(g, "bhid"), (y, "bhid")], "bhi", dtype), 3),
        )
        results = [
            contracted("query_grad", [(scores_grad, "bhij"), (k, "bhjd")], "bihd", dtype),
            contracted("key_grad", [(scores_grad, "bhij"), (q, "bhid")], "bjhd", dtype),
            contracted("value_grad", [(weights, "bhij"), (g, "bhid")], "bjhd", dtype),
        ]
        return _core.with_recomputation(results, [])

    masks = [] if attn_mask is None else [attn_mask]
    products = _on_placeholders(gradients, head, query, key, value, out, logsumexp, *masks)
    return list(map(heads_first, products, [groups * heads_per_group, groups, groups]))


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
    """The gradient of the negative log-likelihood.

    It is a formula and not a scatter, so that it fuses with the gradient of the softmax.
    """
    axis, source = min(x.ndim - 1, 1), widened(head)
    if target.ndim != x.ndim - 1:
        refuse("a target with an axis to spare")

    def element(*i: Any) -> Any:
        sample = [*i[:axis], *i[axis + 1 :]]
        slope = -source(*sample[: source.ndim])
        if reduction == _MEAN_REDUCTION:
            slope /= widened(total_weight)()
        if weight is not None:
            slope *= widened(weight)(i[axis])
        label = target(*sample).astype("int64")
        return te.if_then_else(te.all(label == i[axis], label != ignore_index), slope, 0)

    return call.compute(element)
