"""Python's arithmetic, on numbers whose values only the kernel will have.

Its integers have no bound, and it raises where a CPU would give an infinity or NaN. Wherever the
kernel's answer would not be Python's, the call raises.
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

_SIZE, _WIDEST = 2**31, 2**63
_GROWING = ("Add", "Sub", "Mul", "ShiftLeft", "pow")
# A loop of up to so many turns had better be unrolled than risk an error.
_SHORT = 200


def _magnitude(e: Any, counts: Mapping[int, int]) -> float:
    """A bound on its absolute value. `counts` has those of counters, by their addresses."""
    if isinstance(e, expr.IntImm):
        return abs(int(e.value))
    if isinstance(e, expr.Var):
        return counts.get(e._address, _SIZE)
    if isinstance(e, expr.Cast) and not e.value.dtype._is_float:
        return _magnitude(e.value, counts)
    if isinstance(e, expr.Add | expr.Sub | expr.Mul | expr.FloorDiv | expr.FloorMod):
        a, b = _magnitude(e.a, counts), _magnitude(e.b, counts)
        return {"Mul": a * b, "FloorDiv": a, "FloorMod": b}.get(type(e).__name__, a + b)
    return math.ldexp(1, e.dtype.bits - 1)


def _provided(condition: Any, result: PrimExpr, complaint: str) -> PrimExpr:
    if trace().settled(condition):
        return result
    if trace().is_scalar(as_expr(result)):
        refuse(complaint)
    wide = result.astype("float64" if result.dtype._is_float else "int64")
    return as_number(checked(wide, condition, complaint)())


def _in_64_bits(op: str, a: PrimExpr, b: PrimExpr, result: PrimExpr) -> PrimExpr:
    counts = trace().counts()
    x, y = _magnitude(a, counts), _magnitude(b, counts)
    if op in ("Add", "Sub"):
        # Counting alone never gets there.
        is_safe = min(x, y) <= _SIZE or x + y < _WIDEST
    else:
        bits = math.log2(max(x, 1))
        is_safe = {"Mul": bits + math.log2(max(y, 1)), "pow": bits * y}.get(op, bits + y) < 63
    if is_safe or isinstance(result, expr.IntImm):
        return result
    complaint = "an integer of Python's outgrows 64 bits: make it a float"
    if trace().is_scalar(result):
        # Python works this guard out, with no bound. Where it fails, the sizes become constants.
        if not decided(abs(result) <= _WIDEST - 1):
            refuse(complaint)
        return result
    may_unroll = counts and all(control.may_unroll for control in trace().trials)
    if may_unroll and math.prod(counts.values()) <= _SHORT:
        raise error.OverflowError(complaint)
    p, q = a.astype("float64"), b.astype("float64")
    estimate = {"Add": p + q, "Sub": p - q, "Mul": p * q, "pow": p**q}.get(op, p * te.exp2(q))
    return _provided(abs(estimate) < float(_WIDEST), result, complaint)


def in_domain(name: str, operands: Sequence[PrimExpr], result: PrimExpr) -> PrimExpr:
    """The result of `**` or of a function of `math`. Python lets it be NaN only if an operand is,
    and infinite only if an operand is not finite."""
    if not result.dtype._is_float:
        return result
    floats = [x.astype("float64") for x in operands]
    has_nan = te.any(*map(te.isnan, floats))
    is_excused = te.if_then_else(te.isnan(result), has_nan, ~te.all(*map(te.isfinite, floats)))
    complaint = f"{name} of one of Python's numbers is outside its domain, or overflows"
    return _provided(te.isfinite(result) | is_excused, result, complaint)


def whole(rounded: PrimExpr) -> PrimExpr:
    """A float with no fraction as an int."""
    complaint = "NaN, an infinity or a float beyond 64 bits cannot become an int of Python's"
    return _provided(abs(rounded) < float(_WIDEST), as_number(rounded.astype("int64")), complaint)


def narrowed(number: PrimExpr, condition: PrimExpr, dtype: DataType) -> PrimExpr:
    """The int, which stands for a scalar of the dtype where the condition holds."""
    result = as_number(number)
    result._narrowing = condition, dtype
    return result


def as_int(number: PrimExpr) -> PrimExpr:
    """For a use whose dtype would differ if the number were a narrow scalar. A kernel has one
    dtype for each array, so the calls at which it is such a scalar raise."""
    if not number._narrowing:
        return number
    is_narrow, dtype = number._narrowing
    complaint = (
        f"the data makes a variable an int or a {dtype}, and an array's dtype cannot follow that: "
        "say which with int() or astype"
    )
    return _provided(~is_narrow, number, complaint)


def _wrap(x: PrimExpr, dtype: DataType) -> PrimExpr:
    return x.astype("int64").astype(dtype).astype("int64")


def fitting(
    result: PrimExpr, ints: Sequence[PrimExpr], dtype: DataType, is_excused: Any = False
) -> PrimExpr:
    """The result, at the calls in which the dtype holds the ints."""
    fits = te.all(*[_wrap(x, dtype) == x for x in ints])
    complaint = f"an int of Python's is out of bounds for the {dtype} that it meets"
    return _provided(te.any(is_excused, fits), result, complaint)


def wrapped(result: PrimExpr, operands: Sequence[PrimExpr], takes_any_int: bool) -> PrimExpr:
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
    """That of an operator on two numbers, at the calls in which it is Python's."""
    if op in ("Div", "FloorDiv", "FloorMod"):
        return _provided(b != 0, result, "one of Python's numbers is divided by zero")
    if result.dtype._is_float:
        is_plain = op != "pow" or (trace().is_scalar(result) and trace().settled(a > 0))
        return result if is_plain else in_domain("a power", [a, b], result)
    if op in ("ShiftLeft", "ShiftRight"):
        complaint = "an int of Python's has a negative shift count"
        result = _provided(b >= 0, result, complaint)
    return _in_64_bits(op, a, b, result) if op in _GROWING else result
