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


def _remainder_offset(user: str, block: Any, extent: Any) -> Any:
    """Returns an offset for a subscript that is zero if the block divides the extent. Otherwise it
    is out of bounds, so that a call with such a symbolic extent is refused."""
    if is_known(extent % block != 0):
        raise error.ValueError(f"{user}: expected a multiple of {block}, got {extent}")
    return extent % block * extent


def depth_to_space(
    data: te.Tensor, block_size: int, layout: str = "NCHW", mode: str = "DCR"
) -> Any:
    """Moves channels into blocks of pixels. The position within a block is the major part of the
    channel index in the mode "DCR", and the minor part in "CRD"."""
    order, area = _blocks("depth_to_space", layout, data, block_size, mode), block_size**2
    images, channels, rows, columns = order.shape
    channel_offset = _remainder_offset("depth_to_space", area, channels)

    def element(*indices: Any) -> Any:
        n, c, i, j = order.to_canonical(indices)
        place = i % block_size * block_size + j % block_size
        source = place * (channels // area) + c if mode == "DCR" else c * area + place
        return data(
            *order.from_canonical(n, source + channel_offset, i // block_size, j // block_size)
        )

    return te.compute(
        order.from_canonical(images, channels // area, rows * block_size, columns * block_size),
        element,
        "depth_to_space",
        "injective",
    )


def space_to_depth(data: te.Tensor, block_size: int, layout: str = "NCHW") -> Any:
    """Undoes `depth_to_space` in the mode "DCR"."""
    order = _blocks("space_to_depth", layout, data, block_size, "DCR")
    images, channels, rows, columns = order.shape
    row_offset, column_offset = (
        _remainder_offset("space_to_depth", block_size, n) for n in (rows, columns)
    )

    def element(*indices: Any) -> Any:
        n, c, i, j = order.to_canonical(indices)
        place = c // channels
        return data(
            *order.from_canonical(
                n,
                c % channels,
                i * block_size + place // block_size + row_offset,
                j * block_size + place % block_size + column_offset,
            )
        )

    return te.compute(
        order.from_canonical(
            images, channels * block_size**2, rows // block_size, columns // block_size
        ),
        element,
        "space_to_depth",
        "injective",
    )


def _margins(data: te.Tensor, amounts: Any, sign: int = 1) -> list[Any]:
    """Returns amounts for `pad` on all axes, given those for the axes after the batch axis."""
    return [0, *(sign * n for n in amounts), *[0] * (data.ndim - 1 - len(amounts))]


def space_to_batch_nd(
    data: te.Tensor, block_shape: Any, pad_before: Any, pad_after: Any, pad_value: Any = 0.0
) -> Any:
    """Cuts the padded axes after the first into blocks, and moves the position within a block into
    the batch axis."""
    blocks = positive("space_to_batch_nd", block_shape, count := len(block_shape))
    padded = pad(data, _margins(data, pad_before), _margins(data, pad_after), pad_value)
    batch, *extents = shape_of(padded)
    for n, block in zip(extents, blocks, strict=False):
        _remainder_offset("space_to_batch_nd", block, n)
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
    _remainder_offset("batch_to_space_nd", prod(blocks), batches)
    parts = reshape(data, [*blocks, batch := batches // prod(blocks), *extents])
    pairs = [axis for d in range(count) for axis in (count + 1 + d, d)]
    interleaved = transpose(parts, [count, *pairs, *range(2 * count + 1, parts.ndim)])
    wide = [n * block for n, block in zip(extents, blocks, strict=False)]
    whole = reshape(interleaved, [batch, *wide, *extents[count:]])
    return pad(whole, _margins(data, crop_begin_list, -1), _margins(data, crop_end_list, -1))
