"""PyTorch's functions and methods, in terms of NumPy's."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable
from typing import Any

from tenloom import error, te, topi
from tenloom._arrays import methods, operands, views
from tenloom._arrays.functions import FUNCTIONS as NUMPY
from tenloom._arrays.methods import from_varargs
from tenloom._arrays.operands import any_array, array, as_dtype, inexact, listed
from tenloom._arrays.shapes import along, one_axis
from tenloom._arrays.table import by_parts
from tenloom._arrays.ufuncs import applied
from tenloom.topi._shapes import prod

_Pair = collections.namedtuple("_Pair", ["values", "indices"])

# These have the same name, arguments and meaning as NumPy's.
_SAME = (
    "abs absolute acos acosh asin asinh atan atan2 atanh arccos arcsin arctan arctan2 angle ceil "
    "conj copysign cos cosh deg2rad exp exp2 expm1 floor fmax fmin fmod floor_divide hypot "
    "isfinite isinf isnan log log10 log1p log2 logaddexp logical_and logical_not logical_or "
    "logical_xor maximum minimum multiply negative positive pow rad2deg remainder signbit sin "
    "sinc sinh sqrt square tan tanh true_divide trunc bitwise_and bitwise_not bitwise_or "
    "bitwise_xor bitwise_left_shift bitwise_right_shift greater greater_equal less less_equal "
    "not_equal isclose allclose where clip matmul dot vdot inner outer kron einsum hstack vstack "
    "column_stack ravel moveaxis swapaxes broadcast_to real imag argwhere bincount"
)
_RENAMED = {
    **{
        "mul": "multiply",
        "neg": "negative",
        "clamp": "clip",
        "clone": "copy",
        "equal": "array_equal",
    },
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    **{"ge": "greater_equal", "mm": "matmul", "bmm": "matmul", "mv": "matmul", "numel": "size"},
    "movedim": "moveaxis",
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: NUMPY[name] for name in _SAME.split()},
    **{name: NUMPY[other] for name, other in _RENAMED.items()},
}
CREATING: set[str] = set()


def _function(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def enter(implementation: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(names, implementation))
        return implementation

    return enter


def _dims(dim: Any) -> Any:
    """To PyTorch, an empty list of dimensions means all of them."""
    return None if isinstance(dim, list | tuple) and not dim else dim


def _total(name: str) -> Callable[..., Any]:
    return lambda input, dim=None, keepdim=False, *, dtype=None: NUMPY[name](
        input, _dims(dim), dtype=dtype, keepdims=keepdim
    )


def _reduction(name: str) -> Callable[..., Any]:
    return lambda input, dim=None, keepdim=False: NUMPY[name](input, _dims(dim), keepdims=keepdim)


def _variance_like(name: str) -> Callable[..., Any]:
    def deviation(
        input: Any,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: Any = None,
    ) -> Any:
        axis, is_unbiased = (None, dim) if isinstance(dim, bool) else (_dims(dim), unbiased)
        ddof = int(is_unbiased) if correction is None else correction
        return NUMPY[name](input, axis, ddof=ddof, keepdims=keepdim)

    return deviation


def _extreme(name: str) -> Callable[..., Any]:
    def extreme(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return NUMPY[name](input)
        if not isinstance(dim, int):
            return NUMPY[f"{name}imum"](input, dim)
        places = NUMPY[f"arg{name}"](input, dim, keepdims=True)
        # The value is gathered at its index, so that the gradient of a tie goes to one element.
        pair = NUMPY["take_along_axis"](input, places, dim), places
        return _Pair(*(x if keepdim else NUMPY["squeeze"](x, dim) for x in pair))

    return extreme


def _elementwise(formula: Callable[..., Any]) -> Callable[..., Any]:
    return lambda input: applied("function", formula, input)


def _divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        return applied("divide", lambda a, b: te.trunc(te.div(a, b)), input, other)
    return NUMPY[{None: "divide", "floor": "floor_divide"}[rounding_mode]](input, other)


def _scaled(name: str) -> Callable[..., Any]:
    return lambda input, other, *, alpha=1: NUMPY[name](
        input, other if type(alpha) is int and alpha == 1 else operands.operand(other) * alpha
    )


def _softmax(name: str) -> Callable[..., Any]:
    return lambda input, dim, dtype=None, _stacklevel=None: getattr(topi.nn, name)(
        array(as_dtype(input, dtype)), one_axis(input, dim)
    )


def _gelu(input: Any, approximate: str = "none") -> Any:
    x = array(input)
    if approximate not in ("none", "tanh"):
        raise error.ValueError(f"gelu: expected none or tanh as approximate, got {approximate!r}")
    if approximate == "tanh":
        return 0.5 * x * (1 + te.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + te.erf(x * math.sqrt(0.5)))


def _narrow(input: Any, dim: int, start: Any, length: Any) -> Any:
    axis = one_axis(input, dim)
    extent = operands.shape(input)[axis]
    first = operands.trace().select(start < 0, start + extent, start)
    fits = te.all(first >= 0, length >= 0, first + length <= extent)
    if operands.trace().decide(fits) is False:
        raise error.IndexError(f"narrow: {length} from {start} do not fit an axis of {extent}")
    return input[along(axis, slice(first, first + length))]


def _activation(formula: Callable[..., Any]) -> Callable[..., Any]:
    def activation(input: Any, inplace: bool = False) -> Any:
        result = formula(array(input))
        return views.store(input, result) if inplace else result

    return activation


FUNCTIONS |= {
    **{name: _total(name) for name in ["sum", "prod", "mean"]},
    **{
        name: _reduction(name)
        for name in [
            "amax",
            "amin",
            "argmax",
            "argmin",
            "all",
            "any",
            "count_nonzero",
            "nansum",
            "nanmean",
        ]
    },
    **{name: _variance_like(name) for name in ["var", "std"]},
    **{name: _extreme(name) for name in ["max", "min"]},
    **{name: _softmax(name) for name in ["softmax", "log_softmax"]},
    **{name: _elementwise(getattr(te, name)) for name in ["rsqrt", "sigmoid", "erf"]},
    **{
        name: lambda input, dim, *, dtype=None, name=name: NUMPY[name](input, dim, dtype)
        for name in ["cumsum", "cumprod"]
    },
    **{
        name: lambda input, diagonal=0, name=name: NUMPY[name](input, diagonal)
        for name in ["tril", "triu"]
    },
    **dict.fromkeys(["div", "divide"], _divide),
    **dict.fromkeys(["sub", "subtract"], _scaled("subtract")),
    **dict.fromkeys(["cat", "concat"], lambda tensors, dim=0: NUMPY["concatenate"](tensors, dim)),
    "add": _scaled("add"),
    "sign": _elementwise(lambda x: te.if_then_else(x != x, 0, topi.sign(x)).astype(x.dtype)),
    "reciprocal": lambda input: 1 / inexact(input),
    "round": lambda input, *, decimals=0: NUMPY["round"](input, decimals),
    "nan_to_num": lambda input, nan=0.0, posinf=None, neginf=None: NUMPY["nan_to_num"](
        input, nan=nan, posinf=posinf, neginf=neginf
    ),
    "clamp_min": lambda input, min: NUMPY["clip"](input, min),
    "clamp_max": lambda input, max: NUMPY["clip"](input, None, max),
    "lerp": lambda input, end, weight: input + weight * (end - input),
    "addcmul": lambda input, tensor1, tensor2, *, value=1: input + value * tensor1 * tensor2,
    "addcdiv": lambda input, tensor1, tensor2, *, value=1: input + value * tensor1 / tensor2,
    "relu": _activation(topi.nn.relu),
    "silu": _activation(lambda x: x * te.sigmoid(x)),
    "gelu": _gelu,
    "masked_fill": lambda input, mask, value: NUMPY["where"](
        mask, as_dtype(value, input.dtype), input
    ),
    "detach": lambda input: by_parts(te.stop_gradient)(input),
    "stack": lambda tensors, dim=0: NUMPY["stack"](tensors, dim),
    "reshape": lambda input, *shape: NUMPY["reshape"](input, from_varargs(shape)),
    "permute": lambda input, *dims: NUMPY["transpose"](input, from_varargs(dims)),
    "transpose": lambda input, dim0, dim1: NUMPY["swapaxes"](input, dim0, dim1),
    "t": lambda input: NUMPY["transpose"](input),
    "squeeze": lambda input, dim=None: NUMPY["squeeze"](input, dim),
    "unsqueeze": lambda input, dim: NUMPY["expand_dims"](input, dim),
    "unbind": lambda input, dim=0: NUMPY["unstack"](input, axis=dim),
    "narrow": _narrow,
    "flip": lambda input, *dims: NUMPY["copy"](NUMPY["flip"](input, from_varargs(dims))),
    "roll": lambda input, shifts, dims=None: NUMPY["roll"](input, shifts, dims),
    "tile": lambda input, *dims: NUMPY["tile"](input, from_varargs(dims)),
    "repeat_interleave": lambda input, repeats, dim=None: NUMPY["repeat"](input, repeats, dim),
    "index_select": lambda input, dim, index: NUMPY["take"](input, index, dim),
    "gather": lambda input, dim, index: topi.gather(array(input), dim, array(index)),
    "take_along_dim": lambda input, indices, dim=None: NUMPY["take_along_axis"](
        input, indices, dim
    ),
    "diag": lambda input, diagonal=0: NUMPY["copy"](NUMPY["diag"](input, diagonal)),
    "diagonal": lambda input, offset=0, dim1=0, dim2=1: NUMPY["diagonal"](
        input, offset, dim1, dim2
    ),
    "trace": lambda input: NUMPY["trace"](input),
    "diff": lambda input, n=1, dim=-1, prepend=None, append=None: NUMPY["diff"](
        input, n, dim, prepend, append
    ),
    "tensordot": lambda a, b, dims=2: NUMPY["tensordot"](a, b, dims),
    "nonzero": lambda input, *, as_tuple=False: NUMPY["nonzero" if as_tuple else "argwhere"](input),
    "argsort": lambda input, dim=-1, descending=False, stable=False: NUMPY["argsort"](
        input, dim, descending=descending
    ),
    "searchsorted": lambda sorted_sequence, input, *, right=False: topi.searchsorted(
        *operands.promoted([sorted_sequence, input]), *[right]
    ),
    "linalg.norm": lambda A, ord=None, dim=None, keepdim=False: NUMPY["linalg.norm"](
        A, ord, dim, keepdim
    ),
    "linalg.vector_norm": lambda x, ord=2, dim=None, keepdim=False: NUMPY["linalg.vector_norm"](
        x, axis=dim, keepdims=keepdim, ord=ord
    ),
    "norm": lambda input, p="fro", dim=None, keepdim=False: NUMPY["linalg.vector_norm"](
        input, axis=dim, keepdims=keepdim, ord=2 if p == "fro" else p
    ),
    "linear": lambda input, weight, bias=None: (
        input @ weight.T if bias is None else input @ weight.T + bias
    ),
}


@_function("sort")
def _sort(input: Any, dim: Any = -1, descending: bool = False, stable: bool = False) -> Any:
    order = NUMPY["argsort"](input, dim, descending=descending)
    return _Pair(NUMPY["take_along_axis"](input, order, dim), order)


@_function("topk")
def _topk(input: Any, k: Any, dim: Any = -1, largest: bool = True, sorted: bool = True) -> Any:
    if operands.trace().decide(k >= 1) is not True:
        raise error.NotImplementedError("k must be known to be at least 1")
    return _Pair(*topi.topk(array(input), k, one_axis(input, dim), is_ascend=not largest))


@_function("logsumexp")
def _logsumexp(input: Any, dim: Any, keepdim: bool = False) -> Any:
    x = array(inexact(input))
    peak = te.stop_gradient(topi.max(x, dim, True))
    shift = NUMPY["where"](te.isinf(peak), 0, peak)
    result = te.log(NUMPY["sum"](te.exp(x - shift), dim, keepdims=True)) + shift
    return result if keepdim else NUMPY["squeeze"](result, dim)


@_function("flatten")
def _flatten(input: Any, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    x = NUMPY["atleast_1d"](input)
    shape, start, end = operands.shape(x), one_axis(x, start_dim), one_axis(x, end_dim) + 1
    return NUMPY["reshape"](x, [*shape[:start], prod(shape[start:end]), *shape[end:]])


@_function("split")
def _split(tensor: Any, split_size_or_sections: Any, dim: Any = 0) -> Any:
    extent, widths = operands.shape(tensor)[one_axis(tensor, dim)], split_size_or_sections
    if not isinstance(widths, list | tuple):
        return tuple(NUMPY["array_split"](tensor, list(range(widths, extent, widths)), dim))
    tensor = operands.checked(tensor, sum(widths) == extent, "split: the sizes do not add up")
    return tuple(
        NUMPY["array_split"](tensor, [sum(widths[:n]) for n in range(1, len(widths))], dim)
    )


@_function("chunk")
def _chunk(input: Any, chunks: Any, dim: Any = 0) -> Any:
    return _split(input, -(-operands.shape(input)[one_axis(input, dim)] // chunks), dim)


@_function("pad")
def _pad(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    pairs = [tuple(pad[d : d + 2]) for d in range(0, len(pad), 2)]
    widths = [(0, 0)] * (len(operands.shape(input)) - len(pairs)) + pairs[::-1]
    numpy_mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return NUMPY["pad"](input, widths, numpy_mode, constant_values=0 if value is None else value)


@_function("layer_norm")
def _layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Any:
    axes = list(range(-len(listed(normalized_shape)), 0))
    centred = input - NUMPY["mean"](input, axes, keepdims=True)
    result = centred * te.rsqrt(NUMPY["mean"](centred * centred, axes, keepdims=True) + eps)
    result = result if weight is None else result * weight
    return result if bias is None else result + bias


def _expand(x: Any, *shape: Any) -> Any:
    wanted, extents = listed(from_varargs(shape)), operands.shape(x)
    kept = [
        extents[d - len(wanted)] if isinstance(n, int) and n == -1 else n
        for d, n in enumerate(wanted)
    ]
    return NUMPY["broadcast_to"](x, kept)


def _to(x: Any, target: Any = None, dtype: Any = None, *, device: Any = None) -> Any:
    """`Tensor.to`. A device is ignored, since all of a call runs on one."""
    # A `DataType` is a string too, which its `bits` tell from the name of a device.
    is_device_name = isinstance(target, str) and not hasattr(target, "bits")
    is_device = is_device_name or type(target).__name__ == "device"
    return as_dtype(x, dtype if target is None or is_device else getattr(target, "dtype", target))


def _in_place(name: str) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: views.store(x, FUNCTIONS[name](x, *args, **kwargs))


def _overwritten(x: Any, value: Any) -> Any:
    views.overwrite(x, value)
    return x


def _index_add(x: Any, dim: Any, index: Any, source: Any) -> Any:
    NUMPY["add.at"](x, along(one_axis(x, dim), index), source)
    return x


def _creating(name: str, implementation: Callable[..., Any]) -> None:
    def create(*args: Any, requires_grad: bool = False, **kwargs: Any) -> Any:
        return implementation(*args, **{key: x for key, x in kwargs.items() if key != "device"})

    FUNCTIONS[name] = create
    CREATING.add(name)


for _name in ["zeros", "ones", "empty"]:
    _creating(_name, lambda *size, dtype=None, name=_name: NUMPY[name](from_varargs(size), dtype))
    _creating(f"{_name}_like", NUMPY[f"{_name}_like"])
for _name in ["full", "full_like", "arange", "eye", "linspace"]:
    _creating(_name, NUMPY[_name])
_creating("tensor", NUMPY["array"])
_creating("as_tensor", NUMPY["asarray"])

_DTYPES = {
    **{"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"},
    **{"long": "int64", "int": "int32", "short": "int16", "byte": "uint8", "bool": "bool"},
}
_NOT_METHODS = {
    *CREATING,
    "where",
    "cat",
    "concat",
    "stack",
    "einsum",
    "real",
    "imag",
    "pad",
    "linear",
}
_NO_IN_PLACE_FORM = {*_NOT_METHODS, "detach", "t", "transpose", "squeeze", "unsqueeze"}
METHODS: dict[str, Callable[..., Any]] = {
    **{name: FUNCTIONS[name] for name in FUNCTIONS.keys() - _NOT_METHODS},
    **{f"{name}_": _in_place(name) for name in FUNCTIONS.keys() - _NO_IN_PLACE_FORM},
    **{name: functools.partial(as_dtype, dtype=dtype) for name, dtype in _DTYPES.items()},
    **{name: methods.METHODS[name] for name in ["item", "tolist"]},
    **{
        f"new_{name}": lambda x, *size, dtype=None, name=name: NUMPY[name](
            from_varargs(size), dtype or x.dtype
        )
        for name in ["zeros", "ones", "empty"]
    },
    "new_full": lambda x, size, fill_value, dtype=None: NUMPY["full"](
        size, fill_value, dtype or x.dtype
    ),
    "view": FUNCTIONS["reshape"],
    **dict.fromkeys(["view_as", "reshape_as"], lambda x, other: NUMPY["reshape"](x, other.shape)),
    "expand": _expand,
    "expand_as": lambda x, other: _expand(x, other.shape),
    "repeat": FUNCTIONS["tile"],
    "contiguous": lambda x: NUMPY["ascontiguousarray"](x) if operands.shape(x) else x,
    "size": lambda x, dim=None: any_array(x).shape if dim is None else any_array(x).shape[dim],
    "dim": NUMPY["ndim"],
    "to": _to,
    "type_as": _to,
    "where": lambda x, condition, other: NUMPY["where"](condition, x, other),
    "unfold": lambda x, dimension, size, step: NUMPY["lib.stride_tricks.sliding_window_view"](
        x, size, dimension
    )[along(one_axis(x, dimension), slice(None, None, step))],
    "copy_": _overwritten,
    "fill_": _overwritten,
    "zero_": lambda x: _overwritten(x, 0),
    "index_add_": _index_add,
    "index_add": lambda x, dim, index, source: _index_add(NUMPY["copy"](x), dim, index, source),
}
