"""Sums of products: matrix products, `einsum`, covariances and convolutions."""

from __future__ import annotations

import string
from collections.abc import Callable
from typing import Any

from tenloom import error, te, topi
from tenloom._arrays import operands, views
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.operands import any_array, inexact, listed, promoted, trace, typed
from tenloom._arrays.shapes import moveaxis, ravel
from tenloom._arrays.table import FUNCTIONS, by_parts, function
from tenloom.tirx._reduction import plain_sum
from tenloom.topi._products import matrix_product
from tenloom.topi._shapes import shape_of

# A Gram matrix is computed in up to `_BANDS` bands of rows. Their height is a multiple of
# `_BAND_STEP`, so a whole number of tiles. Operands with an extent below `_LEAST_GRAM` use a plain
# product.
_BANDS, _BAND_STEP, _LEAST_GRAM = 4, 24, 192


def _multilinear(product: Callable[..., Any], *values: Any) -> Any:
    """Extends a product of real arrays to complex ones, by linearity in each operand."""
    arrays = list(map(any_array, values))
    d = next((d for d, x in enumerate(arrays) if isinstance(x, Complex)), None)
    if d is None:
        return product(*arrays)
    real, imag = (
        _multilinear(product, *arrays[:d], part, *arrays[d + 1 :]) for part in arrays[d]._parts
    )
    if isinstance(real, Complex):
        return Complex(real.real - imag.imag, real.imag + imag.real)
    return Complex(real, imag)


def _conjugate(value: Any) -> Any:
    x = any_array(value)
    return FUNCTIONS["conj"](x) if isinstance(x, Complex) else x


def _require_equal(name: str, a: Any, b: Any, first: list[int], second: list[int]) -> None:
    """Raises if the contracted axes are known to differ in extent, since those never broadcast."""
    shapes = operands.shape(a), operands.shape(b)
    if len(first) != len(second) or any(
        trace().decide(shapes[0][d] == shapes[1][e]) is False
        for d, e in zip(first, second, strict=True)
    ):
        raise error.ValueError(f"{name}: the shapes {shapes[0]} and {shapes[1]} are not aligned")


