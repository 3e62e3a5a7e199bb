"""The keys and values of the tokens so far, as state of a session."""

from __future__ import annotations

from typing import Any

from tenloom import te
from tenloom._models.graph import Graph


class Cache:
    """`start` is the position of the first new token. Whatever was stored from there on is stale,
    and is never read, which is all that rewinding takes."""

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
        """Stores the new tokens' keys and values, which are by token, head and element. Gives all
        those that they may see, which end with their own, by head, position and element."""
        _, heads, size = keys.shape
        old = self._graph.zero_state(f"cache.{layer}", (2, heads, self._context, size), self._dtype)
        stored = self._with(self._with(old, 0, keys), 1, values)
        self._graph.update(old, stored)
        end = self.start + self._count
        if window not in self._lengths:
            seen = te.min(end, self._count + window - 1) if window else end
            self._lengths[window] = te.size_from(seen, "length")
        length = self._lengths[window]
        first = end - length if window else 0

        def seen_of(part: int) -> Any:
            return te.compute(
                (heads, length, size),
                lambda h, j, d: stored[part, h, first + j, d].astype("float32"),
                "seen",
            )

        return seen_of(0), seen_of(1)

    def _with(self, stored: te.Tensor, part: int, new: te.Tensor) -> te.Tensor:
        def write(h: Any, i: Any, d: Any) -> Any:
            return (part, h, self.start + i, d), new[i, h, d].astype(self._dtype)

        return te.update(stored, (new.shape[1], self._count, new.shape[2]), write, name="store")
