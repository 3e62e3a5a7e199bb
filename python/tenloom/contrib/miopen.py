"""AMD's convolution. It gives its shape, but Tenloom registers no function to run it."""

from typing import Any

from tenloom import te, topi
from tenloom.contrib._extern import OUT, library_call

__all__ = ["conv2d_forward"]

_TRANSPOSED = 1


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
    pads, strides, dilations = (pad_h, pad_w), (stride_h, stride_w), (dilation_h, dilation_w)
    if conv_mode == _TRANSPOSED:
        like = topi.nn.conv2d_transpose_nchw(x, w, strides, pads, None, 0, group_count, dilations)
    else:
        like = topi.nn.group_conv2d_nchw(x, w, strides, pads, dilations, group_count)
    return library_call(
        "miopen.conv2d.forward",
        like.shape,
        x.dtype,
        conv_mode,
        data_type,
        *pads,
        *strides,
        *dilations,
        0,
        x,
        w,
        OUT,
        name="y",
    )
