"""NumPy's functions that give views: reshapes, transposes, broadcasts, splits and diagonals."""

from __future__ import annotations

import itertools
from typing import Any

from tenloom import error, te
from tenloom._arrays import operands, views
from tenloom._arrays.broadcasting import common_shape
from tenloom._arrays.operands import (
    any_array,
    checked,
    fixed_integer,
    is_one,
    is_pytorch,
    listed,
    size,
    sizes,
    trace,
)
from tenloom._arrays.table import FUNCTIONS, by_parts, function
from tenloom.te.tensor import require_few_parts
from tenloom.topi._shapes import axes_of, axis_of, equal_const_int, prod, replaced, shape_of


def one_axis(x: Any, axis: Any, extra_rank: int = 0) -> int:
    """The axis as a non-negative int, among those of `x` and `extra_rank` more."""
    return axis_of("axis", fixed_integer(axis), len(operands.shape(x)) + extra_rank)


def some_axes(x: Any, axis: Any, extra_rank: int = 0) -> list[int]:
    """As `one_axis`, for any number of axes. None stands for all of them."""
    given = None if axis is None else list(map(fixed_integer, listed(axis)))
    return axes_of("axis", given, len(operands.shape(x)) + extra_rank)


def along(axis: int, subscript: Any) -> tuple[Any, ...]:
    """The subscripts that apply `subscript` to one axis, and leave the others whole."""
    return (*[slice(None)] * axis, subscript)


