"""The table of ONNX Runtime's operators. `onnx` has no schemas for them, so a converter's own
signature says which inputs and attributes it takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tenloom import te
from tenloom._models.converters import refuse
from tenloom._models.formulas import rounded, widened
from tenloom._models.onnx import forms, narrow
from tenloom._models.onnx.node import Node

DOMAIN = "com.microsoft"

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    # The function is called as a `Converter`'s is. It gives None for an output that it does not
    # support.
    function: Callable[..., Any]
    # The names of the unsupported inputs that follow the function's own, for error messages.
    later_inputs: Sequence[str]
    # Whether the inputs are passed as they are. Otherwise 16-bit floats are widened to float32, and
    # narrow formats are refused.
    takes_any_type: bool
    # The inputs that are lookup tables. Only the rows that are read get widened, by the function.
    tables: Sequence[str]

    def convert(self, node: Node, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        forms.check_names(attributes, [p.name for p in parameters if p.kind == p.KEYWORD_ONLY])
        forms.check_choices(self.function, attributes)
        if all(p.kind != p.VAR_POSITIONAL for p in parameters):
            inputs = self._supported_inputs(
                inputs, sum(p.kind != p.KEYWORD_ONLY for p in parameters)
            )
        if self.takes_any_type:
            return self.function(node, *inputs, **attributes)
        if fmt := next(filter(None, map(narrow.format_of, inputs)), None):
            refuse(f"an input of {fmt.name}")
        tables = [d for d, p in enumerate(parameters) if p.name in self.tables]
        wide = (x if x is None or d in tables else widened(x) for d, x in enumerate(inputs))
        results = self.function(node, *wide, **attributes)
        # Every one of these operators gives floats of the same dtype as its first float input.
        dtype = next((x.dtype for x in inputs if x is not None and x.dtype._is_float), "float32")
        return [
            rounded(y, dtype) if y is not None and y.dtype._is_float else y
            for y in ([results] if isinstance(results, te.Tensor) else results)
        ]

    def _supported_inputs(self, inputs: Sequence[Any], count: int) -> Sequence[Any]:
        """Gives the first `count` inputs, and refuses any later one that is present."""
        for d, x in enumerate(inputs[count:]):
            if x is not None:
                is_named = d < len(self.later_inputs)
                refuse(f"the input {self.later_inputs[d] if is_named else count + d}")
        return inputs[:count]


# Keyed by domain and name.
OPERATORS: dict[tuple[str, str], Operator] = {}


def converts(
    names: str,
    *,
    domain: str = DOMAIN,
    later_inputs: str = "",
    takes_any_type: bool = False,
    tables: str = "",
) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        operator = Operator(function, later_inputs.split(), takes_any_type, tables.split())
        OPERATORS.update({(domain, name): operator for name in names.split()})
        return function

    return add
