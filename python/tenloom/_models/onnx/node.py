"""The table of ONNX's converters, and `Node`, which describes the node that one converts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx

from tenloom import error, te
from tenloom._models.converters import refuse
from tenloom._models.graph import Graph
from tenloom.runtime import DataType
from tenloom.topi._shapes import equal_const_int, get_const_tuple, shape_of
from tenloom.topi.broadcast import broadcast_shape

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Converter:
    # The function takes a Node, the inputs (None for an omitted one), and the attributes by
    # keyword. An attribute that it does not name is refused, and so is a value outside a Literal.
    # It gives a tensor or several, or raises NotImplementedError.
    function: Callable[..., Any]
    # The first supported opset. Earlier versions of the operator have another meaning.
    since: int
    # Whether 16-bit float inputs are widened to float32, and the results rounded back.
    does_arithmetic: bool
    # Another converter, whose attributes this one also accepts and forwards.
    passes_to: Callable[..., Any] | None = None


CONVERTERS: dict[str, Converter] = {}


def converts(
    names: str,
    *,
    since: int = 1,
    does_arithmetic: bool = True,
    passes_to: Callable[..., Any] | None = None,
) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        converter = Converter(function, since, does_arithmetic, passes_to)
        CONVERTERS.update(dict.fromkeys(names.split(), converter))
        return function

    return add


# Registers a converter that gets its inputs in their own dtypes, as one that only moves data does.
moves = functools.partial(converts, does_arithmetic=False)


def dtype_of(code: int) -> DataType:
    try:
        return DataType(onnx.helper.tensor_dtype_to_np_dtype(code).name)
    except (KeyError, error.Error):
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        return refuse(f"the type {names.get(code, code)}")  # type: ignore[no-any-return]


def common_shape(user: str, shapes: Sequence[Sequence[Any]]) -> list[Any]:
    """The shape that `shapes` broadcast to.

    Where an axis has a constant extent other than 1, that is the result, and the symbolic extents
    must equal it or be 1.
    """
    rank = max(map(len, shapes))
    padded = [[1] * (rank - len(shape)) + list(shape) for shape in shapes]
    columns = [
        [n for n in axis if isinstance(n, int) and n != 1] or axis
        for axis in zip(*padded, strict=True)
    ]
    return [broadcast_shape(user, [[n] for n in extents])[0] for extents in columns]


@dataclass(frozen=True)
class Node:
    kind: str
    opset: int
    output_count: int
    graph: Graph
    counters: tuple[Any, ...] = ()  # The induction variables of the enclosing loops.

    def values(self, source: Any, default: Any = None, *, from_data: bool = True) -> Any:
        """Reads an operand that is an attribute in some opsets and an input in others.

        An input's elements may be expressions: see `Graph.values`.
        """
        if isinstance(source, te.Tensor):
            return self.graph.values(source, from_data=from_data)
        return default if source is None else source

    def numbers(self, source: Any, default: Any = None) -> Any:
        """Reads an operand as `values` does, but refuses elements that are not constants."""
        values = self.values(source, default, from_data=False)
        if not all(isinstance(value, int | float) for value in values or ()):
            refuse(f"{values} in place of numbers: give the inputs' `shapes`")
        return values

    def require_zero(self, extent: Any, message: str) -> None:
        """Checks that `extent` is zero: at once if it is a constant, and otherwise at each call."""
        (value,) = get_const_tuple([extent])
        if not isinstance(value, int):
            self.graph.require(value == 0, f"{self.kind} {message}")
        elif value != 0:
            raise error.ValueError(message)

    def broadcast(self, *operands: Any, kept: int = 0) -> list[Any]:
        """Applies `stretched` to each operand, for all but its last `kept` axes.

        Constant extents of 1 are left for `topi` to broadcast.
        """
        shapes = [shape_of(x)[: x.ndim - kept] for x in operands]
        whole = common_shape(self.kind, shapes)
        return [
            self.stretched(x, [*whole, *shape_of(x)[len(s) :]])
            for x, s in zip(operands, shapes, strict=True)
        ]

    def broadcast_batches(self, a: te.Tensor, b: te.Tensor) -> list[Any]:
        """Broadcasts the batch axes of a matrix product's operands."""
        return self.broadcast(a, b, kept=2) if min(a.ndim, b.ndim) > 2 else [a, b]

    def stretched(self, x: te.Tensor, whole: Sequence[Any]) -> Any:
        """Broadcasts the symbolic extents of `x` to `whole`.

        Such an extent may turn out to be 1 at run time, so its subscript is clamped, and a call is
        refused if it is neither 1 nor the wanted extent.
        """
        extents = shape_of(x)
        wanted = list(whole[len(whole) - len(extents) :])
        dynamic_axes = [
            d
            for d, n in enumerate(extents)
            if not isinstance(n, int) and not equal_const_int(n - wanted[d], 0)
        ]
        for d in dynamic_axes:
            self.graph.require(
                te.any(extents[d] == 1, extents[d] == wanted[d]),
                f"{self.kind} cannot broadcast the extent {extents[d]} to {wanted[d]}",
            )

        def element(*i: Any) -> Any:
            return x(
                *(te.min(at, extents[d] - 1) if d in dynamic_axes else at for d, at in enumerate(i))
            )

        shape = [wanted[d] if d in dynamic_axes else n for d, n in enumerate(extents)]
        return te.compute(shape, element, "stretch") if dynamic_axes else x

    def require_positive(self, extent: Any, message: str) -> None:
        self.require_zero(te.min(extent - 1, 0), message)


def scalar(tensor: te.Tensor) -> Any:
    if any(isinstance(n, int) and n != 1 for n in shape_of(tensor)):
        raise error.ValueError(f"expected one number, got the shape {shape_of(tensor)}")
    return tensor(*[0] * tensor.ndim)
