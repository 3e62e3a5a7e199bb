"""Functions that make arrays, convert them, or say what they are."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import error, te, topi
from tenloom._arrays import operands, views
from tenloom._arrays.broadcasting import reader
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.operands import (
    any_array,
    as_dtype,
    constant,
    copy_as,
    dtype_from,
    holds_traced,
    integer,
    is_traced,
    operand,
    parts_of,
    require_one_dtype,
    result_dtype,
    size,
    sizes,
    trace,
    typed,
)
from tenloom._arrays.table import FUNCTIONS, by_parts, function
from tenloom.runtime import DataType
from tenloom.topi._shapes import prod, shape_of

# A range of up to this many elements is a constant, so that they can be subscripts and shifts.
_MAX_CONSTANT_RANGE = 64


@function(creates=True)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    extents = sizes(shape)

    def filled(part: te.Tensor) -> Any:
        read = reader(part, extents)
        return te.compute(extents, lambda *i: read(i), "full", "broadcast")

    return by_parts(filled)(as_dtype(fill_value, dtype))


@function(creates=True)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    extents = operands.shape(a) if shape is None else shape
    if dtype is None:
        dtype = any_array(require_one_dtype(a)).dtype
    return full(extents, fill_value, dtype)


def _filled_with(name: str, value: int) -> None:
    @function(name, creates=True)
    def filled(shape: Any, dtype: Any = None) -> Any:
        return full(shape, value, float if dtype is None else dtype)

    @function(f"{name}_like", creates=True)
    def filled_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
        return full_like(a, value, dtype, shape=shape)


for _name, _value in [("zeros", 0), ("empty", 0), ("ones", 1)]:
    _filled_with(_name, _value)


@function("asarray", "asanyarray", "from_dlpack", creates=True)
def asarray(a: Any, dtype: Any = None, *, copy: bool | None = None) -> Any:
    x = as_dtype(a, dtype)
    if copy is False and x is not a:
        raise error.ValueError("asarray: a copy cannot be avoided")
    is_foreign = operands.is_foreign(a)
    return copy_as(x, x.dtype) if copy and (x is a or is_foreign) else x


@function(creates=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    x = FUNCTIONS["atleast_1d"](a) if not operands.shape(a) else a
    is_compact = trace().memory.view_of(parts_of(any_array(x))[0]).is_row_major
    return asarray(x, dtype, copy=None if is_compact else True)


@function("array", creates=True)
def _array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    if dtype is not None and isinstance(object, list | tuple) and not holds_traced(object):
        object = constant(np.array(object, dtype_from(dtype)))
        copy = None
    x = asarray(object, dtype, copy=copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@function(creates=True)
def copy(a: Any) -> Any:
    return asarray(a, copy=True)


@function(creates=True)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return copy_as(x, dtype) if copy else as_dtype(x, dtype)


@function()
def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    value = typed(src) if where is True else FUNCTIONS["where"](where, src, dst)
    views.overwrite(any_array(dst), value)


@function(creates=True)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    first, end = (0, start) if stop is None else (start, stop)
    first, end, step = (x.item() if isinstance(x, np.generic) else x for x in (first, end, step))
    natural = result_dtype([first, end, step])
    wanted = trace().promotion.default_like(natural) if dtype is None else dtype_from(dtype)
    if trace().decide(step == 0):
        raise error.ValueError("arange: the step cannot be zero")
    if not natural._is_float:
        count = -((first - end) // step)
    elif holds_traced([first, end, step]):
        count = te.ceil((end - first) / step).astype("int32")
    else:
        count = math.ceil((end - first) / step)
    count = integer(count)
    count = size(trace().select(count < 0, 0, count))
    is_static = not holds_traced([first, end, step])
    if is_static and (count <= _MAX_CONSTANT_RANGE or wanted._is_float != natural._is_float):
        return constant(np.arange(first, end, step, dtype=wanted))
    gap = (first + step) - first  # NumPy rounds the step in this way.
    return copy_as(te.compute([count], lambda i: typed(first + i * gap), "arange"), wanted)


@function(creates=True)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
) -> Any:
    (count,) = sizes(num)
    natural = result_dtype([start, stop, 1.0])
    first, last = (
        as_dtype(x, "complex128" if "complex" in natural else "float64") for x in (start, stop)
    )
    gaps = count - 1 if endpoint else count
    step = (last - first) / trace().select(gaps < 1, 1, gaps)
    steps = te.compute([count], lambda i: i.astype("float64"), "steps")
    steps = steps[(..., *[None] * len(operands.shape(step)))]
    values = steps * step + first
    if endpoint:
        values = FUNCTIONS["where"]((steps == gaps) & (steps > 0), last, values)
    wanted = natural if dtype is None else dtype_from(dtype)
    values = as_dtype(FUNCTIONS["floor"](values) if wanted._is_integer else values, wanted)
    return (values, step) if retstep else values


@function(creates=True)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    offset = integer(k)
    diagonal = te.compute(sizes([N, N if M is None else M]), lambda i, j: j - i == offset, "eye")
    return as_dtype(diagonal, float if dtype is None else dtype)


@function(creates=True)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@function(creates=True)
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> Any:
    if indexing not in ("xy", "ij"):
        raise error.ValueError(f"meshgrid: expected the indexing 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        FUNCTIONS["reshape"](x, [-1 if d == axis else 1 for d in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    grids = grids if sparse else FUNCTIONS["broadcast_arrays"](*grids)
    return tuple(asarray(grid, copy=copy or None) for grid in grids)


@function(creates=True)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = meshgrid(*(arange(n, dtype=dtype) for n in dimensions), indexing="ij", sparse=sparse)
    return grids if sparse else operand(list(grids))


def _triangle(is_upper: bool) -> Callable[..., Any]:
    def triangle(m: te.Tensor, k: Any = 0) -> Any:
        square = m if m.ndim > 1 else topi.broadcast_to(m, shape_of(m) * 2)
        return topi.trilu(square, integer(k), is_upper)

    return by_parts(triangle)


function("triu")(_triangle(True))
function("tril")(_triangle(False))
function("shape")(lambda a: tuple(map(operands.plain, operands.shape(a))))
function("ndim")(lambda a: len(operands.shape(a)))
function("isscalar")(lambda element: not trace().memory.is_array(parts_of(element)[0]))
function("iscomplexobj")(lambda x: isinstance(operand(x), Complex))
function("isrealobj")(lambda x: not isinstance(operand(x), Complex))


@function("size")
def _size(a: Any, axis: int | None = None) -> Any:
    return prod(operands.shape(a)) if axis is None else operands.shape(a)[axis]


def _as_numpy_dtype(x: Any) -> Any:
    if is_traced(x):
        return np.dtype(require_one_dtype(x).dtype)
    return np.dtype(x) if isinstance(x, DataType) else x


def _of_dtypes(name: str, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of NumPy's that looks only at dtypes, with the dtypes of traced arrays."""
    dtypes = [_as_numpy_dtype(x) for x in args]
    return getattr(np, name)(*dtypes, **kwargs)


for _name in ["result_type", "can_cast", "finfo", "iinfo", "isdtype"]:
    function(_name)(functools.partial(_of_dtypes, _name))
