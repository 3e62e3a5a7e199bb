"""Non-maximum suppression of the boxes from an object detector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import error, te
from tenloom.te._control import Round, iterate
from tenloom.tirx._reduction import plain_sum
from tenloom.topi import reduction
from tenloom.topi._selection import nonzero
from tenloom.topi._shapes import of_shape, shape_of
from tenloom.topi._sorting import sorted_indices
from tenloom.topi.transform import reshape

__all__ = ["non_max_suppression"]


def _iou(a: Sequence[Any], b: Sequence[Any]) -> Any:
    """Returns the intersection over union of two boxes, each with its minimum corner first."""
    sides = [te.max(te.min(a[d + 2], b[d + 2]) - te.max(a[d], b[d]), 0) for d in (0, 1)]
    common = sides[0] * sides[1]
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common
    return te.if_then_else(common > 0, common / union, 0)


def best_boxes(
    boxes: te.Tensor,
    scores: te.Tensor,
    iou_threshold: Any,
    max_per_class: Any,
    score_threshold: Any,
) -> Any:
    """Takes boxes of (images, n, 4) and scores of (images, classes, n), and returns a row (image,
    class, box) for each box that is kept. `max_per_class` and `score_threshold` may be None."""
    images, classes, count = shape_of(scores)
    boxes = of_shape("non_max_suppression", "boxes", boxes, [images, count, 4])
    k = te.reduce_axis((0, count), "k")

    def is_candidate(score: Any) -> Any:
        return score == score if score_threshold is None else score > score_threshold

    candidates = te.compute(
        [images, classes],
        lambda n, c: plain_sum(is_candidate(scores(n, c, k)).astype("int64"), axis=k),
        "candidates",
    )
    length = te.size_from(te.max(reduction.max(candidates)(), 0), "candidates")
    # NaN sorts last, so the candidates come first, from the highest score down.
    ranked = te.compute(
        scores.shape,
        lambda *i: te.if_then_else(is_candidate(scores(*i)), -scores(*i), float("nan")),
    )
    order, rows = sorted_indices(ranked, 2, length, True), [images, classes, length]

    def corner(n: Any, c: Any, d: Any, i: Any) -> Any:
        a, b = (boxes(n, order(n, c, i), d % 2 + far) for far in (0, 2))
        return te.if_then_else(d < 2, te.min(a, b), te.max(a, b))

    corners = te.compute([images, classes, 4, length], corner, "corners")
    undecided, kept, dropped = (te.const(number, "int32") for number in range(3))

    def keep_next_best(_: Any, status: te.Tensor) -> Round:
        j = te.reduce_axis((0, length), "j")
        best = te.compute(
            [images, classes],
            lambda n, c: te.min(te.if_then_else(status(n, c, j) == undecided, j, length), axis=j),
            "best",
        )

        def next_status(n: Any, c: Any, i: Any) -> Any:
            top = te.min(best(n, c), length - 1)
            a, b = ([corners(n, c, d, box) for d in range(4)] for box in (top, i))
            decided = te.if_then_else(_iou(a, b) > iou_threshold, dropped, undecided)
            new = te.if_then_else(i == top, kept, decided)
            return te.if_then_else(status(n, c, i) == undecided, new, status(n, c, i))

        return Round([te.compute(rows, next_status, "fates")], (), reduction.min(best)() < length)

    first = te.compute(
        rows, lambda n, c, i: te.if_then_else(i < candidates(n, c), undecided, dropped)
    )
    (status,), _ = iterate(max_per_class, keep_next_best, [first], name="suppression")
    selected = nonzero(te.compute(rows, lambda *i: status(*i) == kept))

    def element(r: Any, d: Any) -> Any:
        image, category, rank = (selected(axis, r) for axis in range(3))
        return te.if_then_else(d < 2, selected(d, r), order(image, category, rank))

    return te.compute([selected.shape[1], 3], element, "selected")


def non_max_suppression(
    boxes: te.Tensor,
    scores: te.Tensor,
    iou_threshold: Any,
    max_output_size: Any = None,
    score_threshold: Any = None,
) -> Any:
    """Returns the int64 indices of the boxes that overlap no higher-scoring kept box, best first.

    Args:
        boxes: Of the shape (n, 4), with two opposite corners in each row.
        iou_threshold: A box is dropped if its intersection over union is more than this.
        score_threshold: Only boxes that score more are looked at.
    """
    box_shape = shape_of(boxes)
    if (
        len(box_shape) != 2
        or scores.ndim != 1
        or (isinstance(box_shape[1], int) and box_shape[1] != 4)
    ):
        raise error.ValueError(
            f"non_max_suppression: expected the shapes (n, 4) and (n,), got {box_shape} and "
            f"{shape_of(scores)}"
        )
    scores = of_shape("non_max_suppression", "scores", scores, box_shape[:1])
    rows = best_boxes(
        reshape(boxes, [1, *box_shape]),
        reshape(scores, [1, 1, *shape_of(scores)]),
        iou_threshold,
        max_output_size,
        score_threshold,
    )
    return te.compute([rows.shape[0]], lambda i: rows(i, 2), "kept")
