"""ONNX's operators that make, move and pick elements."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.formulas import refuse
from tenloom._models.onnx.node import Node, converts, scalar
from tenloom.topi.broadcast import broadcast_shape, elementwise
from tenloom.topi.utils import (
    axes_of,
    axis_of,
    equal_const_int,
    get_const_tuple,
    prod,
    shape_of,
)


@converts("Constant")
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


@converts("ConstantOfShape")
def _constant_of_shape(node: Node, shape: te.Tensor, *, value: Any = None) -> Any:
    fill = np.float32(0) if value is None else value
    return topi.full(node.values(shape), fill.dtype.name, fill.item())


@converts("Shape")
def _shape(node: Node, x: te.Tensor, *, start: int = 0, end: int | None = None) -> Any:
    return topi.strided_slice(topi.shape(x, "int64"), [start], [end])


@converts("Size")
def _size(node: Node, x: te.Tensor) -> Any:
    return topi.ndarray_size(x, "int64")


@converts("Range")
def _range(
    node: Node, start: te.Tensor, limit: te.Tensor, delta: te.Tensor, *, stash_type: int = 1
) -> Any:
    (first,), (end,), (step,) = node.values(start), node.values(limit), node.numbers(delta)
    if not all(isinstance(n, int | float) for n in (first, end)) and start.dtype._is_float:
        refuse("a length that is a float and depends on sizes")
    return topi.arange(first, end, step, start.dtype)


@converts("Reshape")
def _reshape(node: Node, x: te.Tensor, shape: te.Tensor, *, allowzero: int = 0) -> Any:
    extents = node.values(shape)
    return topi.reshape(
        x,
        [
            x.shape[d] if not allowzero and equal_const_int(n, 0) else n
            for d, n in enumerate(extents)
        ],
    )


@converts("Flatten")
def _flatten(node: Node, x: te.Tensor, *, axis: int = 1) -> Any:
    return topi.reshape(x, [prod(shape_of(x)[:axis]), prod(shape_of(x)[axis:])])


@converts("Squeeze")
def _squeeze(node: Node, x: te.Tensor, axes: Any = None) -> Any:
    shape, chosen = shape_of(x), node.numbers(axes)
    if chosen is None:
        if not all(isinstance(n, int) for n in shape):
            refuse("no axes, on a shape that depends on sizes")
        return topi.squeeze(x)
    gone = axes_of("Squeeze", chosen, x.ndim)
    return topi.reshape(x, [n for d, n in enumerate(shape) if d not in gone])


@converts("Unsqueeze")
def _unsqueeze(node: Node, x: te.Tensor, axes: Any) -> Any:
    chosen = node.numbers(axes)
    for axis in sorted(axes_of("Unsqueeze", chosen, x.ndim + len(chosen))):
        x = topi.expand_dims(x, axis)
    return x


@converts("Transpose")
def _transpose(node: Node, x: te.Tensor, *, perm: Any = None) -> Any:
    return topi.transpose(x, perm)


@converts("Concat")
def _concat(node: Node, *parts: te.Tensor, axis: int) -> Any:
    return topi.concatenate(parts, axis)


@converts("Split")
def _split(
    node: Node, x: te.Tensor, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> Any:
    each = (shape_of(x)[axis] + node.output_count - 1) // node.output_count
    lengths = node.values(split) or [each] * node.output_count
    return topi.split(x, list(itertools.accumulate(lengths[:-1])), axis)


@converts("Slice")
def _slice(
    node: Node, x: te.Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Any:
    return topi.strided_slice(
        x, node.values(starts), node.values(ends), node.numbers(steps), node.numbers(axes)
    )


@converts("Expand")
def _expand(node: Node, x: te.Tensor, shape: te.Tensor) -> Any:
    wanted = get_const_tuple(node.values(shape))
    return topi.broadcast_to(x, broadcast_shape("Expand", [shape_of(x), wanted]))


@converts("Tile")
def _tile(node: Node, x: te.Tensor, repeats: te.Tensor) -> Any:
    return topi.tile(x, node.values(repeats))


@converts("Pad")
def _pad(
    node: Node,
    x: te.Tensor,
    pads: Any,
    value: Any = None,
    axes: Any = None,
    *,
    mode: str = "constant",
) -> Any:
    amounts, chosen = get_const_tuple(node.values(pads)), axes_of("Pad", node.numbers(axes), x.ndim)
    before, after = [0] * x.ndim, [0] * x.ndim
    for d, a, b in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        before[d], after[d] = a, b
    return formulas.padded(
        x, before, after, mode, scalar(value) if isinstance(value, te.Tensor) else value or 0
    )


@converts("Trilu")
def _trilu(node: Node, x: te.Tensor, k: Any = None, *, upper: int = 1) -> Any:
    return topi.trilu(x, 0 if k is None else scalar(k), bool(upper))


@converts("Gather")
def _gather(node: Node, x: te.Tensor, indices: te.Tensor, *, axis: int = 0) -> Any:
    # One position that is known makes a view.
    if indices.ndim == 0 and not indices.op.input_tensors and isinstance(indices.op, te.ComputeOp):
        (position,) = node.values(indices)
        if isinstance(position, int):
            d = axis_of("Gather", axis, x.ndim)
            at = position + shape_of(x)[d] * (position < 0)
            return te.compute(
                topi.utils.replaced(shape_of(x), d), lambda *i: x(*i[:d], at, *i[d:]), "select"
            )
    return topi.take(x, indices, axis, mode="fast")


@converts("GatherElements")
def _gather_elements(node: Node, x: te.Tensor, indices: te.Tensor, *, axis: int = 0) -> Any:
    return topi.gather(x, axis, indices)


@converts("GatherND")
def _gather_nd(node: Node, x: te.Tensor, indices: te.Tensor, *, batch_dims: int = 0) -> Any:
    return topi.gather_nd(x, topi.transpose(indices, [-1, *range(indices.ndim - 1)]), batch_dims)


@converts("OneHot")
def _one_hot(
    node: Node, indices: te.Tensor, depth: te.Tensor, values: te.Tensor, *, axis: int = -1
) -> Any:
    (count,) = node.values(topi.cast(depth, "int64"))
    positions = elementwise(
        "wrap", lambda i: te.if_then_else(i < 0, i + count, i), topi.cast(indices, "int64")
    )
    return topi.one_hot(positions, values(1), values(0), count, axis, values.dtype)


@converts("DepthToSpace")
def _depth_to_space(node: Node, x: te.Tensor, *, blocksize: int, mode: str = "DCR") -> Any:
    return topi.nn.depth_to_space(x, blocksize, mode=mode)


@converts("SpaceToDepth")
def _space_to_depth(node: Node, x: te.Tensor, *, blocksize: int, mode: str = "DCR") -> Any:
    y, channels = topi.nn.space_to_depth(x, blocksize), shape_of(x)[1]
    if mode == "DCR":
        return y
    area = blocksize**2
    return te.compute(
        y.shape, lambda n, c, i, j: y(n, c % area * channels + c // area, i, j), "regroup"
    )
