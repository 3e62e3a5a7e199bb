"""ONNX's elementwise operators and reductions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom._models.formulas import converted
from tenloom._models.onnx import narrow
from tenloom._models.onnx.formats import RoundMode
from tenloom._models.onnx.node import Node, converts, dtype_of, moves, scalar
from tenloom.topi._shapes import axes_of, axis_of, prod, shape_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._activation import in_floats, shifted_logsumexp

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_SAME_NAMES = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsNaN Log
    Sigmoid Sign Sin Sinh Sqrt Tan Tanh"""
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(topi, name.lower()) for name in _SAME_NAMES.split()},
    "Add": topi.add,
    "And": topi.logical_and,
    "BitwiseAnd": topi.bitwise_and,
    "BitwiseNot": topi.bitwise_not,
    "BitwiseOr": topi.bitwise_or,
    "BitwiseXor": topi.bitwise_xor,
    "Div": topi.divide,
    "Equal": topi.equal,
    "Expm1": lambda x: elementwise("expm1", te.expm1, x),
    "Greater": topi.greater,
    "GreaterOrEqual": topi.greater_equal,
    "Less": topi.less,
    "LessOrEqual": topi.less_equal,
    "Log1p": lambda x: elementwise("log1p", te.log1p, x),
    "Max": lambda *xs: functools.reduce(topi.maximum, xs),
    "Mean": lambda *xs: elementwise("mean", lambda v: v / len(xs), topi.elemwise_sum(xs)),
    "Min": lambda *xs: functools.reduce(topi.minimum, xs),
    "Mul": topi.multiply,
    "Neg": topi.negative,
    "Not": topi.logical_not,
    "Or": topi.logical_or,
    "Reciprocal": lambda x: in_floats("reciprocal", lambda v: 1 / v, x),
    "Relu": topi.nn.relu,
    "Round": lambda x: elementwise("round", te.nearbyint, x),
    "Softplus": topi.nn.softplus,
    "Sub": topi.subtract,
    "Sum": lambda *xs: topi.elemwise_sum(xs),
    "Xor": topi.logical_xor,
}


@converts(" ".join(_ELEMENTWISE))
def _elementwise(node: Node, *inputs: te.Tensor) -> Any:
    return _ELEMENTWISE[node.kind](*node.broadcast(*inputs))


@moves("Identity")
def _identity(node: Node, x: te.Tensor) -> Any:
    return x


@converts("Where")
def _where(node: Node, condition: te.Tensor, x: te.Tensor, y: te.Tensor) -> Any:
    return topi.where(*node.broadcast(condition, x, y))


