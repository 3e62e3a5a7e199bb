"""Reading images at coordinates that are data."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.topi._layout import Layout
from tenloom.topi._shapes import (
    Extent,
    as_float,
    of_shape,
    position_dtype,
    prod,
    ravel_index,
    shape_of,
    unravel_index,
)
from tenloom.topi.transform import reshape

_PADDINGS = ("zeros", "border", "reflection")
_CUBIC_ALPHA = -0.75


def tap_weights(method: str, t: Any, alpha: float) -> dict[int, Any]:
    """Returns the interpolation weight of each tap, keyed by its offset from the pixel that
    precedes the point. `t` is the fractional part of the point's position."""
    if method == "linear":
        return {0: 1 - t, 1: t}
    near = {d: ((alpha + 2) * x - (alpha + 3)) * x * x + 1 for d, x in ((0, t), (1, 1 - t))}
    return near | {d: alpha * (((x - 5) * x + 8) * x - 4) for d, x in ((-1, 1 + t), (2, 2 - t))}


def clamped_index(place: Any, extent: Extent) -> Any:
    """Converts any float, even NaN, to an int32 subscript within `extent`."""
    last = te.const(extent - 1, place.dtype)
    return te.max(
        te.min(te.if_then_else(place > 0, te.min(place, last), 0).astype("int32"), extent - 1), 0
    )


def _taps(place: Any, method: str) -> list[tuple[Any, Any]]:
    """Returns the position and the weight of each pixel that contributes to a point on one axis."""
    if method == "nearest":
        return [(te.nearbyint(place), 1)]
    first = te.floor(place)
    return [(first + d, w) for d, w in tap_weights(method, place - first, _CUBIC_ALPHA).items()]


def interpolated(
    pixel: Callable[..., Any],
    extents: Sequence[Extent],
    places: Sequence[Any],
    method: str,
) -> Any:
    """Interpolates between the pixels around `places`. Pixels outside the image are zero."""

    def term(corner: Sequence[tuple[Any, Any]]) -> Any:
        at = [(p, n) for (p, _), n in zip(corner, extents, strict=True)]
        value = pixel(*(clamped_index(p, n) for p, n in at)) * prod(w for _, w in corner)
        is_inside = te.all(*(te.all(p >= 0, p <= n - 1) for p, n in at))
        return te.if_then_else(is_inside, value, 0)

    return sum(map(term, itertools.product(*(_taps(place, method) for place in places))))


def sampled_on_grid(
    data: te.Tensor,
    points: Sequence[Extent],
    coordinate: Callable[..., Any],
    method: str,
    padding: str,
    align_corners: bool,
) -> Any:
    """`coordinate` takes the image, the point, and an axis's number counted from the last."""
    images, channels, *extents = shape_of(data)
    if padding not in _PADDINGS:
        raise error.ValueError(
            f"grid_sample: expected one of {', '.join(_PADDINGS)}, got {padding!r}"
        )
    dtype = as_float(data)

    def fold_inside(place: Any, extent: Extent) -> Any:
        last = te.const(extent - 1, dtype)
        if padding == "reflection":
            margin = 0.0 if align_corners else 0.5
            span = last + 2 * margin
            travelled = te.fmod(te.abs(place + margin), 2 * span)
            place = te.if_then_else(span > 0, span - te.abs(travelled - span) - margin, 0)
        return te.if_then_else(place > 0, te.min(place, last), 0)

    count = {"nearest": 1, "linear": 2, "cubic": 4}[method]
    area = prod(extents)
    index_dtype = position_dtype(area)

    def tap(n: Any, corner: Any, *point: Any) -> tuple[Any, Any]:
        """A pixel's number, or -1 for one outside, and its weight."""
        pixel, weights, is_inside = [], [], []
        tap_numbers = unravel_index(corner, [count] * len(extents))
        for d, (extent, tap_number) in enumerate(zip(extents, tap_numbers, strict=True)):
            normalized = coordinate(n, point, len(extents) - 1 - d).astype(dtype) + 1
            size = te.const(extent, dtype)
            place = normalized / 2 * (size - 1) if align_corners else (normalized * size - 1) / 2
            if padding != "zeros" and method != "cubic":
                place = fold_inside(place, extent)
            (at, weight), *others = _taps(place, method)
            for number, other in enumerate(others, 1):
                at, weight = (
                    te.if_then_else(tap_number == number, new, old)
                    for new, old in zip(other, (at, weight), strict=True)
                )
            if padding != "zeros" and method == "cubic":
                at = fold_inside(at, extent)
            else:
                is_inside += [at >= 0, at <= extent - 1]
            pixel.append(clamped_index(at, extent).astype(index_dtype))
            weights.append(weight)
        place = te.if_then_else(te.all(True, *is_inside), ravel_index(pixel, extents), -1)
        return place.astype(index_dtype), te.const(prod(weights), dtype)

    # The taps are worked out once for all the channels.
    taps = [images, count ** len(extents), *points]
    numbers = te.compute(taps, lambda *i: tap(*i)[0], "pixels")
    weights = te.compute(taps, lambda *i: tap(*i)[1], "weights")
    flat, corner = reshape(data, [images, channels, area]), te.reduce_axis((0, taps[1]), "corner")

    def element(n: Any, c: Any, *point: Any) -> Any:
        number = numbers(n, corner, *point)
        value = flat(n, c, te.max(te.min(number, area - 1), 0)).astype(dtype)
        return te.sum(te.if_then_else(number >= 0, value * weights(n, corner, *point), 0), corner)

    totals = te.compute([images, channels, *points], element, "grid_sample")
    return totals if totals.dtype == data.dtype else totals.astype(data.dtype)


