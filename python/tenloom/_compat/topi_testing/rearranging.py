"""NumPy references for the operators that only move or select elements."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenloom._compat.topi_testing._layouts import Array


def _slices(
    rank: int, begin: Any, end: Any, strides: Any, slice_mode: str, axes: Any
) -> tuple[slice, ...]:
    slices = [slice(None)] * rank
    for i, (start, stop, step) in enumerate(itertools.zip_longest(begin, end, strides or ())):
        if slice_mode == "size":
            stop, step = None if stop is None or stop < 0 else (start or 0) + stop, None
        slices[i if axes is None else axes[i]] = slice(start, stop, step)
    return tuple(slices)


def strided_slice_python(
    data: Array, begin: Any, end: Any, strides: Any, slice_mode: str = "end", axes: Any = None
) -> Array:
    return data[_slices(data.ndim, begin, end, strides, slice_mode, axes)]


def slice_axis_python(data: Array, axis: int, begin: int, end: int | None = None) -> Array:
    return strided_slice_python(data, [begin], [end or None], None, axes=[axis])


def strided_set_python(data: Array, v: Array, begin: Any, end: Any, strides: Any) -> Array:
    result = data.copy()
    result[_slices(data.ndim, begin, end, strides, "end", None)] = v
    return result


def gather_python(data: Array, axis: int, indices: Array) -> Array:
    at: list[Any] = list(np.indices(indices.shape))
    at[axis] = indices
    return np.asarray(data[tuple(at)])


def gather_nd_python(a_np: Array, indices_np: Array) -> Array:
    return np.asarray(a_np[tuple(indices_np.astype("int64"))])


def one_hot(
    indices: Array, on_value: Any, off_value: Any, depth: int, axis: int, dtype: Any
) -> Array:
    marked = np.where(indices[..., None] == np.arange(depth), on_value, off_value)
    return np.asarray(np.moveaxis(marked, -1, axis), dtype)


def sequence_mask(data: Array, valid_length: Array, mask_value: Any, axis: int) -> Array:
    """The first two axes are the steps, at `axis`, and the batch."""
    at = np.indices(data.shape)
    return np.where(at[axis] < valid_length[at[1 - axis]], data, mask_value).astype(data.dtype)


def searchsorted_ref(sorted_sequence: Array, values: Array, right: bool, out_dtype: Any) -> Array:
    precedes = np.less_equal if right else np.less
    return np.asarray(precedes(sorted_sequence[..., None, :], values[..., None]).sum(-1), out_dtype)


def matrix_set_diag(
    input_np: Array, diagonal: Array, k: Any = 0, align: str = "RIGHT_LEFT"
) -> Array:
    """`align` says how the shorter diagonals are aligned in their rows: first those above the main
    diagonal, and then those below."""
    low, high = np.broadcast_to(k, 2)
    result = input_np.copy()
    bands = diagonal.reshape(*input_np.shape[:-2], high - low + 1, -1)
    for band, offset in enumerate(range(high, low - 1, -1)):
        rows, columns = np.nonzero(np.eye(input_np.shape[-2], input_np.shape[-1], offset))
        start = bands.shape[-1] - len(rows) if align.split("_")[offset < 0] == "RIGHT" else 0
        result[..., rows, columns] = bands[..., band, start : start + len(rows)]
    return result


def depth_to_space_python(data: Array, block_size: int, mode: str = "DCR") -> Array:
    n, _, height, width = data.shape
    sides = (block_size, block_size)
    depth, axes = ((*sides, -1), "yxc") if mode == "DCR" else ((-1, *sides), "cyx")
    blocks = np.einsum(f"n{axes}hw->nchywx", data.reshape(n, *depth, height, width))
    return np.reshape(blocks, (n, -1, height * block_size, width * block_size))


def space_to_depth_python(data: Array, block_size: int) -> Array:
    corners = np.ndindex(block_size, block_size)
    return np.concatenate([data[..., y::block_size, x::block_size] for y, x in corners], 1)


def _phases(block_shape: Sequence[int]) -> list[tuple[slice, ...]]:
    """For each place in a block, the subscripts of that place in all blocks."""
    return [
        (slice(None), *(slice(i, None, n) for i, n in zip(place, block_shape, strict=True)))
        for place in np.ndindex(*block_shape)
    ]


def space_to_batch_nd_python(
    data: Array, block_shape: Sequence[int], pad_before: Any, pad_after: Any, pad_value: Any = 0
) -> Array:
    sides = [(0, 0)] * data.ndim
    sides[1 : 1 + len(block_shape)] = zip(pad_before, pad_after, strict=True)
    padded = np.pad(data, sides, constant_values=pad_value)
    return np.concatenate([padded[phase] for phase in _phases(block_shape)])


def batch_to_space_nd_python(
    data: Array, block_shape: Sequence[int], crop_begin_list: Any, crop_end_list: Any
) -> Array:
    phases = _phases(block_shape)
    parts = np.split(data, len(phases))
    growth = [1, *block_shape, *[1] * (data.ndim - 1 - len(block_shape))]
    whole = np.empty(np.multiply(parts[0].shape, growth), data.dtype)
    for phase, part in zip(phases, parts, strict=True):
        whole[phase] = part
    kept = (
        slice(low, -high or None) for low, high in zip(crop_begin_list, crop_end_list, strict=True)
    )
    return whole[(slice(None), *kept)]
