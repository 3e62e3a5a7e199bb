"""What `tensor[subscripts] = value` means."""

from __future__ import annotations

from typing import Any

from tenloom import error, te
from tenloom.tirx._operands import as_expr
from tenloom.topi._indexing import from_either_end
from tenloom.topi._shapes import equal_const_int, get_const_int, get_const_tuple, shape_of
from tenloom.topi.broadcast import broadcast_to
from tenloom.topi.math import cast
from tenloom.topi.transform import slice_bounds


def _one_for_each_axis(subscripts: Any, rank: int) -> list[Any]:
    given = list(subscripts) if isinstance(subscripts, tuple) else [subscripts]
    gaps = [d for d, subscript in enumerate(given) if subscript is ...]
    if len(gaps) > 1 or len(given) - len(gaps) > rank:
        raise error.IndexError(f"the subscripts {subscripts} do not fit {rank} axes")
    gap = gaps[0] if gaps else len(given)
    return [*given[:gap], *[slice(None)] * (rank - len(given) + len(gaps)), *given[gap + 1 :]]


def _position(subscript: Any, extent: Any) -> Any:
    if subscript is None or isinstance(subscript, list) or getattr(subscript, "ndim", 0) > 0:
        raise error.NotImplementedError(
            "a jitted function assigns at integers and slices: use topi.scatter_nd or topi.where"
        )
    index = as_expr(subscript)
    if not index.dtype._is_integer:
        raise error.TypeError(f"expected an integer subscript, got {index.dtype}")
    return from_either_end(index, extent)


def assigned(tensor: te.Tensor, subscripts: Any, value: Any) -> te.Tensor:
    shape = shape_of(tensor)
    firsts, steps, counts = [], [], []
    for subscript, extent in zip(_one_for_each_axis(subscripts, len(shape)), shape, strict=True):
        if not isinstance(subscript, slice):
            firsts.append(_position(subscript, extent))
            steps.append(0)
            continue
        if (step := 1 if subscript.step is None else get_const_int(subscript.step)) == 0:
            raise error.ValueError("a slice's step cannot be zero")
        first, count = slice_bounds(extent, subscript.start, subscript.stop, step)
        firsts.append(first)
        steps.append(step)
        counts.append(count)
    # A stage of its own, so that it is read before anything is written.
    source = value if isinstance(value, te.Tensor) else te.compute((), lambda: value, "value")
    part = cast(broadcast_to(source, get_const_tuple(counts)), tensor.dtype)
    if all(step == 1 for step in steps) and all(
        equal_const_int(a - b, 0) for a, b in zip(counts, shape, strict=True)
    ):
        return part  # type: ignore[no-any-return]

    def write(*i: Any) -> tuple[Any, Any]:
        along = iter(i)
        return [
            first + next(along) * step if step else first
            for first, step in zip(firsts, steps, strict=True)
        ], part(*i)

    return te.update(tensor, counts, write, name="assign")
