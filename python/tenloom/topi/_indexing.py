"""Operators whose subscripts are data. A subscript out of bounds raises IndexError, unless a mode
says otherwise."""

from __future__ import annotations

from typing import Any

from tenloom import error, te
from tenloom.topi import _shapes
from tenloom.topi._shapes import Extent, axis_of, get_const_int, replaced, shape_of
from tenloom.topi.broadcast import broadcast_indices, broadcast_shape
from tenloom.topi.transform import reshape

__all__ = [
    "adv_index",
    "gather",
    "gather_nd",
    "one_hot",
    "reverse_sequence",
    "sequence_mask",
    "take",
    "unravel_index",
]


def wrap_negative_index(index: Any, extent: Extent) -> Any:
    """Converts a subscript to int64, counting a negative one from the end."""
    wide = index.astype("int64")
    return te.if_then_else(wide < 0, wide + extent, wide)


_MODES = {
    "clip": lambda index, extent: te.max(te.min(index.astype("int64"), extent - 1), 0),
    "wrap": lambda index, extent: index.astype("int64") % extent,
    "fast": wrap_negative_index,
}


def take(
    a: te.Tensor, indices: Any, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Any:
    """Gathers along `axis`. The first `batch_dims` axes of `a` and `indices` are shared."""
    if mode not in _MODES:
        raise error.ValueError(f"take: expected one of the modes {', '.join(_MODES)}, got {mode!r}")
    source = reshape(a, -1) if axis is None else a
    table = indices if isinstance(indices, te.Tensor) else te.compute((), lambda: indices)
    in_shape = shape_of(source)
    d = axis_of("take", axis or 0, len(in_shape))
    batch = batch_dims + table.ndim if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(d, table.ndim):
        raise error.ValueError(
            f"take: batch_dims is {batch_dims}, which is past the axis or the indices' rank"
        )
    end = d + table.ndim - batch

    def element(*i: Any) -> Any:
        return source(*i[:d], _MODES[mode](table(*i[:batch], *i[d:end]), in_shape[d]), *i[end:])

    return te.compute(
        replaced(in_shape, d, *shape_of(table)[batch:]), element, "T_take", "injective"
    )


def gather(data: te.Tensor, axis: int, indices: te.Tensor) -> Any:
    in_shape = shape_of(data)
    d = axis_of("gather", axis, len(in_shape))
    return te.compute(
        shape_of(indices),
        lambda *i: data(*replaced(i, d, wrap_negative_index(indices(*i), in_shape[d]))),
        "T_gather",
        "injective",
    )


def gather_nd(a: te.Tensor, indices: te.Tensor, batch_dims: int = 0) -> Any:
    """The first axis of `indices` holds the subscripts of one element or slice of `a`."""
    in_shape, (count, *points) = shape_of(a), shape_of(indices)
    axes = range(batch_dims, batch_dims + get_const_int(count))
    if axes.stop > len(in_shape):
        raise error.ValueError(
            f"gather_nd: the shape {in_shape} does not take {axes.stop} subscripts"
        )

    def element(*i: Any) -> Any:
        chosen = (
            wrap_negative_index(indices(d - batch_dims, *i[: len(points)]), in_shape[d])
            for d in axes
        )
        return a(*i[:batch_dims], *chosen, *i[len(points) :])

    return te.compute([*points, *in_shape[axes.stop :]], element, "T_gather_nd", "injective")


def one_hot(
    indices: te.Tensor, on_value: Any, off_value: Any, depth: Extent, axis: int, dtype: Any
) -> Any:
    in_shape = shape_of(indices)
    d = axis_of("one_hot", axis, len(in_shape) + 1)
    on, off = te.const(on_value, dtype), te.const(off_value, dtype)
    return te.compute(
        [*in_shape[:d], depth, *in_shape[d:]],
        lambda *i: te.if_then_else(indices(*replaced(i, d)) == i[d], on, off),
        "T_one_hot",
        "injective",
    )


def adv_index(data: te.Tensor, indices: list[te.Tensor]) -> Any:
    """As NumPy's `data[i, j]`, for tensors that broadcast."""
    in_shape, points = shape_of(data), broadcast_shape("adv_index", list(map(shape_of, indices)))
    axis_of("adv_index", len(indices) - 1, len(in_shape))

    def element(*i: Any) -> Any:
        chosen = (index(*broadcast_indices(index.shape, i[: len(points)])) for index in indices)
        return data(*map(wrap_negative_index, chosen, in_shape), *i[len(points) :])

    return te.compute([*points, *in_shape[len(indices) :]], element, "advanced_index", "injective")


def sequence_mask(
    data: te.Tensor, valid_length: te.Tensor, mask_value: Any = 0, axis: int = 0
) -> Any:
    """Of the first two axes, `axis` is time and the other is the batch."""
    time, masked = axis_of("sequence_mask", axis, 2), te.const(mask_value, data.dtype)
    return te.compute(
        data.shape,
        lambda *i: te.if_then_else(i[time] < valid_length(i[1 - time]), data(*i), masked),
        "T_sequence_mask",
        "injective",
    )


def reverse_sequence(
    a: te.Tensor, seq_lengths: te.Tensor, seq_axis: int = 1, batch_axis: int = 0
) -> Any:
    """Reverses the first `seq_lengths[b]` elements of each sequence, or all if it is shorter."""
    time, batch = (axis_of("reverse_sequence", d, a.ndim) for d in (seq_axis, batch_axis))
    lengths = _shapes.of_shape("reverse_sequence", "seq_lengths", seq_lengths, [a.shape[batch]])

    def element(*i: Any) -> Any:
        length = te.min(lengths(i[batch]).astype("int64"), a.shape[time])
        source = te.if_then_else(i[time] < length, length - 1 - i[time], i[time])
        return a(*replaced(i, time, source))

    return te.compute(a.shape, element, "reverse_sequence")


def unravel_index(indices: te.Tensor, shape: te.Tensor) -> Any:
    """A row for each of the extents in `shape`, with the subscripts along it."""
    rank = get_const_int(shape.shape[0])
    extents = [shape(d).astype("int64") for d in range(rank)]

    def element(d: Any, *i: Any) -> Any:
        rest, subscript = indices(*i).astype("int64"), te.const(0, "int64")
        for axis in reversed(range(rank)):
            subscript = te.if_then_else(d == axis, rest % extents[axis], subscript)
            rest //= extents[axis]
        return subscript.astype(indices.dtype)

    return te.compute([rank, *indices.shape], element, "T_unravel", "injective")
