"""Elementwise functions of real numbers. Each row is a formula for one element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import error, te, topi
from tenloom._arrays import complex_math
from tenloom._arrays.broadcasting import mapped
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.operands import (
    array,
    as_dtype,
    checked,
    dtype_from,
    element,
    fixed_integer,
    is_number,
    is_pytorch,
    operand,
    parts_of,
    promoted,
    result_dtype,
    trace,
    typed,
    with_static_dtypes,
)
from tenloom._arrays.table import FUNCTIONS, function, stored, where_given
from tenloom.tirx._operands import as_expr

# An integer power squares and multiplies for this many bits of the exponent.
_EXPONENT_BITS = 6

Formula = Callable[..., Any]
UFUNCS: dict[str, int] = {}  # How many operands each takes.


def _is_float(*elements: Any) -> bool:
    return any(e.dtype._is_float for e in elements)


def _bools_as_int8(formula: Formula) -> Formula:
    """Wraps an arithmetic formula that NumPy lacks for bools, which it converts to int8."""
    return lambda *x: formula(*(e.astype("int8") if e.dtype == "bool" else e for e in x))


def _floats(*elements: Any) -> list[Any]:
    """The elements, converted to the float dtype that a function such as `exp` gives for them."""
    dtype = te.atan2(elements[0], elements[-1]).dtype
    return [e.astype(dtype) for e in elements]


def _subtract(a: Any, b: Any) -> Any:
    if a.dtype == b.dtype == "bool":
        raise error.TypeError("bools cannot be subtracted: use ^")
    return a - b


def _power(base: Any, exponent: Any) -> Any:
    if _is_float(base, exponent) or (result := (base + exponent).dtype)._is_float:
        return base**exponent
    if isinstance(getattr(exponent, "value", None), int) and exponent.value >= 0:
        return base.astype(result) ** exponent.value
    power, square = te.const(1, result), base.astype(result)
    for bit in range(_EXPONENT_BITS):
        power = te.if_then_else((exponent >> bit) & 1 != 0, power * square, power)
        square = square * square
    return te.if_then_else((exponent >> _EXPONENT_BITS != 0) & (base & 1 == 0), 0, power)


def _is_power_supported(base: Any, exponent: Any) -> Any:
    """Whether `_power` is exact for these integers. With an exponent of 64 or more, that holds for
    an even base, whose power wraps to 0, and for the bases 1 and -1."""
    is_plain = (exponent < 2**_EXPONENT_BITS) | (base % 2 == 0) | (base == 1) | (base == -1)
    return (exponent >= 0) & is_plain


def _signbit(x: Any) -> Any:
    return te.copysign(te.const(1, x.dtype), x) < 0 if _is_float(x) else x < 0


def _cbrt(x: Any) -> Any:
    (x,) = _floats(x)
    root = te.copysign(te.exp2(te.log2(abs(x).astype("float64")) / 3), x.astype("float64"))
    # One step of Newton's method refines the estimate.
    better = root - (root - x / (root * root)) / 3
    return te.if_then_else(te.isfinite(better), better, root).astype(x.dtype)


def _ignoring_nan(extreme: Formula) -> Formula:
    return lambda a, b: te.if_then_else(a != a, b, te.if_then_else(b != b, a, extreme(a, b)))


def _heaviside(x: Any, at_zero: Any) -> Any:
    x, at_zero = _floats(x, at_zero)
    return te.if_then_else(x == 0, at_zero, te.if_then_else(x != x, x, (x > 0).astype(x.dtype)))


def _sinc(x: Any) -> Any:
    angle = math.pi * x
    return te.if_then_else(x == 0, 1, te.sin(angle) / angle)


_UNARY: dict[str, Formula] = {
    **{
        name: getattr(te, name)
        for name in [
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "sqrt",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
            "isnan",
            "isinf",
            "isfinite",
        ]
    },
    **{
        f"a{name} arc{name}": getattr(te, f"a{name}")
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{
        names: lambda x, rounding=rounding: rounding(x) if _is_float(x) else x
        for names, rounding in [("floor", te.floor), ("ceil", te.ceil), ("trunc fix", te.trunc)]
    },
    "abs absolute": lambda x: x if x.dtype == "bool" else abs(x),
    "fabs": lambda x: abs(*_floats(x)),
    "negative": lambda x: -x if x.dtype != "bool" else _subtract(x, x),
    "positive": operator.pos,
    "conj conjugate": _bools_as_int8(operator.pos),
    "invert bitwise_not bitwise_invert": operator.invert,
    "logical_not": lambda x: ~x.astype("bool"),
    "rint": lambda x: te.round(*_floats(x)),
    "sign": topi.sign,
    "signbit": _signbit,
    "square": _bools_as_int8(lambda x: x * x),
    "reciprocal": _bools_as_int8(lambda x: 1 / x if _is_float(x) else te.truncdiv(1, x)),
    "cbrt": _cbrt,
    "deg2rad radians": lambda x: _floats(x)[0] * (math.pi / 180),
    "rad2deg degrees": lambda x: _floats(x)[0] * (180 / math.pi),
    "sinc": _sinc,
    "angle": lambda x: te.atan2(0, x),
}
_BINARY: dict[str, Formula] = {
    "add": operator.add,
    "subtract": _subtract,
    "multiply": operator.mul,
    "divide true_divide": operator.truediv,
    "floor_divide": _bools_as_int8(operator.floordiv),
    "remainder mod": _bools_as_int8(operator.mod),
    "fmod": _bools_as_int8(te.fmod),
    "pow power": _bools_as_int8(_power),
    "float_power": lambda a, b: a.astype("float64") ** b.astype("float64"),
    "maximum": te.max,
    "minimum": te.min,
    "fmax": _ignoring_nan(te.max),
    "fmin": _ignoring_nan(te.min),
    "atan2 arctan2": te.atan2,
    "hypot": lambda a, b: complex_math.modulus(*_floats(a, b)),
    "copysign": te.copysign,
    "nextafter": te.nextafter,
    "ldexp": te.ldexp,
    "heaviside": _heaviside,
    "logaddexp": lambda a, b: topi.log_add_exp(*_floats(a, b)),
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": te.all,
    "logical_or": te.any,
    "logical_xor": topi.logical_xor,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift bitwise_left_shift": _bools_as_int8(operator.lshift),
    "right_shift bitwise_right_shift": _bools_as_int8(operator.rshift),
}


def applied(name: str, formula: Formula, *values: Any) -> Any:
    """Applies a ufunc's formula to the values. Complex ones use the formula of the same name in
    `complex_math`."""
    operands = list(map(operand, values))
    if any(isinstance(x, Complex) for x in operands):
        return complex_math.applied(name, operands)
    if all(map(is_number, operands)):
        operands = list(map(typed, operands))
    elif name == "pow":  # Its formula takes the promoted dtype, and promotes no value.
        operands = [
            trace().converted_for(x, element(other)) if getattr(x, "_narrowing", None) else x
            for x, other in zip(operands, operands[::-1], strict=True)
        ]
    result = mapped(name, formula, *operands)
    exponent = operands[-1]
    if name != "pow" or result.dtype._is_float or (type(exponent) is int and exponent >= 0):
        return result
    is_valid = topi.all(array(mapped(name, _bools_as_int8(_is_power_supported), *operands)))
    return checked(result, is_valid, "an integer's power is negative, or far beyond 64 bits")


def _ufunc(name: str, formula: Formula, count: int) -> Callable[..., Any]:
    def ufunc(*args: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
        if len(args) not in (count, count + 1):
            raise error.TypeError(f"{name}: expected {count} operands, got {len(args)}")
        (target,) = args[count:] or (out if isinstance(out, tuple) else [out])
        values = [x if dtype is None else as_dtype(x, dtype) for x in args[:count]]
        result = applied(name, formula, *values)
        if where is not True:
            result = where_given(where, result, target)
        return result if target is None else stored(target, result)

    return ufunc


for _count, _table in enumerate([_UNARY, _BINARY], 1):
    for _names, _formula in _table.items():
        function(*_names.split())(_ufunc(_names.split()[0], _formula, _count))
        UFUNCS.update(dict.fromkeys(_names.split(), _count))


@function("divmod")
def _divmod(a: Any, b: Any) -> Any:
    return FUNCTIONS["floor_divide"](a, b), FUNCTIONS["remainder"](a, b)


@function()
def real(val: Any) -> Any:
    return parts_of(operand(val))[0]


@function()
def imag(val: Any) -> Any:
    x = operand(val)
    return x.imag if isinstance(x, Complex) else topi.full_like(array(x), 0)


@function()
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return FUNCTIONS["nonzero"](condition)
    test, sides = as_dtype(condition, "bool"), with_static_dtypes([x, y])
    if any(isinstance(side, Complex) for side in sides):
        pairs = zip(*map(parts_of, promoted(sides)), strict=True)
        return Complex(*(where(test, a, b) for a, b in pairs))
    if all(map(is_number, sides)) and not trace().promotion.has_weak_arrays:
        sides = [as_expr(side).astype(result_dtype(sides)) for side in sides]
    return mapped("where", te.if_then_else, test, *sides)


@function()
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, choice, result)
    return result


def _bounded(name: str, x: Any, bound: Any) -> Any:
    """Applies one bound of `clip`, where `name` is "maximum" or "minimum". At the bound itself,
    PyTorch's `clamp` has the derivative 0, where its `maximum` has one half."""
    if not (is_pytorch() and trace().is_differentiated):
        return FUNCTIONS[name](x, bound)

    def formula(value: Any, limit: Any) -> Any:
        is_beyond = value <= limit if name == "maximum" else value >= limit
        return te.if_then_else(is_beyond | (limit != limit), limit, value)

    return applied(name, formula, x, bound)


