"""The interface of MIOpen, served by Tenloom's own kernels where there is a ROCm device.

Images are NCHW. The modes are 0 for a cross-correlation, 1 for its transpose and 2 for groups.
Tensors bring their own dtype, so `data_type` has no effect.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

from tenloom import error, runtime, te, topi
from tenloom.contrib._extern import OUT, library_call
from tenloom.contrib._served import Served, TensorType
from tenloom.tirx._dtypes import widen_half
from tenloom.topi._shapes import shape_of

__all__ = ["conv2d_forward"]

_TRANSPOSED = 1
_ONLY_ALGORITHM = 0


def _convolution(
    mode: int, geometry: Sequence[int], x: te.Tensor, w: te.Tensor, groups: int
) -> Any:
    """`geometry` is the pads, the strides and the dilations."""
    if mode not in (0, 1, 2):
        raise error.ValueError(f"miopen: expected 0, 1 or 2 as conv_mode, got {mode}")
    pads, strides, dilations = geometry[:2], geometry[2:4], geometry[4:]
    if mode == _TRANSPOSED:
        return topi.nn.conv2d_transpose_nchw(x, w, strides, pads, None, 0, groups, dilations)
    return topi.nn.group_conv2d_nchw(x, w, strides, pads, dilations, groups)


def _forward(mode: int, data_type: int, *rest: Any, result: TensorType) -> Any:
    *geometry, _, x, w = rest
    shapes = shape_of(x), shape_of(w), result.shape
    if any(len(shape) != 4 for shape in shapes):
        raise error.ValueError(f"miopen: expected 4 axes in each tensor, got the shapes {shapes}")
    # The call does not pass the group count. It follows from the shapes, since the second axis of
    # the filters has the channels of one group.
    channels = int((result if mode == _TRANSPOSED else x).shape[1])
    groups = max(channels // max(int(w.shape[1]), 1), 1)
    # MIOpen accumulates a 16-bit result in float32.
    x, w = (tensor.astype(widen_half(result.dtype)) for tensor in (x, w))
    return _convolution(mode, geometry, x, w, groups).astype(result.dtype)


def _setup(mode: int, data_type: int, *rest: Any) -> int:
    """Writes the result's shape as four int32s, and gives the algorithm to pass on."""
    if len(rest) != 16 or not isinstance(rest[-1], ctypes.c_void_p):
        raise error.TypeError(
            "miopen.conv2d.setup: expected a mode, a data type, pads, strides, dilations, "
            "the extents of x and w, a count of groups, and a pointer for the shape"
        )
    geometry, x_shape, w_shape = rest[:6], rest[6:10], rest[10:14]
    groups, shape_pointer = rest[14:]
    x, w = te.placeholder(x_shape), te.placeholder(w_shape)
    shape = (ctypes.c_int32 * 4)(*map(int, shape_of(_convolution(mode, geometry, x, w, groups))))
    ctypes.memmove(shape_pointer, shape, ctypes.sizeof(shape))
    return _ONLY_ALGORITHM


if runtime.enabled("rocm"):
    Served("miopen.conv2d.forward", _forward, output=11).register()
    runtime.register_global_func("tvm.contrib.miopen.conv2d.setup", _setup, True)


def conv2d_forward(
    x: te.Tensor,
    w: te.Tensor,
    stride_h: int = 1,
    stride_w: int = 1,
    pad_h: int = 0,
    pad_w: int = 0,
    dilation_h: int = 1,
    dilation_w: int = 1,
    conv_mode: int = 0,
    data_type: int = 1,
    group_count: int = 1,
) -> Any:
    geometry = pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w
    return library_call(
        "miopen.conv2d.forward",
        _convolution(conv_mode, geometry, x, w, group_count).shape,
        x.dtype,
        conv_mode,
        data_type,
        *geometry,
        _ONLY_ALGORITHM,
        x,
        w,
        OUT,
        name="y",
    )
