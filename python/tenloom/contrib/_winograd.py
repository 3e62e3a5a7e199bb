"""Winograd's F(6x6, 3x3): 64 multiplies for a tile of 36 outputs, in place of 324.

It works in float64, since in float32 tiles of this size would lose three digits.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom import te, topi
from tenloom.topi._shapes import shape_of
from tenloom.topi.nn._layout import windows_in

TILE, WINDOW, OUTPUTS = 8, 3, 6
_POINTS = [0, 1, -1, 2, -2, 0.5, -0.5]


def _evaluation(terms: int) -> NDArray[Any]:
    """Takes a polynomial to its values at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


# A correlation is the transpose of a product of polynomials, which is evaluated and interpolated.
_MATRICES = {
    "weights": _evaluation(WINDOW),
    "data": np.linalg.inv(_evaluation(TILE)).T,
    "result": _evaluation(OUTPUTS).T,
}


def _matrix(name: str) -> Any:
    values = _MATRICES[name]

    def element(i: Any, j: Any) -> Any:
        chosen = te.const(0, "float64")
        for (row, column), value in np.ndenumerate(values):
            chosen = te.if_then_else(
                te.all(i == row, j == column), te.const(value, "float64"), chosen
            )
        return chosen

    return te.compute(values.shape, element, f"{name}_transform")


def transformed_weights(kernel: te.Tensor) -> Any:
    """From (O, I, 3, 3) to (O, I, 8, 8)."""
    g = _matrix("weights")
    return topi.cast(topi.einsum("oirs,ar,bs->oiab", kernel, g, g), "float32")


def convolution(data: te.Tensor, weights: te.Tensor, padding: list[int], stride: list[int]) -> Any:
    """`padding` is (top, left, bottom, right)."""
    images, channels, *extents = shape_of(data)
    sizes = [
        windows_in("winograd", n + padding[d] + padding[d + 2], WINDOW, 1)
        for d, n in enumerate(extents)
    ]
    counts = [-(-n // OUTPUTS) for n in sizes]
    after = [
        count * OUTPUTS + WINDOW - 1 - n - before
        for count, n, before in zip(counts, extents, padding, strict=False)
    ]
    padded = topi.nn.pad(data, [0, 0, *padding[:2]], [0, 0, *after])
    tiles = te.compute(
        [TILE, TILE, channels, images, *counts],
        lambda r, s, c, n, y, x: padded[n, c, y * OUTPUTS + r, x * OUTPUTS + s].astype("float64"),
        "tiles",
    )
    b, a = _matrix("data"), _matrix("result")
    spectra = topi.einsum("ar,rscnyx,bs->abcnyx", b, tiles, b)
    products = topi.einsum("ocab,abcnyx->abonyx", weights, spectra)
    results = topi.einsum("ra,abonyx,sb->rsonyx", a, products, a)

    def element(n: Any, o: Any, i: Any, j: Any) -> Any:
        y, x = i * stride[0], j * stride[1]
        return results[y % OUTPUTS, x % OUTPUTS, o, n, y // OUTPUTS, x // OUTPUTS].astype("float32")

    return te.compute(
        [
            images,
            weights.shape[0],
            *((n - 1) // step + 1 for n, step in zip(sizes, stride, strict=True)),
        ],
        element,
        "winograd",
    )