def grid_sample(
    data: te.Tensor,
    grid: te.Tensor,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Any:
    """As in TVM, the grid's second axis has the coordinates, from -1 to 1, with x first. The
    `method` is "nearest", "bilinear" or "bicubic"."""
    in_shape, (_, count, *points) = shape_of(data), shape_of(grid)
    if method not in ("nearest", "bilinear", "bicubic") or layout not in ("NCHW", "NCDHW"):
        raise error.ValueError(
            f"grid_sample: there is no method {method!r} in the layout {layout!r}"
        )
    if isinstance(count, int) and count != len(in_shape) - 2:
        raise error.ValueError(f"grid_sample: an image of {in_shape} takes no {count} coordinates")
    grid = of_shape("grid_sample", "grid", grid, [in_shape[0], len(in_shape) - 2, *points])
    return sampled_on_grid(
        data,
        points,
        lambda n, point, axis: grid(n, axis, *point),
        method.removeprefix("bi"),
        padding_mode,
        align_corners,
    )


def affine_grid(data: te.Tensor, target_shape: Sequence[Extent], align_corners: bool = True) -> Any:
    """The grid that `grid_sample` takes, for a batch of matrices of 2 by 3."""
    rows, columns = target_shape
    matrices = of_shape("affine_grid", "data", data, [shape_of(data)[0], 2, 3])

    def coordinate(i: Any, extent: Extent) -> Any:
        span = te.max(te.const(extent - align_corners, data.dtype), 1)
        return (2 * i + 1 - extent).astype(data.dtype) / span

    def element(n: Any, axis: Any, i: Any, j: Any) -> Any:
        x, y, shift = (matrices(n, axis, d) for d in range(3))
        return x * coordinate(j, columns) + y * coordinate(i, rows) + shift

    return te.compute([matrices.shape[0], 2, rows, columns], element, "affine_grid")


def crop_and_resize(
    data: te.Tensor,
    boxes: te.Tensor,
    box_indices: te.Tensor,
    crop_size: Sequence[Extent],
    layout: str = "NCHW",
    method: str = "bilinear",
    extrapolation_value: float | None = None,
    out_dtype: Any = None,
) -> Any:
    """Each box is its top, left, bottom and right, from 0 to 1 over the image at its index. Outside
    the image there is `extrapolation_value`, or without one the nearest pixel."""
    if method not in ("bilinear", "linear", "nearest_neighbor"):
        raise error.ValueError(f"crop_and_resize: there is no method {method!r}")
    order, wide = Layout("crop_and_resize", layout, data), as_float(data)
    _, channels, *extents = order.shape
    count = shape_of(box_indices)[0]
    corners = of_shape("crop_and_resize", "boxes", boxes, [count, 4])

    def position(box: Any, axis: int, i: Any) -> Any:
        low, high = (corners(box, d).astype(wide) for d in (axis, axis + 2))
        last, steps = te.const(extents[axis] - 1, wide), te.const(crop_size[axis] - 1, wide)
        spaced = low * last + i.astype(wide) * ((high - low) * last / steps)
        return te.if_then_else(steps > 0, spaced, (low + high) / 2 * last)

    def element(*indices: Any) -> Any:
        box, channel, *point = order.to_canonical(indices)
        sides = [(position(box, d, i), te.const(extents[d] - 1, wide)) for d, i in enumerate(point)]
        nearest = [te.max(te.min(p, last), 0) for p, last in sides]
        is_nearest = method == "nearest_neighbor"
        value = interpolated(
            lambda *at: data(*order.from_canonical(box_indices(box), channel, *at)).astype(wide),
            extents,
            [te.floor(p + 0.5) for p in nearest] if is_nearest else nearest,
            "nearest" if is_nearest else "linear",
        )
        if extrapolation_value is not None:
            is_inside = te.all(*(te.all(p >= 0, p <= last) for p, last in sides))
            value = te.if_then_else(is_inside, value, te.const(extrapolation_value, wide))
        return value.astype(out_dtype or data.dtype)

    return te.compute(order.from_canonical(count, channels, *crop_size), element, "crop_and_resize")
