"""Converters for the operators of ATen that are operators of Relax too.

These keep their names, so that a pass can find them and Gradient can differentiate them. Any other
operator becomes a PrimFunc.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom._models.converters import Converters, refuse
from tenloom.relax import op
from tenloom.relax.expr import Expr, const

# Each converter takes the arguments of ATen's schema. Tensors are expressions, all of float32.
NAMED = Converters()
named = NAMED.register

for _name in "abs cos erf exp log rsqrt sigmoid sin sqrt tanh".split():  # noqa: SIM905
    NAMED[_name] = getattr(op, _name)
NAMED.update(neg=op.negative, relu=op.nn.relu, silu=op.nn.silu, leaky_relu=op.nn.leakyrelu)
NAMED.update(mm=op.matmul, bmm=op.matmul, matmul=op.matmul, linear=op.linear)
NAMED.update(view=op.reshape, permute=op.permute_dims, cat=op.concat, unsqueeze=op.expand_dims)
NAMED.update(_adaptive_avg_pool2d=op.nn.adaptive_avg_pool2d)


def _reduction(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes=None, keepdim=False: build(x, axes or None, keepdim)


NAMED.update(dict.fromkeys(["mean", "mean.dim"], _reduction(op.mean)))
NAMED.update(dict.fromkeys(["sum", "sum.dim_IntList"], _reduction(op.sum)))


def _arithmetic(build: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def convert(a: Any, b: Any) -> Any:
        return build(*(x if isinstance(x, Expr) else const(x, "float32") for x in (a, b)))

    return convert


for _name, _build in {
    "add": op.add,
    "sub": op.subtract,
    "mul": op.multiply,
    "div": op.divide,
}.items():
    NAMED[f"{_name}.Tensor"] = _arithmetic(_build)


@named("addmm")
def _addmm(bias: Any, a: Any, b: Any) -> Any:
    return op.add(op.matmul(a, b), bias)


@named("gelu")
def _gelu(x: Any, approximate: str = "none") -> Any:
    return op.nn.gelu(x) if approximate == "none" else op.nn.gelu_tanh(x)


@named("_softmax")
def _softmax(x: Any, axis: int, half_to_float: bool) -> Any:
    return op.nn.softmax(x, axis)


@named("_log_softmax")
def _log_softmax(x: Any, axis: int, half_to_float: bool) -> Any:
    return op.nn.log_softmax(x, axis)


@named("convolution")
def _convolution(
    x: Any,
    w: Any,
    bias: Any,
    strides: Any,
    pads: Any,
    dilation: Any,
    is_transposed: bool,
    _: Any,
    groups: int,
) -> Any:
    count = x.ty.ndim - 2
    if is_transposed or not 1 <= count <= 3:
        refuse("")
    result = getattr(op.nn, f"conv{count}d")(x, w, strides, pads, dilation, groups)
    return result if bias is None else op.add(result, op.reshape(bias, [1, -1, *[1] * count]))


@named("max_pool2d max_pool2d_with_indices")
def _max_pool(
    x: Any,
    window: Any,
    strides: Any = (),
    pads: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    return op.nn.max_pool2d(x, window, strides or window, pads, dilation, ceil_mode)


@named("_native_batch_norm_legit_no_training")
def _batch_norm(
    x: Any, gamma: Any, beta: Any, mean: Any, variance: Any, momentum: float, epsilon: float
) -> Any:
    return op.nn.batch_norm(x, gamma, beta, mean, variance, 1, epsilon, training=False)[0]


@named("native_layer_norm")
def _layer_norm(x: Any, shape: Any, gamma: Any, beta: Any, epsilon: float) -> Any:
    return op.nn.layer_norm(x, gamma, beta, list(range(-len(shape), 0)), epsilon)
