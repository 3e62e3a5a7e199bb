"""A checkpoint's tensors, as the formulas see them: in float32, however they are stored."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom import error, te, topi
from tenloom._models.graph import Graph
from tenloom.llm._blocks import BLOCK_TYPES
from tenloom.llm._rounding import BLOCK, in_int8, on_grid
from tenloom.runtime import DataType

FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}  # As both formats name them.


def as_floats(data: NDArray[Any], kind: str) -> NDArray[Any]:
    return data.view(np.dtype(DataType(FLOATS[kind])))


@dataclass(frozen=True)
class Stored:
    """A tensor as a file stores it: floats, or the bytes of each row if `kind` is a block type."""

    values: NDArray[Any]
    kind: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        if self.kind is None:
            return self.values.shape
        blocks = BLOCK_TYPES[self.kind]
        return *self.values.shape[:-1], self.values.shape[-1] // blocks.bytes * blocks.elements


class Weights:
    """`weights[name]` is a float32 formula, which decodes the tensor from its stored form."""

    def __init__(
        self, graph: Graph, stored: Mapping[str, Stored], quantize: str | None = None
    ) -> None:
        self._graph, self._stored, self._quantize = graph, stored, quantize
        self._constants: dict[str, te.Tensor] = {}
        # All uses of a matrix share its rounding, and so can share one copy of its integers.
        self._rounded: dict[tuple[str, ...], Callable[[], Any]] = {}

    @property
    def are_quantized(self) -> bool:
        return any(map(self._is_quantized, self._stored))

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def __getitem__(self, name: str) -> Any:
        return self._stacked((name,))

    def products(
        self, x: te.Tensor, names: Sequence[str], product: Callable[[te.Tensor, te.Tensor], Any]
    ) -> list[Any]:
        """`product(x, w)` for each of the named matrices.

        Adjacent matrices of one type are concatenated into one product, so that threads synchronize
        less often. For quantized matrices, `x` is quantized to int8.
        """
        results = []
        quantized_x = in_int8(x) if any(map(self._is_quantized, names)) else None
        for (kind, _), same_type in itertools.groupby(names, self._type_of):
            group = tuple(same_type)
            whole = product(quantized_x() if quantized_x and kind else x, self._stacked(group))
            ends = list(itertools.accumulate(self._stored[name].shape[0] for name in group))
            results += topi.split(whole, ends[:-1], 1) if len(group) > 1 else [whole]
        return results

    def _is_quantized(self, name: str) -> bool:
        kind, _ = self._type_of(name)
        return bool(kind)

    def _type_of(self, name: str) -> tuple[str | None, Any]:
        """The tensor's key in BLOCK_TYPES or GRIDS (None if not quantized), and its stored
        dtype."""
        if name not in self._stored:
            raise error.ValueError(f"the model has no tensor {name!r}")
        stored = self._stored[name]
        is_blocks = len(stored.shape) == 2 and stored.shape[1] % BLOCK == 0
        return stored.kind or (self._quantize if is_blocks else None), stored.values.dtype

    def _stacked(self, names: tuple[str, ...]) -> Any:
        """The tensors, concatenated. Each call makes a new formula, to be inlined into its use."""
        kind, _ = self._type_of(names[0])
        for name in names:
            if name not in self._constants:
                self._constants[name] = self._graph.constant(name, self._stored[name].values)
        parts = [self._constants[name] for name in names]
        whole = topi.concatenate(parts) if len(parts) > 1 else parts[0]
        if kind in BLOCK_TYPES:
            return BLOCK_TYPES[kind].decoded(whole)
        floats = whole if whole.dtype == "float32" else topi.cast(whole, "float32")
        if kind and names not in self._rounded:
            self._rounded[names] = on_grid(floats, kind)
        return self._rounded[names]() if kind else floats
