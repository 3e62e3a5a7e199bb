"""Convolution and softmax on cuDNN, which is found when one first runs. They compile for "cuda"."""

from collections.abc import Sequence
from typing import Any

from tenloom import _spellings, error, runtime, te, topi
from tenloom.contrib._extern import OUT, library_call
from tenloom.topi._shapes import Extent, axis_of, for_each_axis, shape_of

__all__ = ["conv_forward", "conv_output_shape", "exists", "log_softmax", "softmax"]


def exists() -> bool:
    """Whether cuDNN is installed, and there is a CUDA device."""
    try:
        return runtime.enabled("cuda") and bool(runtime.get_global_func("tenloom.cudnn.file")())
    except error.FileNotFoundError:
        return False


def conv_output_shape(
    tensor_format: int,
    pad: Any,
    stride: Any,
    dilation: Any,
    x_shape: Sequence[Extent],
    w_shape: Sequence[Extent],
    data_dtype: Any = None,
    conv_dtype: Any = None,
    groups: int = 1,
) -> list[Extent]:
    """The format is 0 for channels first, and 1 for channels last, in the filters too."""
    if tensor_format not in (0, 1) or len(x_shape) not in (4, 5):
        raise error.ValueError(
            f"cudnn: expected the format 0 or 1 and 4 or 5 axes, "
            f"got {tensor_format} and {tuple(x_shape)}"
        )
    axes = "DHW"[5 - len(x_shape) :]
    layouts = (f"N{axes}C", f"O{axes}I") if tensor_format else (f"NC{axes}", f"OI{axes}")
    x, w = te.placeholder(x_shape, name="x"), te.placeholder(w_shape, name="w")
    return list(
        shape_of(
            topi.nn.conv(
                x, w, stride, for_each_axis("cudnn", pad, len(axes)), dilation, groups, *layouts
            )
        )
    )


def conv_forward(
    x: te.Tensor,
    w: te.Tensor,
    pad: Any,
    stride: Any,
    dilation: Any,
    conv_mode: int = 1,
    tensor_format: int = 0,
    algo: int = -1,
    conv_dtype: Any = None,
    groups: int = 1,
    verbose: bool = False,
) -> Any:
    """A convolution in two or three dimensions.

    Args:
        conv_mode: 1 is cross-correlation, and 0 flips the filters.
        tensor_format: As in `conv_output_shape`.
        algo: One of cuDNN's from 0 to 7, or -1 for the one that it expects to be the fastest.
        conv_dtype: Accepted from TVM programs. Sums have the dtype of `x`, and at least 32 bits.
        verbose: Accepted from TVM programs.
    """
    shape = conv_output_shape(
        tensor_format, pad, stride, dilation, shape_of(x), shape_of(w), groups=groups
    )
    geometry = [
        n for values in (pad, stride, dilation) for n in for_each_axis("cudnn", values, x.ndim - 2)
    ]
    return library_call(
        f"cudnn.conv{x.ndim - 2}d.forward",
        shape,
        x.dtype,
        conv_mode,
        tensor_format,
        algo,
        *geometry,
        x,
        w,
        OUT,
        str(conv_dtype or x.dtype),
        groups,
        name="y",
    )


def _along(name: str, x: te.Tensor, axis: int) -> Any:
    return library_call(
        f"cudnn.{name}.forward", shape_of(x), x.dtype, x, OUT, axis_of(name, axis, x.ndim), name="y"
    )


def softmax(x: te.Tensor, axis: int = -1) -> Any:
    return _along("softmax", x, axis)


def log_softmax(x: te.Tensor, axis: int = -1) -> Any:
    return _along("log_softmax", x, axis)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
