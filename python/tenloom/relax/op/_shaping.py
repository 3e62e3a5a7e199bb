"""Operators that make tensors, or that move elements by their positions alone."""

from __future__ import annotations

import math
from typing import Any

from tenloom import error, te, tirx, topi
from tenloom.relax._sizes import plain
from tenloom.relax.op._table import (
    Scalar,
    Scalars,
    Shape,
    Tensor,
    TensorOrScalar,
    Tensors,
    as_axes,
    operator,
    require_one_dtype,
)
from tenloom.topi._shapes import (
    axes_of,
    axis_of,
    cuts_at_every,
    equal_const_int,
    get_const_int,
    get_const_tuple,
    of_shape,
    prod,
    replaced,
    shape_of,
)

__all__ = [
    "arange",
    "broadcast_to",
    "collapse_sum_like",
    "collapse_sum_to",
    "concat",
    "dynamic_strided_slice",
    "expand_dims",
    "eye",
    "eye_like",
    "flatten",
    "flip",
    "full",
    "full_like",
    "hamming_window",
    "meshgrid",
    "ones",
    "ones_like",
    "permute_dims",
    "repeat",
    "reshape",
    "shape_to_tensor",
    "size",
    "slice_scatter",
    "split",
    "squeeze",
    "stack",
    "strided_slice",
    "tile",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


@operator("full")
def full(shape: Shape, fill_value: TensorOrScalar, dtype: Any = None) -> Any:
    if isinstance(fill_value, te.Tensor) and fill_value.ndim:
        raise error.ValueError(f"expected one value to fill with, got {fill_value.ndim} axes")
    return topi.full(shape, dtype or fill_value.dtype, fill_value)


@operator("full_like", kernel_name="full")
def full_like(x: Tensor, fill_value: TensorOrScalar, dtype: Any = None) -> Any:
    return topi.full(x.shape, dtype or x.dtype, fill_value)


@operator("zeros")
def zeros(shape: Shape, dtype: Any) -> Any:
    return topi.full(shape, dtype, 0)


@operator("ones")
def ones(shape: Shape, dtype: Any) -> Any:
    return topi.full(shape, dtype, 1)


@operator("zeros_like", kernel_name="zeros")
def zeros_like(x: Tensor, dtype: Any = None) -> Any:
    return topi.full(x.shape, dtype or x.dtype, 0)


@operator("ones_like", kernel_name="ones")
def ones_like(x: Tensor, dtype: Any = None) -> Any:
    return topi.full(x.shape, dtype or x.dtype, 1)


def _diagonal(shape: Any, k: Any, dtype: Any) -> Any:
    return te.compute(shape, lambda i, j: (j.astype("int64") - i == k).astype(dtype), "eye")


@operator("eye")
def _eye(n: Scalar, m: Scalar, k: Scalar, dtype: Any) -> Any:
    return _diagonal([n, m], k, dtype)


def eye(n: Any, m: Any = None, k: Any = 0, dtype: Any = "float32") -> Any:
    return _eye(n, n if m is None else m, k, dtype)


@operator("eye_like", kernel_name="eye")
def eye_like(x: Tensor, k: Scalar = 0, dtype: Any = None) -> Any:  # type: ignore[assignment]
    return _diagonal(x.shape, k, dtype or x.dtype)


@operator("arange")
def _arange(start: Scalar, end: Scalar, step: Scalar, dtype: Any) -> Any:
    is_real = any(x.dtype._is_float for x in (start, end, step))
    dtype = dtype or ("float32" if is_real else "int64")
    return topi.arange(plain(start), plain(end), plain(step), dtype)


def arange(start: Any, end: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    """The default dtype is int64, or float32 if `start`, `end` or `step` is a float."""
    if end is None:
        start, end = 0, start
    return _arange(start, end, step, dtype)


@operator("hamming_window")
def hamming_window(
    window_size: Scalar, periodic: Scalar, alpha: Scalar, beta: Scalar, dtype: Any
) -> Any:
    period = (window_size - 1 + periodic.astype(window_size.dtype)).astype("float64")

    def element(i: Any) -> Any:
        value = alpha - beta * te.cos(i.astype("float64") * (2 * math.pi) / period)
        return te.if_then_else(window_size == 1, 1.0, value).astype(dtype)

    return te.compute([window_size], element, "hamming_window")


@operator("tril")
def tril(x: Tensor, k: Scalar = 0) -> Any:  # type: ignore[assignment]
    return topi.trilu(x, k, upper=False)


@operator("triu")
def triu(x: Tensor, k: Scalar = 0) -> Any:  # type: ignore[assignment]
    return topi.trilu(x, k, upper=True)


@operator("reshape")
def reshape(x: Tensor, shape: Shape) -> Any:
    """An extent of -1 is inferred. One of 0 copies that of the same axis, unless `x` is empty."""
    extents = shape_of(x)
    zero_copies = not equal_const_int(prod(extents), 0)
    wanted = [
        extents[d] if zero_copies and d < len(extents) and equal_const_int(n, 0) else n
        for d, n in enumerate(shape)
    ]
    if inferred := [d for d, n in enumerate(wanted) if equal_const_int(n, -1)]:
        # The simplifier does not cancel a variable, which might be zero, so equal factors of the
        # two shapes are cancelled here.
        left, divisors = list(extents), []
        for n in get_const_tuple(replaced(wanted, inferred[0])):
            if same := [d for d, m in enumerate(left) if equal_const_int(m - n, 0)]:
                left = replaced(left, same[0])
            else:
                divisors.append(n)
        if len(inferred) == 1 and not equal_const_int(prod(divisors), 0):
            wanted[inferred[0]] = prod(left) // prod(divisors)
    return topi.reshape(x, wanted)


@operator("flatten", kernel_name="reshape")
def flatten(x: Tensor) -> Any:
    return topi.reshape(x, [prod(shape_of(x))])


@operator("permute_dims", kernel_name="transpose")
def permute_dims(x: Tensor, axes: Any = None) -> Any:
    return topi.transpose(x, axes)


@operator("expand_dims", axis=as_axes)
def expand_dims(x: Tensor, axis: Any) -> Any:
    for d in sorted(axes_of("expand_dims", axis, x.ndim + len(axis))):
        x = topi.expand_dims(x, d)
    return x


@operator("squeeze", axis=as_axes)
def squeeze(x: Tensor, axis: Any = None) -> Any:
    """Keeps an axis whose extent is a constant other than 1. A symbolic one in `axis` must be 1."""
    extents = shape_of(x)
    axes = axes_of("squeeze", axis, x.ndim)
    if axis is None or all(isinstance(extents[d], int) for d in axes):
        return topi.squeeze(x, [d for d in axes if equal_const_int(extents[d], 1)])
    removed = [d for d in axes if not isinstance(extents[d], int) or extents[d] == 1]
    return topi.reshape(x, [n for d, n in enumerate(extents) if d not in removed])


@operator("broadcast_to")
def broadcast_to(x: Tensor, shape: Shape) -> Any:
    result = topi.broadcast_to(x, shape)
    return of_shape("broadcast_to", "a result", result, get_const_tuple(shape))


@operator("concat", kernel_name="concatenate")
def concat(tensors: Tensors, axis: int | None = 0) -> Any:
    require_one_dtype(*tensors)
    parts = [topi.reshape(x, [-1]) for x in tensors] if axis is None else tensors
    return topi.concatenate(parts, axis or 0)


@operator("stack")
def stack(tensors: Tensors, axis: int = 0) -> Any:
    require_one_dtype(*tensors)
    return topi.stack(tensors, axis)


@operator("split")
def split(x: Tensor, indices_or_sections: Any, axis: int = 0) -> Any:
    """The extent of a section is rounded up. A single section is a tensor, and not a tuple."""
    cuts = indices_or_sections
    if isinstance(cuts, int):
        if cuts <= 0:
            raise error.ValueError(f"expected a positive count of sections, got {cuts}")
        step = (shape_of(x)[axis_of("split", axis, x.ndim)] + cuts - 1) // cuts
        cuts = cuts_at_every(step, cuts)
    parts = topi.split(x, cuts, axis)
    return parts if len(parts) > 1 else parts[0]


@operator("repeat")
def repeat(data: Tensor, repeats: int, axis: int | None = None) -> Any:
    return topi.repeat(data, repeats, axis)


@operator("tile", repeats=as_axes)
def tile(data: Tensor, repeats: Any) -> Any:
    return topi.tile(data, repeats)


@operator("flip")
def flip(data: Tensor, axis: int) -> Any:
    return topi.flip(data, axis)


@operator("meshgrid")
def meshgrid(tensors: Tensors, indexing: str = "ij") -> Any:
    return topi.meshgrid(tensors, indexing)


@operator("strided_slice")
def strided_slice(
    x: Tensor,
    axes: Scalars,
    begin: Scalars,
    end: Scalars,
    strides: Scalars | None = None,
    assume_inbound: bool = False,
) -> Any:
    """With `assume_inbound`, a symbolic bound is not clamped, which gives a simpler shape."""
    steps = [1] * len(axes) if strides is None else list(map(get_const_int, strides))
    if len({len(axes), len(begin), len(end), len(steps)}) > 1:
        raise error.ValueError("axes, begin, end and strides must have one length")
    for axis, first, last, step in zip(axes, begin, end, steps, strict=True):
        d = axis_of("strided_slice", axis, x.ndim)
        numbers = [n.value for n in (first, last) if isinstance(n, tirx.IntImm)]
        is_symbolic = len(numbers) < 2 or not isinstance(shape_of(x)[d], int)
        if assume_inbound and is_symbolic and step > 0 and all(0 <= n < 2**31 - 1 for n in numbers):
            x = _slice_axis(x, d, first, (last - first + step - 1) // step, step)
        else:
            x = topi.strided_slice(x, [first], [last], [step], [d])
    return x


def _slice_axis(x: te.Tensor, d: int, first: Any, count: Any, step: Any) -> Any:
    """Takes `count` elements along axis `d`, from `first` on and `step` apart, with no clamping."""
    return te.compute(
        replaced(x.shape, d, count),
        lambda *i: x(*replaced(i, d, first + i[d] * step)),
        "T_strided_slice",
    )


@operator("dynamic_strided_slice")
def dynamic_strided_slice(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Any:
    for bound in (begin, end, strides):
        require_one_dtype(bound, te.const(0, "int64"))
        if bound.ndim != 1 or get_const_int(bound.shape[0]) != x.ndim:
            raise error.ValueError(f"expected {x.ndim} bounds, got the shape {bound.shape}")
    for d, extent in enumerate(x.shape):
        step, size = strides(d), extent.astype("int64")
        low = te.if_then_else(step < 0, te.const(-1, "int64"), te.const(0, "int64"))
        first, last = (
            te.max(te.min(te.if_then_else(n < 0, n + size, n), size + low), low)
            for n in (begin(d), end(d))
        )
        # A stride of zero gives a negative extent, which raises an error at run time.
        count = te.if_then_else(step == 0, -1, te.max(-((first - last) // step), 0))
        x = _slice_axis(x, d, first, te.size_from(count, "slice_size"), step)
    return x


@operator("slice_scatter")
def slice_scatter(
    input_tensor: Tensor, src: Tensor, start: Scalar, end: Scalar, step: Scalar, axis: int = 0
) -> Any:
    require_one_dtype(input_tensor, src)
    return topi.slice_scatter(input_tensor, src, start, end, step, axis)[0]


@operator("collapse_sum_to", kernel_name="collapse_sum")
def collapse_sum_to(data: Tensor, shape: Shape) -> Any:
    return topi.collapse_sum(data, shape)


@operator("collapse_sum_like", kernel_name="collapse_sum")
def collapse_sum_like(data: Tensor, collapse_target: Tensor) -> Any:
    return topi.collapse_sum(data, collapse_target.shape)


@operator("shape_to_tensor")
def shape_to_tensor(expr: Shape) -> Any:
    def element(i: Any) -> Any:
        value = te.const(0, "int64")
        for d, extent in enumerate(expr):
            value = te.if_then_else(i == d, extent, value)
        return value

    return te.compute([len(expr)], element, "shape_to_tensor")


@operator("size")
def size(expr: Tensor) -> Any:
    return topi.ndarray_size(expr, "int64")
