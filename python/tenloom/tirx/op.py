"""The scalar functions. A floating-point function converts an integer argument to float32."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tenloom import _core, error
from tenloom.runtime import DataType
from tenloom.tirx._operands import (
    ExprLike,
    Operand,
    PrimExpr,
    as_expr,
    as_exprs,
    binary,
    call,
    choose,
    const,
    const_like,
    on_tensors_too,
)
from tenloom.tirx.expr import Cast, Select

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "any",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "cast",
    "ceil",
    "ceildiv",
    "clz",
    "copysign",
    "cos",
    "cosh",
    "div",
    "erf",
    "exp",
    "exp2",
    "exp10",
    "expm1",
    "floor",
    "floordiv",
    "floormod",
    "fmod",
    "hypot",
    "if_then_else",
    "indexdiv",
    "indexmod",
    "infinity",
    "isfinite",
    "isinf",
    "isnan",
    "ldexp",
    "likely",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "max_value",
    "min_value",
    "multiply",
    "nearbyint",
    "nextafter",
    "popcount",
    "pow",
    "power",
    "reinterpret",
    "round",
    "rsqrt",
    "shift_left",
    "shift_right",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "truncdiv",
    "truncmod",
]


def _unary(name: str) -> Callable[[ExprLike], PrimExpr]:
    def function(x: ExprLike) -> PrimExpr:
        return call(name, x)

    function.__name__ = function.__qualname__ = name
    return function


def _of_two(name: str, build: Callable[..., PrimExpr]) -> Callable[[ExprLike, ExprLike], PrimExpr]:
    def function(a: ExprLike, b: ExprLike) -> PrimExpr:
        return build(name, a, b)

    function.__name__ = function.__qualname__ = name.lower()
    return function


exp = _unary("exp")
exp2 = _unary("exp2")
exp10 = _unary("exp10")
expm1 = _unary("expm1")
log = _unary("log")
log2 = _unary("log2")
log10 = _unary("log10")
log1p = _unary("log1p")
sqrt = _unary("sqrt")
rsqrt = _unary("rsqrt")
sigmoid = _unary("sigmoid")
erf = _unary("erf")
sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
asin = _unary("asin")
acos = _unary("acos")
atan = _unary("atan")
sinh = _unary("sinh")
cosh = _unary("cosh")
tanh = _unary("tanh")
asinh = _unary("asinh")
acosh = _unary("acosh")
atanh = _unary("atanh")
floor = _unary("floor")
ceil = _unary("ceil")
trunc = _unary("trunc")
round = _unary("round")
abs = _unary("abs")
popcount = _unary("popcount")
nearbyint = round

power = pow = _of_two("pow", call)
fmod = _of_two("fmod", call)
atan2 = _of_two("atan2", call)
hypot = _of_two("hypot", call)
copysign = _of_two("copysign", call)
nextafter = _of_two("nextafter", call)

add = _of_two("Add", binary)
subtract = _of_two("Sub", binary)
multiply = _of_two("Mul", binary)
div = truncdiv = _of_two("Div", binary)
truncmod = _of_two("Mod", binary)
floordiv = indexdiv = _of_two("FloorDiv", binary)
floormod = indexmod = _of_two("FloorMod", binary)
bitwise_and = _of_two("And", binary)
bitwise_or = _of_two("Or", binary)
bitwise_xor = _of_two("Xor", binary)
shift_left = _of_two("ShiftLeft", binary)
shift_right = _of_two("ShiftRight", binary)


@on_tensors_too
def ceildiv(a: ExprLike, b: ExprLike) -> PrimExpr:
    """Rounds the quotient up."""
    x, y = as_exprs(a, b)
    down = floordiv(x, y)
    return Select(floormod(x, y).equal(0), down, down + const_like(1, down))


@on_tensors_too
def bitwise_not(x: ExprLike) -> PrimExpr:
    return ~as_expr(x)


@on_tensors_too
def ldexp(x: ExprLike, exponent: ExprLike) -> PrimExpr:
    """`x * 2 ** exponent`, for an integer exponent."""
    value, n = as_exprs(x, exponent)
    dtype = exp2(value).dtype  # The result dtype of any floating-point function.
    # The power is applied as three factors, so that none overflows unless the result does.
    whole = binary("Max", binary("Min", n.astype("float64"), 3000), -3000)
    third = trunc(whole / 3)
    scaled = value.astype("float64") * exp2(third) * exp2(third) * exp2(whole - 2 * third)
    return scaled.astype(dtype)


@on_tensors_too
def logaddexp(a: ExprLike, b: ExprLike) -> PrimExpr:
    """`log(exp(a) + exp(b))`, without overflow."""
    x, y = as_exprs(a, b)
    # The difference of two equal infinities would be NaN.
    gap = if_then_else(x.equal(y), const_like(0, x), abs(x - y))
    return binary("Max", x, y) + log1p(exp(-gap))


@on_tensors_too
def clz(x: ExprLike) -> PrimExpr:
    """How many zeros precede the highest bit that is set, as an int32."""
    value = as_expr(x)
    if not value.dtype._is_integer:
        raise error.TypeError(f"clz: expected an integer, got {value.dtype}")
    # Setting every bit below the highest set bit leaves only the leading zeros clear.
    for step in range(value.dtype.bits.bit_length() - 1):
        value = bitwise_or(value, shift_right(value, const_like(1 << step, value)))
    return popcount(~value).astype(DataType("int32")._with_lanes(value.dtype.lanes))


@on_tensors_too
def isnan(x: ExprLike) -> PrimExpr:
    value = as_expr(x)
    return binary("NE", value, value)


@on_tensors_too
def isinf(x: ExprLike) -> PrimExpr:
    value = as_expr(x)
    if not value.dtype._is_float:
        return const(False)
    return abs(value).equal(const_like(math.inf, value))


@on_tensors_too
def isfinite(x: ExprLike) -> PrimExpr:
    value = as_expr(x)
    if not value.dtype._is_float:
        return const(True)
    return binary("LT", abs(value), const_like(math.inf, value))


def infinity(dtype: Any) -> PrimExpr:
    return const(float("inf"), dtype)


def min_value(dtype: Any) -> PrimExpr:
    """The least finite value."""
    return _core.min_value(DataType(dtype))


def max_value(dtype: Any) -> PrimExpr:
    """The greatest finite value."""
    return _core.max_value(DataType(dtype))


def cast(x: ExprLike, dtype: Any) -> PrimExpr:
    return x.astype(dtype) if isinstance(x, Operand) and x._is_whole_tensor else Cast(dtype, x)


def reinterpret(dtype: Any, value: ExprLike) -> PrimExpr:
    """The same bits as another dtype of the same size."""
    bits = functools.partial(_core.reinterpret, DataType(dtype))
    return (value if isinstance(value, Operand) else as_expr(value))._mapped("reinterpret", bits)


def if_then_else(cond: ExprLike, t: ExprLike, f: ExprLike) -> PrimExpr:
    """Evaluates only the side that it takes, so that it may guard a subscript."""
    return choose("if_then_else", cond, t, f)


def likely(cond: ExprLike) -> PrimExpr:
    """Returns the condition unchanged: the branch hint has no effect."""
    return as_expr(cond)


def _join(name: str, op: str, conditions: tuple[ExprLike, ...]) -> PrimExpr:
    if not conditions:
        raise error.ValueError(f"{name}: expected at least one condition")
    tests = [x if x.dtype == "bool" else x.astype("bool") for x in map(as_expr, conditions)]
    return functools.reduce(functools.partial(binary, op), tests)


@on_tensors_too
def all(*conditions: ExprLike) -> PrimExpr:
    """Whether every condition holds. All of them are evaluated."""
    return _join("all", "And", conditions)


@on_tensors_too
def any(*conditions: ExprLike) -> PrimExpr:
    """Whether some condition holds. All of them are evaluated."""
    return _join("any", "Or", conditions)
