"""Formulas that ask whether a symbolic size is 1.

TVM's programs broadcast by `A[i, 0 if n == 1 else j]`, and get False for `n == 1`. That answer is
accepted only if, in a call where the size is 1, the formula for True would be the same.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core
from tenloom._node import Node
from tenloom.tirx import _truth
from tenloom.tirx._operands import PrimExpr, const, no_truth_value
from tenloom.tirx.expr import IntImm, IterVar, ProducerLoad


def _specialize_to_ones(e: PrimExpr, sizes: Sequence[Node], axes: Sequence[IterVar]) -> Any:
    """Specialises `e` to calls in which `sizes` are 1. Subscripts are assumed to be in bounds, so
    each one along an extent of 1 becomes 0."""
    values: list[tuple[Any, Any]] = [(n, const(1, n._field("dtype"))) for n in sizes]

    def is_one(extent: PrimExpr) -> bool:
        known = _core.substitute(extent, values)
        return isinstance(known, IntImm) and known.value == 1

    def zero_unit_subscripts(node: Any) -> Any:
        if not isinstance(node, PrimExpr):
            return node
        if not isinstance(node, ProducerLoad):
            return _core.map_children(node, zero_unit_subscripts)
        tensor: Any = node.producer
        pairs = zip(tensor.shape, node.indices, strict=True)
        return _core.read(
            tensor, [const(0) if is_one(n) else zero_unit_subscripts(i) for n, i in pairs]
        )

    unit_axes = [(axis.var, const(0, axis.dtype)) for axis in axes if is_one(axis.dom.extent)]
    return _core.substitute(zero_unit_subscripts(e), values + unit_axes)


def trace_formula(formula: Callable[[], list[PrimExpr]], axes: Sequence[IterVar]) -> list[PrimExpr]:
    """Returns the values of `formula` when no size is assumed to be 1. It traces the formula again
    for each other combination of answers that it can reach, and raises if the values differ."""
    with _truth.assuming_unit_sizes([]) as asked:
        values = formula()
    # Each case has the sizes that are assumed to be 1, and all the sizes whose answers are fixed.
    pending = [([size], asked[: d + 1]) for d, size in enumerate(asked)]
    for ones, settled in pending:
        with _truth.assuming_unit_sizes(ones) as asked:
            others = formula()
        a, b = ([_specialize_to_ones(e, ones, axes) for e in side] for side in (values, others))
        pairs = zip(a, b, strict=False)
        if len(a) != len(b) or not all(_core.structural_equal(x, y, False) for x, y in pairs):
            raise no_truth_value(f"{ones[-1]} == 1")
        fresh = [size for size in asked if not any(_core.same(size, x) for x in settled)]
        pending += [([*ones, size], settled + fresh[: d + 1]) for d, size in enumerate(fresh)]
    return values
