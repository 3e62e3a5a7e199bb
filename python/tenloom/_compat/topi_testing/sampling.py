"""NumPy references for resizing, and for sampling between pixels."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenloom._compat.topi_testing._layouts import Array, as_channels_first, from_channels_first


def _taps(places: Array, method: str, alpha: float) -> list[tuple[Array, Array]]:
    """The pixels that each coordinate reads, with their weights. The cubic kernel is Keys's, with
    the parameter `alpha`."""
    taps = []
    for offset in (-1, 0, 1, 2) if "cubic" in method else (0, 1):
        pixels = np.floor(places).astype("int64") + offset
        t = abs(places - pixels)
        near, far = ((alpha + 2) * t - alpha - 3) * t * t + 1, alpha * (((t - 5) * t + 8) * t - 4)
        taps.append((pixels, np.where(t <= 1, near, far) if "cubic" in method else 1 - t))
    return taps


def _resized_along(
    data: Array, axis: int, new: int, method: str, coordinates: str, rounding: str
) -> Array:
    old, i = data.shape[axis], np.arange(new)
    places = {
        "half_pixel": (i + 0.5) * old / new - 0.5,
        "align_corners": i * (old - 1) / max(new - 1, 1),
        "asymmetric": i * old / new,
    }[coordinates]
    if method == "nearest_neighbor":
        nearest = {
            "floor": np.floor(places),
            "ceil": np.ceil(places),
            "round": np.round(places),
            "round_prefer_floor": np.ceil(places - 0.5),
            "round_prefer_ceil": np.floor(places + 0.5),
        }[rounding or ("round" if coordinates == "align_corners" else "floor")]
        return np.asarray(data.take(nearest.astype("int64"), axis, mode="clip"))
    rows = np.moveaxis(data, axis, -1)
    total = sum(
        rows.take(pixels, -1, mode="clip") * weights
        for pixels, weights in _taps(places, method, -0.5)
    )
    return np.moveaxis(np.asarray(total), -1, axis)


def _resized(
    data: Array,
    scale: Any,
    layout: str = "",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "align_corners",
    rounding_method: str = "",
) -> Array:
    layout = layout or "NC" + "DHW"[5 - data.ndim :]
    result = as_channels_first(data, layout)
    for axis, factor in enumerate(np.broadcast_to(scale, data.ndim - 2), 2):
        size = round(result.shape[axis] * factor)
        result = _resized_along(
            result, axis, size, method, coordinate_transformation_mode, rounding_method
        )
    return from_channels_first(result, layout)


resize1d_python = resize2d_python = resize3d_python = _resized


def affine_grid_python(data: Array, target_shape: Sequence[int]) -> Array:
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in target_shape), indexing="ij")
    return np.asarray(np.einsum("nij,jyx->niyx", data, [x, y, np.ones_like(x)]))


def _kept_inside(places: Array, extent: int, padding_mode: str, align_corners: bool) -> Array:
    if padding_mode == "reflection":
        low, span = (0, max(extent - 1, 1)) if align_corners else (-0.5, extent)
        places = low + span - abs((places - low) % (2 * span) - span)
    return places if padding_mode == "zeros" else np.clip(places, 0, extent - 1)


def grid_sample_python(
    data: Array,
    grid: Array,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Array:
    """The grid's second axis has x, y and perhaps z, from -1 to 1."""
    image = np.moveaxis(as_channels_first(data, layout), 1, -1)
    axes = []
    for extent, unit in zip(image.shape[1:-1], np.moveaxis(grid, 1, 0)[::-1], strict=True):
        places = (unit + 1) * (extent - align_corners) / 2 - (0 if align_corners else 0.5)
        inside = functools.partial(
            _kept_inside, extent=extent, padding_mode=padding_mode, align_corners=align_corners
        )
        if method == "bicubic":
            taps = [(inside(pixels), weights) for pixels, weights in _taps(places, method, -0.75)]
        elif method == "nearest":
            taps = [(np.round(inside(places)), np.ones_like(places))]
        else:
            taps = _taps(inside(places), method, 0)
        axes.append(
            [(p.clip(0, extent - 1).astype("int64"), w * (p >= 0) * (p < extent)) for p, w in taps]
        )
    batch = np.arange(len(image)).reshape(-1, *[1] * (grid.ndim - 2))
    total = np.float64(0)
    for corner in itertools.product(*axes):
        pixels, weights = zip(*corner, strict=True)
        total = total + image[(batch, *pixels)] * np.prod(weights, 0)[..., None]
    return from_channels_first(np.moveaxis(np.asarray(total), -1, 1), layout)


def crop_and_resize_python(
    image: Array,
    boxes: Array,
    box_indices: Array,
    crop_size: Sequence[int],
    layout: str,
    method: str = "bilinear",
    extrapolation_value: float = 0,
) -> Array:
    """Each box is its top, left, bottom and right, from 0 to 1."""
    y, x = (np.linspace(boxes[:, d], boxes[:, d + 2], n, axis=1) for d, n in enumerate(crop_size))
    grid = 2 * np.stack(np.broadcast_arrays(x[:, None], y[..., None]), 1) - 1
    images = as_channels_first(image[box_indices], layout)
    crops = grid_sample_python(images, grid, method.removesuffix("_neighbor"))
    is_inside = (abs(grid) <= 1).all(1, keepdims=True)
    return from_channels_first(np.where(is_inside, crops, extrapolation_value), layout)
