"""Integer expressions with the values that Python's integers would have, as far as 64 bits go.

Arithmetic on axes and sizes keeps its 32-bit form, in which a subscript or an extent is exact
anyway. It is stated again in 64 bits where it is used as a value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator

from tenloom import _core
from tenloom._jit.promotion import BOOL, INT32, INT64, UINT64, is_unsigned
from tenloom.runtime import DataType
from tenloom.tirx import expr
from tenloom.tirx._operands import PrimExpr, const

_GROWING: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "ShiftLeft": operator.lshift,
}


def _operation_of(e: PrimExpr) -> tuple[str, list[PrimExpr]]:
    """Of a call. It is nameless for any other expression."""
    is_call = isinstance(e, expr.Call | expr.Select)
    return (e._field("op"), list(e._field("args"))) if is_call else ("", [])


def _is_choice(name: str) -> bool:
    return name in ("Select", "if_then_else")


def choices(e: PrimExpr) -> Iterator[PrimExpr]:
    """The values that it chooses between, or else itself."""
    name, args = _operation_of(e)
    if _is_choice(name):
        yield from choices(args[1])
        yield from choices(args[2])
    else:
        yield e


def _widened(e: PrimExpr, done: dict[int, PrimExpr]) -> PrimExpr:
    if not e.dtype._is_integer or e.dtype == UINT64:
        return e
    if e._address not in done:
        name, args = _operation_of(e)
        if isinstance(e, expr.BinaryOp):
            wide = _core.binary(type(e).__name__, _widened(e.a, done), _widened(e.b, done))
        elif isinstance(e, expr.Cast) and e.value.dtype == INT32:
            wide = _widened(e.value, done)
        elif _is_choice(name):
            wide = _core.call(name, [args[0], *(_widened(x, done) for x in args[1:])])
        elif name == "abs":
            wide = _core.call(name, [_widened(args[0], done)])
        else:
            wide = _core.cast(INT64, e)
        done[e._address] = wide
    return done[e._address]


def unwrapped(e: PrimExpr) -> PrimExpr:
    """In 64 bits, if it does any arithmetic."""
    return e if isinstance(e, expr.IntImm | expr.Var) else _widened(e, {})


def cast(dtype: DataType, e: PrimExpr) -> PrimExpr:
    """A choice between constants stays one, with nothing left to convert as the kernel runs."""
    name, args = _operation_of(e)
    if _is_choice(name) and e.dtype != dtype and all(x._size == 1 for x in args[1:]):
        return _core.call(name, [args[0], *(cast(dtype, x) for x in args[1:])])
    return _core.cast(dtype, unwrapped(e))


def binary(op: str, a: PrimExpr, b: PrimExpr) -> PrimExpr:
    if a.dtype == b.dtype == BOOL and op not in ("And", "Or", "Xor", "Mul", "Min", "Max"):
        a, b = _core.cast(INT32, a), _core.cast(INT32, b)
    if op in _GROWING and isinstance(a, expr.IntImm) and isinstance(b, expr.IntImm):
        return const(_GROWING[op](a.value, b.value))
    if op in ("ShiftLeft", "ShiftRight") and isinstance(b, expr.IntImm) and b.value >= 32:
        a = _core.cast(INT64, unwrapped(a))
    return _core.binary(op, a, b)


def _fitted(e: PrimExpr, other: PrimExpr) -> PrimExpr:
    """A constant takes the other's dtype, if it has room there."""
    if not isinstance(e, expr.IntImm) or not other.dtype._is_integer:
        return e
    converted = _core.cast(other.dtype, e)
    return converted if getattr(converted, "value", None) == e.value else e


def compare(op: str, a: PrimExpr, b: PrimExpr) -> PrimExpr:
    """By value, whatever the signs and widths of the dtypes."""
    a = _fitted(a, b)
    b = _fitted(b, a)
    unsigned, signed = (a, b) if is_unsigned(a.dtype) else (b, a)
    is_mixed = is_unsigned(unsigned.dtype) and signed.dtype.startswith("int")
    if not is_mixed or signed.dtype.bits > unsigned.dtype.bits:
        return _core.binary(op, a, b)
    if unsigned.dtype != UINT64:
        wider = DataType(f"int{2 * unsigned.dtype.bits}")
        return _core.binary(op, _core.cast(wider, a), _core.cast(wider, b))
    zero, as_unsigned = const(0, signed.dtype), _core.binary(op, a, b)
    if op == "NE" or (op != "EQ" and signed is a):
        return _core.binary("Or", _core.binary("LT", signed, zero), as_unsigned)
    return _core.binary("And", _core.binary("LE", zero, signed), as_unsigned)
