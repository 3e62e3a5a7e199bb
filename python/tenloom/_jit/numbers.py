"""Gives Python's meaning to arithmetic on Python numbers that are known only at run time.

Python's integers are unbounded, and it raises where a CPU would give an infinity or NaN. So the
kernel gets a check wherever its answer could differ from Python's, and the call then raises.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tenloom import error, te
from tenloom._arrays.operands import checked, trace
from tenloom._jit.scalars import refuse
from tenloom.runtime import DataType
from tenloom.tirx import expr
from tenloom.tirx._operands import PrimExpr, as_expr, as_number, decided

_INT32_BOUND, _INT64_BOUND = 2**31, 2**63
_MAY_OVERFLOW = ("Add", "Sub", "Mul", "ShiftLeft", "pow")
# A loop nest of up to this many iterations is unrolled rather than checked for overflow.
_MAX_UNROLLED = 200


def _magnitude(e: Any, counts: Mapping[int, int]) -> float:
    """A bound on the absolute value of `e`. `counts` has the bounds of the induction variables, by
    their addresses."""
    if isinstance(e, expr.IntImm):
        return abs(int(e.value))
    if isinstance(e, expr.Var):
        return counts.get(e._address, _INT32_BOUND)
    if isinstance(e, expr.Cast) and not e.value.dtype._is_float:
        return _magnitude(e.value, counts)
    if isinstance(e, expr.Add | expr.Sub | expr.Mul | expr.FloorDiv | expr.FloorMod):
        a, b = _magnitude(e.a, counts), _magnitude(e.b, counts)
        return {"Mul": a * b, "FloorDiv": a, "FloorMod": b}.get(type(e).__name__, a + b)
    return math.ldexp(1, e.dtype.bits - 1)


def _provided(condition: Any, result: PrimExpr, message: str) -> PrimExpr:
    """The result, with a run-time check of the condition unless that is known to hold. If the
    result depends only on the call's sizes and numbers, the function is traced for their values
    instead."""
    if trace().decide(condition):
        return result
    if trace().is_scalar(as_expr(result)):
        refuse(message)
    wide = result.astype("float64" if result.dtype._is_float else "int64")
    return as_number(checked(wide, condition, message)())


def _in_64_bits(op: str, a: PrimExpr, b: PrimExpr, result: PrimExpr) -> PrimExpr:
    """The result of an integer operator, with a check for overflow unless bounds rule that out."""
    counts = trace().counts()
    x, y = _magnitude(a, counts), _magnitude(b, counts)
    if op in ("Add", "Sub"):
        # Steps of up to 32 bits cannot add up to 64 bits in any feasible number of iterations.
        is_safe = min(x, y) <= _INT32_BOUND or x + y < _INT64_BOUND
    else:
        bits = math.log2(max(x, 1))
        is_safe = {"Mul": bits + math.log2(max(y, 1)), "pow": bits * y}.get(op, bits + y) < 63
    if is_safe or isinstance(result, expr.IntImm):
        return result
    message = "an integer of Python's outgrows 64 bits: make it a float"
    if trace().is_scalar(result):
        # Python evaluates this guard in unbounded ints. If it fails, the sizes become constants.
        if not decided(abs(result) <= _INT64_BOUND - 1):
            refuse(message)
        return result
    may_unroll = counts and all(control.may_unroll for control in trace().trials)
    if may_unroll and math.prod(counts.values()) <= _MAX_UNROLLED:
        raise error.OverflowError(message)
    p, q = a.astype("float64"), b.astype("float64")
    estimate = {"Add": p + q, "Sub": p - q, "Mul": p * q, "pow": p**q}.get(op, p * te.exp2(q))
    return _provided(abs(estimate) < float(_INT64_BOUND), result, message)


def in_domain(name: str, operands: Sequence[PrimExpr], result: PrimExpr) -> PrimExpr:
    """The result of `**` or of a function of `math`, with a check where Python would raise. Python
    lets it be NaN only if an operand is, and infinite only if an operand is not finite."""
    if not result.dtype._is_float:
        return result
    floats = [x.astype("float64") for x in operands]
    has_nan = te.any(*map(te.isnan, floats))
    is_excused = te.if_then_else(te.isnan(result), has_nan, ~te.all(*map(te.isfinite, floats)))
    message = f"{name} of one of Python's numbers is outside its domain, or overflows"
    return _provided(te.isfinite(result) | is_excused, result, message)


def whole(rounded: PrimExpr) -> PrimExpr:
    """Converts a float with no fraction to a Python int, with a check that it fits in 64 bits."""
    message = "NaN, an infinity or a float beyond 64 bits cannot become an int of Python's"
    return _provided(
        abs(rounded) < float(_INT64_BOUND), as_number(rounded.astype("int64")), message
    )


def narrowed(number: PrimExpr, condition: PrimExpr, dtype: DataType) -> PrimExpr:
    """The number as a Python int that stands for a scalar of the dtype where the condition
    holds."""
    result = as_number(number)
    result._narrowing = condition, dtype
    return result


def as_int(number: PrimExpr) -> PrimExpr:
    """The number, with a check that it is an int at run time, and not a narrow scalar. That is for
    a use whose dtype would depend on which it is, since a kernel has one dtype for each array."""
    if not number._narrowing:
        return number
    is_narrow, dtype = number._narrowing
    message = (
        f"the data makes a variable an int or a {dtype}, and an array's dtype cannot follow that: "
        "say which with int() or astype"
    )
    return _provided(~is_narrow, number, message)


def _wrap(x: PrimExpr, dtype: DataType) -> PrimExpr:
    return x.astype("int64").astype(dtype).astype("int64")


def fitting(
    result: PrimExpr, ints: Sequence[PrimExpr], dtype: DataType, is_excused: Any = False
) -> PrimExpr:
    """The result, with a check that the dtype holds the ints wherever `is_excused` is false."""
    fits = te.all(*[_wrap(x, dtype) == x for x in ints])
    message = f"an int of Python's is out of bounds for the {dtype} that it meets"
    return _provided(te.any(is_excused, fits), result, message)


def wrapped(result: PrimExpr, operands: Sequence[PrimExpr], takes_any_int: bool) -> PrimExpr:
    """The result of an integer operator, wrapped to the narrow dtype if an operand is such a scalar
    at run time. Unless the library `takes_any_int`, the other operands must then fit that dtype."""
    narrowings = [x._narrowing for x in operands if x._narrowing]
    if not narrowings:
        return result
    conditions, (dtype, *others) = zip(*narrowings, strict=True)
    if others and others[0] != dtype:
        raise error.TypeError(
            f"only the data decides whether these are ints, or a {dtype} and a {others[0]}: say "
            "which with int() or astype"
        )
    is_narrow = te.any(*conditions)
    if not takes_any_int:
        result = fitting(result, operands, dtype, ~is_narrow)
    return narrowed(te.if_then_else(is_narrow, _wrap(result, dtype), result), is_narrow, dtype)


def result_of(op: str, a: PrimExpr, b: PrimExpr, result: PrimExpr) -> PrimExpr:
    """The result of an operator on two Python numbers, with a check wherever Python would raise or
    give another value."""
    if op in ("Div", "FloorDiv", "FloorMod"):
        return _provided(b != 0, result, "one of Python's numbers is divided by zero")
    if result.dtype._is_float:
        is_plain = op != "pow" or (trace().is_scalar(result) and trace().decide(a > 0))
        return result if is_plain else in_domain("a power", [a, b], result)
    if op in ("ShiftLeft", "ShiftRight"):
        message = "an int of Python's has a negative shift count"
        result = _provided(b >= 0, result, message)
    return _in_64_bits(op, a, b, result) if op in _MAY_OVERFLOW else result
