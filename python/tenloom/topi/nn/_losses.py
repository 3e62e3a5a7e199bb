"""Loss functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error, te
from tenloom.topi._shapes import of_shape, replaced, shape_of
from tenloom.topi.broadcast import divide
from tenloom.topi.reduction import sum as total_of

__all__ = ["nll_loss"]


def nll_loss(
    predictions: te.Tensor,
    targets: te.Tensor,
    weights: te.Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Any:
    """The classes lie along the second axis, or the only one."""
    if reduction not in ("mean", "sum", "none"):
        raise error.ValueError(f"expected the reduction 'mean', 'sum' or 'none', got {reduction!r}")
    d, dtype = min(predictions.ndim - 1, 1), predictions.dtype
    shape = replaced(shape_of(predictions), d)
    classes = of_shape("nll_loss", "targets", targets, shape)

    def unless_ignored(name: str, value: Callable[[Any, Any], Any]) -> Any:
        def element(*i: Any) -> Any:
            chosen = classes(*i).astype("int64")
            weight = te.const(1, dtype) if weights is None else weights(chosen)
            counted = weight * value(i, chosen)
            return te.if_then_else(chosen == ignore_index, te.const(0, dtype), counted)

        terms = te.compute(shape, element, name)
        return total_of(terms) if shape and reduction != "none" else terms

    loss = unless_ignored("nll_loss", lambda i, chosen: -predictions(*i[:d], chosen, *i[d:]))
    if reduction != "mean":
        return loss
    return divide(loss, unless_ignored("nll_weight", lambda i, chosen: te.const(1, dtype)))
