"""Formulas that ask whether a symbolic size is 1.

TVM's programs broadcast by `A[i, 0 if n == 1 else j]`, and are told that it is not. That answer
stands only if the formula would mean the same with the other, at a call where the size is 1.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core
from tenloom._node import Node
from tenloom.tirx import _truth
from tenloom.tirx._operands import PrimExpr, const, no_truth_value
from tenloom.tirx.expr import IntImm, IterVar, ProducerLoad


def _where_ones(e: PrimExpr, sizes: Sequence[Node], axes: Sequence[IterVar]) -> Any:
    """`e` at the calls in which those sizes are 1 and every subscript is in bounds."""
    values: list[tuple[Any, Any]] = [(n, const(1, n._field("dtype"))) for n in sizes]

    def is_one(extent: PrimExpr) -> bool:
        known = _core.substitute(extent, values)
        return isinstance(known, IntImm) and known.value == 1

    def restated(node: Any) -> Any:
        if not isinstance(node, PrimExpr):
            return node
        if not isinstance(node, ProducerLoad):
            return _core.map_children(node, restated)
        tensor: Any = node.producer
        pairs = zip(tensor.shape, node.indices, strict=True)
        return _core.read(tensor, [const(0) if is_one(n) else restated(i) for n, i in pairs])

    firsts = [(axis.var, const(0, axis.dtype)) for axis in axes if is_one(axis.dom.extent)]
    return _core.substitute(restated(e), values + firsts)


def stated(formula: Callable[[], list[PrimExpr]], axes: Sequence[IterVar]) -> list[PrimExpr]:
    """What `formula` gives if no size is 1. It runs again for each other answer that it can get."""
    with _truth.taking_for_ones([]) as asked:
        values = formula()
    pending = [([size], asked[: d + 1]) for d, size in enumerate(asked)]
    for ones, settled in pending:
        with _truth.taking_for_ones(ones) as asked:
            others = formula()
        a, b = ([_where_ones(e, ones, axes) for e in side] for side in (values, others))
        if len(a) != len(b) or not all(map(_core.structural_equal, a, b, [False] * len(a))):
            raise no_truth_value(f"{ones[-1]} == 1")
        fresh = [size for size in asked if not any(_core.same(size, x) for x in settled)]
        pending += [([*ones, size], settled + fresh[: d + 1]) for d, size in enumerate(fresh)]
    return values
