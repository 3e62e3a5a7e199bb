"""ONNX's operators that make, move and pick elements."""

from __future__ import annotations

import itertools
from typing import Any, Literal

import numpy as np

from tenloom import error, te, tirx, topi
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.graph import is_from_elements
from tenloom._models.onnx import narrow
from tenloom._models.onnx.node import Node, common_shape, dtype_of, moves, scalar
from tenloom.topi._shapes import (
    axes_of,
    axis_of,
    equal_const_int,
    get_const_tuple,
    larger,
    prod,
    replaced,
    shape_of,
)
from tenloom.topi.broadcast import elementwise

_BEYOND_ANY_EXTENT = 2**31 - 1


@moves("Constant")
def _constant(
    node: Node,
    *,
    value: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
) -> Any:
    choices = [
        (value_int, "int64"),
        (value_ints, "int64"),
        (value_float, "float32"),
        (value_floats, "float32"),
    ]
    for given, dtype in choices:
        value = value if given is None else np.array(given, dtype)
    if value.size == 1:
        return narrow.full(value.shape, value)
    return narrow.constant(node.graph, "constant", value)


@moves("ConstantOfShape")
def _constant_of_shape(node: Node, shape: te.Tensor, *, value: Any = None) -> Any:
    return narrow.full(node.values(shape), np.zeros((), "float32") if value is None else value)


@moves("Shape")
def _shape(node: Node, x: te.Tensor, *, start: int = 0, end: int | None = None) -> Any:
    return topi.strided_slice(topi.shape(x, "int64"), [start], [end])


@moves("Size")
def _size(node: Node, x: te.Tensor) -> Any:
    return topi.ndarray_size(x, "int64")


@moves("Range")
def _range(
    node: Node, start: te.Tensor, limit: te.Tensor, delta: te.Tensor, *, stash_type: int = 1
) -> Any:
    try:
        (first,), (end,) = (node.values(x, from_data=False) for x in (start, limit))
        (step,) = node.numbers(delta)
        if start.dtype._is_float and not all(isinstance(n, float) for n in (first, end)):
            first, end, step = map(_as_integer, (first, end, step))
    except NotImplementedError:
        return _range_from_data(node, start, limit, delta)
    return topi.arange(first, end, step, start.dtype)


def _as_integer(value: Any) -> Any:
    if isinstance(value, tirx.Cast) and value.value.dtype._is_integer:
        return value.value
    return int(value) if isinstance(value, float) and value.is_integer() else refuse("")


