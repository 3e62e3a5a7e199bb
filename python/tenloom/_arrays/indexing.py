"""Reads and assigns `x[subscripts]` outside a formula, with NumPy's meaning.

Integers, slices, `None` and `...` (basic indexing) make a view. Arrays among the subscripts
(advanced indexing) then gather from that view, or scatter into it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenloom import _core, error, te, topi
from tenloom._arrays import views
from tenloom._arrays.broadcasting import (
    Selection,
    common_shape,
    frozen_mask,
    positions,
    reader,
    selected,
    snapshot,
    whole_under,
)
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.memory import key_of
from tenloom._arrays.operands import (
    NeedsValue,
    any_array,
    array,
    holds_traced,
    integer,
    is_pytorch,
    parts_of,
    plain,
    size,
    trace,
)
from tenloom.tirx._operands import as_expr, as_number
from tenloom.topi._shapes import Extent, of_shape, shape_of, unravel_index

# This subscript is out of bounds for any array, even after a view's index map has been applied.
_OUT_OF_BOUNDS = -(2**40)


def _clamped(bound: Any, extent: Extent, low: Extent, high: Extent) -> Extent:
    """A slice's bound, counted from the start of the axis and clamped to `[low, high]`."""
    rules = trace()
    value = rules.simplified(integer(bound))
    if isinstance(value, int) and not isinstance(extent, int):
        value = max(min(value, 2**31 - 1), 1 - 2**31)
    value = rules.select(value < 0, value + extent, value)
    value = rules.select(value < low, low, rules.select(value > high, high, value))
    if not isinstance(value, int) and _core.reads_tensors(value):
        # Only now can it become a size, which is never negative. The repeated limit lets the
        # compiler prove that the slice is in bounds.
        value = size(value - low) + low
        value = rules.select(value > high, high, value)
    return rules.simplified(value)


def slice_of(subscript: slice, extent: Extent) -> tuple[Extent, Extent, int]:
    """The first index, the count and the step of a slice of an axis."""
    step = 1 if subscript.step is None else integer(subscript.step)
    if not isinstance(step, int):
        raise NeedsValue("the step of a slice cannot come from data, or change in a loop")
    if step == 0:
        raise error.ValueError("slice step cannot be zero")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    first, end = (low, high) if step > 0 else (high, low)
    if subscript.start is not None:
        first = _clamped(subscript.start, extent, low, high)
    if subscript.stop is not None:
        end = _clamped(subscript.stop, extent, low, high)
    span = trace().simplified(end - first if step > 0 else first - end)
    count = (trace().select(span < 0, 0, span) + abs(step) - 1) // abs(step)
    return first, trace().simplified(count), step


def position(index: Any, extent: Extent, is_final: bool = True) -> Any:
    """The index counted from the start of the axis, where a negative one counts from the end.

    `is_final` says that the access itself checks the index against this extent. Otherwise the index
    passes through a view, which could map a bad one to a valid element. So a bad one is replaced by
    `_OUT_OF_BOUNDS`.
    """
    rules = trace()
    if not isinstance(index, int):
        wide = as_expr(index)
        index = as_number(wide if wide.dtype == "int32" else wide.astype("int64"))
    fits = rules.decide((index >= -extent) & (index < extent))
    if fits is False:
        raise error.IndexError(f"index {index} is out of bounds for an axis of size {extent}")
    if not fits:
        index = rules.if_reached(index, 0)
    absolute = rules.select(index < 0, index + extent, index)
    if fits or is_final:
        return absolute
    return te.if_then_else((absolute >= 0) & (absolute < extent), absolute, _OUT_OF_BOUNDS)


def _as_subscript(item: Any) -> Any:
    """Normalizes a subscript to None, `...`, a slice, an integer, or a tensor of integers or
    bools."""
    item = plain(item)
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return integer(item)
    if isinstance(item, list | tuple) and not holds_traced(item) and np.size(item) == 0:
        item = np.array(item, "int64")
    tensor = array(item) if holds_traced(item) or np.asarray(item).dtype.kind in "biu" else None
    if tensor is None or tensor.dtype._is_float:
        raise error.IndexError(
            "only integers, slices, `...`, None and arrays of integers or bools are valid indices"
        )
    return tensor if tensor.ndim or tensor.dtype == "bool" else integer(item)


