"""A half-open range of integers, with symbolic bounds."""

from __future__ import annotations

from collections.abc import Iterator

from tenloom import _core
from tenloom.runtime._values import Opaque
from tenloom.tirx._operands import ExprLike, PrimExpr, as_expr


class Range(Opaque):
    """`Range(end)` or `Range(begin, end)`: `extent` integers from `min`."""

    min: PrimExpr
    extent: PrimExpr

    def __init__(self, begin: ExprLike, end: ExprLike | None = None) -> None:
        self.min = as_expr(0 if end is None else begin)
        self.extent = as_expr(begin) if end is None else as_expr(end) - self.min

    @staticmethod
    def from_min_extent(min_value: ExprLike, extent: ExprLike) -> Range:
        made = Range(extent)
        made.min = Range(min_value).extent
        return made

    def __iter__(self) -> Iterator[PrimExpr]:
        return iter((self.min, self.extent))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Range) and list(self) == list(other)

    def __hash__(self) -> int:
        return hash(tuple(map(_core.structural_hash, self)))

    def __repr__(self) -> str:
        return f"Range(min={self.min}, extent={self.extent})"
