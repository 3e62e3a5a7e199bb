"""ONNX's products, convolutions and pools."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom._models.formulas import converted
from tenloom._models.onnx.node import Node, converts
from tenloom._models.onnx.sampling import positions_of_maxima
from tenloom.topi._layout import dilated_extents
from tenloom.topi._products import matrix_product
from tenloom.topi._shapes import (
    Extent,
    get_const_tuple,
    larger,
    shape_of,
)
from tenloom.topi.broadcast import elementwise

AutoPad = Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@converts("MatMul")
def _matmul(node: Node, a: te.Tensor, b: te.Tensor) -> Any:
    return matrix_product(*node.broadcast_batches(a, b))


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
        topi.transpose(x, [*range(x.ndim - 2), -1, -2]) if is_transposed and x.ndim > 1 else x
        for x, is_transposed in ((a, transA), (b, transB))
    )
    if a.dtype._is_float:
        return formulas.scaled_sum(matrix_product(left, right), alpha, c, beta)
    # With integer factors, the arithmetic stays exact in integers. With others it is in float64, so
    # that they scale sums that have not wrapped.
    is_whole = float(alpha).is_integer() and float(beta).is_integer()
    wide = "int64" if is_whole else "float64"
    product = matrix_product(*(x if is_whole else converted(x, wide) for x in (left, right)))
    total = topi.multiply(converted(product, wide), te.const(alpha, wide))
    if c is not None:
        total = topi.add(total, topi.multiply(converted(c, wide), te.const(beta, wide)))
    return converted(total, a.dtype)


@converts("Einsum")
def _einsum(node: Node, *operands: te.Tensor, equation: str) -> Any:
    return topi.einsum(equation, *operands)


def _split_padding(totals: Sequence[Extent], is_more_after: bool) -> list[Extent]:
    """Splits each axis's total padding into halves, and gives all the befores, then the afters."""
    less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
    return less + more if is_more_after else more + less


def _is_automatic(auto_pad: str) -> bool:
    return auto_pad not in ("", "NOTSET")


def _check_agree(auto_pad: str, pads: Any, automatic: Sequence[Extent]) -> None:
    """Checks `pads` against `auto_pad`.

    The standard forbids giving both, but exporters write zeros, or the amounts that `auto_pad`
    implies.
    """
    if any(pads or ()) and get_const_tuple(pads) != get_const_tuple(automatic):
        raise error.ValueError(f"pads={pads} contradicts auto_pad={auto_pad!r}")


def _padding(
    x: te.Tensor, auto_pad: str, pads: Any, window: Any, strides: Any, dilations: Any
) -> Any:
    count = len(window)
    if not _is_automatic(auto_pad):
        return _explicit(pads, count)
    sides = zip(
        shape_of(x)[2:],
        dilated_extents("pad", window, dilations),
        strides or [1] * count,
        strict=True,
    )
    totals = [larger((n - 1) // step * step + span - n, 0) for n, span, step in sides]
    padding = _split_padding(
        [0] * count if auto_pad == "VALID" else totals, auto_pad == "SAME_UPPER"
    )
    _check_agree(auto_pad, pads, padding)
    return padding


def _explicit(pads: Any, count: int) -> Any:
    if pads and len(pads) != 2 * count:
        raise error.ValueError(f"expected {2 * count} pads, got {pads}")
    return pads or [0] * (2 * count)


def _window_of(w: te.Tensor, kernel_shape: Any) -> Sequence[Extent]:
    window = shape_of(w)[2:]
    if kernel_shape and all(isinstance(n, int) for n in window) and tuple(kernel_shape) != window:
        raise error.ValueError(f"kernel_shape={kernel_shape} contradicts the weights' {window}")
    return window


def _require_nonempty(node: Node, result: te.Tensor) -> te.Tensor:
    for extent in shape_of(result)[2:]:
        node.require_positive(extent, "has a window that is larger than its input")
    return result


@converts("Conv")
def conv(
    node: Node,
    x: te.Tensor,
    w: te.Tensor,
    bias: Any = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = 1,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    padding = _padding(x, auto_pad, pads, _window_of(w, kernel_shape), strides, dilations or 1)
    result = formulas.convolution(x, w, strides or 1, padding, dilations or 1, group)
    channels = shape_of(x)[1]
    node.require_zero(channels % group, f"cannot make {group} groups of {channels} channels")
    return formulas.with_bias(_require_nonempty(node, result), bias)


@converts("ConvTranspose")
def _conv_transpose(
    node: Node,
    x: te.Tensor,
    w: te.Tensor,
    bias: Any = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    extents, window = shape_of(x)[2:], _window_of(w, kernel_shape)
    strides, dilations = (given or [1] * len(extents) for given in (strides, dilations))
    extra = output_padding or [0] * len(extents)
    padding = _explicit(None if _is_automatic(auto_pad) else pads, len(extents))
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape or [n * step for n, step in zip(extents, strides, strict=True)]
        sides = zip(
            extents,
            strides,
            dilated_extents(node.kind, window, dilations),
            extra,
            wanted[-len(extents) :],
            strict=True,
        )
        totals = get_const_tuple(
            (n - 1) * step + span + more - size for n, step, span, more, size in sides
        )
        padding = _split_padding([larger(n, 0) for n in totals], auto_pad == "SAME_UPPER")
        extra = [more + larger(-n, 0) for more, n in zip(extra, totals, strict=True)]
    if _is_automatic(auto_pad) and not output_shape:
        _check_agree(auto_pad, pads, padding)
    result = formulas.transposed_convolution(x, w, strides, padding, dilations, group, extra)
    return formulas.with_bias(result, bias)


@converts("MaxPool AveragePool LpPool")
def pool(
    node: Node,
    x: te.Tensor,
    *,
    kernel_shape: Any,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = 1,
    pads: Any = None,
    p: float = 2,
    storage_order: int = 0,
    strides: Any = None,
) -> Any:
    padding = _padding(x, auto_pad, pads, kernel_shape, strides, dilations)
    kind = "max" if node.kind == "MaxPool" else "avg"
    ceil = bool(ceil_mode) and not _is_automatic(auto_pad)
    window = kernel_shape, strides or 1, dilations, padding, ceil
    if node.kind == "LpPool":
        return _require_nonempty(
            node, _norm(x, p, lambda powers: formulas.pool(powers, "sum", *window))
        )
    result = _require_nonempty(node, formulas.pool(x, kind, *window, bool(count_include_pad)))
    if node.output_count == 1:
        return result
    dilations_by_axis = None if dilations == 1 else dilations
    return result, positions_of_maxima(
        x, result, kernel_shape, strides, padding, dilations_by_axis, bool(storage_order)
    )


def _norm(x: te.Tensor, p: float, total: Callable[[te.Tensor], te.Tensor]) -> Any:
    powers = elementwise("power", lambda v: formulas.power(te.abs(v), p), x)
    return elementwise(
        "root", lambda v: te.sqrt(v) if p == 2 else formulas.power(v, 1 / p), total(powers)
    )


@converts("GlobalLpPool")
def _global_norm(node: Node, x: te.Tensor, *, p: float = 2) -> Any:
    return _norm(x, p, lambda powers: topi.sum(powers, range(2, x.ndim), True))


@converts("GlobalAveragePool GlobalMaxPool")
def _global_pool(node: Node, x: te.Tensor) -> Any:
    return (topi.max if node.kind == "GlobalMaxPool" else formulas.mean)(x, range(2, x.ndim), True)
