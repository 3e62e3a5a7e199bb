"""The interface of Apple's Metal Performance Shaders. The stages have the right shapes, but Tenloom
registers no function to run them."""

from typing import Any

from tenloom import te
from tenloom.contrib._extern import OUT, library_call, matrix_product
from tenloom.topi._layout import Layout

__all__ = ["conv2d", "matmul"]


def matmul(lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False) -> Any:
    return matrix_product("mps.matmul", 2, lhs, rhs, transa, transb)


def conv2d(data: te.Tensor, weight: te.Tensor, pad: str = "SAME", stride: int = 1) -> Any:
    images, _, height, width = Layout("mps.conv2d", "NHWC", data).shape
    shape = [images, height // stride, width // stride, weight.shape[0]]
    return library_call(
        "mps.conv2d", shape, data.dtype, data, weight, OUT, int(pad != "SAME"), stride
    )
