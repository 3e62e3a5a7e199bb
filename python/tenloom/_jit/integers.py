"""Python's integers have no bound, where a kernel has 64 bits for them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tenloom import error, te
from tenloom._arrays.operands import checked, trace
from tenloom.tirx import expr
from tenloom.tirx._operands import PrimExpr, as_number

_SIZE, _WIDEST = 2**31, 2**63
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


def exact(op: str, a: PrimExpr, b: PrimExpr, result: PrimExpr) -> Any:
    """The result of an operator on two of them, at the calls in which it fits. Others raise."""
    counts = trace().counts()
    x, y = _magnitude(a, counts), _magnitude(b, counts)
    if op in ("Add", "Sub"):
        # Counting alone never gets there.
        is_safe = min(x, y) <= _SIZE or x + y < _WIDEST
    else:
        bits = math.log2(max(x, 1))
        is_safe = {"Mul": bits + math.log2(max(y, 1)), "pow": bits * y}.get(op, bits + y) < 63
    if is_safe:
        return result
    complaint = "an integer of Python's outgrows 64 bits: make it a float"
    may_unroll = counts and all(control.may_unroll for control in trace().trials)
    if may_unroll and math.prod(counts.values()) <= _SHORT:
        raise error.OverflowError(complaint)
    p, q = a.astype("float64"), b.astype("float64")
    estimate = {"Add": p + q, "Sub": p - q, "Mul": p * q, "pow": p**q}.get(op, p * te.exp2(q))
    return as_number(checked(result.astype("int64"), abs(estimate) < float(_WIDEST), complaint)())
