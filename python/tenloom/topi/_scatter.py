"""Operators that write at subscripts which are data. A subscript out of bounds raises IndexError,
and a negative one counts from the end. Several writes to one element are applied in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.runtime import DataType
from tenloom.tirx._dtypes import widen_half
from tenloom.topi._indexing import wrap_negative_index
from tenloom.topi._shapes import axis_of, get_const_int, of_shape, replaced, shape_of
from tenloom.topi.broadcast import broadcast_indices, broadcast_shape, broadcast_to, elementwise
from tenloom.topi.math import cast, full
from tenloom.topi.transform import slice_bounds

__all__ = [
    "index_put",
    "scatter",
    "scatter_add",
    "scatter_elements",
    "scatter_nd",
    "slice_scatter",
    "sparse_to_dense",
]

_REDUCTIONS = ("update", "add", "mul", "mean", "min", "max")


def _accumulator_dtype(dtype: DataType, reduction: str) -> str:
    """Returns a dtype in which a total neither stops growing, as one in 16-bit floats does, nor
    wraps before a mean divides it."""
    if dtype._is_float:
        return widen_half(dtype) if reduction in ("add", "mul", "mean") else dtype
    return "int64" if reduction == "mean" and dtype.bits < 64 else dtype


def scattered(
    user: str,
    data: te.Tensor,
    points: Sequence[Any],
    write: Callable[..., tuple[Any, Any]],
    reduction: str,
) -> Any:
    """`write` is as for `te.update`. A mean counts the old element too."""
    if reduction not in _REDUCTIONS:
        raise error.ValueError(
            f"{user}: expected one of the reductions {', '.join(_REDUCTIONS)}, got {reduction!r}"
        )
    dtype = _accumulator_dtype(data.dtype, reduction)

    def converted_write(*i: Any) -> tuple[Any, Any]:
        place, value = write(*i)
        return place, value if data.dtype._is_float else value.astype(data.dtype)

    start = data if dtype == data.dtype else cast(data, dtype)
    combine = {"update": None, "mean": "add"}.get(reduction, reduction)
    totals = te.update(start, points, converted_write, combine, user)
    if reduction != "mean":
        return totals if dtype == data.dtype else cast(totals, data.dtype)

    def count_one(*i: Any) -> tuple[Any, int]:
        place, _ = write(*i)
        return place, 1

    counts = te.update(full(data.shape, "int64", 1), points, count_one, "add")

    def mean(total: Any, count: Any) -> Any:
        divisor = count.astype(dtype)
        return (total / divisor if data.dtype._is_float else total // divisor).astype(data.dtype)

    return elementwise("mean", mean, totals, counts)


def scatter_elements(
    data: te.Tensor,
    indices: te.Tensor,
    updates: te.Tensor,
    axis: int = 0,
    reduction: str = "update",
) -> Any:
    """Writes each update at its own position, with the subscript along `axis` from `indices`."""
    in_shape, points = shape_of(data), shape_of(indices)
    d = axis_of("scatter_elements", axis, len(in_shape))
    if not len(in_shape) == len(points) == updates.ndim:
        raise error.ValueError(
            f"scatter_elements: expected one rank, got the shapes {in_shape}, {points} and "
            f"{shape_of(updates)}"
        )
    updates = of_shape("scatter_elements", "updates", updates, points)

    def write(*i: Any) -> tuple[Any, Any]:
        return replaced(i, d, wrap_negative_index(indices(*i), in_shape[d])), updates(*i)

    return scattered("scatter_elements", data, points, write, reduction)


def scatter(data: te.Tensor, indices: te.Tensor, updates: te.Tensor, axis: int = 0) -> Any:
    return scatter_elements(data, indices, updates, axis)


def scatter_add(data: te.Tensor, indices: te.Tensor, updates: te.Tensor, axis: int = 0) -> Any:
    return scatter_elements(data, indices, updates, axis, "add")


def scatter_nd(
    data: te.Tensor, indices: te.Tensor, updates: te.Tensor, mode: str = "update"
) -> Any:
    """The first axis of `indices` holds the subscripts of one element or slice of `data`."""
    in_shape, (count, *points) = shape_of(data), shape_of(indices)
    depth = get_const_int(count)
    if depth > len(in_shape):
        raise error.ValueError(f"scatter_nd: the shape {in_shape} does not take {depth} subscripts")
    wanted = [*points, *in_shape[depth:]]
    updates = of_shape("scatter_nd", "updates", updates, wanted)

    def write(*i: Any) -> tuple[Any, Any]:
        chosen = (
            wrap_negative_index(indices(d, *i[: len(points)]), in_shape[d]) for d in range(depth)
        )
        return (*chosen, *i[len(points) :]), updates(*i)

    return scattered("scatter_nd", data, wanted, write, mode)


def sparse_to_dense(
    sparse_indices: te.Tensor, output_shape: Any, sparse_values: te.Tensor, default_value: Any = 0
) -> Any:
    """The indices are one subscript, a vector of subscripts, or a row of subscripts for each point.
    A scalar value is written at every point."""
    in_shape, shape = shape_of(sparse_indices), list(output_shape)
    if len(in_shape) > 2 or (get_const_int(in_shape[1]) if len(in_shape) == 2 else 1) != len(shape):
        raise error.ValueError(f"sparse_to_dense: indices of {in_shape} name no points of {shape}")
    wanted = in_shape[: min(sparse_values.ndim, 1)]
    values = of_shape("sparse_to_dense", "sparse_values", sparse_values, wanted)
    fill = default_value() if isinstance(default_value, te.Tensor) else default_value

    def write(*i: Any) -> tuple[Any, Any]:
        point = [sparse_indices(*(*i, d)[: len(in_shape)]) for d in range(len(shape))]
        return list(map(wrap_negative_index, point, shape)), values(*i[: values.ndim])

    return scattered(
        "sparse_to_dense", full(shape, values.dtype, fill), in_shape[:1], write, "update"
    )


def index_put(
    data: te.Tensor, indices: Sequence[te.Tensor], values: te.Tensor, accumulate: bool = False
) -> Any:
    """`data` after NumPy's `data[*indices] = values`, or after adding each value there."""
    in_shape = shape_of(data)
    points = broadcast_shape("index_put", [shape_of(x) for x in indices])
    shape = [*points, *in_shape[len(indices) :]]
    spread = broadcast_to(values, shape)

    def write(*i: Any) -> tuple[Any, Any]:
        chosen = (x(*broadcast_indices(x.shape, i[: len(points)])) for x in indices)
        return [*map(wrap_negative_index, chosen, in_shape), *i[len(points) :]], spread(*i)

    return scattered("index_put", data, shape, write, "add" if accumulate else "update")


def slice_scatter(
    input_tensor: te.Tensor, src: te.Tensor, start: Any, end: Any, step: Any, axis: int = 0
) -> Any:
    """A list of one tensor: `input_tensor`, with `src` in the place of a slice along one axis."""
    d, stride = axis_of("slice_scatter", axis, input_tensor.ndim), get_const_int(step)
    in_shape = shape_of(input_tensor)
    first, count = slice_bounds(in_shape[d], start, end, stride)
    rows = of_shape("slice_scatter", "src", src, replaced(in_shape, d, count))
    result = te.update(
        input_tensor, rows.shape, lambda *i: (replaced(i, d, first + i[d] * stride), rows(*i))
    )
    return [result]