def _range_from_data(node: Node, start: te.Tensor, limit: te.Tensor, delta: te.Tensor) -> Any:
    wide = "float64" if start.dtype._is_float else "int64"
    first, end, step = (_known_or_read(node, x).astype(wide) for x in (start, limit, delta))
    count = te.ceil((end - first) / step) if start.dtype._is_float else -((first - end) // step)
    # A step of zero, a NaN or a huge count gives the length -1, which the call refuses.
    is_valid = te.all(step != 0, count < 2**62)
    length = te.if_then_else(is_valid, te.max(count, 0), -1).astype("int64")
    return te.compute(
        [node.graph.extent_from(length)],
        lambda i: (first + i.astype(wide) * step).astype(start.dtype),
        "range",
    )


def _known_or_read(node: Node, x: te.Tensor) -> Any:
    try:
        return te.const(node.values(x, from_data=False)[0], x.dtype)
    except NotImplementedError:
        return scalar(x)


@moves("Reshape")
def _reshape(node: Node, x: te.Tensor, shape: te.Tensor, *, allowzero: int = 0) -> Any:
    def extent(d: int, n: Any) -> Any:
        if allowzero or (isinstance(n, int) and n != 0):
            return n
        if isinstance(n, int):
            return x.shape[d]
        if d < x.ndim and not equal_const_int(n - x.shape[d], 0):
            node.graph.require(
                te.any(n != 0, x.shape[d] == 0),
                "Reshape copies an extent for a size of 0: compile the model for it, in `shapes`",
            )
        return n

    given = node.values(shape)
    if any(map(is_from_elements, given)):
        return _reshaped(node, x, _resolved_at_call(node, x, given, bool(allowzero)))
    return _reshaped(node, x, [extent(d, n) for d, n in enumerate(given)])


def _resolved_at_call(node: Node, x: te.Tensor, given: list[Any], allows_zero: bool) -> list[Any]:
    """Resolves Reshape's special values at run time.

    Any extent that comes from data may be 0, which copies the input's extent, or -1, which is
    inferred from the others.
    """
    shape = [te.const(n, "int64") for n in given]
    for d, old in enumerate([] if allows_zero else shape_of(x)[: len(shape)]):
        shape[d] = te.if_then_else(shape[d] == 0, te.const(old, "int64"), shape[d])
    rest = prod(te.const(n, "int64") for n in shape_of(x)) // te.max(prod(map(te.abs, shape)), 1)
    return [
        node.graph.extent_from(n) if is_from_elements(n) else n
        for n in get_const_tuple(te.if_then_else(n == -1, rest, n) for n in shape)
    ]


def _reshaped(node: Node, x: te.Tensor, shape: list[Any]) -> Any:
    result = topi.reshape(x, shape)
    before, after = shape_of(x), shape_of(result)
    node.require_zero(prod(before) - prod(after), f"cannot make {before} into {after}")
    return result


@moves("Flatten")
def _flatten(node: Node, x: te.Tensor, *, axis: int = 1) -> Any:
    if abs(axis) > x.ndim:
        raise error.ValueError(f"there is no axis {axis} among {x.ndim}")
    return topi.reshape(x, [prod(shape_of(x)[:axis]), prod(shape_of(x)[axis:])])


@moves("Squeeze")
def _squeeze(node: Node, x: te.Tensor, axes: Any = None) -> Any:
    shape, chosen = shape_of(x), node.numbers(axes)
    if chosen is None:
        if not all(isinstance(n, int) for n in shape):
            node.graph.ask_for_inputs_behind(shape)
            refuse("no axes, on a shape that depends on sizes: give the inputs' `shapes`")
        return topi.squeeze(x)
    gone = axes_of("Squeeze", chosen, x.ndim)
    return _reshaped(node, x, [n for d, n in enumerate(shape) if d not in gone])


@moves("Unsqueeze")
def _unsqueeze(node: Node, x: te.Tensor, axes: Any) -> Any:
    chosen = node.numbers(axes)
    for axis in sorted(axes_of("Unsqueeze", chosen, x.ndim + len(chosen))):
        x = topi.expand_dims(x, axis)
    return x


@moves("Transpose")
def _transpose(node: Node, x: te.Tensor, *, perm: Any = None) -> Any:
    return topi.transpose(x, perm)


@moves("Concat", since=4)
def _concat(node: Node, *parts: te.Tensor, axis: int) -> Any:
    return topi.concatenate(parts, axis)


@moves("Split")
def _split(
    node: Node, x: te.Tensor, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> Any:
    extent, count = shape_of(x)[axis], node.output_count
    lengths = node.values(split)
    if (parts := len(lengths or ()) or num_outputs or count) != count:
        raise error.ValueError(f"{parts} parts are asked for, but it has {count} outputs")
    if not lengths:
        if node.opset < 18:
            node.require_zero(extent % count, f"cannot cut {extent} into {count} equal parts")
        lengths = [(extent + count - 1) // count] * count
    elif any(isinstance(n, int) and n < 0 for n in lengths):
        raise error.ValueError(f"cannot cut {extent} into {lengths}")
    else:
        node.require_zero(sum(lengths) - extent, f"cannot cut {extent} into {lengths}")
    return topi.split(x, list(itertools.accumulate(lengths[:-1])), axis)


def _not_before_start(index: Any, extent: Any) -> Any:
    """Clamps the start of a backward slice.

    In ONNX, a start before the first element means the first element, where Python gives an empty
    slice.
    """
    if isinstance(index, int):
        if index >= -1:
            return index
        index = max(index, -_BEYOND_ANY_EXTENT)
    return larger(index, -te.const(extent, "int64"))


@moves("Slice")
def _slice(
    node: Node, x: te.Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Any:
    firsts, lasts = node.values(starts), node.values(ends)
    chosen = axes_of("Slice", node.numbers(axes) or range(len(firsts)), x.ndim)
    strides = node.numbers(steps) or [1] * len(firsts)
    if len({len(firsts), len(lasts), len(chosen), len(strides)}) != 1:
        raise error.ValueError("the starts, ends, axes and steps differ in number")
    firsts = [
        first if stride > 0 else _not_before_start(first, shape_of(x)[d])
        for first, d, stride in zip(firsts, chosen, strides, strict=True)
    ]
    # Clamping changes nothing, since any longer stride also selects one element.
    strides = [max(min(stride, _BEYOND_ANY_EXTENT), -_BEYOND_ANY_EXTENT) for stride in strides]
    return topi.strided_slice(x, firsts, lasts, strides, chosen)


@moves("Expand")
def _expand(node: Node, x: te.Tensor, shape: te.Tensor) -> Any:
    wanted = get_const_tuple(node.values(shape))
    whole = common_shape("Expand", [shape_of(x), wanted])
    for given, n in zip(reversed(wanted), reversed(whole), strict=False):
        if not equal_const_int(given, 1) and not equal_const_int(given - n, 0):
            node.graph.require(te.any(given == 1, given == n), f"Expand cannot make {n} of {given}")
    return topi.broadcast_to(node.stretched(x, whole), whole)


@moves("Tile", since=6)
def _tile(node: Node, x: te.Tensor, repeats: te.Tensor) -> Any:
    if len(counts := node.values(repeats)) != x.ndim:
        raise error.ValueError(f"expected {x.ndim} repeats, got {counts}")
    return topi.tile(x, counts)


@moves("Pad")
def _pad(
    node: Node,
    x: te.Tensor,
    pads: Any,
    value: Any = None,
    axes: Any = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Any:
    amounts, chosen = get_const_tuple(node.values(pads)), axes_of("Pad", node.numbers(axes), x.ndim)
    before, after = [0] * x.ndim, [0] * x.ndim
    for d, a, b in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        before[d], after[d] = a, b
    return formulas.padded(
        x, before, after, mode, scalar(value) if isinstance(value, te.Tensor) else value or 0
    )


@moves("Trilu")
def _trilu(node: Node, x: te.Tensor, k: Any = None, *, upper: int = 1) -> Any:
    return topi.trilu(x, 0 if k is None else scalar(k), bool(upper))


@moves("Gather")
def _gather(node: Node, x: te.Tensor, indices: te.Tensor, *, axis: int = 0) -> Any:
    # A constant scalar index becomes a plain subscript, so the result is a view and not a gather.
    if indices.ndim == 0 and not indices.op.input_tensors and isinstance(indices.op, te.ComputeOp):
        (position,) = node.values(indices)
        if isinstance(position, int):
            d = axis_of("Gather", axis, x.ndim)
            at = position + shape_of(x)[d] if position < 0 else position
            return te.compute(replaced(shape_of(x), d), lambda *i: x(*i[:d], at, *i[d:]), "select")
    return topi.take(x, indices, axis, mode="fast")


@moves("GatherElements")
def _gather_elements(node: Node, x: te.Tensor, indices: te.Tensor, *, axis: int = 0) -> Any:
    if indices.ndim != x.ndim:
        raise error.ValueError(f"expected indices of rank {x.ndim}, got {indices.ndim}")
    return topi.gather(x, axis, indices)


@moves("GatherND")
def _gather_nd(node: Node, x: te.Tensor, indices: te.Tensor, *, batch_dims: int = 0) -> Any:
    for a, b in zip(shape_of(x)[:batch_dims], shape_of(indices), strict=False):
        node.require_zero(a - b, f"has batches of {a} and of {b}")
    return topi.gather_nd(x, topi.transpose(indices, [-1, *range(indices.ndim - 1)]), batch_dims)


@moves("EyeLike")
def _eye_like(node: Node, x: te.Tensor, *, dtype: int | None = None, k: int = 0) -> Any:
    wanted = dtype_of(dtype) if dtype else x.dtype
    return te.compute(x.shape, lambda i, j: (j - i == k).astype(wanted), "eye")


@moves("ReverseSequence")
def _reverse_sequence(
    node: Node, x: te.Tensor, lengths: te.Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Any:
    def element(*i: Any) -> Any:
        length, t = lengths(i[batch_axis]), i[time_axis].astype(lengths.dtype)
        return x(*replaced(i, time_axis, te.if_then_else(t < length, length - 1 - t, t)))

    return te.compute(x.shape, element, "reverse")


@moves("OneHot")
def _one_hot(
    node: Node, indices: te.Tensor, depth: te.Tensor, values: te.Tensor, *, axis: int = -1
) -> Any:
    (count,) = node.values(topi.cast(depth, "int64"))
    positions = elementwise(
        "wrap", lambda i: te.if_then_else(i < 0, i + count, i), topi.cast(indices, "int64")
    )
    return topi.one_hot(positions, values(1), values(0), count, axis, values.dtype)


@moves("DepthToSpace")
def _depth_to_space(
    node: Node, x: te.Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Any:
    return topi.nn.depth_to_space(x, blocksize, mode=mode)


@moves("SpaceToDepth")
def _space_to_depth(
    node: Node, x: te.Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Any:
    y, channels = topi.nn.space_to_depth(x, blocksize), shape_of(x)[1]
    if mode == "DCR":
        return y
    area = blocksize**2
    return te.compute(
        y.shape, lambda n, c, i, j: y(n, c % area * channels + c // area, i, j), "regroup"
    )