@moves("BitShift")
def _shift(node: Node, x: te.Tensor, y: te.Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Any:
    # The count stays a tensor, since a shift by a constant that is out of range is refused.
    return (topi.left_shift if direction == "LEFT" else topi.right_shift)(*node.broadcast(x, y))


@moves("BitCast")
def _bit_cast(node: Node, x: te.Tensor, *, to: int) -> Any:
    dtype = dtype_of(to)
    source = topi.cast(x, "uint8") if x.dtype == "bool" else x
    if source.dtype.bits != max(dtype.bits, 8):
        raise error.ValueError(f"{x.dtype} and {dtype} differ in width")
    return topi.cast(source, dtype) if dtype == "bool" else topi.reinterpret(source, dtype)


@moves("Cast", since=6)
def _cast(
    node: Node, x: te.Tensor, *, to: int, saturate: int = 1, round_mode: RoundMode = "up"
) -> Any:
    return narrow.cast(x, narrow.type_named_by(to), bool(saturate), round_mode)


@moves("CastLike")
def _cast_like(
    node: Node, x: te.Tensor, like: te.Tensor, *, saturate: int = 1, round_mode: RoundMode = "up"
) -> Any:
    return narrow.cast(x, narrow.type_of(like), bool(saturate), round_mode)


@converts("Pow")
def _pow(node: Node, x: te.Tensor, y: te.Tensor) -> Any:
    if y.ndim <= x.ndim and set(shape_of(y)) <= {1}:
        try:
            (exponent,) = node.numbers(y)
        except NotImplementedError:
            pass
        else:
            return elementwise("power", lambda v: formulas.power(v, exponent), x)
    return elementwise("power", formulas.power, *node.broadcast(x, y))


@converts("Mod")
def _mod(node: Node, a: te.Tensor, b: te.Tensor, *, fmod: Literal[0, 1] = 0) -> Any:
    return (topi.trunc_mod if fmod else topi.floor_mod)(*node.broadcast(a, b))


@converts("IsInf")
def _is_inf(node: Node, x: te.Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    signs = te.const(bool(detect_positive)), te.const(bool(detect_negative))
    return elementwise("isinf", lambda v: te.all(te.isinf(v), te.if_then_else(v > 0, *signs)), x)


@converts("Clip")
def _clip(node: Node, x: te.Tensor, min: Any = None, max: Any = None) -> Any:
    if 6 <= node.opset < 11:
        min, max = -_FLOAT32_MAX if min is None else min, _FLOAT32_MAX if max is None else max
    for bound, apply in ((min, topi.maximum), (max, topi.minimum)):
        if bound is not None:
            x = apply(
                x, scalar(bound) if isinstance(bound, te.Tensor) else te.const(bound, x.dtype)
            )
    return x


def _log_sum_exp(x: te.Tensor, axes: Any, keepdims: bool) -> Any:
    # Subtracting an infinite maximum from itself would give NaN, so the shift is then 0.
    largest = elementwise(
        "finite",
        lambda top: te.if_then_else(te.isinf(top), te.const(0, top.dtype), top),
        topi.max(x, axes, True),
    )
    total = topi.add(shifted_logsumexp(x, largest, axes), largest)
    return total if keepdims else topi.squeeze(total, axes_of("ReduceLogSumExp", axes, x.ndim))


def _sum_of_squares(x: te.Tensor, *where: Any) -> Any:
    return topi.sum(topi.multiply(x, x), *where)


def _mean(x: te.Tensor, axes: Any, keepdims: bool) -> Any:
    if x.dtype not in ("int64", "uint64"):
        return formulas.mean(x, axes, keepdims)
    # No wider type can hold the sum, so the quotients and the remainders by the count are summed
    # separately.
    extents = (te.const(shape_of(x)[d], x.dtype) for d in axes_of("ReduceMean", axes, x.ndim))
    count = te.max(prod([te.const(1, x.dtype), *extents]), te.const(1, x.dtype))

    def truncated(quotients: Any, remainders: Any) -> Any:
        floor = quotients + remainders // count
        return floor + te.all(floor < 0, remainders % count != 0).astype(x.dtype)

    parts = topi.floor_divide(x, count), topi.floor_mod(x, count)
    return elementwise("mean", truncated, *(topi.sum(part, axes, keepdims) for part in parts))


def _extreme(of_numbers: Callable[..., Any], of_bools: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *where: (of_bools if x.dtype == "bool" else of_numbers)(x, *where)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, *where: topi.sum(topi.abs(x), *where),
    "ReduceL2": lambda x, *where: topi.sqrt(_sum_of_squares(x, *where)),
    "ReduceLogSum": lambda x, *where: topi.log(topi.sum(x, *where)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _extreme(topi.max, topi.any),
    "ReduceMean": _mean,
    "ReduceMin": _extreme(topi.min, topi.all),
    "ReduceProd": topi.prod,
    "ReduceSum": topi.sum,
    "ReduceSumSquare": _sum_of_squares,
}


@converts(" ".join(_REDUCTIONS))
def _reduce(
    node: Node, x: te.Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    chosen = node.numbers(axes) or ([] if noop_with_empty_axes else None)
    # These three need floats. The other reductions of integers wrap only if their result does.
    is_real = node.kind in ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
    wide = converted(x, "float64") if is_real and not x.dtype._is_float else x
    return converted(_REDUCTIONS[node.kind](wide, chosen, bool(keepdims)), x.dtype)


@converts("ArgMax ArgMin")
def _position(
    node: Node, x: te.Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    node.require_positive(shape_of(x)[axis], "has an empty axis")
    find = getattr(topi, node.kind.lower())
    return topi.cast(find(x, axis, bool(keepdims), bool(select_last_index)), "int64")


@converts("CumSum CumProd")
def _cumulative(
    node: Node, x: te.Tensor, axis: te.Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Any:
    (along,) = node.numbers(axis)
    running = getattr(topi, node.kind.lower())
    totals = running(topi.flip(x, along) if reverse else x, along, None, bool(exclusive))
    return topi.flip(totals, along) if reverse else totals


@converts("Hardmax")
def _hardmax(node: Node, x: te.Tensor, *, axis: int | None = None) -> Any:
    shape = shape_of(x)
    default_axis = -1 if node.opset >= 13 else 1
    d = axis_of(node.kind, default_axis if axis is None else axis, x.ndim)
    # Before opset 13, the maximum is over `axis` and all later axes together.
    rows = x if node.opset >= 13 else topi.reshape(x, [*shape[:d], prod(shape[d:])])
    return topi.reshape(topi.one_hot(topi.argmax(rows, d), 1, 0, rows.shape[d], d, x.dtype), shape)


@converts("Det")
def _determinant(node: Node, x: te.Tensor) -> Any:
    *batch, size, columns = shape_of(x)
    node.require_zero(size - columns, "needs square matrices")

    def eliminate(k: Any, a: te.Tensor, total: te.Tensor) -> Any:
        """One step of Gaussian elimination with partial pivoting."""
        magnitudes = te.compute(
            [*batch, size], lambda *i: te.if_then_else(i[-1] >= k, te.abs(a(*i, k)), -1), "sizes"
        )
        pivot_row = topi.argmax(magnitudes, -1)

        def element(*i: Any) -> Any:
            b, row, column = i[:-2], i[-2], i[-1]
            swapped_row, pivot = (
                te.if_then_else(row == pivot_row(*b), k, row),
                a(*b, pivot_row(*b), k),
            )
            factor = te.if_then_else(pivot != 0, a(*b, swapped_row, k) / pivot, 0)
            return te.if_then_else(
                row > k, a(*b, swapped_row, column) - factor * a(*b, pivot_row(*b), column), 0
            )

        def product(*b: Any) -> Any:
            return (
                total(*b) * a(*b, pivot_row(*b), k) * te.if_then_else(pivot_row(*b) == k, 1.0, -1.0)
            )

        return te.compute(a.shape, element, "eliminate"), te.compute(batch, product, "determinant")

    wide = converted(x, "float64")
    _, determinant = te.loop(size, eliminate, (wide, topi.full(batch, "float64", 1)))
    return converted(determinant, x.dtype)
