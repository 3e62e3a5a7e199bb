"""Operators whose subscripts are data: gathering, scattering, sorting and selecting."""

from __future__ import annotations

import math
from typing import Any

from tenloom import error, te, topi
from tenloom.relax.op._table import (
    Scalar,
    Tensor,
    TensorOrScalar,
    Tensors,
    operator,
    require_floats,
    require_integers,
    require_one_dtype,
)
from tenloom.topi._selection import groups_of
from tenloom.topi._shapes import axis_of, prod, replaced, shape_of

__all__ = [
    "argsort",
    "bucketize",
    "gather_elements",
    "gather_nd",
    "index_put",
    "index_tensor",
    "multinomial_from_uniform",
    "nonzero",
    "one_hot",
    "reverse_sequence",
    "scatter_elements",
    "scatter_nd",
    "sort",
    "take",
    "topk",
    "unique",
]


@operator("take")
def take(x: Tensor, indices: TensorOrScalar, axis: int | None = None, mode: str = "fast") -> Any:
    """`mode` says what an index out of bounds does: "fast" raises, or "wrap", "clip" or "nan"."""
    if axis is None and x.ndim != 1:
        raise error.ValueError(f"a tensor of {x.ndim} axes needs `axis`")
    d = axis_of("take", axis or 0, x.ndim)
    if mode != "nan":
        return topi.take(x, require_integers(indices), d, mode=mode)
    taken = topi.take(require_floats(x), require_integers(indices), d, mode="clip")

    def element(*i: Any) -> Any:
        index = indices(*i[d : d + indices.ndim]) if isinstance(indices, te.Tensor) else indices
        is_inside = te.all(index >= 0, index < x.shape[d])
        return te.if_then_else(is_inside, taken(*i), te.const(math.nan, x.dtype))

    return te.compute(taken.shape, element, "T_take")


@operator("gather_elements", kernel_name="gather")
def gather_elements(data: Tensor, indices: Tensor, axis: int = 0) -> Any:
    return topi.gather(data, axis, require_integers(indices))


def _subscripts_first(indices: te.Tensor) -> Any:
    """Moves the last axis of `indices`, which holds the coordinates, to the front for `topi`."""
    return topi.transpose(require_integers(indices), [-1, *range(indices.ndim - 1)])


@operator("gather_nd")
def gather_nd(data: Tensor, indices: Tensor, batch_dims: int = 0) -> Any:
    return topi.gather_nd(data, _subscripts_first(indices), batch_dims)


@operator("index_tensor")
def index_tensor(data: Tensor, indices: Tensors) -> Any:
    return topi.adv_index(data, list(map(require_integers, indices)))


@operator("index_put")
def index_put(data: Tensor, indices: Tensors, values: Tensor, accumulate: bool = False) -> Any:
    require_one_dtype(data, values)
    return topi.index_put(data, list(map(require_integers, indices)), values, accumulate)


@operator("scatter_elements")
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "update"
) -> Any:
    require_one_dtype(data, updates)
    return topi.scatter_elements(data, require_integers(indices), updates, axis, reduction)


@operator("scatter_nd")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, reduction: str = "update") -> Any:
    require_one_dtype(data, updates)
    return topi.scatter_nd(data, _subscripts_first(indices), updates, reduction)


@operator("one_hot")
def one_hot(
    indices: Tensor, on_value: Scalar, off_value: Scalar, depth: int, axis: int = -1
) -> Any:
    require_one_dtype(on_value, off_value)
    return topi.one_hot(require_integers(indices), on_value, off_value, depth, axis, on_value.dtype)


@operator("reverse_sequence")
def reverse_sequence(
    data: Tensor, seq_lengths: Tensor, seq_axis: int = 1, batch_axis: int = 0
) -> Any:
    return topi.reverse_sequence(data, seq_lengths, seq_axis, batch_axis)


@operator("sort")
def sort(x: Tensor, axis: int = -1, descending: bool = False) -> Any:
    return topi.sort(x, axis, not descending)


@operator("argsort")
def argsort(data: Tensor, axis: int = -1, descending: bool = False, dtype: Any = "int32") -> Any:
    return topi.argsort(data, None, axis, not descending, dtype)


@operator("topk")
def topk(
    data: Tensor,
    k: int = 1,
    axis: int = -1,
    ret_type: str = "both",
    largest: bool = True,
    dtype: Any = "int32",
) -> Any:
    return topi.topk(data, k, axis, ret_type, not largest, dtype)


@operator("bucketize")
def bucketize(
    input_tensor: Tensor, boundaries: Tensor, out_int32: bool = False, right: bool = False
) -> Any:
    return topi.searchsorted(boundaries, input_tensor, right, "int32" if out_int32 else "int64")


@operator("multinomial_from_uniform")
def multinomial_from_uniform(
    prob: Tensor, uniform_sample: Tensor, sample_indices: Tensor, dtype: Any = "int64"
) -> Any:
    """For each sample, the first column of its row whose cumulative probability exceeds it."""
    totals, last = topi.cumsum(prob, 1), prob.shape[1] - 1
    k = te.reduce_axis((0, last), "k")

    def element(i: Any, j: Any) -> Any:
        is_before = totals(sample_indices(i, 0), k) <= uniform_sample(i, 0)
        return te.sum(is_before.astype(dtype), axis=k)

    return te.compute([uniform_sample.shape[0], 1], element, "multinomial")


@operator("nonzero")
def nonzero(x: Tensor) -> Any:
    return topi.nonzero(x if x.ndim else topi.reshape(x, [1]))


@operator("unique")
def unique(
    x: Tensor,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """With no axis, `x` is flattened. Unsorted values are in order of their first occurrence."""
    x = topi.reshape(x, [prod(shape_of(x))]) if axis is None else x
    d = axis_of("unique", axis or 0, x.ndim)
    slices = topi.transpose(x, [d, *replaced(range(x.ndim), d)])
    groups = groups_of(topi.reshape(slices, [x.shape[d], prod(slices.shape[1:])]), bool(sorted))
    extras = zip(
        (return_index, return_inverse, return_counts),
        (groups.firsts, groups.inverse, groups.sizes),
        strict=True,
    )
    results = [topi.take(x, groups.firsts, d), *(y for is_wanted, y in extras if is_wanted)]
    return results if len(results) > 1 else results[0]
