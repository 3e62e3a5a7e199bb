"""Making views of an array, and writing through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tenloom import _core, error, te, topi
from tenloom._arrays.broadcasting import reader, snapshot
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.memory import Inverse, Place, View, key_of
from tenloom._arrays.operands import (
    array,
    as_dtype,
    is_array,
    is_one,
    is_pytorch,
    operand,
    parts_of,
    trace,
)
from tenloom.tirx._operands import as_expr
from tenloom.tirx._truth import is_in_formula
from tenloom.topi._shapes import (
    Extent,
    equal_const_int,
    get_const_tuple,
    prod,
    ravel_index,
    shape_of,
    unravel_index,
)

Piece = tuple[View, te.Tensor]
_MOST_PIECES = 32


def view(
    x: te.Tensor,
    name: str,
    shape: Sequence[Extent],
    place: Place,
    inverse: Inverse | None = None,
    is_writable: bool = True,
    is_reshape: bool = False,
    is_permuted: bool = False,
) -> te.Tensor:
    """`place` gives the subscripts of `x`, and `inverse` takes them."""
    memory = trace().memory
    parent = memory.view_of(x)

    def from_root(point: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        assert parent.inverse
        assert inverse
        outer, between = parent.inverse(point)
        inner, own = inverse(between)
        return outer + inner, own

    composed = View(
        parent.root,
        get_const_tuple(shape),
        lambda i: parent.place(place(i)),
        from_root if parent.inverse and inverse else None,
        parent.is_writable and is_writable,
        (*parent.reshaped, parent) if is_reshape else parent.reshaped,
        parent.is_permuted or is_permuted,
    )
    return memory.add_view(composed, name)


class Stride(NamedTuple):
    """The subscript `first + step * i[axis]`. With no axis it is `first`."""

    axis: int | None
    first: Any = 0
    step: int = 1


def strided(x: te.Tensor, name: str, shape: Sequence[Extent], strides: Sequence[Stride]) -> Any:
    """There is a stride for each axis of `x`. An axis that none names has the extent 1."""
    extents = shape_of(x)

    def place(i: Sequence[Any]) -> list[Any]:
        return [first if d is None else first + step * i[d] for d, first, step in strides]

    def inverse(point: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        conditions, own = [], [0] * len(shape)
        for p, extent, (d, first, step) in zip(point, extents, strides, strict=True):
            count = 1 if d is None else shape[d]
            distance = p - first if step > 0 else first - p
            if d is None and not is_one(extent):
                conditions.append(p == first)
            elif not equal_const_int(count - extent, 0):
                conditions += [distance >= 0, distance < count * abs(step)]
            if abs(step) > 1:
                conditions.append(distance % abs(step) == 0)
            if d is not None:
                own[d] = distance // abs(step)
        return conditions, own

    order = [d for d, *_ in strides if d is not None and not is_one(shape[d])]
    return view(x, name, shape, place, inverse, is_permuted=order != sorted(order))


def permuted(x: te.Tensor, order: Sequence[int]) -> Any:
    shape = shape_of(x)
    strides = [Stride(order.index(d)) for d in range(len(shape))]
    return strided(x, "transpose", [shape[d] for d in order], strides)


def reshaped(x: te.Tensor, shape: Sequence[Extent]) -> Any:
    """The shape must have as many elements."""
    own = shape_of(x)
    old, new = ([d for d, n in enumerate(s) if not is_one(n)] for s in (own, shape))
    if len(old) == len(new) and all(
        equal_const_int(own[d] - shape[e], 0) for d, e in zip(old, new, strict=True)
    ):
        moved = dict(zip(old, new, strict=True))
        return strided(x, "reshape", shape, [Stride(moved.get(d)) for d in range(len(own))])
    return view(
        x,
        "reshape",
        shape,
        lambda i: unravel_index(ravel_index(i, shape), own),
        lambda point: ([], unravel_index(ravel_index(point, own), shape)),
        is_reshape=True,
    )


def flat(x: te.Tensor) -> Any:
    return reshaped(x, get_const_tuple([prod(shape_of(x))]))


def _target(x: te.Tensor) -> View:
    if not trace().promotion.updates_in_place:
        raise error.TypeError("JAX's arrays cannot be changed: return what te.update gives")
    if is_in_formula():
        raise error.ValueError(f"a formula cannot change {x.name!r}: use te.update")
    return trace().memory.view_of(x)


def scatter(
    x: te.Tensor,
    points: Sequence[Extent],
    write: Callable[[Sequence[Any]], tuple[Sequence[Any], Any]],
    combine: str | None = None,
) -> None:
    """As `te.update`, in place."""
    target = _target(x)

    def in_root(*i: Any) -> tuple[Any, Any]:
        subscripts, value = write(i)
        return target.place(subscripts), value

    trace().memory.write(target, te.update(target.root, points, in_root, combine, "assign"))


def are_one(first: te.Tensor, second: te.Tensor) -> bool:
    """Whether they are views of the same elements, as in the last step of `x[1:] += 1`."""
    target, other = map(trace().memory.view_of, (first, second))
    if key_of(other.root) != key_of(target.root) or len(other.shape) != len(target.shape):
        return False
    point = [te.var() for _ in target.shape]
    a, b = ([*v.shape, *v.place(point)] for v in (target, other))
    return all(_core.same(as_expr(m), as_expr(n)) for m, n in zip(a, b, strict=True))


def _with_pieces(root: te.Tensor, pieces: Sequence[Piece], rest: Callable[..., Any]) -> te.Tensor:
    """Later pieces cover earlier ones."""

    def element(*point: Any) -> Any:
        value = rest(*point)
        for target, source in pieces:
            assert target.inverse
            conditions, own = target.inverse(point)
            new = reader(source, target.shape)(own)
            value = te.if_then_else(te.all(*conditions), new, value) if conditions else new
        return value

    return te.compute(root.shape, element, "assign")  # type: ignore[no-any-return]


def _overwrite(x: te.Tensor, value: te.Tensor) -> None:
    memory, target = trace().memory, _target(x)
    if are_one(x, value):
        return
    root, size = target.root, prod(shape_of(target.root))
    # A formula for all of the root fuses with its neighbours. A small part is better written alone.
    if target.inverse and trace().settled(4 * prod(target.shape) > size):
        return memory.write(target, _with_pieces(root, [(target, value)], root))
    read, before = reader(value, target.shape), memory.current(root)
    base, pieces = memory.pieces.get(key_of(before), (None, []))
    if not target.inverse or len(pieces) >= _MOST_PIECES:
        return scatter(x, target.shape, lambda i: (i, read(i)))
    base = base if pieces else topi.identity(root)
    pieces = [*pieces, (target, array(snapshot(value)))]
    scatter(x, target.shape, lambda i: (i, read(i)))
    # Small parts that come to all of it, as the rows of `np.empty` do, are one formula after all.
    if trace().settled(sum(prod(piece.shape) for piece, _ in pieces) >= size):
        memory.write(target, _with_pieces(root, pieces, base))
    else:
        memory.pieces[key_of(memory.current(root))] = base, pieces


def converted_for(x: Any, value: Any) -> tuple[Any, ...]:
    """For each part of `x`, an array of its dtype."""
    parts = parts_of(as_dtype(value, x.dtype))
    # The first write must not change what the second one reads.
    return tuple(array(snapshot(part)) for part in parts) if len(parts) > 1 else parts


def overwrite(x: Any, value: Any) -> None:
    """`x[...] = value`."""
    if isinstance(x, Complex) and isinstance(value, Complex):
        pairs = zip(parts_of(x), parts_of(value), strict=True)
        if all(isinstance(b, te.Tensor) and are_one(a, b) for a, b in pairs):
            return
    for part, source in zip(parts_of(x), converted_for(x, value), strict=True):
        _overwrite(part, source)


def _kind(x: Any) -> int:
    """Those of a lower kind cannot take a higher one in place."""
    if isinstance(x, Complex):
        return 6
    return 2 * _core.kind_of(x.dtype) - (x.dtype.startswith("uint") and not is_pytorch())


def store(x: Any, result: Any) -> Any:
    """What `out=x` does."""
    result = operand(result)
    if not isinstance(parts_of(x)[0], te.Tensor):
        raise error.TypeError("expected an array to write into, got a scalar")
    if _kind(result) > _kind(x):
        raise error.TypeError(f"an array of {x.dtype} cannot take {result.dtype} in place")
    if getattr(result, "ndim", 0) > x.ndim:
        raise error.ValueError(f"an array of the shape {x.shape} cannot take one of {result.shape}")
    overwrite(x, result)
    return x


def updated(x: Any, result: Any) -> Any:
    """What `x += ...` leaves in the variable."""
    rules, first = trace(), parts_of(x)[0]
    if result is NotImplemented or not rules.promotion.updates_in_place:
        return result
    if not isinstance(first, te.Tensor) or (rules.is_weak(first) and result.dtype != x.dtype):
        return result
    return store(x, result) if is_array(first) else result
