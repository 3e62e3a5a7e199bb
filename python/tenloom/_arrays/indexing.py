"""What `x[subscripts]` means outside a formula, to read and to assign.

Integers, slices, `None` and `...` make a view. Arrays among the subscripts then pick from that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenloom import error, te, topi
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
    any_array,
    array,
    fixed_integer,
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

# No array has this subscript, nor does any that a view leads to.
_NOWHERE = -(2**40)


def _clamped(bound: Any, extent: Extent, low: Extent, high: Extent) -> Extent:
    rules = trace()
    value = rules.simplified(size(bound))
    if isinstance(value, int) and not isinstance(extent, int):
        value = max(min(value, 2**31 - 1), 1 - 2**31)
    value = rules.chosen(value < 0, value + extent, value)
    return rules.simplified(rules.chosen(value < low, low, rules.chosen(value > high, high, value)))


def slice_of(subscript: slice, extent: Extent) -> tuple[Extent, Extent, int]:
    """The first index, the count and the step."""
    step = 1 if subscript.step is None else fixed_integer(subscript.step)
    if step == 0:
        raise error.ValueError("slice step cannot be zero")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    first, end = (
        default if bound is None else _clamped(bound, extent, low, high)
        for bound, default in zip(
            (subscript.start, subscript.stop), (low, high) if step > 0 else (high, low), strict=True
        )
    )
    span = trace().simplified(end - first if step > 0 else first - end)
    count = (trace().chosen(span < 0, 0, span) + abs(step) - 1) // abs(step)
    return first, trace().simplified(count), step


def position(index: Any, extent: Extent, is_final: bool = True) -> Any:
    """Counted from the start. Unless it is the `final` subscript, nothing else would check it."""
    rules = trace()
    if not isinstance(index, int):
        wide = as_expr(index)
        index = as_number(wide if wide.dtype == "int32" else wide.astype("int64"))
    fits = rules.settled((index >= -extent) & (index < extent))
    if fits is False:
        raise error.IndexError(f"index {index} is out of bounds for an axis of size {extent}")
    own = rules.chosen(index < 0, index + extent, index)
    return own if fits or is_final else te.if_then_else((own >= 0) & (own < extent), own, _NOWHERE)


def _as_subscript(item: Any) -> Any:
    """None, `...`, a slice, an integer, or a tensor of integers or bools."""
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


def _width(item: Any) -> int:
    """How many axes it takes."""
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


@dataclass(frozen=True)
class _Picks:
    """A view, and the arrays that pick from it, each with the first axis that it takes."""

    source: te.Tensor
    arrays: dict[int, te.Tensor]
    axis: int  # Of the result, at which their own axes start.

    @property
    def mask(self) -> te.Tensor | None:
        """If one alone picks, and the other axes stay where they are."""
        (d, first), *others = self.arrays.items()
        if others or d != self.axis or not _is_mask(first):
            return None
        return first

    def gather(self) -> tuple[list[Extent], Any]:
        """The shape of the result, and what gives the source's subscripts at a point of it."""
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


def _parsed(x: te.Tensor, items: Sequence[Any]) -> _Picks:
    extents, gaps = shape_of(x), sum(item is ... for item in items)
    spare = len(extents) - sum(map(_width, items))
    if gaps > 1 or spare < 0:
        raise error.IndexError(f"too many subscripts, or `...` twice, for {len(extents)} axes")
    shape: list[Extent] = []
    strides: list[views.Stride] = []
    arrays: dict[int, te.Tensor] = {}
    picking: list[int] = []  # The places of the items that NumPy broadcasts together.
    starts = []

    def keep(count: int) -> None:
        for extent in extents[len(strides) : len(strides) + count]:
            strides.append(views.Stride(len(shape)))
            shape.append(extent)

    for place, item in enumerate(items if gaps else [*items, ...]):
        starts.append(len(shape))
        if item is None:
            shape.append(1)
        elif item is ...:
            keep(spare)
        elif isinstance(item, slice):
            first, count, step = slice_of(item, extents[len(strides)])
            strides.append(views.Stride(len(shape), first, step))
            shape.append(count)
        elif isinstance(item, te.Tensor):
            picking.append(place)
            taken = extents[len(strides) : len(strides) + _width(item)]
            arrays[len(shape)] = _fitted(item, taken) if _is_mask(item) else item
            keep(_width(item)) if item.ndim else shape.append(1)
        else:
            picking += [] if is_pytorch() else [place]
            is_final = not trace().memory.is_view(x)
            strides.append(views.Stride(None, position(item, extents[len(strides)], is_final)))
    between = range(picking[0], picking[-1]) if arrays else ()
    is_adjacent = all(
        d in picking or (is_pytorch() and starts[d] == starts[d + 1]) for d in between
    )
    axis = starts[picking[0]] if arrays and is_adjacent else 0
    return _Picks(views.strided(x, "slice", shape, strides), arrays, axis)


def _fitted(mask: te.Tensor, extents: Sequence[Extent]) -> Any:
    if mask.ndim == 0:
        return topi.expand_dims(mask, 0)
    try:
        return of_shape("a subscript", "a mask", mask, extents)
    except error.ValueError as mismatch:
        raise error.IndexError(str(mismatch)) from None


def _items(subscripts: Any) -> list[Any]:
    return list(map(_as_subscript, subscripts if isinstance(subscripts, tuple) else [subscripts]))


def _read(x: te.Tensor, items: Sequence[Any]) -> Any:
    picks = _parsed(x, items)
    if not picks.arrays:
        is_scalar = picks.source.ndim == 0 and not any(item is ... for item in items)
        return picks.source() if is_scalar and not is_pytorch() else picks.source
    if (mask := picks.mask) is not None:
        return selected(Selection(snapshot(picks.source), frozen_mask(mask), picks.axis))
    shape, subscripts = picks.gather()
    return te.compute(shape, lambda *i: picks.source(*subscripts(i, True)), "take", "injective")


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


def _write(picks: _Picks, value: te.Tensor, combine: str | None) -> None:
    source = picks.source
    if combine is None and (mask := picks.mask) is not None:
        model = Selection(source, frozen_mask(mask), picks.axis)
        if (whole := whole_under(model, value)) is not None:
            read = reader(whole, shape_of(source))
            merged = te.compute(
                source.shape, lambda *i: te.if_then_else(model.holds(i), read(i), source(*i))
            )
            return views.overwrite(source, merged)
    shape, subscripts = picks.gather()
    read = reader(value, shape)
    views.scatter(source, shape, lambda i: (subscripts(i, False), read(i)), combine)


def assign(x: Any, subscripts: Any, value: Any, combine: str | None = None) -> None:
    """`combine` is as for `te.update`."""
    items = _items(subscripts)
    targets = [_parsed(part, items) for part in parts_of(x)]
    if not targets[0].arrays and combine is None:
        sources = [picks.source for picks in targets]
        return views.overwrite(Complex(*sources) if isinstance(x, Complex) else sources[0], value)
    for picks, part in zip(targets, views.converted_for(x, value), strict=True):
        if picks.arrays:
            _write(picks, part, combine)
        else:
            read = reader(part, shape_of(picks.source))
            views.scatter(picks.source, picks.source.shape, lambda i: (i, read(i)), combine)  # noqa: B023
