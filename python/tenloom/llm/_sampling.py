"""Choosing the next token from its logits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom import error


def require_count(name: str, value: Any, least: int) -> None:
    """Requires `value` to be None, or an integer that is at least `least`."""
    if value is not None and not (isinstance(value, int | np.integer) and value >= least):
        raise error.ValueError(f"expected {name} to be an integer from {least} on, got {value!r}")


class Sampler:
    def __init__(
        self, temperature: float, top_k: int | None, top_p: float, seed: int | None
    ) -> None:
        if not (isinstance(temperature, int | float | np.floating) and 0 <= temperature < math.inf):
            raise error.ValueError(f"expected a temperature of 0 or more, got {temperature!r}")
        if not (isinstance(top_p, int | float | np.floating) and 0 < top_p <= 1):
            raise error.ValueError(f"expected a top_p above 0 and up to 1, got {top_p!r}")
        require_count("top_k", top_k, 1)
        require_count("seed", seed, 0)
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.default_rng(seed)

    def __call__(self, logits: NDArray[Any]) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise error.ValueError(f"the model gave a logit of {logits[best]}")
        if self._temperature == 0:
            return best
        tokens = np.arange(len(logits))
        if self._top_k is not None and self._top_k < len(logits):
            tokens = np.sort(np.argpartition(logits, -self._top_k)[-self._top_k :])
        weights = np.exp((logits[tokens].astype("float64") - logits[best]) / self._temperature)
        wanted = weights.sum() * self._top_p
        if self._top_p < 1:
            # The tokens under this threshold together weigh less than what `top_p` leaves out, so
            # none of them is kept, and they need no sorting.
            heavy = np.flatnonzero(weights >= (weights.sum() - wanted) / len(weights))
            order = heavy[np.argsort(-weights[heavy], kind="stable")]
            kept = order[: np.searchsorted(np.cumsum(weights[order]), wanted) + 1]
            tokens, weights = tokens[kept], weights[kept]
        totals = np.cumsum(weights)
        draw = self._random.random() * totals[-1]
        return int(tokens[np.searchsorted(totals[:-1], draw, "right")])
