"""Broadcasts elementwise formulas over whole arrays, and over what a boolean mask selects.

`x[mask]` has a data-dependent shape, and is expensive to gather. So it is also kept as the mask and
all of `x`. Elementwise formulas, reductions and assignments under the same mask use that form, and
never need the gather.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, te, topi
from tenloom._arrays.memory import key_of
from tenloom._arrays.operands import checked, is_one, trace
from tenloom.tirx._operands import as_expr, as_exprs
from tenloom.topi._selection import positions_of
from tenloom.topi._shapes import Extent, of_shape, prod, shape_of, unravel_index


def _common_extent(shapes: Sequence[Sequence[Extent]], a: Extent, b: Extent) -> Extent:
    """Picks one of two extents that must be equal. It prefers a constant, and then an extent that
    does not depend on data. `shapes` is for the error message."""
    if trace().decide(a == b) is False:
        listing = " ".join(str(tuple(shape)) for shape in shapes)
        raise error.ValueError(f"operands could not be broadcast together with shapes {listing}")
    if isinstance(a, int):
        return a
    return b if isinstance(b, int) or _core.depends_on_data(a) else a


def common_shape(shapes: Sequence[Sequence[Extent]]) -> list[Extent]:
    """The shape that these broadcast to. A data-dependent extent yields to any other, and `reader`
    checks at run time that the two are equal."""
    result = []
    for back in range(max(map(len, shapes), default=0), 0, -1):
        extents = [s[-back] for s in shapes if len(s) >= back and not is_one(s[-back])]
        result.append(functools.reduce(functools.partial(_common_extent, shapes), extents or [1]))
    return result


def _with_sizes_checked(x: te.Tensor, wanted: Sequence[Extent]) -> Any:
    """`x`, with a run-time check of each extent that only data can compare with the wanted one."""
    complaint = (
        "operands could not be broadcast together: a size that depends on data must equal the "
        "other operand's, even where it is 1"
    )
    for extent, other in zip(shape_of(x), wanted, strict=True):
        if _core.depends_on_data(as_expr(trace().simplified(extent - other))):
            is_unread = (extent == 1) & (other == 0)
            x = checked(x, (extent == other) | is_unread, complaint)
    return x


def reader(x: Any, shape: Sequence[Extent]) -> Callable[[Sequence[Any]], Any]:
    """A function from a point of `shape` to the element of `x`, which is broadcast to that
    shape."""
    if not isinstance(x, te.Tensor):
        return lambda _: x
    extents = shape_of(x)
    # NumPy lets a value have more axes than its destination, if their extents are 1.
    wanted = [1] * (len(extents) - len(shape)) + list(shape[max(len(shape) - len(extents), 0) :])
    wanted = [1 if is_one(n) else m for n, m in zip(extents, wanted, strict=True)]
    pairs = zip(extents, wanted, strict=True)
    if not all(isinstance(n, int) and isinstance(m, int) and n == m for n, m in pairs):
        x = of_shape("broadcasting", "an array", _with_sizes_checked(x, wanted), wanted)
    return lambda i: x(*(0 if is_one(n) else i[d - len(extents)] for d, n in enumerate(extents)))


def _mapped(name: str, formula: Callable[..., Any], operands: Sequence[Any]) -> Any:
    shapes = [shape_of(x) for x in operands if isinstance(x, te.Tensor) and x.ndim]
    if not (shapes or trace().gives_scalar_array(operands)):
        return formula(*as_exprs(*operands))
    shape = common_shape(shapes)
    readers = [reader(x, shape) for x in operands]
    return te.compute(
        shape,
        lambda *i: formula(*as_exprs(*(read(i) for read in readers))),
        f"T_{name}",
        "broadcast" if len(operands) > 1 else "elemwise",
    )


@dataclass(frozen=True)
class Selection:
    """The elements of `whole` where `mask` is true. The mask covers the axes from `axis` on."""

    whole: te.Tensor
    mask: te.Tensor
    axis: int

    @property
    def trailing(self) -> int:
        """The number of axes of `whole` after those that the mask covers."""
        return self.whole.ndim - self.axis - self.mask.ndim

    def holds(self, point: Sequence[Any]) -> Any:
        return self.mask(*point[self.axis : self.axis + self.mask.ndim])

    def is_like(self, other: Selection) -> bool:
        """Whether both apply the same mask to the same axes."""
        is_aligned = (self.axis, self.trailing) == (other.axis, other.trailing)
        return is_aligned and key_of(self.mask) == key_of(other.mask)


def _are_same(a: te.Tensor, b: te.Tensor) -> bool:
    """Whether two stages state the same formula, as the masks in `x[x < 0] = -x[x < 0]` do."""
    first, second = a.op, b.op
    if not (isinstance(first, te.ComputeOp) and isinstance(second, te.ComputeOp)):
        return False
    if a.ndim != b.ndim or not all(map(_core.are_equal, a.shape, b.shape)):
        return False
    axes = [(j.var, i.var) for i, j in zip(first.axis, second.axis, strict=True)]
    return _core.same(first.body[a.value_index], _core.substitute(second.body[b.value_index], axes))


def positions(mask: te.Tensor) -> te.Tensor:
    """The flat, row-major indices at which the mask is true."""
    memory = trace().memory
    if (key := key_of(memory.current(mask))) not in memory.positions:
        memory.positions[key] = positions_of(topi.reshape(mask, [prod(shape_of(mask))]))
    return memory.positions[key]


def snapshot(x: te.Tensor) -> te.Tensor:
    """A copy of `x`, which later writes to `x` do not affect."""
    return mapped("identity", lambda value: value, x)  # type: ignore[no-any-return]


def frozen_mask(mask: te.Tensor) -> te.Tensor:
    """A snapshot of the mask. A recent mask with the same formula shares its snapshot."""
    memory = trace().memory
    version = memory.current(mask)
    if key_of(version) not in memory.masks:
        latest = list(memory.masks.items())[-4:]
        twins = [copy for key, copy in latest if _are_same(memory.tensor_of(key), version)]
        memory.add([version])
        memory.masks[key_of(version)] = twins[0] if twins else topi.identity(mask)
    return memory.masks[key_of(version)]


def selected(selection: Selection) -> te.Tensor:
    """Gathers the selection, and records it so that `selection_of` finds it again. Its `whole` and
    its `mask` must be snapshots, which the user cannot write to."""
    whole, mask, axis = selection.whole, selection.mask, selection.axis
    chosen, shape = positions(mask), shape_of(whole)
    result: te.Tensor = te.compute(
        [*shape[:axis], *chosen.shape, *shape[axis + mask.ndim :]],
        lambda *i: whole(
            *i[:axis], *unravel_index(chosen(i[axis]), shape_of(mask)), *i[axis + 1 :]
        ),
        "selected",
    )
    trace().memory.selections[key_of(result)] = selection
    return result


def selection_of(x: Any) -> Selection | None:
    memory = trace().memory
    if not (memory.selections and isinstance(x, te.Tensor)):
        return None
    return memory.selections.get(key_of(memory.current(x)))


def whole_under(reference: Selection, x: Any) -> Any:
    """The operand `x` in a form that broadcasts against `reference.whole`, or None if it has none.

    A selection under the same mask gives its own `whole`. An operand that spans only the axes after
    the mask's is used as it is.
    """
    if (selection := selection_of(x)) is not None:
        return selection.whole if selection.is_like(reference) else None
    return x if not isinstance(x, te.Tensor) or x.ndim <= reference.trailing else None


def mapped(name: str, formula: Callable[..., Any], *operands: Any) -> Any:
    """Applies an elementwise formula to broadcast operands.

    If no operand has an axis and the caller's library has scalars, the result is an expression.
    Selections under one mask are not gathered: the formula applies to their whole arrays.
    """
    reference = next(filter(None, map(selection_of, operands)), None)
    if reference is None:
        return _mapped(name, formula, operands)
    wholes = [whole_under(reference, x) for x in operands]
    if any(x is None for x in wholes):
        return _mapped(name, formula, operands)
    if not trace().is_differentiated:
        result = _mapped(name, formula, wholes)
        return selected(Selection(result, reference.mask, reference.axis))

    # An infinite derivative at a masked-out element must not reach the gradient.
    def guarded(is_chosen: Any, *elements: Any) -> Any:
        value = as_expr(formula(*elements))
        return te.if_then_else(is_chosen, value, te.const(0, value.dtype))

    mask = topi.expand_dims(reference.mask, reference.mask.ndim, reference.trailing)
    result = _mapped(name, guarded, [mask, *wholes])
    return selected(Selection(result, reference.mask, reference.axis))
