"""The keys and values of the tokens so far, as state of a session."""

from __future__ import annotations

from typing import Any

from tenloom import te
from tenloom._models.graph import Graph

_KEYS, _VALUES = 0, 1  # Indices along the first axis of a layer's state.


class Cache:
    """The key-value cache, for a call that adds `count` tokens from the position `start` on.

    Whatever was stored from `start` on is stale and is never read, so rewinding needs no other
    work.
    """

    def __init__(
        self, graph: Graph, start: te.Tensor, count: Any, context: int, dtype: str
    ) -> None:
        self._graph, self._count, self._context, self._dtype = graph, count, context, dtype
        self.start = te.size_from(start(), "start")
        graph.require(
            self.start <= context - count, f"the tokens do not fit the context of {context}"
        )
        self._lengths: dict[int | None, Any] = {}

    def extended(self, layer: int, keys: te.Tensor, values: te.Tensor, window: int | None) -> Any:
        """Stores the new tokens' keys and values, and gives all those that they may attend to.

        The arguments are (token, head, element). The results are (head, position, element), and end
        with the new tokens.
        """
        _, heads, size = keys.shape
        old = self._graph.zero_state(f"cache.{layer}", (2, heads, self._context, size), self._dtype)
        stored = self._written(self._written(old, _KEYS, keys), _VALUES, values)
        self._graph.update(old, stored)
        end = self.start + self._count
        if window not in self._lengths:
            seen = te.min(end, self._count + window - 1) if window else end
            self._lengths[window] = te.size_from(seen, "length")
        length = self._lengths[window]
        first = end - length if window else 0

        def visible(part: int) -> Any:
            return te.compute(
                (heads, length, size),
                lambda h, j, d: stored[part, h, first + j, d].astype("float32"),
                "seen",
            )

        return visible(_KEYS), visible(_VALUES)

    def _written(self, stored: te.Tensor, part: int, new: te.Tensor) -> te.Tensor:
        def write(h: Any, i: Any, d: Any) -> Any:
            return (part, h, self.start + i, d), new[i, h, d].astype(self._dtype)

        return te.update(stored, (new.shape[1], self._count, new.shape[2]), write, name="store")
