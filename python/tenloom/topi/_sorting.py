"""Sorting and searching. Equal elements keep their order, and NaN is greater than any number."""

from __future__ import annotations

from typing import Any

from tenloom import error, te, tirx
from tenloom.tirx._operands import jit_rules
from tenloom.topi._indexing import gather
from tenloom.topi._shapes import (
    Extent,
    axis_of,
    get_const_tuple,
    is_known,
    of_shape,
    replaced,
    shape_of,
)
from tenloom.topi.math import cast, full

__all__ = ["argsort", "searchsorted", "sort", "topk"]


def sorted_indices(data: te.Tensor, axis: int, count: Extent, is_ascending: bool) -> Any:
    """Returns the int64 indices of the first `count` elements in sorted order along `axis`."""
    return te.extern(
        [replaced(shape_of(data), axis, count)],
        [data],
        lambda ins, outs: tirx.call_packed("tenloom.argsort", *ins, *outs, axis, int(is_ascending)),
        "argsort",
        "int64",
    )


def _order(user: str, data: te.Tensor, axis: int, is_ascending: Any) -> Any:
    d = axis_of(user, axis, len(shape_of(data)))
    return sorted_indices(data, d, shape_of(data)[d], bool(is_ascending))


def sort(data: te.Tensor, axis: int = -1, is_ascend: Any = 1) -> Any:
    return gather(data, axis, _order("sort", data, axis, is_ascend))


def argsort(
    data: te.Tensor, valid_count: None = None, axis: int = -1, is_ascend: Any = 1, dtype: Any = None
) -> Any:
    """The indices are float32 by default, as in TVM, or int64 under `jit`."""
    if valid_count is not None:
        raise error.NotImplementedError("argsort: there is no valid_count: give `axis` by keyword")
    positions = _order("argsort", data, axis, is_ascend)
    return cast(positions, dtype or ("int64" if jit_rules.get() else "float32"))


def _count_to_take(k: Any, length: Extent) -> Extent:
    if isinstance(k, te.Tensor):
        given = k(*[0] * k.ndim)
        if not given.dtype._is_integer:
            raise error.TypeError(f"topk: expected an integer as k, got {given.dtype}")
        return te.size_from(te.if_then_else(given < 1, length, given.astype("int64")))
    (count,) = get_const_tuple([k])
    if is_known(count < 1):
        return length
    return count if is_known(count >= 1) else te.if_then_else(count < 1, length, count)


def topk(
    data: te.Tensor,
    k: Any = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: Any = "int64",
) -> Any:
    """Returns "values", "indices" or "both". `k` may be a tensor, and a `k` below 1 means all."""
    if ret_type not in ("both", "values", "indices"):
        raise error.ValueError(f"topk: expected 'both', 'values' or 'indices', got {ret_type!r}")
    d = axis_of("topk", axis, len(shape_of(data)))
    length = shape_of(data)[d]
    count = _count_to_take(k, length)
    if isinstance(count, int) and isinstance(length, int) and count > length:
        raise error.ValueError(f"topk: cannot take {count} of {length} elements")
    positions = sorted_indices(data, d, count, bool(is_ascend))
    results = {"values": gather(data, d, positions), "indices": cast(positions, dtype)}
    return list(results.values()) if ret_type == "both" else results[ret_type]


def _precedes(a: Any, b: Any) -> Any:
    return te.any(a < b, te.all(a == a, b != b)) if b.dtype._is_float else a < b


def searchsorted(
    sorted_sequence: te.Tensor, values: te.Tensor, right: bool = False, out_dtype: Any = "int64"
) -> Any:
    """Returns where each value would be inserted along the last axis: before equal elements, or
    with `right` after them. A sequence with more axes has one row for each row of the values."""
    *rows, length = shape_of(sorted_sequence) or [None]
    if length is None or (rows and len(rows) != values.ndim - 1):
        raise error.ValueError(
            f"searchsorted: the shapes {shape_of(sorted_sequence)} and {shape_of(values)} must "
            "agree but for the last axis"
        )
    if rows:
        values = of_shape("searchsorted", "values", values, [*rows, shape_of(values)[-1]])
    # A binary search with a fixed trip count: each step decides one bit of the result.
    bits = (
        length.bit_length()
        if isinstance(length, int)
        else te.log2(te.const(length + 1, "float64")).astype("int64") + 1
    )

    def bisect(step: Any, lower: te.Tensor) -> Any:
        def element(*i: Any) -> Any:
            probe = lower(*i) + (te.const(1, "int64") << (bits - 1 - step))
            item = sorted_sequence(*i[: len(rows)], probe - 1)
            is_past = ~_precedes(values(*i), item) if right else _precedes(item, values(*i))
            advances = te.if_then_else(probe <= length, is_past, False)
            return te.if_then_else(advances, probe, lower(*i))

        return te.compute(values.shape, element, "bisect")

    return cast(te.loop(bits, bisect, full(values.shape, "int64", 0), "search"), out_dtype)
