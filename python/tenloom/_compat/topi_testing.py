"""`topi.testing`: references in NumPy, and the choice of a schedule by target."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom._compat.schedules import default_schedule
from tenloom.target import Target, TargetLike
from tenloom.topi.nn import get_pad_tuple

Array = NDArray[Any]


def dispatch(target: TargetLike, dispatch_map: Mapping[str, Any]) -> Any:
    return dispatch_map[
        next((key for key in Target(target).keys if key in dispatch_map), "generic")
    ]


def get_injective_schedule(target: TargetLike) -> Callable[..., Any]:
    return default_schedule


get_reduce_schedule = get_broadcast_schedule = get_elemwise_schedule = get_injective_schedule


def conv2d_nchw_python(
    a_np: Array, w_np: Array, stride: Any, padding: Any, groups: int = 1
) -> Array:
    top, left, bottom, right = get_pad_tuple(padding, w_np.shape[2:])
    down, across = np.broadcast_to(stride, 2)
    padded = np.pad(a_np.astype("float64"), [(0, 0), (0, 0), (top, bottom), (left, right)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w_np.shape[2:], (2, 3))[
        :, :, ::down, ::across
    ]
    pairs = zip(np.split(windows, groups, 1), np.split(w_np, groups), strict=True)
    return np.concatenate(
        [np.einsum("ncyxrs,ocrs->noyx", x, w, optimize=True) for x, w in pairs], 1
    ).astype(a_np.dtype)


def conv2d_nhwc_python(
    a_np: Array, w_np: Array, stride: Any, padding: Any, groups: int = 1
) -> Array:
    return conv2d_nchw_python(
        a_np.transpose(0, 3, 1, 2), w_np.transpose(3, 2, 0, 1), stride, padding, groups
    ).transpose(0, 2, 3, 1)


def depthwise_conv2d_python_nchw(
    input_np: Array, filter_np: Array, stride: Any, padding: Any
) -> Array:
    return conv2d_nchw_python(
        input_np, filter_np.reshape(-1, 1, *filter_np.shape[2:]), stride, padding, len(filter_np)
    )


def dilate_python(input_np: Array, strides: Sequence[int], dilation_value: float = 0.0) -> Array:
    shape = [(n - 1) * step + 1 for n, step in zip(input_np.shape, strides, strict=True)]
    result = np.full(shape, dilation_value, input_np.dtype)
    result[tuple(slice(None, None, step) for step in strides)] = input_np
    return result


def log_softmax_python(a_np: Array, axis: int = 1) -> Array:
    shifted = a_np - a_np.max(axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def softmax_python(a_np: Array, axis: int = 1) -> Array:
    return np.asarray(np.exp(log_softmax_python(a_np, axis)))


def conv2d_hwcn_python(a_np: Array, w_np: Array, stride: Any, padding: Any) -> Array:
    return conv2d_nhwc_python(a_np.transpose(3, 0, 1, 2), w_np, stride, padding).transpose(
        1, 2, 3, 0
    )


def depthwise_conv2d_python_nhwc(
    input_np: Array, filter_np: Array, stride: Any, padding: Any
) -> Array:
    weights = filter_np.reshape(*filter_np.shape[:2], 1, -1)
    return conv2d_nhwc_python(input_np, weights, stride, padding, filter_np.shape[2])


def conv1d_ncw_python(a_np: Array, w_np: Array, stride: Any, padding: Any, dilation: Any) -> Array:
    weights = dilate_python(w_np, [1, 1, np.ravel(dilation)[0]])
    left, right = get_pad_tuple(padding, weights.shape[2:])
    return conv2d_nchw_python(a_np[:, :, None], weights[:, :, None], stride, (0, left, 0, right))[
        :, :, 0
    ]


def conv2d_transpose_nchw_python(
    a_np: Array, w_np: Array, stride: Any, padding: Any, output_padding: Any = 0
) -> Array:
    rows, columns = w_np.shape[2:]
    top, left, bottom, right = get_pad_tuple(padding, (rows, columns))
    down, across = np.broadcast_to(output_padding, 2)
    spread = dilate_python(a_np, [1, 1, *np.broadcast_to(stride, 2)])
    borders = (rows - 1, columns - 1, rows - 1 + down, columns - 1 + across)
    whole = conv2d_nchw_python(spread, w_np[:, :, ::-1, ::-1].swapaxes(0, 1), 1, borders)
    return whole[:, :, top : whole.shape[2] - bottom, left : whole.shape[3] - right]


def batch_matmul(
    x: Array, y: Array, out_dtype: Any = None, trans_x: bool = False, trans_y: bool = True
) -> Array:
    a, b = (
        (m.swapaxes(1, 2) if turned else m).astype(out_dtype or x.dtype)
        for m, turned in ((x, trans_x), (y, trans_y))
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


def strided_slice_python(
    data: Array, begin: Any, end: Any, strides: Any, slice_mode: str = "end", axes: Any = None
) -> Array:
    slices = [slice(None)] * data.ndim
    for i, (start, stop, step) in enumerate(itertools.zip_longest(begin, end, strides or ())):
        if slice_mode == "size":
            stop, step = None if stop is None or stop < 0 else (start or 0) + stop, None
        slices[i if axes is None else axes[i]] = slice(start, stop, step)
    return data[tuple(slices)]


def gather_python(data: Array, axis: int, indices: Array) -> Array:
    at: list[Any] = list(np.indices(indices.shape))
    at[axis] = indices
    return np.asarray(data[tuple(at)])


def gather_nd_python(a_np: Array, indices_np: Array) -> Array:
    return np.asarray(a_np[tuple(indices_np.astype("int64"))])


def one_hot(
    indices: Array, on_value: Any, off_value: Any, depth: int, axis: int, dtype: Any
) -> Array:
    marked = np.where(indices[..., None] == np.arange(depth), on_value, off_value)
    return np.asarray(np.moveaxis(marked, -1, axis), dtype)


def _standardised(data: Array, axes: Any, epsilon: float, centres: bool = True) -> Array:
    over = tuple(np.ravel(axes))
    centred = data.astype("float64") - (data.mean(over, "float64", keepdims=True) if centres else 0)
    return np.asarray(centred / np.sqrt(np.square(centred).mean(over, keepdims=True) + epsilon))


def _affine(values: Array, gamma: Array, beta: Array | None, axes: Any, dtype: Any) -> Array:
    own = np.ravel(axes) % values.ndim
    shape = [n if d in own else 1 for d, n in enumerate(values.shape)]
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
