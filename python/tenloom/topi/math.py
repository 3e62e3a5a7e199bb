"""Elementwise operators of one tensor, and tensors of one value."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import te
from tenloom.tirx._operands import jit_rules
from tenloom.topi._shapes import Extent, shape_of
from tenloom.topi.broadcast import elementwise

__all__ = [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "bitwise_not",
    "cast",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "elemwise_sum",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "fast_erf",
    "fast_exp",
    "fast_tanh",
    "floor",
    "full",
    "full_like",
    "identity",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "log2",
    "log10",
    "logical_not",
    "negative",
    "reinterpret",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
]


def _of_one(name: str, formula: Callable[[Any], Any] | None = None) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        return elementwise(name, formula or getattr(te, name), x)

    function.__name__ = function.__qualname__ = name
    return function


def _sign(x: Any) -> Any:
    one = te.const(1, x.dtype)
    return te.if_then_else(x > 0, one, te.if_then_else(x < 0, -one, x))


abs, ceil, floor, round, trunc = map(_of_one, ["abs", "ceil", "floor", "round", "trunc"])
exp, log, log2, log10, sqrt, rsqrt = map(_of_one, ["exp", "log", "log2", "log10", "sqrt", "rsqrt"])
exp2, expm1, log1p = map(_of_one, ["exp2", "expm1", "log1p"])
sin, cos, tan, asin, acos, atan = map(_of_one, ["sin", "cos", "tan", "asin", "acos", "atan"])
sinh, cosh, tanh, asinh, acosh, atanh = map(
    _of_one, ["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
)
erf, sigmoid, bitwise_not = map(_of_one, ["erf", "sigmoid", "bitwise_not"])
isnan, isinf, isfinite = map(_of_one, ["isnan", "isinf", "isfinite"])
fast_exp, fast_tanh, fast_erf = exp, tanh, erf
identity = _of_one("identity", operator.pos)
negative = _of_one("negative", operator.neg)
logical_not = _of_one("logical_not", lambda x: ~x.astype("bool"))
sign = _of_one("sign", _sign)


def cast(x: Any, dtype: Any, span: Any = None) -> Any:
    return elementwise("cast", lambda value: value.astype(dtype), x)


def reinterpret(x: Any, dtype: Any) -> Any:
    return elementwise("reinterpret", lambda value: te.reinterpret(dtype, value), x)


def _clipped(value: Any, low: Any, high: Any) -> Any:
    if not value.dtype._is_float:
        return te.max(te.min(value, high), low)
    # The gradient at a bound must be 0, whereas `max` and `min` would split it between their
    # operands. A NaN bound propagates.
    capped = te.if_then_else(value >= high, high, te.if_then_else(te.isnan(high), high, value))
    return te.if_then_else(capped <= low, low, te.if_then_else(te.isnan(low), low, capped))


def clip(x: te.Tensor, a_min: Any, a_max: Any) -> Any:
    bounds = [b if jit_rules.get() else te.const(b, x.dtype) for b in (a_min, a_max)]
    return elementwise("clip", _clipped, x, *bounds)


def elemwise_sum(xs: Sequence[te.Tensor]) -> Any:
    return elementwise("elemwise_sum", lambda *values: functools.reduce(operator.add, values), *xs)


def full(shape: Sequence[Extent], dtype: Any, fill_value: Any) -> Any:
    return te.compute(shape, lambda *_: te.const(fill_value, dtype), "T_full", "elemwise")


def full_like(x: te.Tensor, fill_value: Any) -> Any:
    return full(shape_of(x), x.dtype, fill_value)
