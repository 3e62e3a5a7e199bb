"""`topi.testing`: references in NumPy, and the choice of a schedule by target."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom.compat.schedules import default_schedule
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