@function()
@by_parts
def reshape(a: te.Tensor, shape: Any, *, copy: bool | None = None) -> Any:
    rules, count = trace(), prod(shape_of(a))
    wanted = [rules.simplified(size(n)) for n in listed(shape)]
    message = f"cannot reshape an array of the shape {shape_of(a)} into {tuple(wanted)}"
    inferred = [d for d, n in enumerate(wanted) if isinstance(n, int) and n < 0]
    if inferred:
        rest = prod(replaced(wanted, inferred[0]))
        if len(inferred) > 1 or equal_const_int(rest, 0):
            raise error.ValueError(message)
        wanted[inferred[0]] = rules.simplified(count // rest)
    source = checked(a, count == prod(wanted), message)
    return views.reshaped(FUNCTIONS["copy"](source) if copy else source, wanted)


@function()
def ravel(a: Any) -> Any:
    return by_parts(views.flat)(a)


@function("transpose", "permute_dims")
@by_parts
def transpose(a: te.Tensor, axes: Any = None) -> Any:
    order = some_axes(a, axes)
    if len(order) != a.ndim:
        raise error.ValueError(f"transpose: expected {a.ndim} axes, got {axes}")
    return views.permuted(a, order[::-1] if axes is None else order)


@function()
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order, d, e = some_axes(a, None), one_axis(a, axis1), one_axis(a, axis2)
    order[d], order[e] = e, d
    return transpose(a, order)


@function("matrix_transpose", "linalg.matrix_transpose")
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


@function()
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved = dict(zip(some_axes(a, destination), some_axes(a, source), strict=True))
    rest = (d for d in some_axes(a, None) if d not in moved.values())
    return transpose(a, [moved[d] if d in moved else next(rest) for d in some_axes(a, None)])


@function()
@by_parts
def expand_dims(a: te.Tensor, axis: Any = 0) -> Any:
    added, extents = some_axes(a, axis, len(listed(axis))), iter(shape_of(a))
    return views.reshaped(
        a, [1 if d in added else next(extents) for d in range(a.ndim + len(added))]
    )


@function()
@by_parts
def squeeze(a: te.Tensor, axis: Any = None) -> Any:
    extents = shape_of(a)
    units = [d for d in some_axes(a, axis) if is_one(extents[d])]
    unknown = [
        d
        for d in some_axes(a, axis)
        if d not in units and trace().decide(extents[d] == 1) is not False
    ]
    if unknown:
        raise error.NotImplementedError("the rank would depend on a size that is not yet known")
    if axis is not None and len(units) < len(listed(axis)) and not is_pytorch():
        raise error.ValueError(
            f"squeeze: the axes {axis} of the shape {extents} do not have extent 1"
        )
    return views.reshaped(a, [n for d, n in enumerate(extents) if d not in units])


@function()
def flip(m: Any, axis: Any = None) -> Any:
    x, axes = any_array(m), some_axes(m, axis)
    return x[(*(slice(None, None, -1 if d in axes else 1) for d in range(x.ndim)), ...)]


function("flipud")(lambda m: flip(m, 0))
function("fliplr")(lambda m: flip(m, 1))


@function()
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    x = any_array(m)[...]
    for _ in range(fixed_integer(k) % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x


@function()
@by_parts
def broadcast_to(array: te.Tensor, shape: Any) -> Any:
    extents, wanted = shape_of(array), sizes(shape)
    message = f"cannot broadcast the shape {extents} to {tuple(wanted)}"
    if len(extents) > len(wanted):
        raise error.ValueError(message)
    for n, m in zip(extents[::-1], wanted[::-1], strict=False):
        array = array if is_one(n) else checked(array, n == m, message)
    return views.view(
        array,
        "broadcast",
        wanted,
        lambda i: [0 if is_one(n) else i[d - len(extents)] for d, n in enumerate(extents)],
        is_writable=False,
    )


@function()
def broadcast_shapes(*shapes: Any) -> Any:
    return tuple(common_shape(list(map(sizes, shapes))))


@function()
def broadcast_arrays(*args: Any) -> Any:
    shape = broadcast_shapes(*map(operands.shape, args))
    return tuple(broadcast_to(x, shape) for x in args)


def _at_least(rank: int) -> None:
    def lifted(value: Any) -> Any:
        extents = operands.shape(value)
        shape = [*[1] * (min(rank, 2) - len(extents)), *extents]
        return reshape(value, shape + [1] * (rank - len(shape)))

    function(f"atleast_{rank}d")(lambda *x: tuple(map(lifted, x)) if len(x) != 1 else lifted(*x))


for _rank in (1, 2, 3):
    _at_least(_rank)


@function()
def unstack(x: Any, *, axis: Any = 0) -> Any:
    return tuple(moveaxis(x, axis, 0))


@function()
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    x, d, cuts = any_array(ary), one_axis(ary, axis), indices_or_sections
    if not operands.shape(cuts):
        count, extent = fixed_integer(cuts), operands.shape(x)[d]
        require_few_parts("split", count)
        rest = extent % count
        cuts = [extent // count * n + trace().select(rest < n, rest, n) for n in range(1, count)]
    return [x[along(d, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]


@function()
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if not operands.shape(indices_or_sections):
        is_even = operands.shape(ary)[one_axis(ary, axis)] % fixed_integer(indices_or_sections) == 0
        ary = checked(ary, is_even, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@function()
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(_with_axes("vsplit", ary, 2), indices_or_sections, 0)


@function()
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    x = _with_axes("hsplit", ary, 1)
    return split(x, indices_or_sections, min(x.ndim - 1, 1))


@function()
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(_with_axes("dsplit", ary, 3), indices_or_sections, 2)


def _with_axes(name: str, value: Any, least: int) -> Any:
    if (x := any_array(value)).ndim < least:
        raise error.ValueError(f"{name}: expected {least} or more axes, got {x.ndim}")
    return x


def diagonal_view(a: te.Tensor, offset: Any, axis1: Any, axis2: Any, is_writable: bool) -> Any:
    rules, extents, k = trace(), shape_of(a), fixed_integer(offset)
    d, e = some_axes(a, [axis1, axis2])
    rows, columns = extents[d] - max(-k, 0), extents[e] - max(k, 0)
    count = rules.select(rows < columns, rows, columns)

    def index_map(i: Any) -> list[Any]:
        at, rest = {d: i[-1] + max(-k, 0), e: i[-1] + max(k, 0)}, iter(i)
        return [at[axis] if axis in at else next(rest) for axis in range(len(extents))]

    shape = [
        *(n for axis, n in enumerate(extents) if axis not in (d, e)),
        rules.select(count < 0, 0, count),
    ]
    return views.view(a, "diagonal", shape, index_map, is_writable=is_writable)


@function()
@by_parts
def diagonal(a: te.Tensor, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return diagonal_view(a, offset, axis1, axis2, is_pytorch())


@function()
def fill_diagonal(a: Any, val: Any) -> None:
    if len(operands.shape(a)) != 2:
        raise error.NotImplementedError("it takes only a matrix")
    views.overwrite(by_parts(diagonal_view)(a, 0, 0, 1, True), val)


@function("lib.stride_tricks.sliding_window_view")
@by_parts
def sliding_window_view(x: te.Tensor, window_shape: Any, axis: Any = None) -> Any:
    widths, shape = sizes(window_shape), list(shape_of(x))
    axes = range(x.ndim) if axis is None else [one_axis(x, d) for d in listed(axis)]
    if len(axes) != len(widths):
        raise error.ValueError(f"expected a width for each of {len(axes)} axes, got {window_shape}")
    for d, width in zip(axes, widths, strict=True):
        x = checked(x, width <= shape[d], "a window cannot be larger than the array")
        shape[d] -= width - 1

    def index_map(i: Any) -> list[Any]:
        subscripts = list(i[: len(shape)])
        for d, step in zip(axes, i[len(shape) :], strict=True):
            subscripts[d] += step
        return subscripts

    return views.view(x, "windows", shape + widths, index_map, is_writable=False)
