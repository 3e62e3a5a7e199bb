"""PyTorch's symbolic sizes, worked out on integers or on Tenloom's own."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tenloom import te
from tenloom._models.converters import refuse
from tenloom.topi._shapes import prod

SYMBOLIC = (torch.SymInt, torch.SymBool, torch.SymFloat)


def _extreme(of_integers: Callable[..., Any], of_sizes: Callable[..., Any]) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        is_plain = all(isinstance(value, int) for value in values)
        return of_integers(values) if is_plain else functools.reduce(of_sizes, values)

    return function


def real(value: Any) -> Any:
    return te.const(value, "float64")


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: prod(factors),
    "Pow": lambda base, n: prod([base] * n) if isinstance(n, int) and n >= 0 else refuse("a power"),
    "ToFloat": real,
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], lambda a, b: real(a) / real(b)),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": _extreme(max, te.max),
    "Min": _extreme(min, te.min),
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "And": lambda *terms: functools.reduce(operator.and_, terms),
    "Or": lambda *terms: functools.reduce(operator.or_, terms),
    "BooleanTrue": lambda: True,
    "BooleanFalse": lambda: False,
}


def _is_high_power(expr: Any) -> bool:
    return bool(expr.is_Pow and expr.exp.is_Integer and expr.exp > 2)


def evaluate(expr: Any, size_named: Callable[[str], Any]) -> Any:
    """Takes a SymPy expression."""
    if getattr(expr, "is_Integer", False):
        return int(expr)
    if getattr(expr, "is_Float", False):
        return float(expr)
    if expr.is_Symbol:
        return size_named(expr.name)
    # Python's integers do not wrap, and a remainder or a comparison may hide that ours did.
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow) and expr.find(_is_high_power):
        refuse(f"the size {expr}, which may overflow")
    function = _FUNCTIONS.get(type(expr).__name__) or refuse(f"the size {expr}")
    return function(*(evaluate(part, size_named) for part in expr.args))


def extent(size: Any, size_named: Callable[[str], Any]) -> Any:
    return evaluate(size.node.expr, size_named) if isinstance(size, SYMBOLIC) else size


def plain(size: Any, counts: Mapping[str, int]) -> Any:
    return extent(size, counts.__getitem__)
