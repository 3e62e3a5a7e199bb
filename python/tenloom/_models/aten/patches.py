"""Convolutions whose weights train, as products with the windows of the image spelled out.

Packing such weights at each call costs more than copying the windows, where there are fewer pixels
than filters. And a stride leaves no product with a zero in the gradient of the windows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import te, topi
from tenloom.topi._products import contracted
from tenloom.topi._shapes import prod, ravel_index, shape_of


def gathered(
    shape: Sequence[Any],
    windows: Sequence[Any],
    spans: Sequence[Any],
    steps: Sequence[int],
    pads: Sequence[int],
    share: Callable[[Sequence[Any], list[Any], list[Any]], Any],
) -> Any:
    """For each pixel, the sum of what the few windows that cover it give it, so that nothing is
    scattered. `share` takes the pixel's subscripts, the window, and the pixel's place in that."""
    count = len(windows)
    turns = [
        te.reduce_axis((0, (span - 1) // step + 1), f"r{d}")
        for d, (span, step) in enumerate(zip(spans, steps, strict=True))
    ]

    def element(*i: Any) -> Any:
        sides = list(zip(i[-count:], pads, steps, turns, strict=True))
        window = [(p + pad) // step - r for p, pad, step, r in sides]
        place = [(p + pad) % step + r * step for p, pad, step, r in sides]
        exists = te.all(is_inside(window, windows), is_inside(place, spans))
        return te.sum(te.if_then_else(exists, share(i, window, place), 0), axis=turns)

    return te.compute(shape, element, "gathered")


def is_inside(point: Sequence[Any], extents: Sequence[Any]) -> Any:
    return te.all(*(te.all(k >= 0, k < n) for k, n in zip(point, extents, strict=True)))


@dataclass(frozen=True)
class Patches:
    """Of a convolution with one group and no dilation, whose result has `shape`."""

    x: te.Tensor
    w: te.Tensor
    shape: Sequence[Any]
    steps: Sequence[int]
    pads: Sequence[int]
    dtype: Any

    @property
    def are_few(self) -> bool:
        images, filters, *pixels = self.shape
        return isinstance(count := images * prod(pixels), int) and count <= filters

    def convolution(self) -> Any:
        """The windows are the columns, with the images last, since a row of pixels is short."""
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
        taps, is_as_stored = "uvw"[: len(pixels)], self.are_few
        terms = [(self._by_pixels(head), "po"), (self.w, f"oc{taps}")]
        if is_as_stored:
            shares = contracted(
                "patches_grad", [terms[0], (self._filters(), "oq")], "pq", self.dtype
            )
        else:
            shares = contracted("patches_grad", terms, f"p{taps}c", self.dtype)

        def share(i: Sequence[Any], at: list[Any], tap: list[Any]) -> Any:
            place = (
                [ravel_index([i[1], *tap], [channels, *window])] if is_as_stored else [*tap, i[1]]
            )
            return shares(ravel_index([i[0], *at], [images, *pixels]), *place)

        return gathered(self.x.shape, pixels, window, self.steps, self.pads, share)

    def _filters(self) -> Any:
        filters, *depth = shape_of(self.w)
        return topi.reshape(self.w, [filters, prod(depth)])

    def _by_pixels(self, head: te.Tensor) -> Any:
        images, filters, *pixels = self.shape
        turned = topi.transpose(head, [0, *range(2, head.ndim), 1])
        return topi.reshape(turned, [images * prod(pixels), filters])

    def _pixel(self, image: Any, channel: Any, window: Sequence[Any], tap: Sequence[Any]) -> Any:
        sides = zip(window, tap, self.steps, self.pads, strict=True)
        pixel = [at * step + k - pad for at, k, step, pad in sides]
        exists = is_inside(pixel, shape_of(self.x)[2:])
        return te.if_then_else(exists, self.x(image, channel, *pixel), 0)