@function()
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = array(a)
    result = topi.identity(x) if x.ndim == 0 else +x
    for bound, name in [
        (a_min if min is None else min, "maximum"),
        (a_max if max is None else max, "minimum"),
    ]:
        # As in NumPy, one of Python's integers may lie beyond the dtype.
        if type(bound) is int and x.dtype._is_integer and not is_pytorch():
            limit = getattr(np.iinfo(x.dtype), "min" if name == "maximum" else "max")
            bound = limit if (bound < limit) == (name == "maximum") else bound
        result = result if bound is None else _bounded(name, result, bound)
    return result


@function("round", "around")
def _round(a: Any, decimals: Any = 0) -> Any:
    x, digits = typed(a), fixed_integer(decimals)
    if isinstance(x, Complex):
        return x._map(lambda part: _round(part, digits))
    scale = 10.0 ** abs(digits)

    def rounded(e: Any) -> Any:
        if not e.dtype._is_float and digits >= 0:
            return e
        if digits == 0:
            return te.round(e)
        result = te.round(e * scale) / scale if digits > 0 else te.round(e / scale) * scale
        return result.astype(e.dtype)

    return mapped("round", rounded, x)


@function()
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    def finite(e: Any) -> Any:
        if not e.dtype._is_float:
            return e
        high = te.max_value(e.dtype) if posinf is None else te.const(posinf, e.dtype)
        low = te.min_value(e.dtype) if neginf is None else te.const(neginf, e.dtype)
        bounded = te.if_then_else(e == math.inf, high, te.if_then_else(e == -math.inf, low, e))
        return te.if_then_else(e != e, te.const(nan, e.dtype), bounded)

    return mapped("nan_to_num", finite, array(x))


@function()
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = typed(a), operand(b)
    if not (isinstance(y, Complex) or as_expr(element(y)).dtype._is_float):
        y = as_dtype(y, dtype_from(float))
    is_within_tolerance = (abs(x - y) <= atol + rtol * abs(y)) & FUNCTIONS["isfinite"](y)
    is_close = is_within_tolerance | FUNCTIONS["equal"](x, y)
    return is_close | (FUNCTIONS["isnan"](x) & FUNCTIONS["isnan"](y)) if equal_nan else is_close
