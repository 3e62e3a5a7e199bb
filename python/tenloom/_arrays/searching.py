"""Sorting, searching, sets and counting."""

from __future__ import annotations

import collections
import itertools
import math
from typing import Any

import numpy as np

from tenloom import error, te, topi
from tenloom._arrays import indexing, operands, views
from tenloom._arrays.broadcasting import positions
from tenloom._arrays.operands import (
    array,
    as_dtype,
    checked,
    dtype_from,
    inexact,
    promoted,
    size,
    trace,
    typed,
)
from tenloom._arrays.shapes import moveaxis, one_axis, some_axes
from tenloom._arrays.table import FUNCTIONS, function
from tenloom.topi._selection import groups_of
from tenloom.topi._shapes import of_shape, prod, shape_of


@function()
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: bool = False
) -> Any:
    x, d = (views.flat(array(a)), 0) if axis is None else (array(a), one_axis(a, axis))
    return topi.argsort(x, axis=d, is_ascend=not descending, dtype=dtype_from(int))


@function()
def sort(
    a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: bool = False
) -> Any:
    x, d = (views.flat(array(a)), 0) if axis is None else (array(a), one_axis(a, axis))
    return topi.sort(x, d, not descending)


# A full sort is a valid partition around any `kth`.
function("partition")(lambda a, kth, axis=-1: sort(a, axis))
function("argpartition")(lambda a, kth, axis=-1: argsort(a, axis))


@function()
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    sequence, values = map(array, promoted([a if sorter is None else array(a)[sorter], typed(v)]))
    if side not in ("left", "right") or sequence.ndim != 1:
        raise error.ValueError("searchsorted: expected a vector, and the side 'left' or 'right'")
    return topi.searchsorted(sequence, values, side == "right", dtype_from(int))


@function()
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = array(bins), "left" if right else "right"
    falling = edges.shape[0] - searchsorted(edges[::-1], x, side)
    return FUNCTIONS["where"](edges[0] > edges[-1], falling, searchsorted(edges, x, side))


@function()
def nonzero(a: Any) -> Any:
    if not operands.shape(a):
        raise error.ValueError("nonzero: expected an array with at least one axis")
    return tuple(indexing.nonzero(as_dtype(a, "bool")))


function("flatnonzero")(lambda a: FUNCTIONS["copy"](positions(as_dtype(a, "bool"))))
function("argwhere")(lambda a: FUNCTIONS["stack"](nonzero(a), 1))


