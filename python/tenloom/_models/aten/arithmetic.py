"""ATen's elementwise operators and reductions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.aten.call import Call, converts, dtype_of
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted, widened, working_dtype
from tenloom.runtime import DataType
from tenloom.topi._shapes import as_float, axes_of, larger, position_dtype, prod, shape_of, smaller
from tenloom.topi.broadcast import elementwise

_SAME_NAMES = """abs acos acosh asin asinh atan atan2 atanh bitwise_not ceil cos cosh erf exp
    expm1 floor log log10 log1p log2 rsqrt sigmoid sin sinh sqrt tan tanh trunc"""
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(te, name) for name in _SAME_NAMES.split()},
    "maximum": te.max,
    "minimum": te.min,
    "mish": formulas.mish,
    "neg": operator.neg,
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: te.max(x, te.const(0, x.dtype)),
    "round": lambda x: te.nearbyint(x) if x.dtype._is_float else x,
    "sign": lambda x: (x > 0).astype("int8") - (x < 0).astype("int8"),
    "silu": lambda x: x * te.sigmoid(x),
}
_BINARY: dict[str, Callable[..., Any]] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "mul": lambda a, b: a & b if a.dtype == "bool" else a * b,
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "logical_and": operator.and_,
    "logical_not": operator.invert,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
}
# Keyed by the `rounding_mode` of `div`.
_DIVISIONS: dict[str | None, Callable[..., Any]] = {
    None: operator.truediv,
    "floor": operator.floordiv,
    "trunc": topi.trunc_divide,
}


def _both_overloads(names: Any) -> str:
    return " ".join(f"{name}.Tensor {name}.Scalar" for name in names)


@converts(" ".join([*_ELEMENTWISE, *_LOGIC, _both_overloads(_BINARY)]))
def _map(call: Call, *operands: Any) -> Any:
    return call.map((_ELEMENTWISE | _BINARY | _LOGIC)[call.kind], *operands)


@converts(_both_overloads(["eq", "ge", "gt", "le", "lt", "ne"]))
def _compare(call: Call, a: Any, b: Any) -> Any:
    common = dtype_of(
        torch.result_type(*(1 if isinstance(x, torch.SymInt) else x for x in call.examples))
    )
    compare = getattr(operator, call.kind)
    return call.map(lambda x, y: compare(x.astype(common), y.astype(common)), a, b, dtype=common)


@converts("isnan isinf")
def _classify(call: Call, x: te.Tensor) -> Any:
    return getattr(topi, call.kind)(x)


@converts(_both_overloads(["add", "sub"]))
def _add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Any:
    combine = operator.or_ if call.dtype == "bool" else getattr(operator, call.kind)
    if isinstance(alpha, int | float) and alpha == 1:
        return call.map(combine, a, b)
    return call.map(lambda x, y, factor: combine(x, y * factor), a, b, alpha)


@converts("prims.fma")
def _multiply_add(call: Call, a: Any, b: Any, c: Any) -> Any:
    return call.map(lambda x, y, z: x * y + z, a, b, c)


def _check_divisor(call: Call, divisor: Any) -> None:
    # PyTorch raises an error on integer division by zero, which a formula would not reproduce.
    if not call.dtype._is_float and (isinstance(divisor, te.Tensor) or divisor == 0):
        refuse("integers that may be zero as the divisor")


@converts("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def _divide(call: Call, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    _check_divisor(call, b)
    if rounding_mode == "floor" and call.dtype._is_float:
        refuse("floats, rounded down")
    return call.map(_DIVISIONS[rounding_mode], a, b)


@converts(_both_overloads(["fmod", "remainder"]))
def _remainder(call: Call, a: Any, b: Any) -> Any:
    _check_divisor(call, b)
    return call.map(topi.trunc_mod if call.kind == "fmod" else topi.floor_mod, a, b)


@converts("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def _pow(call: Call, base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int | float):
        root = {0.5: te.sqrt, -0.5: te.rsqrt}.get(exponent)
        return call.map(root or (lambda x: formulas.power(x, exponent)), base)
    return call.map(formulas.power, base, exponent) if call.dtype._is_float else refuse("integers")


def _saturated(bound: Any, dtype: DataType) -> Any:
    """Clamps a scalar bound to the range of an integer dtype, so that casting it cannot wrap."""
    if bound is None or isinstance(bound, te.Tensor) or not dtype._is_integer:
        return bound
    limits = np.iinfo(str(dtype))
    if isinstance(bound, float):
        return int(min(max(bound, limits.min), limits.max))
    return larger(smaller(bound, min(limits.max, 2**63 - 1)), limits.min)


@converts("clamp clamp.Tensor hardtanh")
def _clamp(call: Call, x: te.Tensor, min: Any = None, max: Any = None) -> Any:
    if call.kind == "hardtanh":
        min, max = -1 if min is None else min, 1 if max is None else max
    min, max = (_saturated(bound, call.dtype) for bound in (min, max))
    result = x if min is None else call.map(te.max, x, min)
    return result if max is None else call.map(te.min, result, max)


@converts("where.self")
def _where(call: Call, condition: te.Tensor, a: te.Tensor, b: te.Tensor) -> Any:
    return topi.where(condition, converted(a, call.dtype), converted(b, call.dtype))


@converts("leaky_relu")
def _leaky_relu(call: Call, x: te.Tensor, negative_slope: float = 0.01) -> Any:
    return call.map(lambda v, slope: te.if_then_else(v > 0, v, v * slope), x, negative_slope)


@converts("elu")
def _elu(
    call: Call, x: te.Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> Any:
    return call.map(
        lambda v: te.if_then_else(v > 0, v, te.expm1(v * input_scale) * alpha) * scale, x
    )


@converts("gelu")
def _gelu(call: Call, x: te.Tensor, approximate: str = "none") -> Any:
    return formulas.gelu(x, approximate)


def _axes(x: te.Tensor, dim: Any) -> list[int]:
    return axes_of("reduce", None if x.ndim == 0 or dim in (None, []) else dim, x.ndim)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "all": topi.all,
    "amax": topi.max,
    "amin": topi.min,
    "any": topi.any,
    "max": topi.max,
    "mean": formulas.mean,
    "min": topi.min,
    "prod": topi.prod,
    "sum": topi.sum,
}


@converts(
    "all all.dim amax amin any any.dim max mean mean.dim min prod prod.dim_int sum sum.dim_IntList"
)
def _reduce(
    call: Call, x: te.Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    terms = widened(converted(x, call.dtype))
    return _REDUCTIONS[call.kind](terms, _axes(x, dim), keepdim)


@converts("argmax argmin")
def _position(call: Call, x: te.Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    axes = _axes(x, dim)
    count = prod(shape_of(x)[d] for d in axes)
    extreme = call.kind.removeprefix("arg")  # `max.dim` and `min.dim` come here too.
    return getattr(topi, f"arg{extreme}")(x, axes, keepdim, dtype=position_dtype(count))


@converts("max.dim min.dim")
def _extreme_and_position(call: Call, x: te.Tensor, dim: int, keepdim: bool = False) -> Any:
    return getattr(topi, call.kind)(x, _axes(x, dim), keepdim), _position(call, x, dim, keepdim)


@converts("var.correction")
def _variance(
    call: Call, x: te.Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    axes, wide = _axes(x, dim), converted(x, as_float(x))
    squares = elementwise(
        "square", lambda v, m: (v - m) * (v - m), wide, formulas.mean(wide, axes, True)
    )
    count = te.const(prod(te.const(shape_of(x)[d], "int64") for d in axes), wide.dtype)
    degrees_of_freedom = te.max(count - (1 if correction is None else correction), 0)
    return topi.divide(topi.sum(squares, axes, keepdim), degrees_of_freedom)


@converts("var_mean.correction")
def _variance_and_mean(
    call: Call, x: te.Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    return _variance(call, x, dim, correction, keepdim), formulas.mean(x, _axes(x, dim), keepdim)


@converts("cumsum")
def _cumsum(call: Call, x: te.Tensor, dim: int, dtype: Any = None) -> Any:
    return topi.cumsum(converted(x, call.dtype), dim, working_dtype(call.dtype))


@converts("_softmax _log_softmax")
def _softmax(call: Call, x: te.Tensor, dim: int, half_to_float: bool) -> Any:
    return getattr(topi.nn, call.kind.lstrip("_"))(converted(x, call.dtype), dim)
