"""Reductions, running totals and products of matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom.relax.expr import Call
from tenloom.relax.op._elementwise import add
from tenloom.relax.op._shaping import permute_dims
from tenloom.relax.op._table import Builder, Tensor, Tensors, as_axes, operator, require_one_dtype
from tenloom.topi._products import matrix_product
from tenloom.topi._shapes import axis_of, shape_of

__all__ = [
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "einsum",
    "linear",
    "matmul",
    "max",
    "mean",
    "median",
    "min",
    "outer",
    "prod",
    "std",
    "sum",
    "variance",
]


def _reduction(name: str, function: Callable[..., Any]) -> Builder:
    def formula(x: Tensor, axis: Any = None, keepdims: bool = False) -> Any:
        if x.ndim and axis != []:
            return function(x, axis, keepdims)
        # With no axis to reduce, each element is reduced alone, along a new axis of extent 1.
        return function(topi.expand_dims(x, 0), [0], False)

    return operator(name, axis=as_axes)(formula)


def _variance(x: te.Tensor, axis: Any, keepdims: bool) -> Any:
    deviation = topi.subtract(x, formulas.mean(x, axis, True))
    return formulas.mean(topi.multiply(deviation, deviation), axis, keepdims)


def _arg_reduction(name: str) -> Builder:
    def formula(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Any:
        return getattr(topi, name)(x, axis, keepdims, dtype="int64")

    return operator(name)(formula)


def _cumulative(name: str) -> Builder:
    def formula(
        data: Tensor, axis: int | None = None, dtype: Any = None, exclusive: bool = False
    ) -> Any:
        return getattr(topi, name)(data, axis, dtype or data.dtype, exclusive)

    return operator(name)(formula)


sum, prod = _reduction("sum", topi.sum), _reduction("prod", topi.prod)
max, min = _reduction("max", topi.max), _reduction("min", topi.min)
mean, variance = _reduction("mean", formulas.mean), _reduction("variance", _variance)
std = _reduction("std", lambda *given: topi.sqrt(_variance(*given)))
argmax, argmin = _arg_reduction("argmax"), _arg_reduction("argmin")
cumsum, cumprod = _cumulative("cumsum"), _cumulative("cumprod")


@operator("median", axis=as_axes)
def median(x: Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    """Of two middle values, it takes the lower. Along an axis, it gives (values, indices)."""
    if axis is None:
        count = math.prod(shape_of(x))
        middle = topi.take(topi.sort(topi.reshape(x, [count])), (count - 1) // 2, 0)
        return topi.reshape(middle, [1] * x.ndim) if keepdims else middle
    if len(axis) != 1:
        raise error.ValueError(f"expected one axis or none, got {axis}")
    d = axis_of("median", axis[0], x.ndim)
    order = topi.argsort(x, None, d, True, "int64")
    indices = topi.expand_dims(topi.take(order, (shape_of(x)[d] - 1) // 2, d), d)
    values = topi.gather(x, d, indices)
    return [y if keepdims else topi.squeeze(y, d) for y in (values, indices)]


@operator("matmul")
def matmul(x1: Tensor, x2: Tensor, out_dtype: Any = None) -> Any:
    if out_dtype is None:
        require_one_dtype(x1, x2)
    if not (x1.ndim and x2.ndim):
        raise error.ValueError("an operand has no axes: use multiply")
    # Schedules that follow LegalizeOps ask for the block by this name.
    return matrix_product(x1, x2, out_dtype, stage="matmul")


def linear(data: Any, weight: Any, bias: Any = None, out_dtype: Any = None) -> Call:
    """`data @ weight.T + bias`, where the weight has the shape (outputs, inputs)."""
    result = matmul(data, permute_dims(weight), out_dtype)
    return result if bias is None else add(result, bias)


@operator("outer")
def outer(x1: Tensor, x2: Tensor) -> Any:
    require_one_dtype(x1, x2)
    return topi.einsum("i,j->ij", x1, x2)


@operator("einsum")
def _einsum(operands: Tensors, subscripts: str) -> Any:
    require_one_dtype(*operands)
    return topi.einsum(subscripts, *operands)


def einsum(operands: Any, subscripts: str) -> Call:
    is_one = getattr(getattr(operands, "ty", None), "ndim", None) is not None
    return _einsum([operands] if is_one else operands, subscripts)
