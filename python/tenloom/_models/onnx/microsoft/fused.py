"""The norms, activations and products that ONNX Runtime's optimiser fuses. The statistics that the
norms give for training are refused."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.onnx.microsoft.operators import converts
from tenloom._models.onnx.node import Node
from tenloom.topi._products import matrix_product
from tenloom.topi._shapes import axis_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._norms import inverse_deviation


def _sum(node: Node, *terms: te.Tensor | None) -> Any:
    return functools.reduce(topi.add, node.broadcast(*(x for x in terms if x is not None)))


def _rms_norm(x: te.Tensor, axes: Sequence[int], scale: te.Tensor, epsilon: float) -> Any:
    factor = inverse_deviation(formulas.mean(topi.multiply(x, x), axes, True), epsilon)
    return elementwise("rms_norm", lambda v, f, g: v * f * g, x, factor, scale)


# This operator predates RMSNormalization, and ONNX Runtime put it in the standard's domain.
@converts("SimplifiedLayerNormalization", domain="", takes_any_type=True)
def _simplified_norm(
    node: Node,
    x: te.Tensor,
    scale: te.Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Any:
    axes = range(axis_of(node.kind, axis, x.ndim), x.ndim)
    result = _rms_norm(formulas.widened(x), axes, formulas.widened(scale), epsilon)
    return formulas.rounded(result, scale.dtype)


@converts("SkipSimplifiedLayerNormalization")
def _skip_simplified_norm(
    node: Node,
    x: te.Tensor,
    skip: te.Tensor,
    scale: te.Tensor,
    bias: Any = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    total = _sum(node, x, skip, bias)
    return _rms_norm(total, [-1], scale, epsilon), None, None, total


@converts("SkipLayerNormalization")
def _skip_norm(
    node: Node,
    x: te.Tensor,
    skip: te.Tensor,
    scale: te.Tensor,
    shift: Any = None,
    bias: Any = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    total = _sum(node, x, skip, bias)
    return formulas.layer_norm(total, [-1], scale, shift, epsilon)[0], None, None, total


@converts("Gelu")
def _gelu(node: Node, x: te.Tensor) -> Any:
    return formulas.gelu(x)


@converts("BiasGelu")
def _bias_gelu(node: Node, x: te.Tensor, bias: te.Tensor) -> Any:
    return formulas.gelu(_sum(node, x, bias))


@converts("FastGelu")
def _fast_gelu(node: Node, x: te.Tensor, bias: Any = None) -> Any:
    return formulas.gelu(_sum(node, x, bias), "tanh")


@converts("QuickGelu")
def _quick_gelu(node: Node, x: te.Tensor, *, alpha: float = 1.702) -> Any:
    return elementwise("quick_gelu", lambda v: v * te.sigmoid(v * alpha), x)


def _transposed(x: te.Tensor, swaps: int, has_rows_first: int) -> Any:
    """Applies FusedMatMul's transposes.

    `has_rows_first` moves the first axis behind the batch axes, and `swaps` then exchanges the last
    two.
    """
    if x.ndim < 2 or not (swaps or has_rows_first):
        return x
    *batch, rows = [*range(1, x.ndim - 1), 0] if has_rows_first else range(x.ndim - 1)
    return topi.transpose(x, [*batch, -1, rows] if swaps else [*batch, rows, -1])


@converts("FusedMatMul")
def _matmul(
    node: Node,
    a: te.Tensor,
    b: te.Tensor,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Any:
    operands = _transposed(a, transA, transBatchA), _transposed(b, transB, transBatchB)
    return formulas.scaled_sum(matrix_product(*node.broadcast_batches(*operands)), alpha, None, 0)
