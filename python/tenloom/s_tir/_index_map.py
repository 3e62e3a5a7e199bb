"""Index maps, which describe layout transformations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core, error
from tenloom.te.operation import axis_names
from tenloom.tirx import PrimExpr, Var
from tenloom.tirx._operands import as_index, as_list, index_var


class IndexMap:
    """A function from the indices of an element to its new ones."""

    def __init__(self, initial_indices: Sequence[Var], final_indices: Sequence[PrimExpr]) -> None:
        self.initial_indices = list(initial_indices)
        self.final_indices = list(final_indices)

    @staticmethod
    def from_func(mapping_function: Callable[..., Any], ndim: int | None = None) -> IndexMap:
        """`ndim` is needed for a function of `*indices`."""
        rank = mapping_function.__code__.co_argcount if ndim is None else ndim
        variables = [index_var(name) for name in axis_names(mapping_function, rank, "index_map")]
        result = mapping_function(*map(_core.as_data, variables))
        if result is None:
            raise error.TypeError("index_map: expected it to give the new indices, got None")
        return IndexMap(variables, [as_index(i) for i in as_list(result)])

    def __repr__(self) -> str:
        names = ", ".join(var.name for var in self.initial_indices)
        return f"lambda {names}: {self.final_indices}"