@function()
def unravel_index(indices: Any, shape: Any) -> Any:
    extents, flat = operands.sizes(shape), as_dtype(indices, int)
    fits = FUNCTIONS["all"]((flat >= 0) & (flat < prod(extents)))
    flat = checked(flat, fits, "unravel_index: an index is out of bounds")
    return tuple(flat // prod(extents[d + 1 :]) % n for d, n in enumerate(extents))


@function()
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    x = array(ar)
    elements = views.flat(x)
    keys = elements[:, None]
    if x.dtype._is_float and not equal_nan:
        # Each NaN gets its own position as a second key, so that no two are equal.
        ties = FUNCTIONS["where"](te.isnan(elements), FUNCTIONS["arange"](elements.shape[0]), 0)
        keys = FUNCTIONS["stack"]([elements, ties], 1, dtype="float64")
    groups = groups_of(keys, True)
    extras = [groups.firsts, topi.reshape(groups.inverse, shape_of(x)), groups.sizes]
    wanted = list(itertools.compress(extras, [return_index, return_inverse, return_counts]))
    return (elements[groups.firsts], *wanted) if wanted else elements[groups.firsts]


def _unique_with(name: str, fields: str) -> None:
    result: Any = collections.namedtuple(f"Unique{name.title()}Result", f"values {fields}")  # type: ignore[misc]
    flags = [field in fields.split() for field in ("indices", "inverse_indices", "counts")]
    function(f"unique_{name}")(lambda x: result(*unique(x, *flags, equal_nan=False)))


function("unique_values")(lambda x: unique(x, equal_nan=False))
_unique_with("all", "indices inverse_indices counts")
_unique_with("counts", "counts")
_unique_with("inverse", "inverse_indices")


@function()
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    x, members = map(array, promoted([typed(element), typed(test_elements)]))
    ordered = sort(members, None)
    is_in = (searchsorted(ordered, x, "right") > searchsorted(ordered, x)) & ~te.isnan(x)
    return ~is_in if invert else is_in


@function()
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    if method != "linear":
        raise error.NotImplementedError(f"it has no method {method!r}")
    x, axes, where = array(inexact(a)), some_axes(a, axis), FUNCTIONS["where"]
    dtype = operands.result_dtype([x, q if operands.is_number(q) else inexact(q)])
    extents, fractions = shape_of(x), array(as_dtype(q, "float64"))
    count, kept = (
        prod(extents[d] for d in axes),
        [n for d, n in enumerate(extents) if d not in axes],
    )
    fractions = checked(
        fractions,
        FUNCTIONS["all"]((fractions >= 0) & (fractions <= 1)),
        "quantiles must be in the range [0, 1]",
    )
    rows = views.reshaped(moveaxis(x, axes, list(range(-len(axes), 0))), [*kept, count])
    ordered = moveaxis(sort(rows), -1, 0)
    rank = fractions * (count - 1)
    low, high = (array(as_dtype(rounded(rank), "int64")) for rounded in (te.floor, te.ceil))
    weight = array(as_dtype(rank - low, dtype))[(..., *[None] * len(kept))]
    below, above = ordered[low], ordered[high]
    mixed = where(weight == 0.5, below / 2 + above / 2, below + (above - below) * weight)
    # NaNs sort last.
    result = where(te.isnan(ordered[-1]), math.nan, where(below.equal(above), below, mixed))
    shape = [1 if d in axes else n for d, n in enumerate(extents)] if keepdims else kept
    return topi.reshape(as_dtype(result, dtype), [*shape_of(fractions), *shape])


@function()
def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    return quantile(a, operands.operand(q) / 100, axis, method=method, keepdims=keepdims)


@function()
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return quantile(a, 0.5, axis, keepdims=keepdims)


def _totals(bins: te.Tensor, count: Any, weights: te.Tensor | None, is_counted: Any = None) -> Any:
    """Adds each weight, or else 1, to the total of its bin, wherever `is_counted` is true. `bins`
    and `weights` have the same shape."""
    start = topi.full([count], dtype_from(int) if weights is None else weights.dtype, 0)

    def write(*i: Any) -> tuple[Any, ...]:
        return bins(*i), 1 if weights is None else weights(*i), is_counted is None or is_counted(*i)

    return te.update(start, bins.shape, write, "add", "totals")


@function()
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    bins, (least,) = array(x), operands.sizes(minlength)
    if bins.ndim != 1 or bins.dtype._is_float:
        raise error.TypeError(
            f"bincount: expected a vector of integers, got {bins.dtype}{shape_of(bins)}"
        )
    bins = as_dtype(bins, "uint8") if bins.dtype == "bool" else bins
    count = least
    # The length depends on the data, unless `minlength` covers every value of the dtype.
    if not (bins.dtype.bits <= 16 and trace().decide(least > np.iinfo(bins.dtype).max)):
        count = size(te.max(FUNCTIONS["max"](as_dtype(bins, "int64"), initial=-1) + 1, least))
    if weights is not None:
        dtype = None if operands.is_pytorch() and array(weights).dtype._is_float else "float64"
        weights = of_shape("bincount", "weights", array(as_dtype(weights, dtype)), shape_of(bins))
    return _totals(bins, count, weights)


@function()
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    if isinstance(bins, str):
        raise error.NotImplementedError("it takes a count or the edges as `bins`")
    if operands.shape(bins):
        edges = array(bins)
        return checked(edges, FUNCTIONS["all"](edges[1:] >= edges[:-1]), "bins must increase")
    x, where = array(inexact(a)), FUNCTIONS["where"]
    low, high = (FUNCTIONS["min"](x), FUNCTIONS["max"](x)) if range is None else range
    dtype = operands.result_dtype([x, low, high])
    count, is_point = size(bins), FUNCTIONS["equal"](low, high)
    first, last = where(is_point, low - 0.5, low), where(is_point, high + 0.5, high)
    is_valid = (first < last) & te.isfinite(last - first) & (count > 0)
    edges = FUNCTIONS["linspace"](first, last, count + 1, dtype=dtype)
    return checked(edges, is_valid, "a histogram needs a finite range, and bins")


@function()
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    edges = histogram_bin_edges(a, bins, range)
    x, count = array(promoted([typed(a), edges])[0]), shape_of(edges)[0] - 1
    is_inside = (x >= edges[0]) & (x <= edges[-1])
    if operands.shape(bins):
        places = searchsorted(edges, x, "right") - 1
    else:
        scaled = (x - edges[0]) * (count / (edges[-1] - edges[0]))
        guess = FUNCTIONS["clip"](
            FUNCTIONS["where"](is_inside, scaled, 0).astype("int32"), 0, count - 1
        )
        # Rounding may have made the guess one bin too high or too low.
        places = guess - (x < edges[guess]) + (x >= edges[guess + 1])
    if weights is not None:
        weights = of_shape("histogram", "weights", array(weights), shape_of(x))
    totals = _totals(array(te.min(places, count - 1)), count, weights, array(is_inside))
    if density:
        totals = totals / as_dtype(FUNCTIONS["diff"](edges), float) / FUNCTIONS["sum"](totals)
    return totals, edges
