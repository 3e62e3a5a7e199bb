"""How an operator's converter is declared, and what it is told."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import onnx

from tenloom import error, te
from tenloom._models.converters import Converters, refuse
from tenloom._models.graph import Graph
from tenloom.runtime import DataType

# A converter takes a Node and the inputs, with None for one that is left out, and the attributes
# by keyword. It gives a tensor or several, or raises NotImplementedError.
CONVERTERS = Converters()
converts = CONVERTERS.register


def dtype_of(code: int) -> DataType:
    try:
        return DataType(onnx.helper.tensor_dtype_to_np_dtype(code).name)
    except (KeyError, error.Error):
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        return refuse(f"the type {names.get(code, code)}")  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Node:
    kind: str
    opset: int
    output_count: int
    graph: Graph

    def values(self, source: Any, default: Any = None) -> Any:
        """Of what is an attribute in some versions and an input in others."""
        if isinstance(source, te.Tensor):
            return self.graph.values(source)
        return default if source is None else source

    def numbers(self, source: Any, default: Any = None) -> Any:
        """Likewise, where they cannot depend on sizes."""
        values = self.values(source, default)
        if not all(isinstance(value, int | float) for value in values or ()):
            refuse(f"{values} in place of numbers: give the inputs' `shapes`")
        return values


def scalar(tensor: te.Tensor) -> Any:
    return tensor(*[0] * tensor.ndim)
