"""Sizes and Python numbers that have become variables of a kernel, and their evaluation."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from tenloom import error
from tenloom.runtime import DataType
from tenloom.tirx import expr
from tenloom.tirx._operands import (
    Comparable,
    PrimExpr,
    Strength,
    as_number,
    current_trace,
    jit_rules,
    marked,
)

# Takes the values of the variables, which may be PyTorch's symbolic ints.
Formula = Callable[[Any], Any]


def _truncated_quotient(a: Any, b: Any) -> Any:
    if isinstance(a, float):
        return a / b
    return -(-a // b) if (a < 0) != (b < 0) else a // b


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name.lower())
        for name in ("Add", "Sub", "Mul", "FloorDiv", "EQ", "NE", "LT", "LE", "abs")
    },
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "sqrt", "pow")},
    "Div": _truncated_quotient,
    "Mod": lambda a, b: a - _truncated_quotient(a, b) * b,
    "FloorMod": operator.mod,
    "Min": min,
    "Max": max,
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.not_,
    "round": round,
    **dict.fromkeys(["Select", "if_then_else"], lambda condition, a, b: a if condition else b),
}


class NotAScalar(error.ValueError):
    """Raised for an expression that cannot be evaluated from the variables alone."""


def refuse(reason: str) -> NoReturn:
    """Abandons a trace with variables, even if the traced function catches the error."""
    refusal = NotAScalar(reason)
    if (trace := current_trace.get()) is not None:
        trace.refusal = refusal
    raise refusal


def _conversion(source: DataType, target: DataType) -> Callable[..., Any]:
    """Python's function for a cast. One between integers keeps the value, and does not wrap."""
    if source._is_integer and target._is_integer:
        return operator.pos
    if target == "bool":
        return bool
    return float if target._is_float else int


def formula_of(e: PrimExpr, positions: Mapping[int, int]) -> Formula:
    """A Python function that evaluates `e`. `positions` has the index of each variable among the
    values, by its address."""
    if isinstance(e, expr.IntImm | expr.FloatImm):
        value = e.value
        return lambda _: value
    if e._address in positions:
        return operator.itemgetter(positions[e._address])
    function: Callable[..., Any] | None = None
    if isinstance(e, expr.Cast):
        function, operands = _conversion(e.value.dtype, e.dtype), [e.value]
    elif isinstance(e, expr.BinaryOp):
        function, operands = _FUNCTIONS.get(type(e).__name__), [e.a, e.b]
    elif isinstance(e, expr.Call | expr.Select | expr.Not):
        function, operands = _FUNCTIONS.get(e._field("op")), list(e._field("args"))
    if function is None:
        raise NotAScalar(f"jit: {e} is not made of the arguments' sizes and numbers")
    parts = [formula_of(operand, positions) for operand in operands]
    if not e.dtype._is_float:
        return lambda values: function(*[part(values) for part in parts])
    rounded = np.dtype(e.dtype).type
    return lambda values: float(rounded(function(*[part(values) for part in parts])))


def is_scalar(e: PrimExpr, variables: Sequence[expr.Var]) -> bool:
    """Whether `e` has one value for a whole call, which Python can compute from the variables."""
    try:
        formula_of(e, {var._address: i for i, var in enumerate(variables)})
    except NotAScalar:
        return False
    return True


def _wide(value: Any) -> PrimExpr:
    if type(value) is Number:
        return value.wide
    return expr.const(value, "float64" if isinstance(value, float) else "int32")


def _is_number(value: Any) -> bool:
    """Whether the value is a Python number, or a NumPy scalar that the library treats as one."""
    if isinstance(value, np.generic) and (rules := jit_rules.get()):
        return isinstance(value, np.number) and not rules.promotion.types_numpy_scalars
    return isinstance(value, int | float)


# These need the value, since a result may outgrow its dtype.
_BIT_OPERATORS = ("and", "or", "xor", "lshift", "rshift")


def _arithmetic(name: str, swapped: bool = False) -> Callable[[Any, Any], Any]:
    """An operator of `Number`. It works on values that Python has before the call, so a test here
    becomes a guard of the trace. `numbers.py` checks those that only the kernel has."""
    method = f"__r{name}__" if swapped else f"__{name}__"

    def apply(self: Number, other: Any) -> Any:
        if not (_is_number(self) and _is_number(other)):
            return getattr(Comparable, method)(self, other)
        if name in _BIT_OPERATORS:
            self._refuse()
        a, b = (
            _wide(x.item() if isinstance(x, np.generic) else x)
            for x in ((other, self) if swapped else (self, other))
        )
        if name == "truediv" or a.dtype != b.dtype:
            a, b = a.astype("float64"), b.astype("float64")
        # Where Python would raise, or change the type, the number has to be known.
        if name in ("truediv", "floordiv", "mod") and b == 0:
            raise ZeroDivisionError
        if name == "pow" and not (a.dtype._is_float and a > 0):
            self._refuse()
        result = getattr(operator, name)(a, b)
        return bool(result) if result.dtype == "bool" else Number(result)

    return apply


class Number(Comparable):
    """Stands for an int or a float, and behaves as one would in formulas and in Python's own
    arithmetic. Whatever needs its value raises, and the function is then traced for that value."""

    def __init__(self, wide: PrimExpr, kind: type | None = None) -> None:
        """`kind` is the type that it stands for, which may be a NumPy scalar type."""
        self.wide = marked(wide, Strength.DATA)
        self._kind = kind or (float if wide.dtype._is_float else int)
        if wide.dtype._is_integer and not abs(self.wide) <= 2**31 - 1:
            self._refuse()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def _expr(self) -> PrimExpr:
        return as_number(self.wide) if self._kind in (int, float) else self.wide.astype(self._kind)

    def _refuse(self, *_: object) -> NoReturn:
        refuse("the function needs the value of a number")

    __hash__ = __repr__ = __format__ = __int__ = __float__ = __index__ = _refuse
    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", swapped=True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", swapped=True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("truediv"), _arithmetic("truediv", swapped=True)
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv"), _arithmetic("floordiv", swapped=True)
    __mod__, __rmod__ = _arithmetic("mod"), _arithmetic("mod", swapped=True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", swapped=True)
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_arithmetic, _BIT_OPERATORS)
    __rand__, __ror__, __rxor__, __rlshift__, __rrshift__ = (
        _arithmetic(name, swapped=True) for name in _BIT_OPERATORS
    )
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _arithmetic, ["lt", "le", "gt", "ge", "eq", "ne"]
    )

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return Number(-self.wide, self._kind)

    def __invert__(self) -> Any:
        return -1 - self

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return Number(abs(self.wide), self._kind)
