"""ATen's operators that sort and scatter."""

from __future__ import annotations

from typing import Any

from tenloom import te, topi
from tenloom._models.aten.call import Call, converts
from tenloom._models.aten.shapes import position_of_index_axes
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted, widened
from tenloom.topi._indexing import wrap_negative_index
from tenloom.topi._shapes import replaced, shape_of
from tenloom.topi._sorting import sorted_indices
from tenloom.topi.broadcast import broadcast_indices, broadcast_shape, elementwise

_REDUCTIONS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def _sorted_prefix(call: Call, x: te.Tensor, dim: int, is_ascending: bool) -> Any:
    """The first values in sorted order, as many as the result has, and their indices."""
    if x.ndim == 0:
        return x, topi.full((), "int64", 0)
    d = dim % x.ndim
    positions = sorted_indices(x, d, call.shape[d], is_ascending)
    return topi.gather(x, d, positions), positions


@converts("sort sort.stable")
def _sort(
    call: Call, x: te.Tensor, dim: int = -1, descending: bool = False, stable: Any = None
) -> Any:
    return _sorted_prefix(call, x, dim, not descending)


@converts("topk")
def _topk(
    call: Call, x: te.Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    return (
        _sorted_prefix(call, x, dim, not largest)
        if sorted
        else refuse("the order that PyTorch leaves")
    )


@converts("cumprod")
def _cumprod(call: Call, x: te.Tensor, dim: int, dtype: Any = None) -> Any:
    source = widened(converted(x, call.dtype))
    return topi.cumprod(source, dim) if x.ndim else source


def _scattered(
    call: Call, x: te.Tensor, dim: int, index: te.Tensor, source: Any, combine: str | None
) -> Any:
    if 0 in (x.ndim, index.ndim) or index.ndim != x.ndim:
        refuse("a tensor with no axes, or no indices")
    if combine and x.dtype == "bool":
        combine = {"add": "max", "mul": "min"}.get(combine, combine)

    def write(*i: Any) -> Any:
        value = (
            source(*i)
            if isinstance(source, te.Tensor)
            else te.const(source, "float64" if isinstance(source, float) else "int64")
        )
        return replaced(i, dim % x.ndim, index(*i)), value.astype(x.dtype)

    return te.update(x, index.shape, write, combine, "scatter")


@converts("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_add")
def _scatter(
    call: Call, x: te.Tensor, dim: int, index: te.Tensor, source: Any, reduce: str = ""
) -> Any:
    combine = "add" if call.kind == "scatter_add" else _REDUCTIONS.get(reduce)
    return _scattered(call, widened(x) if combine else x, dim, index, source, combine)


@converts("scatter_reduce.two")
def _scatter_reduce(
    call: Call,
    x: te.Tensor,
    dim: int,
    index: te.Tensor,
    source: te.Tensor,
    reduce: str,
    include_self: bool = True,
) -> Any:
    combine, start = _REDUCTIONS[reduce], widened(x)
    if not include_self:
        # Reset the elements that get updates. For min and max, any one of an element's own updates
        # serves as the identity.
        identity = {"add": 0, "mul": 1}.get(combine, source)
        start = _scattered(call, start, dim, index, identity, None)
    totals = _scattered(call, start, dim, index, source, combine)
    if reduce != "mean":
        return totals
    counts = _scattered(
        call, topi.full(call.shape, "int64", int(include_self)), dim, index, 1, "add"
    )

    def mean(total: Any, count: Any) -> Any:
        divisor = te.max(count, 1)
        return total / divisor.astype(total.dtype) if x.dtype._is_float else total // divisor

    return elementwise("mean", mean, totals, counts)


@converts("index_put _unsafe_index_put")
def _index_put(
    call: Call, x: te.Tensor, indices: list[Any], values: te.Tensor, accumulate: bool = False
) -> Any:
    axes, shape = [d for d, index in enumerate(indices) if index is not None], shape_of(x)
    if any(indices[d].dtype in ("bool", "uint8") for d in axes) or (
        accumulate and x.dtype == "bool"
    ):
        refuse("a mask")
    index_shape = broadcast_shape(call.kind, [shape_of(indices[d]) for d in axes])
    rest = [d for d in range(x.ndim) if d not in axes]
    ahead = position_of_index_axes(axes)
    points = [*(shape[d] for d in rest[:ahead]), *index_shape, *(shape[d] for d in rest[ahead:])]

    start = widened(x) if accumulate else x

    def write(*i: Any) -> Any:
        point = i[ahead : ahead + len(index_shape)]
        place = dict(zip(rest, [*i[:ahead], *i[ahead + len(index_shape) :]], strict=True))
        for d in axes:
            place[d] = wrap_negative_index(
                indices[d](*broadcast_indices(indices[d].shape, point)), shape[d]
            )
        value = values(*broadcast_indices(values.shape, [*[0] * values.ndim, *i]))
        return [place[d] for d in range(x.ndim)], value.astype(start.dtype)

    return te.update(start, points, write, "add" if accumulate else None, "index_put")
