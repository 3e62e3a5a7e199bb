"""Helpers for shapes, axes, indices and working dtypes, which all the operators share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tenloom import _core, error, te
from tenloom.te.tensor import require_few_parts
from tenloom.tirx import IntImm, PrimExpr
from tenloom.tirx._operands import ExprLike, as_expr, decided, jit_rules, marked

# A Python int where it is known, and otherwise an expression.
Extent = Any


def simplify(expr: ExprLike) -> PrimExpr:
    e = as_expr(expr)
    return marked(_core.simplified(e, []), e._strength)


def _extent(value: ExprLike) -> Extent:
    simple = simplify(value)
    return simple.value if isinstance(simple, IntImm) else simple


def get_const_int(expr: ExprLike) -> int:
    value = _extent(expr)
    if not isinstance(value, int):
        raise error.ValueError(f"expected a constant integer, got {expr}")
    return value


def get_const_tuple(in_tuple: Iterable[ExprLike]) -> tuple[Extent, ...]:
    """Constants become Python's ints, and symbolic sizes stay."""
    return tuple(map(_extent, in_tuple))


def equal_const_int(expr: ExprLike, value: int) -> bool:
    known = _extent(expr)
    return isinstance(known, int) and known == value


def is_known(condition: Any) -> bool:
    """Whether a condition on extents holds for certain, or for the call that `jit` is tracing."""
    return condition if isinstance(condition, bool) else bool(decided(as_expr(condition)))


def prod(x: Iterable[Extent]) -> Extent:
    return functools.reduce(operator.mul, x, 1)


def position_dtype(count: Extent) -> str:
    """Returns int32 if it can certainly index `count` elements, and otherwise int64."""
    return "int32" if isinstance(count, int) and count < 2**31 else "int64"


def ravel_index(indices: Sequence[Any], shape: Sequence[Extent]) -> Any:
    position: Any = 0
    for index, extent in zip(indices, shape, strict=True):
        position = position * extent + index
    return position


def unravel_index(idx: Any, shape: Sequence[Extent]) -> list[Any]:
    digits = []
    for extent in reversed(shape[1:]):
        base = larger(extent, 1) if isinstance(extent, int) else extent
        digits.append(idx % base)
        idx = idx // base
    return [idx, *reversed(digits)][: len(shape)]


def shape_of(tensor: te.Tensor) -> tuple[Extent, ...]:
    if not isinstance(tensor, te.Tensor):
        raise error.TypeError(f"expected a te.Tensor, got {type(tensor).__name__}")
    return get_const_tuple(tensor.shape)


def has_shape(tensor: te.Tensor, shape: Sequence[Extent]) -> bool:
    actual = shape_of(tensor)
    return len(actual) == len(shape) and all(
        equal_const_int(a - b, 0) for a, b in zip(actual, shape, strict=True)
    )


def larger(a: Extent, b: Extent) -> Extent:
    return _extent(te.max(a, b))


def smaller(a: Extent, b: Extent) -> Extent:
    return _extent(te.min(a, b))


def common_extent(user: str, a: Extent, b: Extent) -> Extent:
    """Merges two extents that must be equal. If they are symbolic the result is their maximum, so
    that a call in which they differ fails its bounds check."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise error.ValueError(f"{user}: the extents {a} and {b} do not match")
    return larger(a, b)


def of_shape(user: str, role: str, tensor: te.Tensor, wanted: Sequence[Extent]) -> Any:
    """Returns `tensor`, which must have the shape `wanted`. If that cannot be decided yet, the
    result is a view that fails its bounds check in a call with another shape."""
    actual = shape_of(tensor)
    gaps = get_const_tuple(a - b for a, b in zip(actual, wanted, strict=False))
    if len(actual) != len(wanted) or any(is_known(gap != 0) for gap in gaps):
        raise error.ValueError(
            f"{user}: expected {role} of the shape {tuple(wanted)}, got {actual}"
        )
    if all(is_known(gap == 0) for gap in gaps):
        return tensor
    # A shift is zero where the extents agree, and otherwise takes the subscript out of bounds.
    shifts = [larger(gap, -gap) * n for gap, n in zip(gaps, actual, strict=True)]
    return te.compute(
        wanted, lambda *i: tensor(*map(operator.add, i, shifts)), f"{user}_shape_of_{role}"
    )


def axis_of(user: str, axis: ExprLike, rank: int) -> int:
    number = get_const_int(axis)
    if not -rank <= number < rank:
        raise error.ValueError(f"{user}: there is no axis {number} among {rank}")
    return number % rank


def axes_of(user: str, axes: Any, rank: int) -> list[int]:
    """Normalises one axis or several to distinct non-negative numbers. None stands for all."""
    if axes is None:
        return list(range(rank))
    listed = axes if isinstance(axes, Iterable) else [axes]
    numbers = [axis_of(user, axis, rank) for axis in listed]
    if len(set(numbers)) < len(numbers):
        raise error.ValueError(f"{user}: the axes {axes} repeat")
    return numbers


def for_each_axis(user: str, value: Any, count: int) -> tuple[Extent, ...]:
    """Returns `count` extents, repeating `value` if it is a single number."""
    values = get_const_tuple(value if isinstance(value, Iterable) else [value] * count)
    if len(values) != count:
        raise error.ValueError(f"{user}: expected one number or {count}, got {value}")
    return values


def replaced(items: Sequence[Any], position: int, *new: Any) -> list[Any]:
    """Returns `items` with the one at `position` replaced by `new`, which may be none or many."""
    return [*items[:position], *new, *items[position + 1 :]]


def product_dtype(data: te.Tensor, *weights: te.Tensor | None) -> str:
    """Returns the dtype of a weighted sum: the operands' common dtype under `jit`, and otherwise
    the data's, as in TVM."""
    rules = jit_rules.get()
    if rules is None:
        return data.dtype
    return rules.common_dtype([data, *(x for x in weights if x is not None)])


def fractional_dtype(tensor: te.Tensor) -> str:
    """Returns the dtype of a result that is generally not an integer. Under `jit` an integer tensor
    gets that of a true division, and otherwise the tensor keeps its dtype, as in TVM."""
    rules = jit_rules.get()
    if rules is None or tensor.dtype._is_float:
        return tensor.dtype
    return rules.promotion.quotient(tensor.dtype)


def as_float(tensor: te.Tensor) -> str:
    """Returns the float dtype in which to compute on a tensor, which is at least float32."""
    return "float64" if fractional_dtype(tensor) == "float64" else "float32"


def cuts_at_every(step: Extent, count: int) -> list[Any]:
    """The positions that divide an axis into `count` parts of the extent `step`."""
    require_few_parts("split", count)
    return [step * part for part in range(1, count)]
