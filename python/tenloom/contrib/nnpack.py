"""The interface of NNPACK, served by Tenloom's own kernels.

Each global function compiles a kernel for the shapes of its first call, and keeps it. Padding is
(top, right, bottom, left). `nthreads` has no effect, and nor has `algorithm`: every convolution is
direct.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tenloom import error, te, topi
from tenloom.contrib import _winograd
from tenloom.contrib._extern import OUT, library_call
from tenloom.contrib._served import Served, TensorType
from tenloom.topi._shapes import for_each_axis, shape_of
from tenloom.topi.nn._activation import along_axis

__all__ = [
    "ConvolutionAlgorithm",
    "config",
    "convolution_inference",
    "convolution_inference_weight_transform",
    "convolution_inference_without_weight_transform",
    "convolution_output",
    "fully_connected_inference",
    "fully_connected_output",
    "is_available",
]


class ConvolutionAlgorithm(enum.IntEnum):
    AUTO = 0
    FFT_8x8 = 1
    FFT_16x16 = 2
    WT_8x8 = 3
    IMPLICIT_GEMM = 4
    DIRECT = 5
    WT_8x8_FP16 = 6


def _dense(x: te.Tensor, weights: te.Tensor) -> Any:
    return topi.einsum("...k,mk->...m", x, weights)


def _convolution(
    is_transformed: bool,
    data: te.Tensor,
    kernel: te.Tensor,
    bias: Any,
    top: int,
    right: int,
    bottom: int,
    left: int,
    *stride: int,
) -> Any:
    batch = topi.expand_dims(data, 0) if len(shape_of(data)) == 3 else data
    filters = _winograd.plain_weights(kernel) if is_transformed else kernel
    result = topi.nn.conv2d_nchw(batch, filters, list(stride or (1, 1)), [top, left, bottom, right])
    if isinstance(bias, te.Tensor):
        result = topi.add(result, along_axis(bias, 1, 4))
    return result if batch is data else topi.squeeze(result, 0)


def _weight_transform(kernel: te.Tensor) -> Any:
    if shape_of(kernel)[2:] != (3, 3):
        raise error.ValueError(
            f"nnpack: only 3x3 kernels are transformed, got the shape {shape_of(kernel)}"
        )
    return _winograd.transformed_weights(kernel)


class _Function(NamedTuple):
    formula: Callable[..., Any]
    output: int  # The output's position among the arguments.
    numbers: int  # How many of the arguments after the output the formula takes.


_on_plain_weights = functools.partial(_convolution, False)
_on_transformed_weights = functools.partial(_convolution, True)
_FUNCTIONS = {
    "fully_connected_inference": _Function(_dense, 2, 0),
    "fully_connected_output": _Function(_dense, 2, 0),
    "convolution_inference": _Function(_on_plain_weights, 3, 6),
    "convolution_output": _Function(_on_plain_weights, 3, 4),
    "convolution_inference_without_weight_transform": _Function(_on_transformed_weights, 3, 6),
    "convolution_inference_weight_transform": _Function(_weight_transform, 1, 0),
}


def _formula(name: str, *values: Any, result: TensorType) -> Any:
    return _FUNCTIONS[name].formula(*values)


for _name, (_, _output, _numbers) in _FUNCTIONS.items():
    Served(f"nnpack.{_name}", functools.partial(_formula, _name), _output, _numbers).register()


def _stage(name: str, tensors: list[Any], numbers: Sequence[int], *hints: int) -> Any:
    like = _FUNCTIONS[name].formula(*tensors, *numbers)
    return library_call(
        f"nnpack.{name}",
        like.shape,
        "float32",
        *(0 if x is None else x for x in tensors),
        OUT,
        *numbers,
        *map(int, hints),
    )


def _geometry(padding: Any, stride: Any) -> list[int]:
    return [*for_each_axis("nnpack", padding, 4), *for_each_axis("nnpack", stride, 2)]


def is_available() -> bool:
    return True


def config(nthreads: int) -> None:
    """Has no effect: kernels use `tenloom.num_threads()`."""


def fully_connected_inference(lhs: te.Tensor, rhs: te.Tensor, nthreads: int = 1) -> Any:
    """(k,) and (m, k) give (m,)."""
    return _stage("fully_connected_inference", [lhs, rhs], [], nthreads)


def fully_connected_output(lhs: te.Tensor, rhs: te.Tensor, nthreads: int = 1) -> Any:
    """(n, k) and (m, k) give (n, m)."""
    return _stage("fully_connected_output", [lhs, rhs], [], nthreads)


def convolution_inference(
    data: te.Tensor,
    kernel: te.Tensor,
    bias: te.Tensor | None,
    padding: Any,
    stride: Any,
    nthreads: int = 1,
    algorithm: int = ConvolutionAlgorithm.AUTO,
) -> Any:
    """Convolves data in the layout NCHW or CHW."""
    return _stage(
        "convolution_inference",
        [data, kernel, bias],
        _geometry(padding, stride),
        nthreads,
        algorithm,
    )


def convolution_output(
    data: te.Tensor, kernel: te.Tensor, bias: te.Tensor | None, padding: Any, nthreads: int = 1
) -> Any:
    return _stage("convolution_output", [data, kernel, bias], _geometry(padding, 1)[:4], nthreads)


def convolution_inference_weight_transform(
    kernel: te.Tensor,
    nthreads: int = 1,
    algorithm: int = ConvolutionAlgorithm.AUTO,
    dtype: str = "float32",
) -> Any:
    """(O, I, 3, 3) gives (O, I, 8, 8)."""
    if dtype != "float32":
        raise error.ValueError(f"nnpack: transformed weights are float32, not {dtype}")
    return _stage("convolution_inference_weight_transform", [kernel], [], nthreads, algorithm)


def convolution_inference_without_weight_transform(
    data: te.Tensor,
    transformed_kernel: te.Tensor,
    bias: te.Tensor | None,
    padding: Any,
    stride: Any,
    nthreads: int = 1,
    algorithm: int = ConvolutionAlgorithm.AUTO,
) -> Any:
    return _stage(
        "convolution_inference_without_weight_transform",
        [data, transformed_kernel, bias],
        _geometry(padding, stride),
        nthreads,
        algorithm,
    )
