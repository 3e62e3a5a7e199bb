"""NumPy references for products, softmax, attention, norms and losses."""

from typing import Any

import numpy as np

from tenloom._compat.topi_testing._layouts import Array


def batch_matmul(
    x: Array, y: Array, out_dtype: Any = None, trans_x: bool = False, trans_y: bool = True
) -> Array:
    a, b = (
        (m.swapaxes(1, 2) if is_transposed else m).astype(out_dtype or x.dtype)
        for m, is_transposed in ((x, trans_x), (y, trans_y))
    )
    return np.asarray(a @ b)


def dense(
    x: Array,
    y: Array,
    bias: Array,
    use_bias: bool = False,
    use_relu: bool = False,
    out_dtype: Any = None,
) -> Array:
    result = batch_matmul(x[None], y[None], out_dtype)[0] + (bias if use_bias else 0)
    return np.asarray(np.maximum(result, 0) if use_relu else result)


def log_softmax_python(a_np: Array, axis: int = 1) -> Array:
    shifted = a_np - a_np.max(axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def softmax_python(a_np: Array, axis: int = 1) -> Array:
    return np.asarray(np.exp(log_softmax_python(a_np, axis)))


def attention_python(
    q: Array,
    k: Array,
    v: Array,
    bias: Array | None,
    qk_scale: float | None,
    causal: str | None,
    window_size: int | None = None,
    layout: str = "BSNH",
) -> Array:
    """The axes are the batch, the sequence, the heads and each head's width. `causal` is the corner
    at which the mask's diagonal starts: "TopLeft" or "BottomRight"."""
    q, k, v = (np.einsum(f"{layout}->BNSH", x) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if qk_scale is None else qk_scale)
    scores = scores + (0 if bias is None else bias)
    if causal not in (None, "none"):
        queries, keys = scores.shape[2:]
        diagonal = {"TopLeft": 0, "BottomRight": keys - queries}[str(causal)]
        distances = np.arange(queries)[:, None] + diagonal - np.arange(keys)
        scores = np.where(
            (distances >= 0) & (distances < (window_size or keys + queries)), scores, -np.inf
        )
    return np.asarray(np.einsum(f"BNSH->{layout}", softmax_python(scores, 3) @ v))


def _standardised(data: Array, axes: Any, epsilon: float, centres: bool = True) -> Array:
    over = tuple(np.ravel(axes))
    centred = data.astype("float64") - (data.mean(over, "float64", keepdims=True) if centres else 0)
    return np.asarray(centred / np.sqrt(np.square(centred).mean(over, keepdims=True) + epsilon))


def _affine(values: Array, gamma: Array, beta: Array | None, axes: Any, dtype: Any) -> Array:
    affine_axes = np.ravel(axes) % values.ndim
    shape = [n if d in affine_axes else 1 for d, n in enumerate(values.shape)]
    return np.asarray(
        values * gamma.reshape(shape) + (0 if beta is None else beta.reshape(shape))
    ).astype(dtype)


def layer_norm_python(
    data: Array, gamma: Array, beta: Array | None, axis: Any, epsilon: float = 1e-5
) -> Array:
    return _affine(_standardised(data, axis, epsilon), gamma, beta, axis, data.dtype)


def rms_norm_python(data: Array, weight: Array, axis: Any, epsilon: float = 1e-5) -> Array:
    return _affine(_standardised(data, axis, epsilon, False), weight, None, axis, data.dtype)


def group_norm_python(
    data: Array,
    gamma: Array,
    beta: Array | None,
    num_groups: int,
    channel_axis: int,
    axes: Any,
    epsilon: float = 1e-5,
) -> Array:
    c = channel_axis % data.ndim
    grouped = data.reshape(*data.shape[:c], num_groups, -1, *data.shape[c + 1 :])
    values = _standardised(grouped, [c + 1, *(d + (d > c) for d in axes)], epsilon)
    return _affine(values.reshape(data.shape), gamma, beta, c, data.dtype)


def instance_norm_python(
    data: Array, gamma: Array, beta: Array | None, axis: Any, epsilon: float = 1e-5
) -> Array:
    """As in TVM, `gamma` and `beta` lie along `axis`, and not along the channels."""
    return layer_norm_python(data, gamma, beta, axis, epsilon)


def batch_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    moving_mean: Array,
    moving_var: Array,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    training: bool,
    momentum: float,
) -> list[Array]:
    """The result, and the two statistics as they are afterwards."""
    rows = np.moveaxis(x, axis, -1)
    mean, variance = moving_mean, moving_var
    if training:
        others = tuple(range(x.ndim - 1))
        mean, variance = rows.mean(others), rows.var(others)
        moving_mean = moving_mean + momentum * (mean - moving_mean)
        moving_var = moving_var + momentum * (variance - moving_var)
    result = (rows - mean) / np.sqrt(variance + epsilon) * (gamma if scale else 1)
    return [np.moveaxis(result + (beta if center else 0), -1, axis), moving_mean, moving_var]


def l2_normalize_python(a_np: Array, eps: float, axis: Any = None) -> Array:
    return np.asarray(a_np / np.sqrt(np.maximum(np.square(a_np).sum(axis, keepdims=True), eps)))


def lrn_python(a_np: Array, size: int, axis: int, bias: float, alpha: float, beta: float) -> Array:
    channels = np.arange(a_np.shape[axis])
    are_near = abs(channels[:, None] - channels) <= size // 2
    sums = np.moveaxis(np.moveaxis(np.square(a_np), axis, -1) @ are_near, -1, axis)
    return np.asarray(a_np / (bias + alpha * sums / size) ** beta)


def nll_loss(
    predictions: Array,
    targets: Array,
    weights: Array,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Any:
    is_counted = targets != ignore_index
    classes = np.where(is_counted, targets, 0)
    if predictions.ndim == 1:
        chosen = predictions[classes]
    else:
        chosen = np.take_along_axis(predictions, classes[:, None], 1)[:, 0]
    losses = np.where(is_counted, -chosen * weights[classes], 0)
    if reduction == "mean":
        return losses.sum() / (weights[classes] * is_counted).sum()
    return losses.sum() if reduction == "sum" else losses
