"""A checkpoint's tensors, as the formulas see them: in float32, however they are stored."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tenloom import error, te, topi
from tenloom._models.graph import Graph
from tenloom.llm._blocks import BLOCK_TYPES

_BLOCK = 32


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

    def __init__(self, graph: Graph, stored: Mapping[str, Stored]) -> None:
        self._graph, self._stored = graph, stored
        self._constants: dict[str, te.Tensor] = {}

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
        narrow = in_int8(x) if any(self._type_of(name)[0] for name in names) else x
        for (kind, _), alike in itertools.groupby(names, self._type_of):
            whole = product(narrow if kind else x, self._stacked(group := tuple(alike)))
            ends = list(itertools.accumulate(self._stored[name].shape[0] for name in group))
            results += topi.split(whole, ends[:-1], 1) if len(group) > 1 else [whole]
        return results

    def _type_of(self, name: str) -> tuple[str | None, Any]:
        if name not in self._stored:
            raise error.ValueError(f"the model has no tensor {name!r}")
        return self._stored[name].kind, self._stored[name].values.dtype

    def _stacked(self, names: tuple[str, ...]) -> Any:
        """A new formula for each use, which the compiler then works into that use."""
        kind, _ = self._type_of(names[0])
        for name in names:
            if name not in self._constants:
                self._constants[name] = self._graph.constant(name, self._stored[name].values)
        parts = [self._constants[name] for name in names]
        whole = topi.concatenate(parts) if len(parts) > 1 else parts[0]
        return BLOCK_TYPES[kind].decoded(whole) if kind else topi.cast(whole, "float32")


def in_int8(x: te.Tensor) -> Any:
    """Rows that are rounded to int8, with a scale for each block that takes its largest to 127."""
    rows, blocks = x.shape[0], x.shape[1] // _BLOCK
    k = te.reduce_axis((0, _BLOCK), "k")
    largest = te.compute(
        (rows, blocks), lambda i, b: te.max(te.abs(x[i, b * _BLOCK + k]), axis=k), "largest"
    )
    scales = te.compute(largest.shape, lambda i, b: largest[i, b] / 127, "scales")

    def integer(i: Any, b: Any, j: Any) -> Any:
        # A tiny scale would have an infinite inverse. A NaN stays in the scale.
        inverse = 127 / te.max(largest[i, b], 1e-30)
        return te.nearbyint(x[i, b * _BLOCK + j] * inverse).astype("int32").astype("int8")

    integers = topi.reshape(te.compute((rows, blocks, _BLOCK), integer, "in_int8"), x.shape)
    return te.compute(
        x.shape, lambda i, j: scales[i, j // _BLOCK] * integers[i, j].astype("float32"), "rounded"
    )
