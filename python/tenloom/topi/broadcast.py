"""Elementwise operators of two operands, which broadcast as NumPy's do. Either may be a scalar."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.tirx._operands import as_expr, as_exprs, jit_rules
from tenloom.topi._shapes import Extent, common_extent, equal_const_int, get_const_tuple, shape_of

__all__ = [
    "add",
    "atan2",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "broadcast_to",
    "divide",
    "equal",
    "floor_divide",
    "floor_mod",
    "greater",
    "greater_equal",
    "hypot",
    "left_shift",
    "less",
    "less_equal",
    "log_add_exp",
    "logical_and",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "not_equal",
    "power",
    "right_shift",
    "subtract",
    "trunc_divide",
    "trunc_mod",
    "where",
]


def broadcast_shape(user: str, shapes: Sequence[Sequence[Extent]]) -> list[Extent]:
    """Returns the broadcast shape. Only an extent that is the constant 1 is broadcast."""
    result = []
    for back in range(max(map(len, shapes)), 0, -1):
        extents = [s[-back] for s in shapes if len(s) >= back and not equal_const_int(s[-back], 1)]
        result.append(functools.reduce(functools.partial(common_extent, user), extents or [1]))
    return result


def broadcast_indices(shape: Sequence[Extent], indices: Sequence[Any]) -> list[Any]:
    """Maps the indices of a broadcast result to those of an operand of this shape."""
    trailing = indices[len(indices) - len(shape) :]
    return [0 if equal_const_int(n, 1) else i for n, i in zip(shape, trailing, strict=True)]


def _element(operand: Any, indices: Sequence[Any]) -> Any:
    return (
        operand(*broadcast_indices(operand.shape, indices))
        if isinstance(operand, te.Tensor)
        else operand
    )


def elementwise(name: str, formula: Callable[..., Any], *operands: Any) -> Any:
    """Applies `formula` to broadcast operands. Returns an expression if none is a tensor."""
    shapes = [shape_of(x) for x in operands if isinstance(x, te.Tensor)]
    if not shapes:
        return formula(*as_exprs(*operands))
    return te.compute(
        broadcast_shape(name, shapes),
        lambda *i: formula(*as_exprs(*(_element(x, i) for x in operands))),
        f"T_{name}",
        "broadcast" if len(operands) > 1 else "elemwise",
    )


def _of_two(name: str, formula: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def function(lhs: Any, rhs: Any) -> Any:
        return elementwise(name, formula, lhs, rhs)

    function.__name__ = function.__qualname__ = name
    return function


def _is_float(a: Any, b: Any) -> bool:
    return bool(a.dtype._is_float or b.dtype._is_float)


def _divide(a: Any, b: Any) -> Any:
    """TVM's division truncates integers, while that of the array libraries gives floats."""
    return a / b if jit_rules.get() else te.div(a, b)


def _trunc_mod(a: Any, b: Any) -> Any:
    return te.fmod(a, b) if _is_float(a, b) else te.truncmod(a, b)


def _floor_mod(a: Any, b: Any) -> Any:
    if not _is_float(a, b):
        return a % b
    rest = te.fmod(a, b)
    return te.if_then_else(te.all(rest != 0, (rest < 0) != (b < 0)), rest + b, rest)


def _floor_divide(a: Any, b: Any) -> Any:
    if not _is_float(a, b):
        return a // b
    if not jit_rules.get():
        return te.floor(a / b)
    # The array libraries' floor division agrees with the remainder, whereas `a / b` may round up to
    # a whole number.
    rest = te.fmod(a, b)
    toward_zero = te.round((a - rest) / b)
    down = te.if_then_else(te.all(rest != 0, (rest < 0) != (b < 0)), toward_zero - 1, toward_zero)
    return te.if_then_else(b == 0, a / b, down)


add = _of_two("add", operator.add)
subtract = _of_two("subtract", operator.sub)
multiply = _of_two("multiply", operator.mul)
divide = _of_two("divide", _divide)
floor_divide = _of_two("floor_divide", _floor_divide)
trunc_divide = _of_two("trunc_divide", lambda a, b: te.trunc(te.div(a, b)))
mod = trunc_mod = _of_two("mod", _trunc_mod)
floor_mod = _of_two("floor_mod", _floor_mod)
maximum = _of_two("maximum", te.max)
minimum = _of_two("minimum", te.min)
power = _of_two("power", te.power)
atan2 = _of_two("atan2", te.atan2)
hypot = _of_two("hypot", te.hypot)
log_add_exp = _of_two("log_add_exp", te.logaddexp)
left_shift = _of_two("left_shift", operator.lshift)
right_shift = _of_two("right_shift", operator.rshift)
greater = _of_two("greater", operator.gt)
less = _of_two("less", operator.lt)
equal = _of_two("equal", operator.eq)
not_equal = _of_two("not_equal", operator.ne)
greater_equal = _of_two("greater_equal", operator.ge)
less_equal = _of_two("less_equal", operator.le)
logical_and = _of_two("logical_and", te.all)
logical_or = _of_two("logical_or", te.any)
logical_xor = _of_two("logical_xor", lambda a, b: a.astype("bool") ^ b.astype("bool"))
bitwise_and = _of_two("bitwise_and", operator.and_)
bitwise_or = _of_two("bitwise_or", operator.or_)
bitwise_xor = _of_two("bitwise_xor", operator.xor)


def where(condition: Any, x: Any, y: Any) -> Any:
    return elementwise(
        "where", lambda c, a, b: te.if_then_else(as_expr(c).astype("bool"), a, b), condition, x, y
    )


def broadcast_to(data: te.Tensor, shape: Sequence[Extent]) -> Any:
    in_shape, wanted = shape_of(data), get_const_tuple(shape)
    both = broadcast_shape("broadcast_to", [in_shape, wanted])
    if len(both) > len(wanted) or any(
        equal_const_int(n, 1) and not equal_const_int(m, 1)
        for n, m in zip(wanted, both, strict=True)
    ):
        raise error.ValueError(f"broadcast_to: the shape {in_shape} does not stretch to {wanted}")
    return te.compute(both, lambda *i: _element(data, i), "T_broadcast_to", "broadcast")
