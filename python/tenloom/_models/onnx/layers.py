"""ONNX's products, convolutions, pools, norms and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted
from tenloom._models.onnx.node import Node, converts
from tenloom.topi._products import matrix_product
from tenloom.topi._shapes import (
    Extent,
    axes_of,
    axis_of,
    equal_const_int,
    get_const_tuple,
    larger,
    shape_of,
)
from tenloom.topi.image import resized_along
from tenloom.topi.nn._layout import spans_of


@converts("MatMul")
def _matmul(node: Node, a: te.Tensor, b: te.Tensor) -> Any:
    return matrix_product(a, b)


@converts("Gemm")
def _gemm(
    node: Node,
    a: te.Tensor,
    b: te.Tensor,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    left, right = (
        topi.transpose(x, [*range(x.ndim - 2), -1, -2]) if turns and x.ndim > 1 else x
        for x, turns in ((a, transA), (b, transB))
    )
    return formulas.scaled_sum(matrix_product(left, right), alpha, c, beta)


@converts("Einsum")
def _einsum(node: Node, *operands: te.Tensor, equation: str) -> Any:
    return topi.einsum(equation, *operands)


def _halves(totals: Sequence[Extent], is_more_after: bool) -> list[Extent]:
    less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
    return less + more if is_more_after else more + less


def _padding(x: te.Tensor, auto_pad: str, pads: Any, window: Any, strides: Any, gaps: Any) -> Any:
    if not auto_pad.startswith("SAME"):
        return pads if pads and auto_pad == "NOTSET" else 0
    count = len(window)
    sides = zip(shape_of(x)[2:], spans_of("pad", window, gaps), strides or [1] * count, strict=True)
    totals = [larger((n - 1) // step * step + span - n, 0) for n, span, step in sides]
    return _halves(totals, auto_pad == "SAME_UPPER")


@converts("Conv")
def _conv(
    node: Node,
    x: te.Tensor,
    w: te.Tensor,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = 1,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    padding = _padding(x, auto_pad, pads, shape_of(w)[2:], strides, dilations)
    return formulas.with_bias(
        formulas.convolution(x, w, strides or 1, padding, dilations, group), bias
    )


@converts("ConvTranspose")
def _conv_transpose(
    node: Node,
    x: te.Tensor,
    w: te.Tensor,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    extents = shape_of(x)[2:]
    steps, gaps = (given or [1] * len(extents) for given in (strides, dilations))
    extra = output_padding or [0] * len(extents)
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape or [n * step for n, step in zip(extents, steps, strict=True)]
        sides = zip(
            extents,
            steps,
            spans_of(node.kind, shape_of(w)[2:], gaps),
            extra,
            wanted[-len(extents) :],
            strict=True,
        )
        totals = get_const_tuple(
            (n - 1) * step + span + more - size for n, step, span, more, size in sides
        )
        pads = _halves([larger(n, 0) for n in totals], auto_pad == "SAME_UPPER")
        extra = [more + larger(-n, 0) for more, n in zip(extra, totals, strict=True)]
    result = formulas.transposed_convolution(x, w, steps, pads or 0, gaps, group, extra)
    return formulas.with_bias(result, bias)


@converts("MaxPool AveragePool")
def _pool(
    node: Node,
    x: te.Tensor,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = 1,
    pads: Any = None,
    storage_order: int = 0,
    strides: Any = None,
) -> Any:
    padding = _padding(x, auto_pad, pads, kernel_shape, strides, dilations)
    kind, ceil = (
        "max" if node.kind == "MaxPool" else "avg",
        bool(ceil_mode) and auto_pad == "NOTSET",
    )
    return formulas.pool(
        x, kind, kernel_shape, strides or 1, dilations, padding, ceil, bool(count_include_pad)
    )


@converts("GlobalAveragePool GlobalMaxPool")
def _global_pool(node: Node, x: te.Tensor) -> Any:
    return (topi.max if node.kind == "GlobalMaxPool" else formulas.mean)(x, range(2, x.ndim), True)


@converts("BatchNormalization")
def _batch_norm(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    shift: te.Tensor,
    mean: te.Tensor,
    variance: te.Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Any:
    return topi.nn.batch_norm(
        x,
        scale,
        shift,
        mean,
        variance,
        1,
        epsilon,
        training=bool(training_mode),
        momentum=1 - momentum,
    )


@converts("LayerNormalization")
def _layer_norm(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    shift: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    axes = range(axis_of(node.kind, axis, x.ndim), x.ndim)
    result, *moments = formulas.layer_norm(x, axes, scale, shift, epsilon)
    return result, *(converted(moment, "float32") for moment in moments)


@converts("InstanceNormalization")
def _instance_norm(
    node: Node, x: te.Tensor, scale: te.Tensor, shift: te.Tensor, *, epsilon: float = 1e-5
) -> Any:
    return topi.nn.instance_norm(x, scale, shift, epsilon=epsilon)


@converts("LRN")
def _lrn(
    node: Node, x: te.Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Any:
    if size % 2 == 0:
        refuse("an even size")
    return topi.nn.lrn(x, size, 1, alpha, beta, bias)


@converts("Resize")
def _resize(
    node: Node,
    x: te.Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Any:
    coordinates = coordinate_transformation_mode
    if antialias or keep_aspect_ratio_policy != "stretch" or node.opset < 11:
        refuse("antialias, keep_aspect_ratio_policy or a version before 11")
    if coordinates not in topi.image._COORDINATES:
        refuse(f"the mode {coordinates!r}")
    if mode not in ("nearest", "linear", "cubic") or nearest_mode not in topi.image._ROUNDINGS:
        refuse(f"the modes {mode!r} and {nearest_mode!r}")
    method, dtype = "nearest_neighbor" if mode == "nearest" else mode, x.dtype
    extents = node.values(sizes)
    wanted = zip(axes_of(node.kind, axes, x.ndim), extents or node.numbers(scales), strict=True)
    for axis, given in sorted(wanted, key=lambda pair: -pair[0]):
        old, size, ratio = shape_of(x)[axis], given, None
        if not extents:
            scale = formulas.meant_by(given)
            exact = te.const(old, "int64") * scale.numerator
            (size,) = get_const_tuple([exact // scale.denominator])
            if isinstance(old, int):
                size = int(np.float32(old) * np.float32(given))
            is_whole = equal_const_int(exact - size * scale.denominator, 0)
            ratio = None if is_whole else (scale.denominator, scale.numerator)
            if ratio and (
                coordinates == "align_corners"
                or (coordinates == "pytorch_half_pixel" and equal_const_int(size, 1))
            ):
                refuse(f"the mode {coordinates!r} with a scale that gives no whole size")
        if ratio or not equal_const_int(size - old, 0) or coordinates == "tf_half_pixel_for_nn":
            x = resized_along(
                x,
                axis,
                size,
                method,
                coordinates,
                nearest_mode,
                cubic_coeff_a,
                bool(exclude_outside),
                ratio,
            )
    return converted(x, dtype)
