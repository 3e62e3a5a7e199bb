"""ONNX's operators that sort, select and scatter."""

from __future__ import annotations

from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models.onnx.node import Node, converts, moves, scalar
from tenloom.topi._boxes import best_boxes
from tenloom.topi._selection import groups_of, positions_of
from tenloom.topi._shapes import axis_of, prod, replaced, shape_of
from tenloom.topi._sorting import sorted_indices

_Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


@moves("TopK")
def _top_k(
    node: Node, x: te.Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> Any:
    d = axis_of(node.kind, axis, x.ndim)
    (count,) = [k] if isinstance(k, int) else node.values(k)
    node.require_positive(shape_of(x)[d] - count + 1, "is to take more elements than there are")
    positions = sorted_indices(x, d, count, not largest)
    return topi.gather(x, d, positions), positions


@moves("NonZero")
def _non_zero(node: Node, x: te.Tensor) -> Any:
    return topi.nonzero(x)


@moves("Compress")
def _compress(node: Node, x: te.Tensor, condition: te.Tensor, *, axis: int | None = None) -> Any:
    return topi.take(x, positions_of(condition), axis, mode="fast")


@moves("Unique")
def _unique(node: Node, x: te.Tensor, *, axis: int | None = None, sorted: int = 1) -> Any:
    source = topi.reshape(x, [prod(shape_of(x))]) if axis is None else x
    d, shape = axis_of(node.kind, axis or 0, source.ndim), shape_of(source)
    slices = topi.transpose(source, [d, *replaced(range(source.ndim), d)])
    groups = groups_of(topi.reshape(slices, [shape[d], prod(replaced(shape, d))]), bool(sorted))
    return topi.take(source, groups.firsts, d), groups.firsts, groups.inverse, groups.sizes


@converts("NonMaxSuppression")
def _suppress(
    node: Node,
    boxes: te.Tensor,
    scores: te.Tensor,
    most: Any = None,
    iou_threshold: Any = None,
    score_threshold: Any = None,
    *,
    center_point_box: int = 0,
) -> Any:
    def corner(n: Any, i: Any, d: Any) -> Any:
        return boxes(n, i, d % 2) + boxes(n, i, d % 2 + 2) * te.if_then_else(d < 2, -0.5, 0.5)

    return best_boxes(
        te.compute(boxes.shape, corner, "corners") if center_point_box else boxes,
        scores,
        0.0 if iou_threshold is None else scalar(iou_threshold),
        0 if most is None else scalar(most),
        None if score_threshold is None else scalar(score_threshold),
    )


@moves("Scatter ScatterElements")
def _scatter_elements(
    node: Node,
    x: te.Tensor,
    indices: te.Tensor,
    updates: te.Tensor,
    *,
    axis: int = 0,
    reduction: _Reduction = "none",
) -> Any:
    for a, b in zip(shape_of(indices), shape_of(updates), strict=True):
        node.require_zero(a - b, f"has {a} indices for {b} updates")
    return topi.scatter_elements(x, indices, updates, axis, reduction.replace("none", "update"))


@moves("ScatterND")
def _scatter_nd(
    node: Node,
    x: te.Tensor,
    indices: te.Tensor,
    updates: te.Tensor,
    *,
    reduction: _Reduction = "none",
) -> Any:
    subscripts = topi.transpose(indices, [-1, *range(indices.ndim - 1)])
    return topi.scatter_nd(x, subscripts, updates, reduction.replace("none", "update"))


@moves("TensorScatter")
def _tensor_scatter(
    node: Node,
    cache: te.Tensor,
    rows: te.Tensor,
    starts: Any = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Any:
    if (d := axis_of(node.kind, axis, cache.ndim)) == 0:
        raise error.ValueError("the axis cannot be the batch's")

    def write(*i: Any) -> Any:
        place = i[d] if starts is None else starts(i[0]) + i[d]
        return replaced(i, d, place % cache.shape[d] if mode == "circular" else place), rows(*i)

    return te.update(cache, rows.shape, write, name="cache")
