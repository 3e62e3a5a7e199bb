"""Operators that more than one importer needs, and that `topi` does not have in this form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tenloom import te, topi
from tenloom._models.converters import refuse
from tenloom.runtime import DataType
from tenloom.topi._shapes import Extent, axes_of, larger, prod, shape_of, smaller
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._activation import along_axis, in_floats
from tenloom.topi.nn._norms import inverse_deviation, moments, normalised

_MAX_MULTIPLIED_POWER = 8
_ROUNDING = "rounding"


def converted(x: te.Tensor, dtype: Any) -> Any:
    return x if x.dtype == dtype else topi.cast(x, dtype)


def working_dtype(dtype: DataType) -> DataType:
    """The dtype to compute in.

    Operators on 16-bit floats compute in float32, and round only their result.
    """
    return DataType("float32") if dtype._is_float and dtype.bits < 32 else dtype


def rounded(x: te.Tensor, dtype: Any) -> Any:
    """Converts an operator's result to its declared dtype.

    A rounding to 16 bits is tagged, so that `widened` can skip it where more arithmetic follows. A
    cast that the model itself asks for is never skipped.
    """
    if x.dtype == dtype or x.dtype != working_dtype(DataType(dtype)):
        return converted(x, dtype)
    return te.compute(x.shape, lambda *i: x(*i).astype(dtype), x.op.name, _ROUNDING)


def widened(x: te.Tensor) -> Any:
    """Converts an operand to its working dtype, taking the value from before `rounded` if it can.

    Comparisons and casts do not use this, so that they agree with the values that the model
    outputs.
    """
    if getattr(x.op, "tag", "") == _ROUNDING:
        return x.op.input_tensors[0]
    return converted(x, working_dtype(x.dtype))


def _power_by_squaring(base: Any, count: int) -> Any:
    if count < 2:
        return base if count else te.const(1, base.dtype)
    even = _power_by_squaring(base * base, count // 2)
    return even * base if count % 2 else even


def power(base: Any, exponent: Any) -> Any:
    """Raises one element to the power of another, in the base's dtype.

    The exponent may be a Python number.
    """
    if isinstance(exponent, int) and not base.dtype._is_float:
        if exponent < 0:
            return power(base, te.const(exponent, "int64"))
        return _power_by_squaring(base, exponent)
    if isinstance(exponent, int | float):
        if exponent in range(_MAX_MULTIPLIED_POWER + 1):
            return _power_by_squaring(base, int(exponent))
        if base.dtype._is_float and exponent in (-1, -2):
            return 1 / power(base, -exponent)
    elif not (base.dtype._is_float or exponent.dtype._is_float):
        # Exponentiation by squaring, unrolled over 7 bits. Beyond an exponent of 64, every base but
        # 0, 1 and -1 overflows, so the exponent is clamped there and keeps only its parity.
        bits = te.min(te.abs(exponent), 64 + exponent % 2)
        result, square = te.const(1, base.dtype), base
        for place in range(7):
            result = te.if_then_else(bits >> place & 1 == 1, result * square, result)
            square = square * square
        return te.if_then_else(te.all(exponent < 0, te.abs(base) != 1), 0 * base, result)
    wide = "float32" if base.dtype._is_float and base.dtype.bits <= 32 else "float64"
    return te.power(base.astype(wide), te.const(exponent, wide)).astype(base.dtype)


def gelu(x: te.Tensor, approximate: str = "none") -> Any:
    if approximate == "none":
        return topi.nn.gelu(x)
    # The tanh approximation, rewritten with (1 + tanh(u)) / 2 = sigmoid(2 * u).
    steepness = math.sqrt(8 / math.pi)
    return in_floats(
        "gelu", lambda v: v * te.sigmoid(v * (v * v * (0.044715 * steepness) + steepness)), x
    )


def mean(x: te.Tensor, axes: Any, keepdims: bool) -> Any:
    """The mean, which for integers is an integer, truncated toward zero."""
    if x.dtype._is_float:
        return topi.mean(x, axes, keepdims)
    count = prod(te.const(shape_of(x)[d], "int64") for d in axes_of("mean", axes, x.ndim))
    total = topi.sum(converted(x, "int64"), axes, keepdims)
    return elementwise("mean", lambda v: te.div(v, count).astype(x.dtype), total)


def layer_norm(x: te.Tensor, axes: Any, scale: Any, shift: Any, epsilon: float) -> tuple[Any, ...]:
    """Gives the normalised tensor, the mean, and the reciprocal of the standard deviation.

    The scale and the shift broadcast, or are None.
    """
    centre, variance = moments(x, axes_of("layer_norm", axes, x.ndim))
    factor = inverse_deviation(variance, epsilon)
    gamma, beta = 1 if scale is None else scale, 0 if shift is None else shift
    return normalised("layer_norm", x, centre, factor, gamma, beta), centre, factor


def _spatial(kind: str, x: te.Tensor) -> tuple[int, str]:
    """Gives the number of spatial axes, and the layout's name, such as "NCHW"."""
    count = x.ndim - 2
    if not 1 <= count <= 3:
        refuse(f"{kind} of {count} dimensions")
    return count, "NC" + "DHW"[-count:]


