"""Elementwise operators. They broadcast as NumPy's do, but never promote dtypes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import te, topi
from tenloom._models import formulas
from tenloom.relax.op._table import (
    Builder,
    Scalar,
    Tensor,
    TensorOrScalar,
    operator,
    require_floats,
    require_one_dtype,
)
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._activation import along_axis

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "dequantize",
    "divide",
    "equal",
    "erf",
    "ewise_fma",
    "exp",
    "floor",
    "floor_divide",
    "floor_mod",
    "greater",
    "greater_equal",
    "hint_on_device",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log_add_exp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "masked_fill",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "not_equal",
    "power",
    "quantize",
    "right_shift",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "stop_lift_params",
    "subtract",
    "tan",
    "tanh",
    "to_vdevice",
    "trunc",
    "where",
    "wrap_param",
]


def _unary(name: str, function: Callable[[te.Tensor], Any] | None = None) -> Builder:
    def formula(x: Tensor) -> Any:
        return (function or getattr(topi, name))(x)

    return operator(name)(formula)


def _of_floats(name: str) -> Builder:
    return _unary(name, lambda x: getattr(topi, name)(require_floats(x)))


def _rounding(name: str) -> Builder:
    """Registers a rounding operator, which is the identity on integers."""
    return _unary(name, lambda x: getattr(topi, name if x.dtype._is_float else "identity")(x))


def _binary(name: str, function: Callable[[Any, Any], Any] | None = None) -> Builder:
    def formula(x1: TensorOrScalar, x2: TensorOrScalar) -> Any:
        require_one_dtype(x1, x2)
        return (function or getattr(topi, name))(x1, x2)

    return operator(name, broadcasts=True)(formula)


def _logical(name: str) -> Builder:
    return _binary(name, lambda a, b: getattr(topi, name)(*(topi.cast(x, "bool") for x in (a, b))))


acos, acosh, asin, asinh = map(_of_floats, ["acos", "acosh", "asin", "asinh"])
atan, atanh, cos, cosh, erf = map(_of_floats, ["atan", "atanh", "cos", "cosh", "erf"])
exp, log, rsqrt, sigmoid, sin = map(_of_floats, ["exp", "log", "rsqrt", "sigmoid", "sin"])
sinh, sqrt, tan, tanh = map(_of_floats, ["sinh", "sqrt", "tan", "tanh"])
ceil, floor, round, trunc = map(_rounding, ["ceil", "floor", "round", "trunc"])
abs, negative, sign, bitwise_not = map(_unary, ["abs", "negative", "sign", "bitwise_not"])
isfinite, isinf, isnan = map(_unary, ["isfinite", "isinf", "isnan"])
logical_not = _unary("logical_not", lambda x: topi.logical_not(topi.cast(x, "bool")))
square = _unary("square", lambda x: topi.multiply(x, x))

add, subtract, multiply, divide = map(_binary, ["add", "subtract", "multiply", "divide"])
mod, floor_divide, floor_mod = map(_binary, ["mod", "floor_divide", "floor_mod"])
maximum, minimum, atan2, log_add_exp = map(_binary, ["maximum", "minimum", "atan2", "log_add_exp"])
equal, not_equal, less, less_equal = map(_binary, ["equal", "not_equal", "less", "less_equal"])
greater, greater_equal = map(_binary, ["greater", "greater_equal"])
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ["bitwise_and", "bitwise_or", "bitwise_xor"])
left_shift, right_shift = map(_binary, ["left_shift", "right_shift"])
logical_and, logical_or, logical_xor = map(_logical, ["logical_and", "logical_or", "logical_xor"])
power = _binary("power", lambda a, b: elementwise("power", formulas.power, a, b))


@operator("clip")
def clip(x: Tensor, min: Scalar, max: Scalar) -> Any:
    return topi.clip(x, min, max)


@operator("astype", kernel_name="cast")
def astype(x: Tensor, dtype: Any) -> Any:
    return topi.cast(x, dtype)


@operator("wrap_param", kernel_name="cast")
def wrap_param(data: Tensor, dtype: Any = "float32") -> Any:
    return topi.cast(data, dtype)


@operator("where", broadcasts=True)
def where(condition: Tensor, x1: Tensor, x2: Tensor) -> Any:
    require_one_dtype(condition, te.const(True))
    require_one_dtype(x1, x2)
    return topi.where(condition, x1, x2)


@operator("ewise_fma", broadcasts=True)
def ewise_fma(x1: Tensor, x2: Tensor, x3: Tensor) -> Any:
    require_one_dtype(x1, x2, x3)
    return elementwise("ewise_fma", lambda a, b, c: a * b + c, x1, x2, x3)


@operator("masked_fill", broadcasts=True)
def masked_fill(x: Tensor, mask: Tensor, value: TensorOrScalar) -> Any:
    return topi.where(mask, value.astype(x.dtype), x)


def _per_axis(values: te.Tensor, axis: int, data: te.Tensor) -> Any:
    """Reshapes per-channel quantization parameters to broadcast along `axis` of `data`."""
    return along_axis(values, axis, data.ndim) if values.ndim else values


@operator("quantize")
def quantize(
    data: Tensor, scale: Tensor, zero_point: Tensor, axis: int = -1, out_dtype: Any = "int8"
) -> Any:
    def element(x: Any, step: Any, zero: Any) -> Any:
        level = te.round(x / step.astype(x.dtype)) + zero.astype(x.dtype)
        low, high = (end(out_dtype).astype(x.dtype) for end in (te.min_value, te.max_value))
        return te.max(te.min(level, high), low).astype(out_dtype)

    factors = (_per_axis(x, axis, data) for x in (scale, zero_point))
    return elementwise("quantize", element, require_floats(data), *factors)


@operator("dequantize")
def dequantize(
    data: Tensor, scale: Tensor, zero_point: Tensor, axis: int = -1, out_dtype: Any = "float32"
) -> Any:
    def element(q: Any, step: Any, zero: Any) -> Any:
        level = (q.astype("int32") - zero.astype("int32")).astype("float32")
        return (level * step.astype("float32")).astype(out_dtype)

    factors = (_per_axis(x, axis, data) for x in (scale, zero_point))
    return elementwise("dequantize", element, data, *factors)


@operator("to_vdevice")
def to_vdevice(data: Tensor, dst_vdevice: Any) -> Any:
    """The identity, since a program runs on one device."""
    return topi.identity(data)


@operator("hint_on_device")
def hint_on_device(data: Tensor, dst_vdevice: Any, memory_scope: str = "global") -> Any:
    """The identity, since a program runs on one device."""
    return topi.identity(data)


@operator("stop_lift_params")
def stop_lift_params(x: Tensor) -> Any:
    """The identity. LiftTransformParams lifts neither this call nor what depends on it."""
    return topi.identity(x)