def _is_mask(item: Any) -> bool:
    return isinstance(item, te.Tensor) and item.dtype == "bool"


def _axes_consumed(item: Any) -> int:
    """How many axes of the array the subscript indexes. It is 0 for `...`, which takes the rest."""
    if item is None or item is ...:
        return 0
    return item.ndim if _is_mask(item) else 1


@dataclass(frozen=True)
class _Indexing:
    """Parsed subscripts: the view that the basic ones make, and the index arrays, each under the
    first axis of the view that it indexes."""

    source: te.Tensor
    arrays: dict[int, te.Tensor]
    axis: int  # The axis of the result at which the index arrays' broadcast axes start.

    @property
    def mask(self) -> te.Tensor | None:
        """The only index array, if it is a mask and the other axes stay where they are."""
        (d, first), *others = self.arrays.items()
        if others or d != self.axis or not _is_mask(first):
            return None
        return first

    def gather(self) -> tuple[list[Extent], Any]:
        """The shape of the result, and a function from a point of it to the source's subscripts."""
        indices: dict[int, te.Tensor] = {}
        for d, item in self.arrays.items():
            indices |= dict(enumerate(nonzero(item) if _is_mask(item) else [item], d))
        try:
            points = common_shape(list(map(shape_of, indices.values())))
        except error.ValueError as mismatch:
            raise error.IndexError(f"the arrays among the subscripts differ: {mismatch}") from None
        readers = {d: reader(item, points) for d, item in indices.items()}
        extents, end = shape_of(self.source), self.axis + len(points)
        others = [n for d, n in enumerate(extents) if d not in indices]

        def subscripts(i: Sequence[Any], is_final: bool) -> list[Any]:
            rest = iter([*i[: self.axis], *i[end:]])
            return [
                position(readers[d](i[self.axis : end]), n, is_final)
                if d in readers
                else next(rest)
                for d, n in enumerate(extents)
            ]

        return [*others[: self.axis], *points, *others[self.axis :]], subscripts


def nonzero(mask: te.Tensor) -> list[te.Tensor]:
    chosen, shape = positions(mask), shape_of(mask)
    return [
        te.compute(chosen.shape, lambda i, d=d: unravel_index(chosen(i), shape)[d], "nonzero")
        for d in range(len(shape))
    ]


def _parse(x: te.Tensor, items: Sequence[Any]) -> _Indexing:
    extents, ellipses = shape_of(x), sum(item is ... for item in items)
    unindexed = len(extents) - sum(map(_axes_consumed, items))
    if ellipses > 1 or unindexed < 0:
        raise error.IndexError(f"too many subscripts, or `...` twice, for {len(extents)} axes")
    shape: list[Extent] = []
    strides: list[views.Stride] = []
    arrays: dict[int, te.Tensor] = {}
    advanced: list[int] = []  # The positions of the items that NumPy broadcasts together.
    starts = []  # For each item, the first axis of the view that it gives.

    def keep(count: int) -> None:
        for extent in extents[len(strides) : len(strides) + count]:
            strides.append(views.Stride(len(shape)))
            shape.append(extent)

    for place, item in enumerate(items if ellipses else [*items, ...]):
        starts.append(len(shape))
        if item is None:
            shape.append(1)
        elif item is ...:
            keep(unindexed)
        elif isinstance(item, slice):
            first, count, step = slice_of(item, extents[len(strides)])
            strides.append(views.Stride(len(shape), first, step))
            shape.append(count)
        elif isinstance(item, te.Tensor):
            advanced.append(place)
            taken = extents[len(strides) : len(strides) + _axes_consumed(item)]
            arrays[len(shape)] = _checked_mask(item, taken) if _is_mask(item) else item
            if item.ndim:
                keep(_axes_consumed(item))
            else:
                shape.append(1)
        else:
            if not is_pytorch():  # NumPy counts an integer as an advanced index.
                advanced.append(place)
            is_final = not trace().memory.is_view(x)
            strides.append(views.Stride(None, position(item, extents[len(strides)], is_final)))
    # The broadcast axes take the place of adjacent advanced indices, and otherwise go first.
    between = range(advanced[0], advanced[-1]) if arrays else ()
    is_adjacent = all(
        d in advanced or (is_pytorch() and starts[d] == starts[d + 1]) for d in between
    )
    axis = starts[advanced[0]] if arrays and is_adjacent else 0
    # An index array that is out of bounds is reported under the view's name.
    is_whole = all(item is ... or isinstance(item, te.Tensor) for item in items)
    name = x.op.name if arrays and is_whole else "slice"
    return _Indexing(views.strided(x, name, shape, strides), arrays, axis)


