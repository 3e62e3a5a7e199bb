"""Transforms weights as NNPACK does for Winograd's F(6x6, 3x3).

A filter is read as a polynomial in two variables, and stored as its values on a grid of points.
"""

from __future__ import annotations

import functools
from typing import Any

from tenloom import te

_POINTS = [0, 1, -1, 2, -2, 0.5, -0.5]
TILE, WINDOW = len(_POINTS) + 1, 3  # The last point is infinity.


def _choice(index: Any, values: list[Any]) -> Any:
    """Selects `values[index]`. A one-hot sum would turn an infinity among the others into NaN."""
    return functools.reduce(
        lambda rest, d: te.if_then_else(index == d, values[d], rest),
        range(len(values) - 1),
        values[-1],
    )


def _evaluated(place: Any, terms: list[Any]) -> Any:
    """Evaluates the polynomial with the coefficients `terms` at the point numbered `place`."""
    low, middle, high = terms
    return _choice(place, [low, *(low + (middle + high * x) * x for x in _POINTS[1:]), high])


def _interpolated(power: Any, values: list[Any]) -> Any:
    """Recovers the coefficient of this power from the values at 0, 1, -1 and infinity."""
    at_zero, at_one, at_minus_one, *_, at_infinity = values
    return _choice(power, [at_zero, (at_one - at_minus_one) / 2, at_infinity])


def _along_both_axes(step: Any, source: te.Tensor, size: int, name: str) -> Any:
    places = range(int(source.shape[-1]))
    rows = te.compute(
        [*source.shape[:3], size],
        lambda o, i, y, x: step(x, [source[o, i, y, d].astype("float64") for d in places]),
        f"{name}_rows",
    )
    return te.compute(
        [*source.shape[:2], size, size],
        lambda o, i, y, x: step(y, [rows[o, i, d, x] for d in places]).astype("float32"),
        name,
    )


def transformed_weights(kernel: te.Tensor) -> Any:
    """Transforms filters of (O, I, 3, 3) to (O, I, 8, 8)."""
    return _along_both_axes(_evaluated, kernel, TILE, "transformed")


def plain_weights(transformed: te.Tensor) -> Any:
    """Inverts `transformed_weights`. Convolutions run on the plain filters, since Winograd's
    algorithm would spread a NaN over its whole tile."""
    return _along_both_axes(_interpolated, transformed, WINDOW, "filters")
