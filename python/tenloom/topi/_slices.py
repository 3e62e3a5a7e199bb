"""Slices whose bounds are data. They follow Python's rules, and a result or an update of another
shape than the slice raises IndexError at the call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import error, te
from tenloom.topi._shapes import Extent, get_const_int, shape_of

__all__ = ["dynamic_strided_slice", "strided_set"]


@dataclass(frozen=True)
class _Slice:
    extent: Any
    first: Any
    step: Any
    count: Any  # -1 for a step of zero.

    @staticmethod
    def along(axis: int, extent: Extent, bounds: Sequence[Any]) -> _Slice:
        """`bounds` are the begins, the ends and the strides, as tensors or lists."""
        n = te.const(extent, "int64")
        begin, end, step = (_entry(x, axis) for x in bounds)
        step = te.const(1, "int64") if step is None else step
        low = te.if_then_else(step < 0, -1, 0).astype("int64")

        def clamped(bound: Any, default: Any) -> Any:
            if bound is None:
                return default
            return te.max(te.min(te.if_then_else(bound < 0, bound + n, bound), n + low), low)

        first = clamped(begin, te.if_then_else(step < 0, n - 1, 0))
        last = clamped(end, te.if_then_else(step < 0, -1, n))
        count = te.max(-((first - last) // step), 0)
        return _Slice(n, first, step, te.if_then_else(step == 0, -1, count))

    def subscript(self, i: Any, count: Extent) -> Any:
        """Returns the subscript of element `i`, which is out of bounds unless the slice has `count`
        elements."""
        return te.if_then_else(self.count == count, self.first + i * self.step, self.extent)


def _entry(values: Any, axis: int) -> Any:
    if values is None:
        return None
    count = get_const_int(values.shape[0]) if isinstance(values, te.Tensor) else len(values)
    return te.const(values[axis], "int64") if axis < count else None


def _subscripts(
    user: str, a: te.Tensor, shape: Sequence[Extent], bounds: Sequence[Any], point: Sequence[Any]
) -> list[Any]:
    in_shape = shape_of(a)
    if len(in_shape) != len(shape):
        raise error.ValueError(f"{user}: no slice of {in_shape} has the shape {tuple(shape)}")
    return [
        _Slice.along(d, n, bounds).subscript(i, count)
        for d, (n, count, i) in enumerate(zip(in_shape, shape, point, strict=True))
    ]


def dynamic_strided_slice(
    a: te.Tensor, begin: Any, end: Any, strides: Any, output_shape: Sequence[Extent]
) -> Any:
    def element(*i: Any) -> Any:
        return a(*_subscripts("strided_slice", a, output_shape, (begin, end, strides), i))

    return te.compute(output_shape, element, "T_strided_slice_dynamic", "injective")


def strided_set(a: te.Tensor, v: te.Tensor, begin: Any, end: Any, strides: Any = None) -> Any:
    """`a`, with `v` in the place of that slice."""

    def write(*i: Any) -> tuple[Any, Any]:
        return _subscripts("strided_set", a, shape_of(v), (begin, end, strides), i), v(*i)

    return te.update(a, v.shape, write, name="strided_set")
