"""Convolutions with trainable weights as im2col: the windows are copied, and then multiplied.

    y[n, o, p] = sum(x[n, c, p * stride + k - pad] * w[o, c, k] for c, k)

becomes

    patches[(c, k), (p, n)] = x[n, c, p * stride + k - pad]
    y[o, (p, n)] = sum(w[o, q] * patches[q, (p, n)] for q)

Trainable weights would be packed again at each call. Where there are fewer pixels than filters,
that costs more than copying the windows. The input gradient of a strided convolution gains too,
since in this form it multiplies by no inserted zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import te, topi
from tenloom._models.formulas import is_inside
from tenloom.topi._products import contracted
from tenloom.topi._shapes import prod, ravel_index, shape_of


def sum_over_windows(
    shape: Sequence[Any],
    windows: Sequence[Any],
    spans: Sequence[Any],
    strides: Sequence[int],
    pads: Sequence[int],
    contribution: Callable[[Sequence[Any], list[Any], list[Any]], Any],
) -> Any:
    """For each input pixel, sums the contributions of the windows that cover it (col2im).

    This is a gather, so nothing is scattered. `windows` has the number of windows along each axis.
    `contribution` takes the pixel's subscripts, the window's index, and the pixel's offset in the
    window.
    """
    count = len(windows)
    overlaps = [
        te.reduce_axis((0, (span - 1) // step + 1), f"r{d}")
        for d, (span, step) in enumerate(zip(spans, strides, strict=True))
    ]

    def element(*i: Any) -> Any:
        axes = list(zip(i[-count:], pads, strides, overlaps, strict=True))
        window = [(p + pad) // step - r for p, pad, step, r in axes]
        tap = [(p + pad) % step + r * step for p, pad, step, r in axes]
        exists = te.all(is_inside(window, windows), is_inside(tap, spans))
        return te.sum(te.if_then_else(exists, contribution(i, window, tap), 0), axis=overlaps)

    return te.compute(shape, element, "gathered")


@dataclass(frozen=True)
class Patches:
    """The im2col forms of a convolution with one group and no dilation. Its result has `shape`."""

    x: te.Tensor
    w: te.Tensor
    shape: Sequence[Any]
    strides: Sequence[int]
    pads: Sequence[int]
    dtype: Any

    @property
    def are_few(self) -> bool:
        """Whether the batch is known to have no more output pixels than there are filters."""
        images, filters, *pixels = self.shape
        return isinstance(count := images * prod(pixels), int) and count <= filters

    def convolution(self) -> Any:
        """The forward pass.

        Each window is a column, with the batch innermost, since a row of pixels is short.
        """
        (images, filters, *pixels), (_, *depth) = self.shape, shape_of(self.w)
        count = len(pixels)
        patches = te.compute(
            [*depth, *pixels, images],
            lambda channel, *i: self._pixel(i[-1], channel, i[count:-1], i[:count]),
            "patches",
        )
        columns = topi.reshape(patches, [prod(depth), prod(pixels) * images])
        sums = contracted("conv", [(self._filters(), "oq"), (columns, "qp")], "op", self.dtype)
        by_pixels = topi.reshape(sums, [filters, *pixels, images])
        return topi.transpose(by_pixels, [count + 1, *range(count + 1)])

    def weight_gradient(self, head: te.Tensor) -> Any:
        (images, filters, *pixels), (_, channels, *window) = self.shape, shape_of(self.w)
        count = len(pixels)
        patches = te.compute(
            [images, *pixels, *window, channels],
            lambda image, *i: self._pixel(image, i[-1], i[:count], i[count:-1]),
            "patches",
        )
        rows = topi.reshape(patches, [images * prod(pixels), prod(window) * channels])
        terms = [(self._by_pixels(head), "po"), (rows, "pq")]
        sums = contracted("weight_grad", terms, "oq", self.dtype)
        by_taps = topi.reshape(sums, [filters, *window, channels])
        return topi.transpose(by_taps, [0, count + 1, *range(1, count + 1)])

    def image_gradient(self, head: te.Tensor) -> Any:
        (images, _, *pixels), (_, channels, *window) = self.shape, shape_of(self.w)
        taps, keeps_weight_layout = "uvw"[: len(pixels)], self.are_few
        rows = self._by_pixels(head)
        if keeps_weight_layout:
            terms = [(rows, "po"), (self._filters(), "oq")]
            patches_grad = contracted("patches_grad", terms, "pq", self.dtype)
        else:
            terms = [(rows, "po"), (self.w, f"oc{taps}")]
            patches_grad = contracted("patches_grad", terms, f"p{taps}c", self.dtype)

        def contribution(i: Sequence[Any], at: list[Any], tap: list[Any]) -> Any:
            image, channel = i[:2]
            row = ravel_index([image, *at], [images, *pixels])
            if keeps_weight_layout:
                return patches_grad(row, ravel_index([channel, *tap], [channels, *window]))
            return patches_grad(row, *tap, channel)

        return sum_over_windows(self.x.shape, pixels, window, self.strides, self.pads, contribution)

    def _filters(self) -> Any:
        filters, *depth = shape_of(self.w)
        return topi.reshape(self.w, [filters, prod(depth)])

    def _by_pixels(self, head: te.Tensor) -> Any:
        """The cotangent as a matrix, with a row for each pixel and a column for each filter."""
        images, filters, *pixels = self.shape
        channels_last = topi.transpose(head, [0, *range(2, head.ndim), 1])
        return topi.reshape(channels_last, [images * prod(pixels), filters])

    def _pixel(self, image: Any, channel: Any, window: Sequence[Any], tap: Sequence[Any]) -> Any:
        axes = zip(window, tap, self.strides, self.pads, strict=True)
        pixel = [at * step + k - pad for at, k, step, pad in axes]
        exists = is_inside(pixel, shape_of(self.x)[2:])
        return te.if_then_else(exists, self.x(image, channel, *pixel), 0)
