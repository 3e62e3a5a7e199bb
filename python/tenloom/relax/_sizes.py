"""Sizes: int64 expressions over variables that a function's parameters and `match_cast` bind."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from tenloom import _core, error, tirx
from tenloom._models.graph import plain as plain
from tenloom.arith import Analyzer
from tenloom.ir import Range
from tenloom.script import tirx as script_names
from tenloom.tirx import PrimExpr
from tenloom.tirx._operands import Operand, as_index, binary
from tenloom.tirx.expr import BinaryOp, variable_in

LARGEST = 2**62  # The bound that compiled code and the simplifier assume for an int64 size.


_variable = functools.cache(tirx.Var)


def named(name: str, dtype: str = "int64") -> tirx.Var:
    """The one variable that this name denotes in script.

    Each function binds its sizes anew, so all functions can share the variable. A type that is made
    outside a function then means the same inside it.
    """
    return _variable(name, str(dtype))


class _Names(dict[str, Any]):
    """The namespace for a size that is given as text: any unknown name is a size variable."""

    def __missing__(self, name: str) -> Any:
        return named(name)


def as_size(value: Any) -> PrimExpr:
    """Converts an integer, an expression, text such as "n * 2" or a scalar of Relax to an int64."""
    if isinstance(value, TypeVar):
        return named(value.__name__)
    if isinstance(value, str):
        known = _Names(T=script_names, min=tirx.min, max=tirx.max)
        try:
            return as_size(eval(value, {"__builtins__": {}}, known))
        except SyntaxError:
            raise error.ValueError(f"expected a size such as 'n * 2', got {value!r}") from None
    if isinstance(value, numbers.Integral):
        return tirx.const(int(value), "int64")
    size = value._expr() if isinstance(value, Operand) else None
    if size is None:  # A scalar of Relax has its value in its type.
        size = getattr(getattr(value, "ty", None), "value", None)
    if size is None or not size.dtype._is_integer:
        raise error.TypeError(f"expected an integer as a size, got {value!r}")
    return size if size.dtype == "int64" else size.astype("int64")


def variables_in(expressions: Iterable[PrimExpr]) -> list[tirx.Var]:
    """The free variables of the expressions, each once, in order of appearance."""
    found = {
        item._address: item
        for e in expressions
        if not isinstance(e, tirx.IntImm)
        for item in _core.free_items(e)
        if isinstance(item, tirx.Var)
    }
    return list(found.values())


def simplified(size: PrimExpr) -> PrimExpr:
    """Simplifies a size, assuming that no variable is negative."""
    if isinstance(size, tirx.IntImm | tirx.Var):
        return size
    analyzer = Analyzer()
    for var in variables_in([size]):
        if var.dtype in ("int32", "int64"):
            most = tirx.const(2**31 - 1 if var.dtype == "int32" else LARGEST, var.dtype)
            analyzer.bind(var, Range.from_min_extent(tirx.const(0, var.dtype), most))
    return analyzer.simplify(size)


def are_equal(a: PrimExpr, b: PrimExpr) -> bool | None:
    """Whether two sizes are equal, or None if that cannot be decided for all values of
    variables."""
    if isinstance(a, tirx.IntImm | tirx.FloatImm) and isinstance(b, tirx.IntImm | tirx.FloatImm):
        return bool(a.value == b.value)
    if _core.same(a, b):
        return True
    gap = simplified(a - b) if a.dtype._is_integer and b.dtype._is_integer else None
    return gap.value == 0 if isinstance(gap, tirx.IntImm) else None


def are_all_equal(a: Sequence[PrimExpr], b: Sequence[PrimExpr]) -> bool:
    return len(a) == len(b) and all(map(are_equal, a, b))


class Sizes:
    """A map from size variables to numbers or expressions, which also serves as a set of them.

    It is keyed by address. A dict would compare the variables with `==`, which builds a node.
    """

    def __init__(self, items: Iterable[tuple[tirx.Var, Any]] = ()) -> None:
        self._items = {var._address: (var, value) for var, value in items}

    @staticmethod
    def of(variables: Iterable[tirx.Var]) -> Sizes:
        """A set of variables: each maps to itself."""
        return Sizes((var, var) for var in variables)

    def __contains__(self, var: tirx.Var) -> bool:
        return var._address in self._items

    def __getitem__(self, var: tirx.Var) -> Any:
        self.require([var])
        return self._items[var._address][1]

    def require(self, variables: Iterable[tirx.Var]) -> None:
        for var in variables:
            if var._address not in self._items:
                raise error.ValueError(
                    f"the size {var.name!r} is not bound: it must stand alone in the type of a "
                    "parameter or of a match_cast"
                )

    def __setitem__(self, var: tirx.Var, value: Any) -> None:
        self._items[var._address] = var, value

    def __iter__(self) -> Iterator[tirx.Var]:
        return (var for var, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)

    def copy(self) -> Sizes:
        return Sizes(self._items.values())

    def bind(self, pattern: PrimExpr, value: Any) -> bool:
        """Binds `pattern` to `value` if it is a lone, unbound variable. Tells whether it did."""
        var = variable_in(pattern)
        if var is None or var in self:
            return False
        self[var] = value
        return True

    def pairs(self, variables: Iterable[tirx.Var]) -> list[tuple[Any, Any]]:
        """The (variable, value) pairs for `_core.substitute`, each value in its variable's
        dtype."""
        return [
            (var, as_index(self[var]) if var.dtype == "index" else tirx.const(self[var], var.dtype))
            for var in variables
        ]

    def substituted(self, e: PrimExpr) -> PrimExpr:
        """Replaces the bound variables of `e` by their values, and leaves the others."""
        known = [var for var in variables_in([e]) if var in self]
        if any(var.dtype == "index" for var in known):
            return self._in_int64(e)
        return _core.substitute(e, self.pairs(known)) if known else e

    def _in_int64(self, e: Any) -> PrimExpr:
        """Substitutes in an expression of the dtype `index`, and rebuilds it in int64.

        A PrimFunc's sizes are indices. Casting the values to `index` and the result back would hide
        which sizes are equal.
        """
        dtype = "int64" if e.dtype == "index" else e.dtype
        if isinstance(e, tirx.Var):
            return tirx.const(self._items.get(e._address, (e, e))[1], dtype)
        if isinstance(e, tirx.IntImm):
            return tirx.const(e.value, dtype)
        if isinstance(e, tirx.Cast):
            return tirx.const(self._in_int64(e.value), dtype)
        if isinstance(e, BinaryOp):
            return binary(type(e).__name__, self._in_int64(e.a), self._in_int64(e.b))
        return _core.map_children(e, self._in_int64)  # type: ignore[return-value]

    def evaluated(self, e: PrimExpr) -> Any:
        """The value of `e`, whose variables must all be bound. Numbers give a Python number."""
        if isinstance(e, tirx.IntImm | tirx.FloatImm):
            return plain(e)
        if isinstance(e, tirx.Var):
            return plain(self[e])
        self.require(variables_in([e]))
        return plain(_core.simplified(self.substituted(e), []))
