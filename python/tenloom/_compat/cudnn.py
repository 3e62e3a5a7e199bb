"""cuDNN's convolution as TVM spelled it up to 0.6."""

from collections.abc import Sequence
from typing import Any

from tenloom import te
from tenloom.contrib.cudnn import conv_forward, conv_output_shape


def conv2d_w_shape(in_channel: int, out_channel: int, filter_h: int, filter_w: int) -> list[int]:
    return [out_channel, in_channel, filter_h, filter_w]


def conv2d_output_shape(
    tensor_format: int,
    pad_h: int,
    pad_w: int,
    stride_h: int,
    stride_w: int,
    dilation_h: int,
    dilation_w: int,
    x_shape: Sequence[int],
    w_shape: Sequence[int],
) -> list[int]:
    return conv_output_shape(
        tensor_format,
        (pad_h, pad_w),
        (stride_h, stride_w),
        (dilation_h, dilation_w),
        x_shape,
        w_shape,
    )


def conv2d_forward(
    x: te.Tensor,
    w: te.Tensor,
    stride_h: int = 1,
    stride_w: int = 1,
    pad_h: int = 0,
    pad_w: int = 0,
    dilation_h: int = 1,
    dilation_w: int = 1,
    conv_mode: int = 1,
    tensor_format: int = 0,
    algo: int = -1,
) -> Any:
    return conv_forward(
        x,
        w,
        (pad_h, pad_w),
        (stride_h, stride_w),
        (dilation_h, dilation_w),
        conv_mode,
        tensor_format,
        algo,
    )