def is_inside(point: Sequence[Any], extents: Sequence[Any]) -> Any:
    """The predicate that each subscript of `point` is in bounds."""
    return te.all(*(te.all(k >= 0, k < n) for k, n in zip(point, extents, strict=True)))


def with_bias(x: te.Tensor, bias: te.Tensor | None) -> Any:
    return x if bias is None else topi.add(x, along_axis(bias, 1, x.ndim))


def convolution(
    x: te.Tensor,
    w: te.Tensor,
    strides: Any,
    pads: Any,
    dilations: Any,
    groups: int,
    dtype: Any = None,
) -> Any:
    layout = _spatial("a convolution", x)[1]
    return topi.nn.conv(x, w, strides, pads, dilations, groups, layout, out_dtype=dtype)


def transposed_convolution(
    x: te.Tensor,
    w: te.Tensor,
    strides: Any,
    pads: Any,
    dilations: Sequence[int],
    groups: int,
    output_padding: Any,
    dtype: Any = None,
) -> Any:
    count, layout = _spatial("a convolution", x)
    function = getattr(topi.nn, f"conv{count}d_transpose_{layout.lower()}")
    return function(x, w, strides, pads, dtype, output_padding, groups, dilations)


def pool(
    x: te.Tensor,
    kind: str,
    window: Any,
    strides: Any,
    dilations: Any,
    pads: Any,
    ceil: bool,
    counts_pads: bool = True,
) -> Any:
    """`kind` is "max", "avg" or "sum". A sum is the average's first stage, before it divides."""
    count, layout = _spatial("pooling", x)
    function = getattr(topi.nn, f"pool{count}d")
    pooled = function(
        x,
        window,
        strides,
        dilations,
        pads,
        kind.replace("sum", "avg"),
        bool(ceil),
        layout,
        bool(counts_pads),
    )
    return pooled.op.input_tensors[0] if kind == "sum" else pooled


def padded(
    x: te.Tensor, before: Sequence[Extent], after: Sequence[Extent], mode: str, value: Any = 0
) -> Any:
    """Crops by the negative amounts first, and then pads what is left by the positive ones."""
    if mode == "constant":
        return extended(x, before, after, mode, value)
    cropped = topi.nn.pad(x, [smaller(n, 0) for n in before], [smaller(n, 0) for n in after])
    return extended(
        cropped, [larger(n, 0) for n in before], [larger(n, 0) for n in after], mode, value
    )


def extended(
    x: te.Tensor, before: Sequence[Extent], after: Sequence[Extent], mode: str, value: Any = 0
) -> Any:
    """Pads or crops, as a window onto the infinite extension of the whole tensor.

    Unlike in `padded`, cropped elements can reappear in the padding. The mode is "constant",
    "reflect", "edge" or "wrap".
    """
    if mode == "constant":
        return topi.nn.pad(x, before, after, value)
    pads = {
        "edge": topi.nn.replicate_pad,
        "wrap": topi.nn.circular_pad,
        "reflect": topi.nn.reflect_pad,
    }
    return (pads.get(mode) or refuse(f"the mode {mode!r}"))(x, before, after, "pad")


def scaled_sum(a: te.Tensor, alpha: Any, b: Any, beta: Any) -> Any:
    """Computes `alpha * a + beta * b`. `b` is not read if it is None or `beta` is zero."""

    def scaled(value: Any, factor: Any) -> Any:
        term = value.astype(a.dtype)
        is_one = isinstance(factor, int | float) and factor == 1
        return term if is_one else (term * factor).astype(a.dtype)

    if b is None or beta == 0:
        return a if alpha == 1 else elementwise("scale", lambda x: scaled(x, alpha), a)
    return elementwise("add", lambda x, y: scaled(x, alpha) + scaled(y, beta), a, b)


def simple_fraction(scale: float) -> Fraction:
    """The simple fraction, such as 7/10, that rounds to this float32, or else its exact value."""
    simple = Fraction(scale).limit_denominator(1000)
    return simple if np.float32(simple) == np.float32(scale) else Fraction(float(np.float32(scale)))


def mish(x: Any) -> Any:
    """Computes x * tanh(log(1 + exp(x))) for one element.

    The tanh and the log cancel to a rational function of exp(x).
    """
    exp = te.exp(te.min(x, te.const(20, x.dtype)))
    numerator = exp * (exp + 2)
    return x * (numerator / (numerator + 2))
