"""Reductions over axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core, error
from tenloom._node import Node
from tenloom.tirx._operands import PrimExpr, as_expr, as_list, binary, const, jit_rules
from tenloom.tirx._truth import formula_over
from tenloom.tirx.expr import IterVar, Var

__all__ = ["comm_reducer", "max", "min", "sum"]


def _cast_like(values: Any, models: Sequence[PrimExpr]) -> list[PrimExpr]:
    """Converts each value to the dtype of the corresponding model."""
    items = as_list(values)
    if len(items) != len(models):
        raise error.ValueError(f"the reduction needs {len(models)} values here, got {len(items)}")
    return [const(item, model.dtype) for item, model in zip(items, models, strict=True)]


class Reducer:
    """A function such as `sum`, which reduces an expression over axes."""

    def __init__(
        self,
        name: str,
        combine: Callable[[Any, Any], Any],
        build: Callable[[list[PrimExpr], bool], Node],
    ) -> None:
        self.__name__ = name
        self._combine = combine
        self._build = build

    def __call__(self, expr: Any, *args: Any, **kwargs: Any) -> Any:
        """`(expr, axis, where=None, init=None)` reduces over one axis or a list of them, at the
        points where `where` holds, starting from `init`. A tuple of expressions gives a tuple.

        `(a, b, ...)`, with no axis, combines the expressions elementwise.
        """
        if args and not kwargs and not isinstance(args[0], IterVar | list | tuple):
            is_whole_tensor = getattr(expr, "_is_whole_tensor", False)
            if self is sum and isinstance(args[0], int) and is_whole_tensor:
                raise error.TypeError("sum: along an axis of a whole tensor, use topi.sum")
            return functools.reduce(self._combine, args, expr)
        return self._reduce(expr, *args, **kwargs)

    def _reduce(self, expr: Any, axis: Any = None, where: Any = None, init: Any = None) -> Any:
        axes = as_list(axis)
        for item in axes:
            if not isinstance(item, IterVar):
                raise error.TypeError(
                    f"{self.__name__}: expected axes from reduce_axis, got {item!r}. For a whole "
                    "tensor, topi has sum, max and min"
                )
        is_tuple = isinstance(expr, list | tuple)
        sources = [as_expr(source) for source in as_list(expr)]
        condition = as_expr(True if where is None else where)

        def reduced(terms: list[PrimExpr]) -> list[PrimExpr]:
            starts = [] if init is None else _cast_like(init, terms)
            return _core.reduce(self._build(terms, is_tuple), terms, axes, condition, starts)

        rules = jit_rules.get()
        results = rules.reduce(sources, reduced, self is sum) if rules else reduced(sources)
        return tuple(results) if is_tuple else results[0]


def comm_reducer(
    fcombine: Callable[[Any, Any], Any],
    fidentity: Callable[..., Any],
    name: str = "reduce",
    *,
    merge: Callable[[Any, Any], Any] | None = None,
) -> Reducer:
    """A reduction of your own.

    Args:
        fcombine: Takes the accumulator and a new value. For a tuple it takes two tuples. Unless
            it is one associative operator, the values come in order.
        fidentity: Takes one dtype for each item, and gives the values to start from.
        name: For error messages.
        merge: Combines two partial accumulators. It declares that the order of the values does
            not matter, so that lanes and threads can each reduce a part of them. Each part starts
            from the identity, which must therefore be neutral.
    """

    def build(sources: list[PrimExpr], is_tuple: bool) -> Node:
        def variables(stem: str) -> list[Var]:
            return [
                Var(f"{stem}_{i}" if is_tuple else stem, source.dtype)
                for i, source in enumerate(sources)
            ]

        lhs, rhs = variables("x"), variables("y")
        operands = (tuple(lhs), tuple(rhs)) if is_tuple else (lhs[0], rhs[0])
        with formula_over(lhs + rhs):
            result = _cast_like(fcombine(*operands), sources)
            merged = _cast_like(merge(*operands), sources) if merge else []
        identity = fidentity(*(source.dtype for source in sources))
        return _core.reducer(lhs, rhs, result, _cast_like(identity, sources), merged)

    return Reducer(name, fcombine, build)


def _built_in(name: str, op: str) -> Reducer:
    def build(sources: list[PrimExpr], is_tuple: bool) -> Node:
        if len(sources) != 1:
            raise error.ValueError(f"{name}: expected one expression: a tuple needs comm_reducer")
        return _core.simple_reducer(op, sources[0].dtype)

    return Reducer(name, functools.partial(binary, op), build)


sum = _built_in("sum", "Add")
# Unlike `sum`, `plain_sum` keeps the dtype of its terms under `jit` too, as NumPy's `@` does.
plain_sum = _built_in("sum", "Add")
min = _built_in("min", "Min")
max = _built_in("max", "Max")
