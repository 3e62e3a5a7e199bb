"""ONNX's normalisations.

Each computes its variance from the centred values. The standard's function bodies use E[x * x] -
E[x] ** 2, which rounding can make negative.
"""

from __future__ import annotations

from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted
from tenloom._models.onnx.node import Node, converts, dtype_of
from tenloom.topi._shapes import axes_of, axis_of, shape_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._norms import moments, normalised


def _stashed(x: te.Tensor, stash_type: int) -> Any:
    """Converts `x` to at least the precision that `stash_type` asks for."""
    return converted(x, "float64") if dtype_of(stash_type) == "float64" else x


@converts("BatchNormalization", since=6)
def _batch_norm(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    shift: te.Tensor,
    mean: te.Tensor,
    variance: te.Tensor,
    *,
    epsilon: float = 1e-5,
    is_test: int = 0,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
) -> Any:
    # Before opset 14, extra outputs select training mode. Before opset 7, training is the default
    # unless `is_test` is set.
    if node.opset < 14 and (not is_test if node.opset < 7 else node.output_count > 1):
        refuse("training, before opset 14")
    results = topi.nn.batch_norm(
        x,
        scale,
        shift,
        mean,
        variance,
        1,
        epsilon,
        training=bool(training_mode),
        momentum=1 - momentum,
    )
    return results if training_mode else results[0]


@converts("LayerNormalization")
def _layer_norm(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    shift: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    axes = range(axis_of(node.kind, axis, x.ndim), x.ndim)
    result, *statistics = formulas.layer_norm(_stashed(x, stash_type), axes, scale, shift, epsilon)
    return converted(result, x.dtype), *(converted(s, dtype_of(stash_type)) for s in statistics)


@converts("InstanceNormalization")
def _instance_norm(
    node: Node, x: te.Tensor, scale: te.Tensor, shift: te.Tensor, *, epsilon: float = 1e-5
) -> Any:
    return topi.nn.instance_norm(x, scale, shift, epsilon=epsilon)


@converts("GroupNormalization")
def _group_norm(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    shift: te.Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    if num_groups <= 0:
        raise error.ValueError(f"expected a positive num_groups, got {num_groups}")
    if node.opset < 21:  # The scale and the shift were then per group, and not per channel.
        scale, shift = (topi.repeat(v, shape_of(x)[1] // num_groups, 0) for v in (scale, shift))
    result = topi.nn.group_norm(
        _stashed(x, stash_type), scale, shift, num_groups, 1, range(2, x.ndim), epsilon
    )
    return converted(result, x.dtype)


@converts("MeanVarianceNormalization")
def _mean_variance_norm(
    node: Node, x: te.Tensor, *, axes: Any = (0, 2, 3), epsilon: float = 1e-9
) -> Any:
    mean, variance = moments(x, axes_of(node.kind, axes or None, x.ndim))
    factor = elementwise("rsqrt", lambda v: 1 / (te.sqrt(v) + epsilon), variance)
    return normalised("mean_variance_norm", x, mean, factor, 1, 0)


@converts("LpNormalization")
def _lp_norm(node: Node, x: te.Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Any:
    total = topi.sum(topi.abs(x) if p == 1 else topi.multiply(x, x), axis, True)
    norm = total if p == 1 else topi.sqrt(total)
    return elementwise("normalize", lambda v, n: te.if_then_else(n == 0, n, v / n), x, norm)


@converts("LRN")
def _lrn(
    node: Node, x: te.Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Any:
    if size % 2 == 0:
        refuse("an even size")
    return topi.nn.lrn(x, size, 1, alpha, beta, bias)
