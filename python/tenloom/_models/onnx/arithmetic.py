"""ONNX's elementwise operators and reductions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted
from tenloom._models.onnx.node import Node, converts, dtype_of, scalar
from tenloom.topi._shapes import as_float, axis_of, prod, shape_of
from tenloom.topi.broadcast import elementwise
from tenloom.topi.nn._activation import in_floats

_SAME_NAMES = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsNaN Log
    Sigmoid Sign Sin Sinh Sqrt Tan Tanh"""
_PLAIN: dict[str, Callable[..., Any]] = {
    **{name: getattr(topi, name.lower()) for name in _SAME_NAMES.split()},
    "Add": topi.add,
    "And": topi.logical_and,
    "BitwiseAnd": topi.bitwise_and,
    "BitwiseNot": topi.bitwise_not,
    "BitwiseOr": topi.bitwise_or,
    "BitwiseXor": topi.bitwise_xor,
    "Div": topi.divide,
    "Equal": topi.equal,
    "Greater": topi.greater,
    "GreaterOrEqual": topi.greater_equal,
    "Identity": lambda x: x,
    "Less": topi.less,
    "LessOrEqual": topi.less_equal,
    "Max": lambda *xs: functools.reduce(topi.maximum, xs),
    "Mean": lambda *xs: elementwise("mean", lambda v: v / len(xs), topi.elemwise_sum(xs)),
    "Min": lambda *xs: functools.reduce(topi.minimum, xs),
    "Mul": topi.multiply,
    "Neg": topi.negative,
    "Not": topi.logical_not,
    "Or": topi.logical_or,
    "PRelu": topi.nn.leaky_relu,
    "Reciprocal": lambda x: in_floats("reciprocal", lambda v: 1 / v, x),
    "Relu": topi.nn.relu,
    "Round": lambda x: elementwise("round", te.nearbyint, x),
    "Softplus": topi.nn.softplus,
    "Sub": topi.subtract,
    "Sum": lambda *xs: topi.elemwise_sum(xs),
    "Where": topi.where,
    "Xor": topi.logical_xor,
}


@converts(" ".join(_PLAIN))
def _plain(node: Node, *inputs: te.Tensor) -> Any:
    return _PLAIN[node.kind](*inputs)


