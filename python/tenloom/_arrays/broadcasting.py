"""Elementwise formulas, on whole arrays and on what a mask selects.

`x[mask]` has a shape that comes from data, and is dear to gather. So it is also kept as the mask
and all of `x`. Elementwise formulas, reductions and assignments under the same mask use that form.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, te, topi
from tenloom._arrays.memory import key_of
from tenloom._arrays.operands import is_one, trace
from tenloom.tirx._operands import as_expr, as_exprs
from tenloom.topi._selection import positions_of
from tenloom.topi._shapes import Extent, of_shape, prod, shape_of, unravel_index


def _common(shapes: Sequence[Sequence[Extent]], a: Extent, b: Extent) -> Extent:
    if trace().settled(a == b) is False:
        listing = " ".join(str(tuple(shape)) for shape in shapes)
        raise error.ValueError(f"operands could not be broadcast together with shapes {listing}")
    return b if not isinstance(a, int) and (isinstance(b, int) or _core.depends_on_data(a)) else a


def common_shape(shapes: Sequence[Sequence[Extent]]) -> list[Extent]:
    """A size from data yields to any other, and `reader` checks it at the call."""
    result = []
    for back in range(max(map(len, shapes), default=0), 0, -1):
        extents = [s[-back] for s in shapes if len(s) >= back and not is_one(s[-back])]
        result.append(functools.reduce(functools.partial(_common, shapes), extents or [1]))
    return result


def reader(x: Any, shape: Sequence[Extent]) -> Callable[[Sequence[Any]], Any]:
    """Gives the element of an operand at a point of the shape that it is broadcast to."""
    if not isinstance(x, te.Tensor):
        return lambda _: x
    own = shape_of(x)
    # NumPy lets a value have more axes than its destination, if they are of 1.
    wanted = [1] * (len(own) - len(shape)) + list(shape[max(len(shape) - len(own), 0) :])
    wanted = [1 if is_one(n) else m for n, m in zip(own, wanted, strict=True)]
    if not all(isinstance(n, int) and isinstance(m, int) and n == m for n, m in zip(own, wanted)):  # noqa: B905
        x = of_shape("broadcasting", "an array", x, wanted)
    return lambda i: x(*(0 if is_one(n) else i[d - len(own)] for d, n in enumerate(own)))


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
    """The elements of `whole` where `mask` holds, whose axes start at `axis`."""

    whole: te.Tensor
    mask: te.Tensor
    axis: int

    @property
    def trailing(self) -> int:
        return self.whole.ndim - self.axis - self.mask.ndim

    def holds(self, point: Sequence[Any]) -> Any:
        return self.mask(*point[self.axis : self.axis + self.mask.ndim])

    def is_like(self, other: Selection) -> bool:
        is_aligned = (self.axis, self.trailing) == (other.axis, other.trailing)
        return is_aligned and key_of(self.mask) == key_of(other.mask)


def _are_same(a: te.Tensor, b: te.Tensor) -> bool:
    """Whether one formula was stated twice, as in `x[x < 0] = -x[x < 0]`."""
    first, second = a.op, b.op
    if not (isinstance(first, te.ComputeOp) and isinstance(second, te.ComputeOp)):
        return False
    if a.ndim != b.ndim or not all(map(_core.are_equal, a.shape, b.shape)):
        return False
    axes = [(j.var, i.var) for i, j in zip(first.axis, second.axis, strict=True)]
    return _core.same(first.body[a.value_index], _core.substitute(second.body[b.value_index], axes))


def positions(mask: te.Tensor) -> te.Tensor:
    """Where it holds, counted in row-major order."""
    memory = trace().memory
    if (key := key_of(memory.current(mask))) not in memory.positions:
        memory.positions[key] = positions_of(topi.reshape(mask, [prod(shape_of(mask))]))
    return memory.positions[key]


def snapshot(x: te.Tensor) -> te.Tensor:
    """A stage that later writes to `x` do not reach."""
    return mapped("identity", lambda value: value, x)  # type: ignore[no-any-return]


def frozen_mask(mask: te.Tensor) -> te.Tensor:
    """A snapshot, which is the same one for masks that are known to be equal."""
    memory = trace().memory
    version = memory.current(mask)
    if key_of(version) not in memory.masks:
        latest = list(memory.masks.items())[-4:]
        twins = [copy for key, copy in latest if _are_same(memory.tensor_of(key), version)]
        memory.add([version])
        memory.masks[key_of(version)] = twins[0] if twins else topi.identity(mask)
    return memory.masks[key_of(version)]


def selected(selection: Selection) -> te.Tensor:
    """No user may hold the parts of the selection."""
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


def whole_under(model: Selection, x: Any) -> Any:
    """An operand beside that selection, in the form that stands beside its `whole`. Or None."""
    if (selection := selection_of(x)) is not None:
        return selection.whole if selection.is_like(model) else None
    return x if not isinstance(x, te.Tensor) or x.ndim <= model.trailing else None


def mapped(name: str, formula: Callable[..., Any], *operands: Any) -> Any:
    """Where the library has scalars, an expression if no operand has an axis."""
    model = next(filter(None, map(selection_of, operands)), None)
    wholes = [whole_under(model, x) for x in operands] if model else [None]
    if model is None or any(x is None for x in wholes):
        return _mapped(name, formula, operands)
    if not trace().is_differentiated:
        return selected(Selection(_mapped(name, formula, wholes), model.mask, model.axis))

    # An infinite slope at an element that is left out must not reach the gradient.
    def guarded(is_chosen: Any, *elements: Any) -> Any:
        value = as_expr(formula(*elements))
        return te.if_then_else(is_chosen, value, te.const(0, value.dtype))

    mask = topi.expand_dims(model.mask, model.mask.ndim, model.trailing)
    return selected(Selection(_mapped(name, guarded, [mask, *wholes]), model.mask, model.axis))