def _checked_mask(mask: te.Tensor, extents: Sequence[Extent]) -> Any:
    """The mask, checked against the extents that it indexes. A scalar one indexes a new axis."""
    if mask.ndim == 0:
        return topi.expand_dims(mask, 0)
    try:
        return of_shape("a subscript", "a mask", mask, extents)
    except error.ValueError as mismatch:
        raise error.IndexError(str(mismatch)) from None


def _items(subscripts: Any) -> list[Any]:
    return list(map(_as_subscript, subscripts if isinstance(subscripts, tuple) else [subscripts]))


def _read(x: te.Tensor, items: Sequence[Any]) -> Any:
    parsed = _parse(x, items)
    if not parsed.arrays:
        is_scalar = parsed.source.ndim == 0 and not any(item is ... for item in items)
        return parsed.source() if is_scalar and not is_pytorch() else parsed.source
    if (mask := parsed.mask) is not None:
        return selected(Selection(snapshot(parsed.source), frozen_mask(mask), parsed.axis))
    shape, subscripts = parsed.gather()
    return te.compute(shape, lambda *i: parsed.source(*subscripts(i, True)), "take", "injective")


def subscripted(value: Any, subscripts: Any) -> Any:
    x, items = any_array(value), _items(subscripts)
    if isinstance(x, Complex):
        return x._map(lambda part: _read(part, items))
    memory = trace().memory
    elements = memory.known.get(key_of(memory.current(x)))
    is_scalar = len(items) == x.ndim and all(type(i) is int for i in items)
    if elements is not None and is_scalar and not is_pytorch():
        return elements[tuple(items)]
    return _read(x, items)


def _write(parsed: _Indexing, value: te.Tensor, combine: str | None) -> None:
    source = parsed.source
    if combine is None and (mask := parsed.mask) is not None:
        selection = Selection(source, frozen_mask(mask), parsed.axis)
        if (whole := whole_under(selection, value)) is not None:
            read = reader(whole, shape_of(source))
            merged = te.compute(
                source.shape, lambda *i: te.if_then_else(selection.holds(i), read(i), source(*i))
            )
            return views.overwrite(source, merged)
    shape, subscripts = parsed.gather()
    read = reader(value, shape)
    views.scatter(source, shape, lambda i: (subscripts(i, False), read(i)), combine)


def assign(x: Any, subscripts: Any, value: Any, combine: str | None = None) -> None:
    """`x[subscripts] = value`. `combine` joins the old and the new value, as in `te.update`."""
    items = _items(subscripts)
    targets = [_parse(part, items) for part in parts_of(x)]
    if not targets[0].arrays and combine is None:
        sources = [parsed.source for parsed in targets]
        return views.overwrite(Complex(*sources) if isinstance(x, Complex) else sources[0], value)
    for parsed, part in zip(targets, views.converted_for(x, value), strict=True):
        if parsed.arrays:
            _write(parsed, part, combine)
        else:
            read = reader(part, shape_of(parsed.source))
            views.scatter(parsed.source, parsed.source.shape, lambda i: (i, read(i)), combine)  # noqa: B023
