"""Operators on the tensors of a model. `name` is that of the variable that holds the result."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _spellings, error, tirx
from tenloom.relax import op as rx
from tenloom.relax.expr import ShapeExpr, const
from tenloom.relax.frontend.nn._effects import io_effect
from tenloom.relax.frontend.nn._tensor import (
    Tensor,
    binary,
    current_builder,
    get_default_dtype,
    unwrapped,
    wrap_nested,
)
from tenloom.relax.type import AnyType

__all__ = [
    "add",
    "arange",
    "argsort",
    "astype",
    "broadcast_to",
    "chunk",
    "concat",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv3d",
    "cumsum",
    "debug_func",
    "divide",
    "empty",
    "equal",
    "exp",
    "extern",
    "floor",
    "full",
    "gelu",
    "get_timestep_embedding",
    "greater",
    "greater_equal",
    "group_norm",
    "interpolate",
    "layer_norm",
    "less",
    "less_equal",
    "log",
    "matmul",
    "max",
    "maximum",
    "min",
    "minimum",
    "multinomial_from_uniform",
    "multiply",
    "negative",
    "not_equal",
    "ones",
    "pad",
    "permute",
    "permute_dims",
    "prelu",
    "print_",
    "relu",
    "relu6",
    "repeat",
    "reshape",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "subtract",
    "sum",
    "take",
    "tanh",
    "tensor_expr_op",
    "tensor_ir_inplace_op",
    "tensor_ir_op",
    "topk",
    "triu",
    "unsqueeze",
    "where",
    "zeros",
]


def _emitting(build: Callable[..., Any], default_name: str = "") -> Callable[..., Any]:
    """Turns a function that builds an expression into an operator on Tensors, which emits it.

    The operator takes one more argument, `name`, last.
    """
    count = len(inspect.signature(build).parameters)

    def apply(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        name = args[count] if len(args) > count else name
        result = build(*unwrapped(args[:count]), **{k: unwrapped(x) for k, x in kwargs.items()})
        return wrap_nested(result, name or default_name or build.__name__)

    apply.__name__, apply.__doc__ = build.__name__, build.__doc__
    return apply


add, subtract = binary(rx.add, "add"), binary(rx.subtract, "subtract")
multiply, divide = binary(rx.multiply, "mul"), binary(rx.divide, "divide")
maximum, minimum = binary(rx.maximum, "maximum"), binary(rx.minimum, "minimum")
equal, not_equal = binary(rx.equal, "equal"), binary(rx.not_equal, "not_equal")
less, less_equal = binary(rx.less, "less"), binary(rx.less_equal, "less_equal")
greater, greater_equal = binary(rx.greater, "greater"), binary(rx.greater_equal, "greater_equal")
exp, floor, log, negative = map(_emitting, (rx.exp, rx.floor, rx.log, rx.negative))
sigmoid, sqrt, square, tanh = map(_emitting, (rx.sigmoid, rx.sqrt, rx.square, rx.tanh))
relu, relu6, silu, softmax = map(_emitting, (rx.nn.relu, rx.nn.relu6, rx.nn.silu, rx.nn.softmax))
softplus, prelu, rms_norm = map(_emitting, (rx.nn.softplus, rx.nn.prelu, rx.nn.rms_norm))
sum, max, min, matmul = map(_emitting, (rx.sum, rx.max, rx.min, rx.matmul))
sort, argsort, topk, cumsum = map(_emitting, (rx.sort, rx.argsort, rx.topk, rx.cumsum))
reshape, broadcast_to, repeat = map(_emitting, (rx.reshape, rx.broadcast_to, rx.repeat))
permute_dims = permute = _emitting(rx.permute_dims)
split = _emitting(rx.split)


def astype(x: Tensor, dtype: str, name: str = "astype") -> Any:
    return x if x.dtype == dtype else wrap_nested(rx.astype(x._expr, dtype), name)


@_emitting
def unsqueeze(x: Any, dim: int) -> Any:
    return rx.expand_dims(x, dim)


@_emitting
def squeeze(x: Any, axis: Any = -1) -> Any:
    return rx.squeeze(x, axis)


@_emitting
def concat(x: Any, dim: int) -> Any:
    return rx.concat(x, dim)


@_emitting
def chunk(x: Any, chunks: int, dim: int = 0) -> Any:
    return rx.split(x, chunks, dim)


@_emitting
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    return rx.take(x, indices, axis)


@_emitting
def triu(x: Any, diagonal: Any = 0) -> Any:
    return rx.triu(x, diagonal)


@_emitting
def where(condition: Any, x1: Any, x2: Any) -> Any:
    return rx.where(condition if condition.ty.dtype == "bool" else condition.astype("bool"), x1, x2)


@_emitting
def gelu(x: Any, approximate: str | None = None) -> Any:
    return rx.nn.gelu_tanh(x) if approximate == "tanh" else rx.nn.gelu(x)


@_emitting
def full(shape: Any, fill_value: Any, dtype: str = "float32") -> Any:
    is_number = isinstance(fill_value, int | float | tirx.IntImm | tirx.FloatImm)
    return rx.full(shape, const(fill_value, dtype) if is_number else fill_value, dtype)


@_emitting
def zeros(shape: Any, dtype: str = "float32") -> Any:
    return rx.zeros(shape, dtype)


@_emitting
def ones(shape: Any, dtype: str = "float32") -> Any:
    return rx.ones(shape, dtype)


@_emitting
def empty(shape: Any, dtype: str = "float32") -> Any:
    return rx.builtin.alloc_tensor(shape, dtype)


@_emitting
def arange(start: Any, end: Any = None, step: Any = 1, dtype: str = "float32") -> Any:
    return rx.arange(start, end, step, dtype)


@_emitting
def pad(x: Any, pad: Sequence[int], mode: str = "constant", value: float = 0.0) -> Any:
    """`pad` has the pads before and after the first axis, then the second, and so on."""
    return rx.nn.pad(x, pad, mode, value)


def _with_bias(result: Any, bias: Any, layout: str) -> Any:
    shape = [-1 if letter == "C" else 1 for letter in layout]
    return result if bias is None else rx.add(result, rx.reshape(bias, shape))


def _convolution(build: Callable[..., Any], default_layout: str) -> Callable[..., Any]:
    def convolve(
        x: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        data_layout: str = default_layout,
    ) -> Any:
        result = build(x, weight, stride, padding, dilation, groups, data_layout)
        return _with_bias(result, bias, data_layout)

    return _emitting(convolve, build.__name__)


conv1d, conv2d = _convolution(rx.nn.conv1d, "NCW"), _convolution(rx.nn.conv2d, "NCHW")
conv3d = _convolution(rx.nn.conv3d, "NCDHW")


@_emitting
def conv1d_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    result = rx.nn.conv1d_transpose(x, weight, stride, padding, output_padding, dilation, groups)
    return _with_bias(result, bias, "NCW")


def _affine(x: Any, shape: Sequence[Any], weight: Any, bias: Any) -> tuple[Any, Any]:
    return weight or rx.ones(shape, x.ty.dtype), bias or rx.zeros(shape, x.ty.dtype)


@_emitting
def layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    shape = normalized_shape if isinstance(normalized_shape, list | tuple) else [normalized_shape]
    return rx.nn.layer_norm(x, *_affine(x, shape, weight, bias), list(range(-len(shape), 0)), eps)


@_emitting
def group_norm(
    x: Any,
    num_groups: int,
    weight: Any,
    bias: Any,
    eps: float = 1e-5,
    channel_axis: int = 1,
    axes: Any = None,
) -> Any:
    others = [d for d in range(1, x.ty.ndim) if d != channel_axis % x.ty.ndim]
    gamma, beta = _affine(x, [x.ty.extents[channel_axis]], weight, bias)
    return rx.nn.group_norm(x, gamma, beta, num_groups, channel_axis, axes or others, eps)


@_emitting
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Any:
    """The operands are (batch, length, heads, width). `attn_mask` is added to the scores."""
    return rx.nn.attention(query, key, value, attn_mask, scale, "TopLeft" if is_causal else None)


@_emitting
def interpolate(
    x: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool | None = None,
    data_layout: str = "NCHW",
) -> Any:
    if antialias or (size is None) == (scale_factor is None):
        raise error.ValueError(
            "interpolate: expected either size or scale_factor, and no antialias"
        )
    if size is None:
        factors = scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor] * 2
        extents = [int(x.ty.extents[data_layout.index(letter)]) for letter in "HW"]
        size = [int(n * factor) for n, factor in zip(extents, factors, strict=True)]
    if mode == "nearest":
        return rx.image.resize2d(
            x, size, None, data_layout, "nearest_neighbor", "asymmetric", "floor"
        )
    corners = "align_corners" if align_corners else "half_pixel"
    return rx.image.resize2d(x, size, None, data_layout, mode.removeprefix("bi"), corners)


@_emitting
def get_timestep_embedding(
    x: Any,
    embedding_dim: int,
    flip_sin_to_cos: bool = False,
    downscale_freq_shift: float = 1,
    scale: float = 1,
    max_period: int = 10000,
) -> Any:
    """The sines and the cosines of each step, at frequencies that fall geometrically."""
    half = embedding_dim // 2
    rates = [scale * max_period ** (-d / (half - downscale_freq_shift)) for d in range(half)]
    angles = rx.expand_dims(x.astype("float32"), 1) * const(rates, "float32")
    sin, cos = rx.sin(angles), rx.cos(angles)
    waves = rx.concat([cos, sin] if flip_sin_to_cos else [sin, cos], -1)
    return rx.nn.pad(waves, [0, 0, 0, embedding_dim % 2]).astype(get_default_dtype())


@_emitting
def multinomial_from_uniform(
    prob: Any, uniform_sample: Any, sample_indices: Any = None, dtype: str = "int64"
) -> Any:
    rows = sample_indices or rx.reshape(rx.arange(prob.ty.extents[0]), [-1, 1])
    return rx.multinomial_from_uniform(prob, uniform_sample, rows, dtype)


def tensor_expr_op(
    tensor_expr_func: Callable[..., Any], name_hint: str, args: Sequence[Any], *, attrs: Any = None
) -> Any:
    """The result of a function over the tensors of `te`."""
    call = current_builder().call_te(
        tensor_expr_func, *unwrapped(args), primfunc_name_hint=name_hint, primfunc_attrs=attrs
    )
    return wrap_nested(call, name_hint)


def _types_of(out: Any) -> list[Any]:
    return [x._expr.ty for x in ([out] if isinstance(out, Tensor) else out)]


def _kernel_operands(func: tirx.PrimFunc, args: Any) -> tuple[list[Any], Any]:
    """Splits `args` into operands and `tir_vars`, for a PrimFunc that takes its scalars last."""
    given = unwrapped(list(args) if isinstance(args, list | tuple) else [args])
    scalars = [x for x in given if isinstance(x, tirx.PrimExpr | int)]
    if not scalars or isinstance(func.params[-1], tirx.Buffer):
        return given, None
    return [x for x in given if not isinstance(x, tirx.PrimExpr | int)], ShapeExpr(scalars)


def tensor_ir_op(func: tirx.PrimFunc, name_hint: str, args: Any, out: Any) -> Any:
    """Calls a PrimFunc. `out` is a placeholder for its output, or several."""
    operands, sizes = _kernel_operands(func, args)
    kernel = current_builder().add_func(func, name_hint)
    return wrap_nested(rx.call_tir(kernel, operands, _types_of(out), sizes), name_hint)


def tensor_ir_inplace_op(
    func: tirx.PrimFunc, name_hint: str, args: Any, inplace_indices: Any, out: Any
) -> Any:
    operands, sizes = _kernel_operands(func, args)
    kernel = current_builder().add_func(func, name_hint)
    call = rx.call_tir_inplace(kernel, operands, inplace_indices, _types_of(out), sizes)
    return wrap_nested(call, name_hint)


def extern(name: str, args: Sequence[Any], out: Any) -> Any:
    """Calls a global function, which takes its outputs last."""
    return wrap_nested(rx.call_dps_packed(name, unwrapped(list(args)), _types_of(out)), name)


def _caller() -> str:
    frame = sys._getframe(2)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def debug_func(name: str, *args: Any, _line_info: str | None = None) -> None:
    """Calls a global function, with "file:line" before the arguments."""
    effect = io_effect.get()
    if effect is None:
        raise error.ValueError("debug_func needs an export with debug=True")
    operands = effect.state, name, _line_info or _caller(), *unwrapped(args)
    call = rx.call_pure_packed("vm.builtin.invoke_debug_func", *operands, ty_args=AnyType())
    effect.set_state([current_builder().emit(call, "_io")])


def print_(tensor: Tensor) -> None:
    debug_func("vm.builtin.debug_print", tensor, _line_info=_caller())


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