def _gram(b: te.Tensor) -> Any:
    """`b.T @ b`. It is symmetric, so only the bands on and above the diagonal are computed."""
    depth, count = shape_of(b)
    width = -(-count // _BANDS // _BAND_STEP) * _BAND_STEP

    def band(first: int) -> Any:
        k = te.reduce_axis((0, depth), "k")
        shape = [min(width, count - first), count - first]
        return te.compute(
            shape, lambda i, j: plain_sum(b(k, first + i) * b(k, first + j), axis=k), "gram"
        )

    bands = {first: band(first) for first in range(0, count, width)}

    def upper(i: Any, j: Any) -> Any:
        value = te.const(0, b.dtype)
        for first, part in bands.items():
            value = te.if_then_else(i >= first, part(i - first, j - first), value)
        return value

    return te.compute([count, count], lambda i, j: upper(te.min(i, j), te.max(i, j)), "gram")


def _product(a: te.Tensor, b: te.Tensor) -> Any:
    is_large = a.ndim == b.ndim == 2 and all(
        isinstance(n, int) and n >= _LEAST_GRAM for n in shape_of(b)
    )
    if (
        is_large
        and b.dtype._is_float
        and not trace().is_differentiated
        and views.are_same_view(views.permuted(a, [1, 0]), b)
    ):
        return _gram(b)
    return matrix_product(a, b)


@function("matmul", "linalg.matmul")
def matmul(x1: Any, x2: Any) -> Any:
    a, b = any_array(x1), any_array(x2)
    if 0 in (a.ndim, b.ndim):
        raise error.ValueError("matmul: an operand has no axes")
    _require_equal("matmul", a, b, [-1], [-min(b.ndim, 2)])
    return _multilinear(_product, a, b)


@function("tensordot", "linalg.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = any_array(a), any_array(b)
    pair = list(map(listed, axes)) if operands.shape(axes) else [range(-axes, 0), range(axes)]
    first, second = (list(map(operands.fixed_integer, side)) for side in pair)
    _require_equal("tensordot", x, y, first, second)
    return _multilinear(lambda p, q: topi.tensordot(p, q, (first, second)), x, y)


@function()
def dot(a: Any, b: Any) -> Any:
    x, y = any_array(a), any_array(b)
    return x * y if 0 in (x.ndim, y.ndim) else tensordot(x, y, (-1, -min(y.ndim, 2)))


@function()
def inner(a: Any, b: Any) -> Any:
    x, y = any_array(a), any_array(b)
    return x * y if 0 in (x.ndim, y.ndim) else tensordot(x, y, (-1, -1))


function("vdot")(lambda a, b: dot(_conjugate(ravel(a)), ravel(b)))
function("outer", "linalg.outer")(lambda a, b: ravel(a)[:, None] * ravel(b))


@function("vecdot", "linalg.vecdot")
def vecdot(x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    _require_equal("vecdot", a, b, [-1], [-1])
    return einsum("...i,...i->...", _conjugate(a), b)


def _relabelled(x: te.Tensor, subscripts: str) -> Any:
    """An `einsum` of one operand with no summed label, for which NumPy gives a view."""
    shape = shape_of(topi.einsum(subscripts, x))
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    ellipsis_labels = string.digits[: x.ndim - len(given.replace("...", ""))]
    input_labels = given.replace("...", ellipsis_labels)
    labels = wanted.replace("...", ellipsis_labels) if arrow else "".join(sorted(input_labels))
    return views.view(
        x, "einsum", shape, lambda i: [i[labels.index(label)] for label in input_labels]
    )


@function()
def einsum(subscripts: Any, *arrays: Any) -> Any:
    if not isinstance(subscripts, str):
        raise error.NotImplementedError("it takes its subscripts as a string")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    # With no arrow, the result has the labels that occur once, and the axes of `...`.
    kept = set(wanted) if arrow else {x for x in given if given.count(x) == 1} | {"."}
    if len(arrays) == 1 and set(given) <= kept:
        return by_parts(_relabelled)(arrays[0], subscripts)
    return _multilinear(lambda *x: topi.einsum(subscripts, *x), *promoted(list(map(typed, arrays))))


@function()
def kron(a: Any, b: Any) -> Any:
    rank = max(len(operands.shape(x)) for x in (a, b))
    x, y = (FUNCTIONS["array"](v, copy=None, ndmin=rank) for v in (a, b))
    interleaved = x[(slice(None), None) * rank] * y[(None, slice(None)) * rank]
    return FUNCTIONS["reshape"](interleaved, [m * n for m, n in zip(x.shape, y.shape, strict=True)])


@function("cross", "linalg.cross")
def cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    x, y = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    if not all(trace().decide(operands.shape(v)[-1] == 3) for v in (x, y)):
        raise error.ValueError("cross: expected vectors of three elements")
    parts = [x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in [(1, 2), (2, 0), (0, 1)]]
    return FUNCTIONS["stack"](parts, axis)


@function("trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return FUNCTIONS["sum"](FUNCTIONS["diagonal"](a, offset, axis1, axis2), -1, dtype)


@function()
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    def rows_of(values: Any) -> Any:
        x = any_array(values)
        return x.T if x.ndim > 1 and not rowvar else FUNCTIONS["atleast_2d"](x)

    x = rows_of(m) if y is None else FUNCTIONS["vstack"]([rows_of(m), rows_of(y)])
    x = inexact(x) if operands.is_pytorch() else promoted([x, typed(0.0)])[0]
    centred = x - FUNCTIONS["mean"](x, 1, keepdims=True)
    count = x.shape[1] - (int(not bias) if ddof is None else ddof)
    return FUNCTIONS["squeeze"](matmul(centred, _conjugate(centred).T) / count)


@function()
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    matrix = operands.array(cov(x, y, rowvar))
    if matrix.ndim == 0:
        return matrix / matrix
    deviations = FUNCTIONS["sqrt"](FUNCTIONS["diagonal"](matrix))
    return FUNCTIONS["clip"](matrix / deviations[:, None] / deviations, -1, 1)


def _convolved(mode: str, a: te.Tensor, v: te.Tensor, is_correlation: bool = False) -> Any:
    """The convolution of two real vectors. `is_correlation` centres the mode "same" as
    `np.correlate` does, which differs if the operands are swapped and the shorter has an even
    length."""
    if a.ndim != 1 or v.ndim != 1 or any(trace().decide(x.shape[0] == 0) for x in (a, v)):
        raise error.ValueError("convolve: expected two vectors that are not empty")
    is_swapped = trace().decide(a.shape[0] < v.shape[0])
    if is_swapped is None:
        raise error.NotImplementedError("which vector is the longer is not yet known")
    a, v = (v, a) if is_swapped else (a, v)
    (n,), (m,) = shape_of(a), shape_of(v)
    centre = m // 2 if is_swapped and is_correlation else (m - 1) // 2
    spans = {"full": (0, n + m - 1), "same": (centre, n), "valid": (m - 1, n - m + 1)}
    if mode not in spans:
        raise error.ValueError(
            f"convolve: expected one of the modes {', '.join(spans)}, got {mode!r}"
        )
    first, count = spans[mode]
    k = te.reduce_axis((0, m), "k")

    def element(i: Any) -> Any:
        at = i + first - k
        term = a(at) * v(k)
        inside = None if mode == "valid" else te.all(at >= 0, at < n)
        return (te.max if term.dtype == "bool" else plain_sum)(term, axis=k, where=inside)

    return te.compute([count], element, "convolve")


@function()
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _multilinear(lambda *x: _convolved(mode, *x), *map(FUNCTIONS["atleast_1d"], (a, v)))


@function()
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _multilinear(
        lambda x, y: _convolved(mode, x, y, is_correlation=True), a, _conjugate(v)[::-1]
    )
