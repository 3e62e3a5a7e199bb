"""ONNX's operators that make, move and pick elements."""

from __future__ import annotations

import itertools
from typing import Any, Literal

import numpy as np

from tenloom import error, te, tirx, topi
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.onnx.node import Node, moves, scalar
from tenloom.topi._shapes import (
    axes_of,
    axis_of,
    equal_const_int,
    get_const_tuple,
    larger,
    prod,
    ravel_index,
    replaced,
    shape_of,
)
from tenloom.topi.broadcast import broadcast_shape, elementwise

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
    choices = zip(
        (value_int, value_ints, value_float, value_floats),
        ["int64"] * 2 + ["float32"] * 2,
        strict=True,
    )
    for given, dtype in choices:
        value = value if given is None else np.array(given, dtype)
    if value.size == 1:
        return topi.full(value.shape, value.dtype.name, value.item())
    return node.graph.constant("constant", value)


@moves("ConstantOfShape")
def _constant_of_shape(node: Node, shape: te.Tensor, *, value: Any = None) -> Any:
    fill = np.float32(0) if value is None else value
    return topi.full(node.values(shape), fill.dtype.name, fill.item())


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
    (first,), (end,), (step,) = node.values(start), node.values(limit), node.numbers(delta)
    if start.dtype._is_float and not all(isinstance(n, float) for n in (first, end)):
        first, end, step = map(_as_integer, (first, end, step))
    return topi.arange(first, end, step, start.dtype)


def _as_integer(value: Any) -> Any:
    if isinstance(value, tirx.Cast) and value.value.dtype._is_integer:
        return value.value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return refuse("a length that depends on sizes by way of floats: give the inputs' `shapes`")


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

    return _reshaped(node, x, [extent(d, n) for d, n in enumerate(node.values(shape))])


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
    """Unlike Python's, a slice that goes back from before the first element starts at that."""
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
    # Any longer step gives one element too.
    strides = [max(min(stride, _BEYOND_ANY_EXTENT), -_BEYOND_ANY_EXTENT) for stride in strides]
    return topi.strided_slice(x, firsts, lasts, strides, chosen)


@moves("Expand")
def _expand(node: Node, x: te.Tensor, shape: te.Tensor) -> Any:
    wanted = get_const_tuple(node.values(shape))
    return topi.broadcast_to(x, broadcast_shape("Expand", [shape_of(x), wanted]))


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
    # One position that is known makes a view.
    if indices.ndim == 0 and not indices.op.input_tensors and isinstance(indices.op, te.ComputeOp):
        (position,) = node.values(indices)
        if isinstance(position, int):
            d = axis_of("Gather", axis, x.ndim)
            at = position + shape_of(x)[d] * (position < 0)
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


@moves("ScatterND")
def _scatter_nd(
    node: Node,
    x: te.Tensor,
    indices: te.Tensor,
    updates: te.Tensor,
    *,
    reduction: Literal["none"] = "none",
) -> Any:
    *counts, depth = shape_of(indices)
    outer, inner = shape_of(x)[:depth], shape_of(x)[depth:]
    numbers = te.compute(outer, lambda *i: te.const(ravel_index(i, outer), "int64"), "number")
    targets = topi.reshape(_gather_nd(node, numbers, indices), [prod(counts)])
    rows = topi.reshape(updates, [prod(counts), *inner])
    k = te.reduce_axis((0, prod(counts)), "k")
    # Each place finds the last update that names it.
    last = te.compute(
        [prod(outer)], lambda i: te.max(k.astype("int64"), axis=k, where=targets(k) == i), "last"
    )

    def element(*i: Any) -> Any:
        row = last(ravel_index(i[:depth], outer))
        return te.if_then_else(row >= 0, rows(row, *i[depth:]), x(*i))

    return te.compute(x.shape, element, "scatter")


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
