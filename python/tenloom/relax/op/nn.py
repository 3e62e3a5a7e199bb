"""The layers of neural networks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import _spellings, error, te, topi
from tenloom._models import formulas
from tenloom.relax.op._table import (
    Builder,
    Tensor,
    as_axes,
    operator,
    require_floats,
    require_integers,
    require_one_dtype,
)
from tenloom.topi._shapes import of_shape, prod, shape_of
from tenloom.topi.broadcast import elementwise

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _activation(name: str, function: Callable[[te.Tensor], Any]) -> Builder:
    def formula(data: Tensor) -> Any:
        return function(data if name.startswith("relu") else require_floats(data))

    return operator(f"nn.{name}")(formula)


def _selu(x: Any) -> Any:
    alpha, scale = te.const(_SELU_ALPHA, x.dtype), te.const(_SELU_SCALE, x.dtype)
    return scale * te.if_then_else(x > 0, x, alpha * te.expm1(x))


relu = _activation("relu", topi.nn.relu)
relu6 = _activation("relu6", lambda x: topi.clip(x, 0, 6))
gelu = _activation("gelu", topi.nn.gelu)
gelu_tanh = _activation("gelu_tanh", lambda x: formulas.gelu(x, "tanh"))
silu = _activation("silu", topi.nn.silu)
selu = _activation("selu", lambda x: elementwise("selu", _selu, x))


@operator("nn.leakyrelu", kernel_name="leaky_relu")
def leakyrelu(data: Tensor, alpha: float = 0.01) -> Any:
    return topi.nn.leaky_relu(require_floats(data), alpha)


@operator("nn.prelu")
def prelu(data: Tensor, alpha: Tensor, axis: int = 1) -> Any:
    require_one_dtype(require_floats(data), alpha)
    return topi.nn.prelu(data, topi.broadcast_to(alpha, [data.shape[axis]]), axis)


@operator("nn.softplus")
def softplus(data: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return topi.nn.softplus(require_floats(data), beta, threshold)


@operator("nn.softmax")
def softmax(data: Tensor, axis: int = -1) -> Any:
    return topi.nn.softmax(require_floats(data), axis)


@operator("nn.log_softmax")
def log_softmax(data: Tensor, axis: int = -1) -> Any:
    return topi.nn.log_softmax(require_floats(data), axis)


@operator("nn.dropout")
def dropout(data: Tensor, rate: float = 0.5) -> Any:
    """As in inference: the data, and a mask of ones."""
    return [topi.identity(data), topi.full_like(data, 1)]


@operator("nn.batch_flatten", kernel_name="reshape")
def batch_flatten(data: Tensor) -> Any:
    return topi.reshape(data, [data.shape[0], prod(shape_of(data)[1:])])


@operator("nn.pixel_shuffle")
def pixel_shuffle(data: Tensor, upscale_factor: int) -> Any:
    *batch, channels, height, width = shape_of(data)
    images = topi.reshape(data, [prod(batch), channels, height, width])
    moved = topi.nn.depth_to_space(images, upscale_factor, mode="CRD")
    return topi.reshape(moved, [*batch, *moved.shape[1:]])


@operator("nn.pad")
def pad(data: Tensor, pad_width: Any, pad_mode: str = "constant", pad_value: float = 0.0) -> Any:
    """`pad_width` has the pads before and after the first axis, then the second, and so on."""
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    if pad_mode not in modes or len(pad_width) != 2 * data.ndim:
        raise error.ValueError(
            f"expected {2 * data.ndim} widths and one of the modes {', '.join(modes)}, got "
            f"{pad_width} and {pad_mode!r}"
        )
    return formulas.padded(data, pad_width[::2], pad_width[1::2], modes[pad_mode], pad_value)


def _in_layout(x: te.Tensor, layout: str, wanted: str | None) -> Any:
    """Transposes `x` from `layout` to the layout `wanted`, if one is given."""
    if wanted in (None, "", layout):
        return x
    if sorted(layout) != sorted(str(wanted)) or len(layout) != x.ndim:
        raise error.ValueError(f"a tensor of {x.ndim} axes cannot go from {layout!r} to {wanted!r}")
    return topi.transpose(x, [layout.index(letter) for letter in str(wanted)])


def _geometry(count: int) -> dict[str, Any]:
    """Normalizers for the attributes of a window over `count` axes.

    Each attribute gets a number for each axis. `padding` gets two: all the leading pads, and then
    all the trailing ones.
    """

    def repeated(length: int) -> Callable[[Any], Any]:
        def normalize(value: Any) -> list[Any]:
            items = list(as_axes(value))
            return items * max(length // len(items), 1)

        return normalize

    names = "strides", "dilation", "pool_size", "output_padding"
    return {**dict.fromkeys(names, repeated(count)), "padding": repeated(2 * count)}


def _convolution(axes: str) -> Builder:
    def formula(
        data: Tensor,
        weight: Tensor,
        strides: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        data_layout: str = f"NC{axes}",
        kernel_layout: str = f"OI{axes}",
        out_layout: str | None = None,
        out_dtype: Any = None,
    ) -> Any:
        if out_dtype is None:
            require_one_dtype(data, weight)
        result = topi.nn.conv(
            data, weight, strides, padding, dilation, groups, data_layout, kernel_layout, out_dtype
        )
        return _in_layout(result, data_layout, out_layout)

    return operator(f"nn.conv{len(axes)}d", **_geometry(len(axes)))(formula)


def _transposed_convolution(axes: str) -> Builder:
    def formula(
        data: Tensor,
        weight: Tensor,
        strides: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        data_layout: str = f"NC{axes}",
        kernel_layout: str = f"IO{axes}",
        out_layout: str | None = None,
        out_dtype: Any = None,
    ) -> Any:
        if out_dtype is None:
            require_one_dtype(data, weight)
        x = _in_layout(data, data_layout, f"NC{axes}")
        w = _in_layout(weight, kernel_layout, f"IO{axes}")
        result = formulas.transposed_convolution(
            x, w, strides, padding, dilation, groups, output_padding, out_dtype
        )
        return _in_layout(result, f"NC{axes}", out_layout or data_layout)

    return operator(f"nn.conv{len(axes)}d_transpose", **_geometry(len(axes)))(formula)


def _pool(kind: str, axes: str) -> Builder:
    def formula(
        data: Tensor,
        pool_size: Any = 1,
        strides: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = kind == "avg" and len(axes) != 2,  # As in TVM.
        layout: str = f"NC{axes}",
        out_layout: str | None = None,
    ) -> Any:
        pool = getattr(topi.nn, f"pool{len(axes)}d")
        result = pool(
            data, pool_size, strides, dilation, padding, kind, ceil_mode, layout, count_include_pad
        )
        return _in_layout(result, layout, out_layout)

    return operator(f"nn.{kind}_pool{len(axes)}d", **_geometry(len(axes)))(formula)


def _adaptive_pool(axes: str, pool: Callable[..., Any]) -> Builder:
    def formula(
        data: Tensor,
        output_size: Any = None,
        layout: str = f"NC{axes}",
        out_layout: str | None = None,
    ) -> Any:
        result = (
            topi.identity(data) if output_size is None else pool(data, output_size, "avg", layout)
        )
        return _in_layout(result, layout, out_layout)

    return operator(f"nn.adaptive_avg_pool{len(axes)}d")(formula)


_AXES = "W", "HW", "DHW"
conv1d, conv2d, conv3d = map(_convolution, _AXES)
conv1d_transpose, conv2d_transpose, conv3d_transpose = map(_transposed_convolution, _AXES)
max_pool1d, max_pool2d, max_pool3d = (_pool("max", axes) for axes in _AXES)
avg_pool1d, avg_pool2d, avg_pool3d = (_pool("avg", axes) for axes in _AXES)
adaptive_avg_pool1d = _adaptive_pool("W", topi.nn.adaptive_pool1d)
adaptive_avg_pool2d = _adaptive_pool("HW", topi.nn.adaptive_pool)
adaptive_avg_pool3d = _adaptive_pool("DHW", topi.nn.adaptive_pool3d)


@operator("nn.batch_norm")
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    axis: int,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    momentum: float = 0.1,
    training: bool = True,
) -> Any:
    """Gives the result, and the moving mean and variance."""
    tensors = require_floats(data), gamma, beta, moving_mean, moving_var
    require_one_dtype(*tensors)
    return topi.nn.batch_norm(*tensors, axis, epsilon, center, scale, training, momentum)


def _affine(data: te.Tensor, gamma: Any, beta: Any, center: bool, scale: bool) -> tuple[Any, ...]:
    require_one_dtype(require_floats(data), gamma, beta)
    return data, gamma if scale else None, beta if center else None


@operator("nn.layer_norm", axes=as_axes)
def layer_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axes: Any,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Any:
    x, w, b = _affine(data, gamma, beta, center, scale)
    return topi.nn.layer_norm(x, w, b, axes, epsilon)


@operator("nn.group_norm", axes=as_axes)
def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    num_groups: int,
    channel_axis: int,
    axes: Any,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Any:
    x, w, b = _affine(data, gamma, beta, center, scale)
    return topi.nn.group_norm(x, w, b, num_groups, channel_axis, axes, epsilon)


@operator("nn.instance_norm", axes=as_axes)
def instance_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    channel_axis: int,
    axes: Any,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Any:
    x, w, b = _affine(data, gamma, beta, center, scale)
    return topi.nn.instance_norm(x, w, b, channel_axis, axes, epsilon)


@operator("nn.rms_norm", axes=as_axes)
def rms_norm(data: Tensor, weight: Tensor, axes: Any = -1, epsilon: float = 1e-5) -> Any:
    require_one_dtype(require_floats(data), weight)
    return topi.nn.rms_norm(data, weight, axes, epsilon)


@operator("nn.attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    scale: float | None = None,
    causal_mask: str | None = None,
    window_size: int | None = None,
) -> Any:
    """`query`, `key` and `value` are (batch, length, heads, width).

    Several heads of queries may share one head of keys and values, as in grouped-query attention.
    """
    require_one_dtype(require_floats(query), key, value)
    if any(x.ndim != 4 for x in (query, key, value)):
        raise error.ValueError("expected a query, a key and a value of 4 axes")
    if window_size is not None:
        raise error.NotImplementedError("attention has no window_size: give the window as a bias")
    q, k, v = (topi.transpose(x, [0, 2, 1, 3]) for x in (query, key, value))
    (group_size,) = topi.utils.get_const_tuple([q.shape[1] // k.shape[1]])
    if isinstance(group_size, int) and group_size > 1:
        k, v = topi.repeat(k, group_size, 1), topi.repeat(v, group_size, 1)
    return topi.transpose(topi.nn.attention(q, k, v, bias, scale, causal_mask), [0, 2, 1, 3])


attention_bias = attention


@operator("nn.cross_entropy_with_logits")
def cross_entropy_with_logits(predictions: Tensor, labels: Tensor) -> Any:
    """`-sum(predictions * labels)`, averaged over the rows. It applies no softmax."""
    require_one_dtype(predictions, labels)
    targets = of_shape("cross_entropy", "labels", labels, shape_of(predictions))
    total = topi.negative(topi.sum(topi.multiply(predictions, targets)))
    rows = predictions.shape[0] if predictions.ndim > 1 else 1
    return topi.divide(total, te.const(rows, total.dtype))


@operator("nn.nll_loss")
def nll_loss(
    predictions: Tensor,
    targets: Tensor,
    weights: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Any:
    require_one_dtype(require_floats(predictions), weights)
    classes = require_integers(targets)
    return topi.nn.nll_loss(predictions, classes, weights, reduction, ignore_index)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
