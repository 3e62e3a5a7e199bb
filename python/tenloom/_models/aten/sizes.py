"""Evaluates PyTorch's symbolic sizes, on Python integers or on Tenloom's expressions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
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
    """Evaluates a SymPy expression. `size_named` gives the value of each symbol."""
    if getattr(expr, "is_Integer", False):
        return int(expr)
    if getattr(expr, "is_Float", False):
        return float(expr)
    if expr.is_Symbol:
        return size_named(expr.name)
    # Python's integers do not wrap, but int64 does. A remainder or a comparison of a high power
    # could hide that overflow.
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow) and expr.find(_is_high_power):
        refuse(f"the size {expr}, which may overflow")
    function = _FUNCTIONS.get(type(expr).__name__) or refuse(f"the size {expr}")
    return function(*(evaluate(part, size_named) for part in expr.args))


def extent(size: Any, size_named: Callable[[str], Any]) -> Any:
    return evaluate(size.node.expr, size_named) if isinstance(size, SYMBOLIC) else size


def plain(size: Any, counts: Mapping[str, int]) -> Any:
    return extent(size, counts.__getitem__)


def as_traced(values: Iterable[Any]) -> list[Any]:
    """Replaces each symbolic size or stride by its value in the example that was traced."""
    return [n.node.hint if isinstance(n, torch.SymInt) else n for n in values]


def lookup_in(declared: Mapping[str, Any]) -> Callable[[str], Any]:
    """A `size_named` function that refuses any symbol that the inputs have not declared."""

    def size_named(name: str) -> Any:
        return declared[name] if name in declared else refuse("a size that depends on data")

    return size_named