@converts("Cast")
def _cast(node: Node, x: te.Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    return converted(x, dtype_of(to))


@converts("CastLike")
def _cast_like(
    node: Node, x: te.Tensor, like: te.Tensor, *, saturate: int = 1, round_mode: str = "up"
) -> Any:
    return converted(x, like.dtype)


@converts("Pow")
def _pow(node: Node, x: te.Tensor, y: te.Tensor) -> Any:
    if y.ndim <= x.ndim and set(shape_of(y)) <= {1}:
        try:
            (exponent,) = node.numbers(y)
        except NotImplementedError:
            pass
        else:
            return elementwise("power", lambda v: formulas.power(v, exponent), x)
    return elementwise("power", formulas.power, x, y)


@converts("Mod")
def _mod(node: Node, a: te.Tensor, b: te.Tensor, *, fmod: int = 0) -> Any:
    return (topi.trunc_mod if fmod else topi.floor_mod)(a, b)


@converts("IsInf")
def _is_inf(node: Node, x: te.Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    signs = te.const(bool(detect_positive)), te.const(bool(detect_negative))
    return elementwise("isinf", lambda v: te.all(te.isinf(v), te.if_then_else(v > 0, *signs)), x)


@converts("Clip")
def _clip(node: Node, x: te.Tensor, min: Any = None, max: Any = None) -> Any:
    for bound, apply in ((min, topi.maximum), (max, topi.minimum)):
        if bound is not None:
            x = apply(
                x, scalar(bound) if isinstance(bound, te.Tensor) else te.const(bound, x.dtype)
            )
    return x


@converts("LeakyRelu")
def _leaky_relu(node: Node, x: te.Tensor, *, alpha: float = 0.01) -> Any:
    return topi.nn.leaky_relu(x, alpha)


@converts("HardSigmoid")
def _hard_sigmoid(node: Node, x: te.Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return in_floats("hard_sigmoid", lambda v: te.max(te.min(v * alpha + beta, 1), 0), x)


@converts("Gelu")
def _gelu(node: Node, x: te.Tensor, *, approximate: str = "none") -> Any:
    return formulas.gelu(x, approximate)


@converts("Dropout")
def _dropout(
    node: Node, x: te.Tensor, ratio: Any = None, training: Any = None, *, seed: int = 0
) -> Any:
    if node.numbers(training, [False])[0] and node.numbers(ratio, [0.5])[0] != 0:
        refuse("training")
    return x, topi.full(x.shape, "bool", True)


def _squares(x: te.Tensor, *where: Any) -> Any:
    return topi.sum(topi.multiply(x, x), *where)


def _log_sum_exp(x: te.Tensor, axes: Any, keepdims: bool) -> Any:
    def finite(top: Any) -> Any:
        return te.if_then_else(te.isinf(top), te.const(0, top.dtype), top)

    largest = topi.max(x, axes, True)
    total = topi.sum(
        elementwise("exp", lambda v, top: te.exp(v - finite(top)), x, largest), axes, keepdims
    )
    return elementwise(
        "log", lambda v, top: te.log(v) + finite(top), total, topi.reshape(largest, total.shape)
    )


def _extreme(of_numbers: Callable[..., Any], of_truths: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *where: (of_truths if x.dtype == "bool" else of_numbers)(x, *where)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, *where: topi.sum(topi.abs(x), *where),
    "ReduceL2": lambda x, *where: in_floats("sqrt", te.sqrt, _squares(x, *where)),
    "ReduceLogSum": lambda x, *where: in_floats("log", te.log, topi.sum(x, *where)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _extreme(topi.max, topi.any),
    "ReduceMean": formulas.mean,
    "ReduceMin": _extreme(topi.min, topi.all),
    "ReduceProd": topi.prod,
    "ReduceSum": topi.sum,
    "ReduceSumSquare": _squares,
}


@converts(" ".join(_REDUCTIONS))
def _reduce(
    node: Node, x: te.Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    chosen = node.numbers(axes) or ([] if noop_with_empty_axes else None)
    wide = converted(x, as_float(x)) if x.dtype._is_float else x
    return converted(_REDUCTIONS[node.kind](wide, chosen, bool(keepdims)), x.dtype)


@converts("ArgMax ArgMin")
def _position(
    node: Node, x: te.Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    find = getattr(topi, node.kind.lower())
    return topi.cast(find(x, axis, bool(keepdims), bool(select_last_index)), "int64")


@converts("CumSum")
def _cumsum(
    node: Node, x: te.Tensor, axis: te.Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Any:
    (along,) = node.numbers(axis)
    totals = topi.cumsum(topi.flip(x, along) if reverse else x, along, None, bool(exclusive))
    return topi.flip(totals, along) if reverse else totals


@converts("Softmax LogSoftmax")
def _softmax(node: Node, x: te.Tensor, *, axis: int | None = None) -> Any:
    function = topi.nn.softmax if node.kind == "Softmax" else topi.nn.log_softmax
    if node.opset >= 13:
        return function(x, -1 if axis is None else axis)
    # Before that, it takes in all the later axes.
    shape, first = shape_of(x), axis_of(node.kind, 1 if axis is None else axis, x.ndim)
    return topi.reshape(function(topi.reshape(x, [*shape[:first], prod(shape[first:])])), shape)


@converts("LpNormalization")
def _lp_normalization(node: Node, x: te.Tensor, *, axis: int = -1, p: int = 2) -> Any:
    norm = (_REDUCTIONS.get(f"ReduceL{p}") or refuse(f"p={p}"))(x, axis, True)
    return elementwise("normalize", lambda v, n: te.if_then_else(n == 0, n, v / n), x, norm)
