"""How an operator's converter is declared, and what it is told."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx

from tenloom import error, te
from tenloom._models.converters import refuse
from tenloom._models.graph import Graph
from tenloom.runtime import DataType
from tenloom.topi._shapes import get_const_tuple, shape_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Converter:
    # It takes a Node and the inputs, with None for one that is left out, and the attributes by
    # keyword. An attribute that it does not name is refused, and so is a value outside a Literal.
    # It gives a tensor or several, or raises NotImplementedError.
    function: Callable[..., Any]
    # Versions of the operator from before this opset mean something else.
    since: int
    # One that does arithmetic is given float32 in place of 16-bit floats.
    does_arithmetic: bool


CONVERTERS: dict[str, Converter] = {}


def converts(
    names: str, *, since: int = 1, does_arithmetic: bool = True
) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        CONVERTERS.update(dict.fromkeys(names.split(), Converter(function, since, does_arithmetic)))
        return function

    return add


moves = functools.partial(converts, does_arithmetic=False)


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

    def require_zero(self, extent: Any, message: str) -> None:
        """Now if it is a number, and otherwise at each call."""
        (value,) = get_const_tuple([extent])
        if not isinstance(value, int):
            self.graph.require(value == 0, f"{self.kind} {message}")
        elif value != 0:
            raise error.ValueError(message)

    def require_positive(self, extent: Any, message: str) -> None:
        self.require_zero(te.min(extent - 1, 0), message)


def scalar(tensor: te.Tensor) -> Any:
    if any(isinstance(n, int) and n != 1 for n in shape_of(tensor)):
        raise error.ValueError(f"expected one number, got the shape {shape_of(tensor)}")
    return tensor(*[0] * tensor.ndim)
