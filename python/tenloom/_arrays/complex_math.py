"""Elementwise functions of complex numbers, as formulas of their real and imaginary parts.

Throughout, the first operand is `a + bi` and the second is `c + di`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te
from tenloom._arrays.broadcasting import mapped
from tenloom._arrays.complex_numbers import PART_DTYPES, Complex
from tenloom._arrays.operands import parts_of, result_dtype
from tenloom.tirx._operands import as_expr

Pair = tuple[Any, Any]
# As in NumPy, an integer power up to this one is computed by repeated multiplication.
_MAX_MULTIPLIED_EXPONENT = 100


def modulus(a: Any, b: Any) -> Any:
    """`hypot`, in a form that vectorizes in float64 too."""
    if a.dtype != "float64":
        return te.hypot(a, b)
    # Scaling by a power of two is exact, and keeps the squares from overflowing or underflowing.
    larger = te.max(abs(a), abs(b))

    def scale(up: float) -> Any:
        small = te.if_then_else(larger < 2.0**-500, te.const(up, "float64"), 1)
        return te.if_then_else(larger > 2.0**500, 1 / up, small)

    x, y = a * scale(2.0**600), b * scale(2.0**600)
    root = te.sqrt(x * x + y * y) * scale(2.0**-600)
    return te.if_then_else(te.isinf(a) | te.isinf(b), math.inf, root)


def _multiply(a: Any, b: Any, c: Any, d: Any) -> Pair:
    return a * c - b * d, a * d + b * c


def _divide(a: Any, b: Any, c: Any, d: Any) -> Pair:
    """Smith's method, whose steps do not overflow."""
    is_c_larger = abs(c) >= abs(d)
    large, small = te.if_then_else(is_c_larger, c, d), te.if_then_else(is_c_larger, d, c)
    ratio = te.if_then_else(small == 0, 0, small / large)
    divisor = large + small * ratio
    return (
        te.if_then_else(is_c_larger, a + b * ratio, a * ratio + b) / divisor,
        te.if_then_else(is_c_larger, b - a * ratio, b * ratio - a) / divisor,
    )


def _exp(a: Any, b: Any) -> Pair:
    return te.exp(a) * te.cos(b), te.if_then_else(b == 0, b, te.exp(a) * te.sin(b))


def _log(a: Any, b: Any) -> Pair:
    return te.log(modulus(a, b)), te.atan2(b, a)


def _log1p(a: Any, b: Any) -> Pair:
    near = te.log1p(a * (2 + a) + b * b) / 2
    real, imag = _log(1 + a, b)
    return te.if_then_else(abs(a) + abs(b) < 0.5, near, real), imag


def _sqrt(a: Any, b: Any) -> Pair:
    large = te.sqrt(modulus(a, b) / 2 + abs(a) / 2)
    small = te.if_then_else(b == 0, 0, abs(b) / (2 * large))
    imag = te.copysign(te.if_then_else(a >= 0, small, large), b)
    return te.if_then_else(a >= 0, large, small), imag


def _power(a: Any, b: Any, c: Any, d: Any) -> Pair:
    real, imag = _exp(*_multiply(c, d, *_log(a, b)))
    is_zero = (a == 0) & (b == 0) & (d == 0) & (c >= 0)
    at_zero = (c == 0).astype(a.dtype)
    return te.if_then_else(is_zero, at_zero, real), te.if_then_else(is_zero, 0, imag)


