"""ATen's operators that make, move and pick elements. PyTorch has worked out their shapes."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from tenloom import te, topi
from tenloom._models import formulas
from tenloom._models.aten.call import Call, converts
from tenloom._models.converters import refuse
from tenloom._models.formulas import converted
from tenloom.topi._shapes import (
    equal_const_int,
    has_shape,
    larger,
    prod,
    replaced,
    shape_of,
    smaller,
)


@converts("_to_copy alias clone detach lift_fresh_copy")
def _same(call: Call, x: te.Tensor, **options: Any) -> Any:
    return converted(x, call.dtype)


@converts("copy copy_")
def _copy(call: Call, x: te.Tensor, source: te.Tensor, non_blocking: bool = False) -> Any:
    same = converted(source, call.dtype)
    return same if has_shape(same, call.shape) else topi.broadcast_to(same, call.shape)


@converts("full full_like")
def _full(call: Call, like: Any, fill_value: Any, **options: Any) -> Any:
    return _scalar(call, fill_value)


@converts("empty.memory_format")
def _empty(call: Call, size: Any, **options: Any) -> Any:
    return _scalar(call, 0)


@converts("scalar_tensor")
def _scalar(call: Call, value: Any, **options: Any) -> Any:
    return topi.full(
        call.shape, call.dtype, te.const(value, "float64" if isinstance(value, float) else "int64")
    )


@converts("arange.start_step")
def _arange(call: Call, start: Any, end: Any, step: Any = 1, **options: Any) -> Any:
    # For integers, PyTorch truncates the start and the step.
    is_real = call.dtype._is_float and (isinstance(start, float) or isinstance(step, float))
    wide = "float64" if is_real else "int64"
    start, step = (int(n) if isinstance(n, float) and not is_real else n for n in (start, step))
    return call.compute(lambda i: te.const(start, wide) + i.astype(wide) * te.const(step, wide))


@converts("_unsafe_view squeeze.dim squeeze.dims unsqueeze view")
def _view(call: Call, x: te.Tensor, *_: Any) -> Any:
    return topi.reshape(x, call.shape)


@converts("expand")
def _expand(call: Call, x: te.Tensor, size: Any, implicit: bool = False) -> Any:
    return topi.broadcast_to(x, call.shape)


@converts("permute")
def _permute(call: Call, x: te.Tensor, dims: Any) -> Any:
    return topi.transpose(x, dims)


@converts("flip")
def _flip(call: Call, x: te.Tensor, dims: Any) -> Any:
    for dim in dims:
        x = topi.flip(x, dim)
    return x


@converts("repeat")
def _repeat(call: Call, x: te.Tensor, repeats: Any) -> Any:
    return topi.tile(x, repeats)


def _position(index: Any, extent: Any) -> Any:
    """Resolves a negative index, which counts from the end."""
    if isinstance(index, int):
        return index + extent if index < 0 else index
    return te.if_then_else(index < 0, index + extent, index)


@converts("select.int")
def _select(call: Call, x: te.Tensor, dim: int, index: Any) -> Any:
    d = dim % x.ndim
    return call.compute(lambda *i: x(*i[:d], _position(index, shape_of(x)[d]), *i[d:]))


def _slice_start(index: Any, extent: Any) -> Any:
    """The start of a slice, clamped to the range from 0 to `extent`."""
    if index is None:
        return 0
    if isinstance(index, int) and index >= (extent if isinstance(extent, int) else 2**62):
        return extent
    return smaller(larger(_position(index, extent), 0), extent)


@converts("slice.Tensor")
def _slice(
    call: Call, x: te.Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    d = dim % x.ndim
    first = _slice_start(start, shape_of(x)[d])
    if equal_const_int(call.shape[d] - shape_of(x)[d], 0):
        return x
    return call.compute(lambda *i: x(*replaced(i, d, first + i[d] * step)))


@converts("slice_scatter")
def _slice_scatter(
    call: Call,
    x: te.Tensor,
    source: te.Tensor,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> Any:
    d = dim % x.ndim
    first = _slice_start(start, shape_of(x)[d])
    if equal_const_int(shape_of(source)[d] - shape_of(x)[d], 0):
        return converted(source, call.dtype)
    # A tensor that is already in memory may be updated in place. A computed one stays a formula,
    # which fuses with its neighbours.
    if not isinstance(x.op, te.ComputeOp):
        return te.update(
            x,
            source.shape,
            lambda *i: (replaced(i, d, first + i[d] * step), source(*i)),
            name="slice",
        )

    def element(*i: Any) -> Any:
        at = (i[d] - first) // step
        is_new = te.all(at >= 0, at < shape_of(source)[d], (i[d] - first) % step == 0)
        return te.if_then_else(is_new, source(*replaced(i, d, at)).astype(call.dtype), x(*i))

    return call.compute(element)


@converts("select_scatter")
def _select_scatter(call: Call, x: te.Tensor, source: te.Tensor, dim: int, index: Any) -> Any:
    at = _position(index, shape_of(x)[dim])
    return _slice_scatter(call, x, topi.expand_dims(source, dim), dim, at)


@converts("unfold")
def _unfold(call: Call, x: te.Tensor, dimension: int, size: Any, step: Any) -> Any:
    if x.ndim == 0:
        return topi.broadcast_to(x, call.shape)
    d = dimension % x.ndim
    return call.compute(lambda *i: x(*replaced(i[:-1], d, i[d] * step + i[-1])))


@converts("as_strided")
def _as_strided(
    call: Call, x: te.Tensor, size: Any, stride: Any, storage_offset: Any = None
) -> Any:
    """`as_strided` addresses a storage, but only the elements of `x` are available.

    So `x` must be dense, and every address must lie inside it.
    """
    example, shape = call.examples[0], shape_of(x)
    if not all(isinstance(n, int) for n in [*shape, *example.stride(), *call.shape, *stride]):
        refuse("sizes that vary")
    order = sorted(range(x.ndim), key=lambda d: -example.stride(d))
    first = storage_offset or 0
    last = first + sum((n - 1) * step for n, step in zip(call.shape, stride, strict=True))
    if (
        not example.permute(order).is_contiguous()
        or (storage_offset is not None and not (call.is_fresh and isinstance(first, int)))
        or last >= prod(shape)
    ):
        refuse("memory outside its tensor")
    flat = topi.reshape(topi.transpose(x, order), [prod(shape)])
    return call.compute(lambda *i: flat(first + sum(map(operator.mul, i, stride))))


@converts("split_with_sizes")
def _split(call: Call, x: te.Tensor, split_sizes: Any, dim: int = 0) -> Any:
    d = dim % x.ndim

    def part(first: Any, length: Any) -> Any:
        return te.compute(
            replaced(shape_of(x), d, length), lambda *i: x(*replaced(i, d, first + i[d])), "split"
        )

    return list(map(part, itertools.accumulate([0, *split_sizes]), split_sizes))


@converts("cat")
def _cat(call: Call, tensors: list[te.Tensor], dim: int = 0) -> Any:
    # PyTorch lets an empty vector be concatenated with any shape.
    parts = [x for x in tensors if x.ndim > 1 or not equal_const_int(x.shape[0], 0)] or tensors
    return topi.concatenate([converted(x, call.dtype) for x in parts], dim)


_PAD_MODES = {"constant": "constant", "reflection": "reflect", "replication": "edge"}


@converts(
    "constant_pad_nd "
    + " ".join(f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in "123")
)
def _pad(call: Call, x: te.Tensor, pad: Any, value: Any = 0) -> Any:
    # `pad` has a (before, after) pair for each of the last axes, starting with the innermost.
    unpadded = [0] * (x.ndim - len(pad) // 2)
    before, after = ([*unpadded, *reversed(pad[side::2])] for side in (0, 1))
    return formulas.extended(x, before, after, _PAD_MODES[call.kind.split("_")[0]], value)


@converts("embedding")
def _embedding(call: Call, weight: te.Tensor, indices: te.Tensor, *_: Any, **options: Any) -> Any:
    return call.compute(lambda *i: weight(indices(*i[:-1]), i[-1]))


@converts("index_select")
def _index_select(call: Call, x: te.Tensor, dim: int, index: te.Tensor) -> Any:
    d = dim % x.ndim
    return call.compute(lambda *i: x(*replaced(i, d, index(*[i[d]] * index.ndim))))


@converts("gather")
def _gather(call: Call, x: te.Tensor, dim: int, index: te.Tensor, sparse_grad: bool = False) -> Any:
    return call.compute(lambda *i: x(*replaced(i, dim % x.ndim, index(*i))))


def position_of_index_axes(indexed: list[int]) -> int:
    """Where advanced indexing puts the axes of the indices in its result: in place of the indexed
    axes if those are adjacent, and otherwise first."""
    are_adjacent = indexed[-1] - indexed[0] == len(indexed) - 1
    return indexed[0] if are_adjacent else 0


@converts("index.Tensor _unsafe_index.Tensor")
def _index(call: Call, x: te.Tensor, indices: list[Any]) -> Any:
    axes = [d for d, index in enumerate(indices) if index is not None]
    if any(indices[d].dtype in ("bool", "uint8") for d in axes):
        refuse("a mask")
    rest = [d for d in range(x.ndim) if d not in axes]
    picked = topi.adv_index(topi.transpose(x, axes + rest), [indices[d] for d in axes])
    ahead = position_of_index_axes(axes)
    count = picked.ndim - len(rest)
    return topi.transpose(
        picked, [*range(count, count + ahead), *range(count), *range(count + ahead, picked.ndim)]
    )
