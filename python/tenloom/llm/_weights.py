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
    """Floats, or with a `kind` of BLOCK_TYPES the bytes of each row."""

    values: NDArray[Any]
    kind: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        if self.kind is None:
            return self.values.shape
        blocks = BLOCK_TYPES[self.kind]
        return *self.values.shape[:-1], self.values.shape[-1] // blocks.bytes * blocks.elements


class Weights:
    """`weights[name]` is a tensor of float32, which is never stored as such."""

    def __init__(
        self, graph: Graph, stored: Mapping[str, Stored], quantize: str | None = None
    ) -> None:
        self._graph, self._stored, self._quantize = graph, stored, quantize
        self._constants: dict[str, te.Tensor] = {}
        # All uses of a matrix share its rounding, and so can share one copy of its integers.
        self._rounded: dict[tuple[str, ...], Callable[[], Any]] = {}

    @property
    def are_quantized(self) -> bool:
        return any(self._type_of(name)[0] for name in self._stored)

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def __getitem__(self, name: str) -> Any:
        return self._stacked((name,))

    def products(
        self, x: te.Tensor, names: Sequence[str], product: Callable[[te.Tensor, te.Tensor], Any]
    ) -> list[Any]:
        """`product(x, w)` for each matrix. Those of one type make one product, so that threads meet
        less often, and quantized ones meet `x` in int8."""
        results = []
        narrow = in_int8(x) if any(self._type_of(name)[0] for name in names) else None
        for (kind, _), alike in itertools.groupby(names, self._type_of):
            whole = product(
                narrow() if narrow and kind else x, self._stacked(group := tuple(alike))
            )
            ends = list(itertools.accumulate(self._stored[name].shape[0] for name in group))
            results += topi.split(whole, ends[:-1], 1) if len(group) > 1 else [whole]
        return results

    def _type_of(self, name: str) -> tuple[str | None, Any]:
        """A key of BLOCK_TYPES or of GRIDS if it is quantized, and the dtype that is stored."""
        if name not in self._stored:
            raise error.ValueError(f"the model has no tensor {name!r}")
        stored = self._stored[name]
        is_blocks = len(stored.shape) == 2 and stored.shape[1] % BLOCK == 0
        return stored.kind or (self._quantize if is_blocks else None), stored.values.dtype

    def _stacked(self, names: tuple[str, ...]) -> Any:
        """A new formula for each use, which the compiler then works into that use."""
        kind, _ = self._type_of(names[0])
        for name in names:
            if name not in self._constants:
                self._constants[name] = self._graph.constant(name, self._stored[name].values)
        parts = [self._constants[name] for name in names]
        whole = topi.concatenate(parts) if len(parts) > 1 else parts[0]
        if kind in BLOCK_TYPES:
            return BLOCK_TYPES[kind].decoded(whole)
        floats = topi.cast(whole, "float32")
        if kind and names not in self._rounded:
            self._rounded[names] = on_grid(floats, kind)
        return self._rounded[names]() if kind else floats