def _integer_power(exponent: int, a: Any, b: Any) -> Pair:
    """Exponentiation by squaring."""
    one = te.const(1, a.dtype), te.const(0, a.dtype)
    if exponent < 0:
        return _divide(*one, *_integer_power(-exponent, a, b))
    if exponent == 0:
        return one
    if exponent == 1:
        return a, b
    c, d = _integer_power(exponent // 2, a, b)
    square = c * c - d * d, 2 * c * d
    return _multiply(*square, a, b) if exponent % 2 else square


def _tanh(a: Any, b: Any) -> Pair:
    t, slope = te.tanh(a), te.tan(b)
    divisor = 1 + (t * slope) ** 2
    return t * (1 + slope**2) / divisor, slope / te.cosh(a) ** 2 / divisor


def _sign(a: Any, b: Any) -> Pair:
    length = te.if_then_else((a == 0) & (b == 0), 1, modulus(a, b))
    return a / length, b / length


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, c, d: (a + c, b + d),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "multiply": _multiply,
    "divide": _divide,
    "pow": _power,
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "not_equal": lambda a, b, c, d: (a != c) | (b != d),
    "negative": lambda a, b: (-a, -b),
    "positive": lambda a, b: (a, b),
    "conj": lambda a, b: (a, -b),
    "abs": modulus,
    "angle": lambda a, b: te.atan2(b, a),
    "sign": _sign,
    "square": lambda a, b: _integer_power(2, a, b),
    "reciprocal": lambda a, b: _integer_power(-1, a, b),
    "sqrt": _sqrt,
    "exp": _exp,
    "expm1": lambda a, b: (te.expm1(a) * te.cos(b) - 2 * te.sin(b / 2) ** 2, _exp(a, b)[1]),
    "log": _log,
    "log1p": _log1p,
    "log2": lambda a, b: tuple(part / math.log(2) for part in _log(a, b)),
    "log10": lambda a, b: tuple(part / math.log(10) for part in _log(a, b)),
    "sin": lambda a, b: (te.sin(a) * te.cosh(b), te.cos(a) * te.sinh(b)),
    "cos": lambda a, b: (te.cos(a) * te.cosh(b), -te.sin(a) * te.sinh(b)),
    "tan": lambda a, b: _tanh(b, a)[::-1],
    "sinh": lambda a, b: (te.sinh(a) * te.cos(b), te.cosh(a) * te.sin(b)),
    "cosh": lambda a, b: (te.cosh(a) * te.cos(b), te.sinh(a) * te.sin(b)),
    "tanh": _tanh,
    "rint": lambda a, b: (te.round(a), te.round(b)),
    "isnan": lambda a, b: te.isnan(a) | te.isnan(b),
    "isinf": lambda a, b: te.isinf(a) | te.isinf(b),
    "isfinite": lambda a, b: te.isfinite(a) & te.isfinite(b),
}
_REAL_RESULTS = ("equal", "not_equal", "abs", "angle", "isnan", "isinf", "isfinite")


def _formula(name: str, operands: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
    """The formula of a function, and the real arrays or numbers that it takes. A real factor or
    divisor gets a shorter formula, since it has no imaginary part to multiply by."""
    first, last = parts_of(operands[0]), parts_of(operands[-1])
    if name == "multiply" and len(first) != len(last):
        real_factor, complex_factor = sorted([first, last], key=len)
        return lambda x, a, b: (x * a, x * b), [*real_factor, *complex_factor]
    if name == "divide" and len(last) == 1:
        return lambda a, b, x: (a / x, b / x), [*first, *last]
    exponent = operands[-1]
    if (
        name == "pow"
        and type(exponent) in (int, float)
        and abs(exponent) <= _MAX_MULTIPLIED_EXPONENT
    ):
        if exponent == int(exponent):
            return lambda a, b: _integer_power(int(exponent), a, b), list(first)
        if exponent == 0.5:
            return _sqrt, list(first)
    if name not in _FORMULAS:
        raise error.NotImplementedError("it takes no complex numbers")
    pairs = [parts_of(x) if isinstance(x, Complex) else (x, 0.0) for x in operands]
    return _FORMULAS[name], [part for pair in pairs for part in pair]


def applied(name: str, operands: Sequence[Any]) -> Any:
    """Applies the ufunc `name` to operands of which at least one is complex."""
    dtype = PART_DTYPES[result_dtype(operands)]
    formula, parts = _formula(name, operands)

    def value(*elements: Any) -> Any:
        return formula(*(as_expr(e).astype(dtype) for e in elements))

    if name in _REAL_RESULTS:
        return mapped(name, value, *parts)
    return Complex(*(mapped(name, lambda *e, d=d: value(*e)[d], *parts) for d in range(2)))
