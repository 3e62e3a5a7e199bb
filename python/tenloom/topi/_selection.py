"""Operators that keep some elements, so that the data decides how many results there are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tenloom import error, te
from tenloom.tirx._reduction import plain_sum
from tenloom.topi._shapes import Extent, prod, shape_of, unravel_index
from tenloom.topi._sorting import sorted_indices
from tenloom.topi.math import cast, full
from tenloom.topi.scan import cumsum
from tenloom.topi.transform import reshape, transpose

__all__ = ["argwhere", "nonzero", "unique"]


def positions_of(flags: te.Tensor) -> Any:
    """Returns the indices at which a vector of bools is true, in order."""
    (length,) = shape_of(flags)
    k = te.reduce_axis((0, length), "k")
    count = te.size_from(plain_sum(flags(k).astype("int64"), axis=k), "count")
    places = cumsum(cast(flags, "int64"), 0, "int64", True)
    return te.update(
        full([count], "int64", 0), [length], lambda i: (places(i), i, flags(i)), name="positions"
    )


def nonzero(data: te.Tensor) -> Any:
    """The int64 subscripts of the elements that are not zero, with a row for each axis."""
    shape = shape_of(data)
    flat = positions_of(reshape(cast(data, "bool"), [prod(shape)]))

    def element(d: Any, i: Any) -> Any:
        subscript = te.const(0, "int64")
        for axis, digit in enumerate(unravel_index(flat(i), shape)):
            subscript = te.if_then_else(d == axis, digit, subscript)
        return subscript

    return te.compute([len(shape), flat.shape[0]], element, "nonzero")


def argwhere(output_shape: Any, condition: te.Tensor) -> Any:
    """As `nonzero`, with a row of int32 for each element. The data decides how many there are,
    whatever `output_shape` says."""
    return cast(transpose(nonzero(condition)), "int32")


@dataclass(frozen=True)
class Groups:
    """The groups of equal rows of a matrix. All its tensors are int64."""

    count: Extent
    firsts: te.Tensor  # Each group's first row.
    inverse: te.Tensor  # Each row's group.
    sizes: te.Tensor


def _order_of_rows(rows: te.Tensor) -> Any:
    """Returns the lexicographic order of the rows, by a stable sort on each column from the
    last."""
    length, width = shape_of(rows)

    def by_column(step: Any, order: te.Tensor) -> Any:
        keys = te.compute([length], lambda i: rows(order(i), width - 1 - step), "keys")
        better = sorted_indices(keys, 0, length, True)
        return te.compute([length], lambda i: order(better(i)), "order")

    return te.loop(width, by_column, te.compute([length], lambda i: i.astype("int64")), "columns")


def groups_of(rows: te.Tensor, is_sorted: bool) -> Groups:
    """Groups equal rows, ordered by value if `is_sorted` and otherwise by first occurrence. NaNs
    count as equal."""
    length, width = shape_of(rows)
    order, k = _order_of_rows(rows), te.reduce_axis((0, width), "k")

    def differences(i: Any) -> Any:
        a, b = rows(order(i), k), rows(order(te.max(i - 1, 0)), k)
        return te.max(te.all(a != b, te.any(a == a, b == b)).astype("int32"), axis=k)

    changes = te.compute([length], differences, "changes")
    is_group_start = te.compute([length], lambda i: te.any(i == 0, changes(i) > 0), "opens")
    starts, numbers = (
        positions_of(is_group_start),
        cumsum(cast(is_group_start, "int64"), 0, "int64"),
    )
    (count,) = shape_of(starts)
    firsts = te.compute([count], lambda g: order(starts(g)), "firsts")
    ranking = te.compute([count], lambda g: g.astype("int64"))
    if not is_sorted:
        ranking = sorted_indices(firsts, 0, count, True)
    ranks = te.update(full([count], "int64", 0), [count], lambda g: (ranking(g), g))

    def size(g: Any) -> Any:
        group = ranking(g)
        return te.if_then_else(group + 1 < count, starts(group + 1), length) - starts(group)

    return Groups(
        count,
        te.compute([count], lambda g: firsts(ranking(g)), "firsts"),
        te.update(
            full([length], "int64", 0), [length], lambda i: (order(i), ranks(numbers(i) - 1))
        ),
        te.compute([count], size, "counts"),
    )


def unique(data: te.Tensor, is_sorted: bool = True, return_counts: bool = False) -> list[Any]:
    """As in TVM, returns for a vector: the distinct values, the index of the first occurrence of
    each, the inverse indices, the number of distinct values as a vector of one element, and
    optionally their counts. The results for distinct values are padded with zeros to its length."""
    if len(shape_of(data)) != 1:
        raise error.ValueError(f"unique: expected a vector, got the shape {shape_of(data)}")
    groups = groups_of(reshape(data, [data.shape[0], 1]), is_sorted)

    def padded(element: Any, dtype: Any) -> Any:
        return te.update(full(data.shape, dtype, 0), [groups.count], lambda g: (g, element(g)))

    return [
        padded(lambda g: data(groups.firsts(g)), data.dtype),
        padded(groups.firsts, "int32"),
        cast(groups.inverse, "int32"),
        full([1], "int32", groups.count),
        *([padded(groups.sizes, "int32")] if return_counts else []),
    ]
