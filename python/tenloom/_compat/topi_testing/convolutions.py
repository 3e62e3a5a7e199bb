"""NumPy references for convolutions, which sum in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenloom._compat.topi_testing._layouts import Array, as_channels_first, from_channels_first
from tenloom.topi.nn import get_pad_tuple


def dilate_python(
    input_np: Array, strides: Sequence[int], dilation_value: float = 0.0, out_dtype: Any = None
) -> Array:
    shape = [(n - 1) * step + 1 for n, step in zip(input_np.shape, strides, strict=True)]
    result = np.full(shape, dilation_value, out_dtype or input_np.dtype)
    result[tuple(slice(None, None, step) for step in strides)] = input_np
    return result


def _sides(padding: Any, window: Sequence[int]) -> list[tuple[Any, Any]]:
    """The padding before and after each spatial axis."""
    sides = get_pad_tuple(padding, window)
    return list(zip(sides[: len(window)], sides[len(window) :], strict=True))


def _spatial(data: Array, slices: Sequence[slice]) -> Array:
    return data[(slice(None), slice(None), *slices)]


def conv2d_nchw_python(
    a_np: Array, w_np: Array, stride: Any, padding: Any, groups: int = 1
) -> Array:
    """A grouped convolution with the channels first, and any number of spatial axes."""
    window = w_np.shape[2:]
    padded = np.pad(a_np.astype("float64"), [(0, 0), (0, 0), *_sides(padding, window)])
    steps = [slice(None, None, step) for step in np.broadcast_to(stride, len(window))]
    total = np.float64(0)
    for tap in np.ndindex(window):
        starts = [
            slice(t, n - k + t + 1) for t, n, k in zip(tap, padded.shape[2:], window, strict=True)
        ]
        pixels = _spatial(_spatial(padded, starts), steps)
        pairs = zip(np.split(pixels, groups, 1), np.split(w_np[(..., *tap)], groups), strict=True)
        total = total + np.concatenate(
            [np.einsum("nc...,oc->no...", *pair, optimize=True) for pair in pairs], 1
        )
    return np.asarray(total, a_np.dtype)


def conv2d_nhwc_python(
    a_np: Array, w_np: Array, stride: Any, padding: Any, groups: int = 1
) -> Array:
    weights = np.moveaxis(w_np, (-1, -2), (0, 1))
    result = conv2d_nchw_python(np.moveaxis(a_np, -1, 1), weights, stride, padding, groups)
    return np.moveaxis(result, 1, -1)


conv3d_ncdhw_python, conv3d_ndhwc_python = conv2d_nchw_python, conv2d_nhwc_python


def conv2d_hwcn_python(a_np: Array, w_np: Array, stride: Any, padding: Any) -> Array:
    return conv2d_nhwc_python(a_np.transpose(3, 0, 1, 2), w_np, stride, padding).transpose(
        1, 2, 3, 0
    )


def depthwise_conv2d_python_nchw(
    input_np: Array, filter_np: Array, stride: Any, padding: Any
) -> Array:
    return conv2d_nchw_python(
        input_np, filter_np.reshape(-1, 1, *filter_np.shape[2:]), stride, padding, len(filter_np)
    )


def depthwise_conv2d_python_nhwc(
    input_np: Array, filter_np: Array, stride: Any, padding: Any
) -> Array:
    weights = filter_np.reshape(*filter_np.shape[:2], 1, -1)
    return conv2d_nhwc_python(input_np, weights, stride, padding, filter_np.shape[2])


def conv1d_ncw_python(
    a_np: Array, w_np: Array, stride: Any, padding: Any, dilation: Any, groups: int = 1
) -> Array:
    weights = dilate_python(w_np, [1, 1, np.ravel(dilation)[0]])
    return conv2d_nchw_python(a_np, weights, stride, padding, groups)


group_conv1d_ncw_python = conv1d_ncw_python


def conv2d_transpose_nchw_python(
    a_np: Array, w_np: Array, stride: Any, padding: Any, output_padding: Any = 0, groups: int = 1
) -> Array:
    """A transposed convolution with the channels first, and any number of spatial axes."""
    window = w_np.shape[2:]
    dilated = dilate_python(a_np, [1, 1, *np.broadcast_to(stride, len(window))])
    flipped = np.flip(w_np, tuple(range(2, w_np.ndim)))
    weights = np.concatenate([part.swapaxes(0, 1) for part in np.split(flipped, groups)])
    border = np.subtract(window, 1)
    borders = [*border.tolist(), *(border + output_padding).tolist()]
    whole = conv2d_nchw_python(dilated, weights, 1, borders, groups)
    return _spatial(
        whole, [slice(before, -after or None) for before, after in _sides(padding, window)]
    )


conv1d_transpose_ncw_python = conv3d_transpose_ncdhw_python = conv2d_transpose_nchw_python
group_conv1d_transpose_ncw_python = conv2d_transpose_nchw_python


def conv2d_transpose_nhwc_python(
    a_nhwc: Array,
    weight: Array,
    weight_format: str,
    stride: Any,
    padding: Any,
    output_padding: Any = 0,
) -> Array:
    weights = weight.transpose([weight_format.index(letter) for letter in "IOHW"])
    data = as_channels_first(a_nhwc, "NHWC")
    result = conv2d_transpose_nchw_python(data, weights, stride, padding, output_padding)
    return from_channels_first(result, "NHWC")
