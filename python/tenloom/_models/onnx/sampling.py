"""ONNX's operators that read or write images at data-dependent positions."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Literal

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.onnx.node import Node, converts, moves
from tenloom.topi._shapes import get_const_int, prod, ravel_index, shape_of, unravel_index
from tenloom.topi._warping import clamped_index, interpolated, sampled_on_grid


@converts("GridSample")
def _grid_sample(
    node: Node,
    x: te.Tensor,
    grid: te.Tensor,
    *,
    align_corners: int = 0,
    mode: str | None = None,
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Any:
    if (method := (mode or "linear").removeprefix("bi")) not in ("nearest", "linear", "cubic"):
        refuse(f"mode={mode!r}")
    images, *points, count = shape_of(grid)
    node.require_zero(images - shape_of(x)[0], "has grids for another number of images")
    node.require_zero(count - (x.ndim - 2), "needs a coordinate for each axis of the image")
    return sampled_on_grid(
        x,
        points,
        lambda n, point, axis: grid(n, *point, axis),
        method,
        padding_mode,
        bool(align_corners),
    )


@converts("RoiAlign")
def _roi_align(
    node: Node,
    x: te.Tensor,
    boxes: te.Tensor,
    images: te.Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Any:
    is_centred = node.opset >= 16 and coordinate_transformation_mode == "half_pixel"
    offset = 0.5 if is_centred else 0.0
    extents, bins = shape_of(x)[2:], (output_height, output_width)

    def side(r: Any, d: int) -> tuple[Any, Any, Any]:
        """Along axis `d` of box `r`: the start, the length of a bin, and the samples per bin."""
        first_column = 1 - d  # A box is (left, top, right, bottom), and axis 0 is the height.
        start = boxes(r, first_column) * spatial_scale - offset
        end = boxes(r, first_column + 2) * spatial_scale - offset
        length = (end - start if is_centred else te.max(end - start, 1)) / bins[d]
        # The count is capped: a bin that is far larger than the image has almost all its samples
        # outside it.
        samples = clamped_index(te.ceil(length), 64 * extents[d] + 1)
        return start, length, sampling_ratio if sampling_ratio > 0 else samples

    def taps(place: Any, extent: Any) -> list[tuple[Any, Any]]:
        inside = te.min(te.max(place, 0), extent - 1)
        before = clamped_index(inside, extent)
        share = inside - before.astype(x.dtype)
        return [(before, 1 - share), (te.min(before + 1, extent - 1), share)]

    def element(r: Any, c: Any, *point: Any) -> Any:
        sides = [side(r, d) for d in (0, 1)]
        axes = [te.reduce_axis((0, count), "sample") for _, _, count in sides]
        places = [
            start + length * (i + (k.astype(x.dtype) + 0.5) / count)
            for (start, length, count), i, k in zip(sides, point, axes, strict=True)
        ]
        is_near = te.all(*(te.all(p >= -1, p <= n) for p, n in zip(places, extents, strict=True)))
        terms = [
            x(images(r), c, row, column) * (a * b)
            for (row, a), (column, b) in itertools.product(*map(taps, places, extents))
        ]
        count = prod(count for _, _, count in sides)
        if mode == "avg":
            return te.sum(te.if_then_else(is_near, sum(terms), 0), axis=axes) / te.max(count, 1)
        largest = te.max(te.if_then_else(is_near, te.max(*terms), 0), axis=axes)
        return te.if_then_else(count > 0, largest, 0)

    return te.compute([boxes.shape[0], x.shape[1], *bins], element, "roi_align")


def _geometry(
    count: int, strides: Any, pads: Any, dilations: Any
) -> list[tuple[int, int, int, int]]:
    """For each axis: the stride, the padding before and after, and the dilation."""
    both = pads or [0] * (2 * count)
    return list(
        zip(
            strides or [1] * count,
            both[:count],
            both[count:],
            dilations or [1] * count,
            strict=True,
        )
    )


def _window_counts(extents: Sequence[Any], window: Sequence[Any], axes: Any) -> list[Any]:
    return [
        (n + before + after - dilation * (k - 1) - 1) // stride + 1
        for n, k, (stride, before, after, dilation) in zip(extents, window, axes, strict=True)
    ]


def _places(point: Sequence[Any], tap: Sequence[Any], axes: Any) -> list[Any]:
    """The input coordinates that `tap` reads in the window of the output pixel `point`."""
    return [
        i * stride - before + k * dilation
        for i, k, (stride, before, _, dilation) in zip(point, tap, axes, strict=True)
    ]


@converts("DeformConv")
def _deformed(
    node: Node,
    x: te.Tensor,
    w: te.Tensor,
    offsets: te.Tensor,
    bias: Any = None,
    mask: Any = None,
    *,
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    offset_group: int = 1,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    (images, channels, *extents), (filters, depth, *window) = shape_of(x), shape_of(w)
    axes, taps = _geometry(len(extents), strides, pads, dilations), prod(window)
    points = _window_counts(extents, window, axes)

    def sample(n: Any, c: Any, tap: Any, *point: Any) -> Any:
        offset_index = c // (channels // offset_group) * taps + tap
        places = [
            at + offsets(n, offset_index * len(extents) + d, *point)
            for d, at in enumerate(_places(point, unravel_index(tap, window), axes))
        ]
        value = interpolated(lambda *i: x(n, c, *i), extents, places, "linear")
        return value if mask is None else value * mask(n, offset_index, *point)

    samples = te.compute([images, channels, taps, *points], sample, "samples")
    c, k = te.reduce_axis((0, depth), "c"), te.reduce_axis((0, taps), "tap")

    def element(n: Any, f: Any, *point: Any) -> Any:
        channel = f // (filters // group) * depth + c
        return te.sum(
            samples(n, channel, k, *point) * w(f, c, *unravel_index(k, window)), axis=[c, k]
        )

    return formulas.with_bias(te.compute([images, filters, *points], element, "deformed"), bias)


@converts("Col2Im")
def _columns_to_image(
    node: Node,
    x: te.Tensor,
    image_shape: te.Tensor,
    block_shape: te.Tensor,
    *,
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    extents, window = node.values(image_shape), node.numbers(block_shape)
    axes, (images, rows, blocks) = _geometry(len(window), strides, pads, dilations), shape_of(x)
    counts, taps = _window_counts(extents, window, axes), prod(window)
    node.require_zero(prod(counts) - blocks, "has another number of blocks than fit the image")
    node.require_zero(rows % taps, "has rows that are no whole number of blocks")

    def write(n: Any, c: Any, *i: Any) -> Any:
        tap, point = i[: len(window)], i[len(window) :]
        places = _places(point, tap, axes)
        is_inside = formulas.is_inside(places, extents)
        return (
            (n, c, *places),
            x(n, c * taps + ravel_index(tap, window), ravel_index(point, counts)),
            is_inside,
        )

    blank = topi.full([images, rows // taps, *extents], x.dtype, 0)
    return te.update(blank, [images, rows // taps, *window, *counts], write, "add", "fold")


@moves("MaxUnpool")
def _unpool(
    node: Node,
    x: te.Tensor,
    indices: te.Tensor,
    output_shape: Any = None,
    *,
    kernel_shape: Any,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    images, channels, *extents = shape_of(x)
    axes = _geometry(len(extents), strides, pads, None)
    shape = [images, channels]
    shape += [
        (n - 1) * stride + k - before - after
        for n, k, (stride, before, after, _) in zip(extents, kernel_shape, axes, strict=True)
    ]
    shape = node.values(output_shape, shape)
    flat = te.update(topi.full([prod(shape)], x.dtype, 0), x.shape, lambda *i: (indices(*i), x(*i)))
    return topi.reshape(flat, shape)


def positions_of_maxima(
    x: te.Tensor,
    largest: te.Tensor,
    window: Any,
    strides: Any,
    pads: Any,
    dilations: Any,
    by_columns: bool,
) -> Any:
    """MaxPool's second output: the flat index in `x` of each window's first maximum or NaN."""
    extents, axes = shape_of(x)[2:], _geometry(len(window), strides, pads, dilations)
    k = te.reduce_axis((0, get_const_int(prod(window))), "tap")

    def places(point: Sequence[Any], tap: Any) -> list[Any]:
        return _places(point, unravel_index(tap, window), axes)

    def first_tap(n: Any, c: Any, *point: Any) -> Any:
        at = places(point, k)
        is_inside = formulas.is_inside(at, extents)
        value = x(n, c, *at)
        is_maximum = te.if_then_else(
            is_inside, te.any(value == largest(n, c, *point), value != value), False
        )
        return te.min(te.if_then_else(is_maximum, k, prod(window)), axis=k)

    taps = te.compute(largest.shape, first_tap, "first_tap")
    order = -1 if by_columns else 1  # Column-major storage reverses the spatial axes.

    def position(n: Any, c: Any, *point: Any) -> Any:
        at = [n.astype("int64"), c, *places(point, taps(n, c, *point))[::order]]
        return ravel_index(at, [*shape_of(x)[:2], *extents[::order]])

    return te.compute(largest.shape, position, "positions")
