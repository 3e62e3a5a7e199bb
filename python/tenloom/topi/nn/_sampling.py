"""Changing the resolution of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import error, te
from tenloom.topi._layout import Layout, positive
from tenloom.topi._shapes import is_known, prod, shape_of
from tenloom.topi.image import resize2d, resize3d
from tenloom.topi.nn._padding import pad
from tenloom.topi.transform import reshape, transpose

__all__ = [
    "batch_to_space_nd",
    "depth_to_space",
    "space_to_batch_nd",
    "space_to_depth",
    "upsampling",
    "upsampling3d",
]

_METHODS = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


def _scaled(user: str, data: te.Tensor, layout: str, scales: Sequence[float]) -> list[Any]:
    ratios = (float(scale).as_integer_ratio() for scale in scales)
    return [
        (2 * n * top + bottom) // (2 * bottom)
        for n, (top, bottom) in zip(Layout(user, layout, data).shape[2:], ratios, strict=True)
    ]


def upsampling(
    data: te.Tensor,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Any:
    size = _scaled("upsampling", data, layout, [scale_h, scale_w])
    return resize2d(
        data,
        None,
        size,
        layout,
        _METHODS.get(method, method),
        "align_corners" if align_corners else "asymmetric",
    )


def upsampling3d(
    data: te.Tensor,
    scale_d: float,
    scale_h: float,
    scale_w: float,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Any:
    size = _scaled("upsampling3d", data, layout, [scale_d, scale_h, scale_w])
    return resize3d(
        data, None, size, layout, _METHODS.get(method, method), coordinate_transformation_mode
    )


def _blocks(user: str, layout: str, data: te.Tensor, size: int, mode: str) -> Layout:
    if size <= 0 or mode not in ("DCR", "CRD"):
        raise error.ValueError(
            f"{user}: expected a positive block and 'DCR' or 'CRD', got {size} and {mode!r}"
        )
    return Layout(user, layout, data)


def _overshoot(user: str, block: Any, extent: Any) -> Any:
    """Zero if the block divides the extent. Otherwise it takes a subscript out of bounds, so that a
    call with such a symbolic extent is refused."""
    if is_known(extent % block != 0):
        raise error.ValueError(f"{user}: expected a multiple of {block}, got {extent}")
    return extent % block * extent


def depth_to_space(
    data: te.Tensor, block_size: int, layout: str = "NCHW", mode: str = "DCR"
) -> Any:
    """In the mode "DCR" the place in a block is the high part of a channel's number, and in "CRD"
    the low part."""
    order, area = _blocks("depth_to_space", layout, data, block_size, mode), block_size**2
    images, channels, rows, columns = order.shape
    beyond = _overshoot("depth_to_space", area, channels)

    def element(*indices: Any) -> Any:
        n, c, i, j = order.usual(indices)
        place = i % block_size * block_size + j % block_size
        source = place * (channels // area) + c if mode == "DCR" else c * area + place
        return data(*order.own(n, source + beyond, i // block_size, j // block_size))

    return te.compute(
        order.own(images, channels // area, rows * block_size, columns * block_size),
        element,
        "depth_to_space",
        "injective",
    )


def space_to_depth(data: te.Tensor, block_size: int, layout: str = "NCHW") -> Any:
    """Undoes `depth_to_space` in the mode "DCR"."""
    order = _blocks("space_to_depth", layout, data, block_size, "DCR")
    images, channels, rows, columns = order.shape
    below, beside = (_overshoot("space_to_depth", block_size, n) for n in (rows, columns))

    def element(*indices: Any) -> Any:
        n, c, i, j = order.usual(indices)
        place = c // channels
        return data(
            *order.own(
                n,
                c % channels,
                i * block_size + place // block_size + below,
                j * block_size + place % block_size + beside,
            )
        )

    return te.compute(
        order.own(images, channels * block_size**2, rows // block_size, columns // block_size),
        element,
        "space_to_depth",
        "injective",
    )


def _margins(data: te.Tensor, amounts: Any, sign: int = 1) -> list[Any]:
    """For `pad`, from those of the axes after the first."""
    return [0, *(sign * n for n in amounts), *[0] * (data.ndim - 1 - len(amounts))]


def space_to_batch_nd(
    data: te.Tensor, block_shape: Any, pad_before: Any, pad_after: Any, pad_value: Any = 0.0
) -> Any:
    """Cuts the padded axes after the first into blocks, and makes a batch of each place in one."""
    blocks = positive("space_to_batch_nd", block_shape, count := len(block_shape))
    padded = pad(data, _margins(data, pad_before), _margins(data, pad_after), pad_value)
    batch, *extents = shape_of(padded)
    for n, block in zip(extents, blocks, strict=False):
        _overshoot("space_to_batch_nd", block, n)
    outer = [n // block for n, block in zip(extents, blocks, strict=False)]
    pairs = [n for pair in zip(outer, blocks, strict=True) for n in pair]
    parts = reshape(padded, [batch, *pairs, *extents[count:]])
    end = 2 * count + 1
    order = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, parts.ndim)]
    return reshape(transpose(parts, order), [batch * prod(blocks), *outer, *extents[count:]])


def batch_to_space_nd(
    data: te.Tensor, block_shape: Any, crop_begin_list: Any, crop_end_list: Any
) -> Any:
    """Undoes `space_to_batch_nd`."""
    blocks = positive("batch_to_space_nd", block_shape, count := len(block_shape))
    batches, *extents = shape_of(data)
    _overshoot("batch_to_space_nd", prod(blocks), batches)
    parts = reshape(data, [*blocks, batch := batches // prod(blocks), *extents])
    pairs = [axis for d in range(count) for axis in (count + 1 + d, d)]
    turned = transpose(parts, [count, *pairs, *range(2 * count + 1, parts.ndim)])
    wide = [n * block for n, block in zip(extents, blocks, strict=False)]
    whole = reshape(turned, [batch, *wide, *extents[count:]])
    return pad(whole, _margins(data, crop_begin_list, -1), _margins(data, crop_end_list, -1))
