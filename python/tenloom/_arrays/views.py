"""Makes views of an array, and turns writes through them into new versions of their root."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tenloom import _core, error, te, topi
from tenloom._arrays.broadcasting import reader, snapshot
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.memory import IndexMap, Inverse, View, key_of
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

# A small write: the view that it goes to, and a snapshot of the value.
Piece = tuple[View, te.Tensor]
_MAX_PIECES = 32


def view(
    x: te.Tensor,
    name: str,
    shape: Sequence[Extent],
    index_map: IndexMap,
    inverse: Inverse | None = None,
    is_writable: bool = True,
    is_reshape: bool = False,
    is_permuted: bool = False,
) -> te.Tensor:
    """A view of `x`. `index_map` takes a point of the view to subscripts of `x`, and `inverse`
    takes those back."""
    memory = trace().memory
    parent = memory.view_of(x)

    def from_root(point: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        assert parent.inverse
        assert inverse
        outer, in_parent = parent.inverse(point)
        inner, in_view = inverse(in_parent)
        return outer + inner, in_view

    composed = View(
        parent.root,
        get_const_tuple(shape),
        lambda i: parent.index_map(index_map(i)),
        from_root if parent.inverse and inverse else None,
        parent.is_writable and is_writable,
        (*parent.reshaped, parent) if is_reshape else parent.reshaped,
        parent.is_permuted or is_permuted,
    )
    return memory.add_view(composed, name)


class Stride(NamedTuple):
    """The subscript `first + step * i[axis]` at the view's point `i`. With no axis it is
    `first`."""

    axis: int | None
    first: Any = 0
    step: int = 1


def strided(x: te.Tensor, name: str, shape: Sequence[Extent], strides: Sequence[Stride]) -> Any:
    """A view with one `Stride` for each axis of `x`. An axis of the view that no stride names must
    have the extent 1."""
    extents = shape_of(x)

    def index_map(i: Sequence[Any]) -> list[Any]:
        return [first if d is None else first + step * i[d] for d, first, step in strides]

    def inverse(point: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        conditions, in_view = [], [0] * len(shape)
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
                in_view[d] = distance // abs(step)
        return conditions, in_view

    order = [d for d, *_ in strides if d is not None and not is_one(shape[d])]
    return view(x, name, shape, index_map, inverse, is_permuted=order != sorted(order))


def permuted(x: te.Tensor, order: Sequence[int]) -> Any:
    shape = shape_of(x)
    strides = [Stride(order.index(d)) for d in range(len(shape))]
    return strided(x, "transpose", [shape[d] for d in order], strides)


def reshaped(x: te.Tensor, shape: Sequence[Extent]) -> Any:
    """A view of `x` in another shape, which must have as many elements."""
    extents = shape_of(x)
    old, new = ([d for d, n in enumerate(s) if not is_one(n)] for s in (extents, shape))
    # A reshape that only adds or drops axes of extent 1 is a view in any layout.
    if len(old) == len(new) and all(
        equal_const_int(extents[d] - shape[e], 0) for d, e in zip(old, new, strict=True)
    ):
        moved = dict(zip(old, new, strict=True))
        return strided(x, "reshape", shape, [Stride(moved.get(d)) for d in range(len(extents))])
    return view(
        x,
        "reshape",
        shape,
        lambda i: unravel_index(ravel_index(i, shape), extents),
        lambda point: ([], unravel_index(ravel_index(point, extents), shape)),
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
    """Does what `te.update` does, but to the array `x` itself."""
    target = _target(x)

    def in_root(*i: Any) -> tuple[Any, Any]:
        subscripts, value = write(i)
        return target.index_map(subscripts), value

    trace().memory.write(target, te.update(target.root, points, in_root, combine, "assign"))


def are_same_view(first: te.Tensor, second: te.Tensor) -> bool:
    """Whether both are views of the same elements, as in the assignment that ends `x[1:] += 1`."""
    target, other = map(trace().memory.view_of, (first, second))
    if key_of(other.root) != key_of(target.root) or len(other.shape) != len(target.shape):
        return False
    point = [te.var() for _ in target.shape]
    a, b = ([*v.shape, *v.index_map(point)] for v in (target, other))
    return all(_core.same(as_expr(m), as_expr(n)) for m, n in zip(a, b, strict=True))


def _with_pieces(root: te.Tensor, pieces: Sequence[Piece], rest: Callable[..., Any]) -> te.Tensor:
    """One formula for all of the root: the last piece that covers a point, or else `rest`."""

    def element(*point: Any) -> Any:
        value = rest(*point)
        for target, source in pieces:
            assert target.inverse
            conditions, in_view = target.inverse(point)
            new = reader(source, target.shape)(in_view)
            value = te.if_then_else(te.all(*conditions), new, value) if conditions else new
        return value

    return te.compute(root.shape, element, "assign")  # type: ignore[no-any-return]


def _overwrite(x: te.Tensor, value: te.Tensor) -> None:
    memory, target = trace().memory, _target(x)
    if are_same_view(x, value):
        return
    root, size = target.root, prod(shape_of(target.root))
    # A write to over a quarter of the root becomes a formula for all of it, which fuses with its
    # neighbours. A smaller one is cheaper as an update in place.
    if target.inverse and trace().decide(4 * prod(target.shape) > size):
        return memory.write(target, _with_pieces(root, [(target, value)], root))
    read, before = reader(value, target.shape), memory.current(root)
    base, pieces = memory.pieces.get(key_of(before), (None, []))
    if not target.inverse or len(pieces) >= _MAX_PIECES:
        return scatter(x, target.shape, lambda i: (i, read(i)))
    base = base if pieces else topi.identity(root)
    pieces = [*pieces, (target, array(snapshot(value)))]
    scatter(x, target.shape, lambda i: (i, read(i)))
    # Small writes that add up to the whole root, as those to the rows of `np.empty` do, are
    # replaced by one formula.
    if trace().decide(sum(prod(piece.shape) for piece, _ in pieces) >= size):
        memory.write(target, _with_pieces(root, pieces, base))
    else:
        memory.pieces[key_of(memory.current(root))] = base, pieces


def converted_for(x: Any, value: Any) -> tuple[Any, ...]:
    """The value in the dtype of `x`, as one real array for each part of `x`."""
    parts = parts_of(as_dtype(value, x.dtype))
    # The first write must not change what the second one reads.
    return tuple(array(snapshot(part)) for part in parts) if len(parts) > 1 else parts


def overwrite(x: Any, value: Any) -> None:
    """`x[...] = value`."""
    if isinstance(x, Complex) and isinstance(value, Complex):
        pairs = zip(parts_of(x), parts_of(value), strict=True)
        if all(isinstance(b, te.Tensor) and are_same_view(a, b) for a, b in pairs):
            return
    for part, source in zip(parts_of(x), converted_for(x, value), strict=True):
        _overwrite(part, source)


def _casting_rank(x: Any) -> int:
    """The rank of an array's kind in NumPy's "same_kind" casting: bool, unsigned, signed, float,
    complex. An array cannot take a result of a higher rank in place."""
    if isinstance(x, Complex):
        return 6
    rank = 2 * _core.kind_of(x.dtype)
    # PyTorch does not tell unsigned integers from signed ones.
    return rank - 1 if x.dtype.startswith("uint") and not is_pytorch() else rank


def store(x: Any, result: Any) -> Any:
    """Writes the result to `x`, with the checks that `out=x` has."""
    result = operand(result)
    if not isinstance(parts_of(x)[0], te.Tensor):
        raise error.TypeError("expected an array to write into, got a scalar")
    if _casting_rank(result) > _casting_rank(x):
        raise error.TypeError(f"an array of {x.dtype} cannot take {result.dtype} in place")
    if getattr(result, "ndim", 0) > x.ndim:
        raise error.ValueError(f"an array of the shape {x.shape} cannot take one of {result.shape}")
    overwrite(x, result)
    return x


def updated(x: Any, result: Any) -> Any:
    """The value of the variable after `x += ...`: `x` itself if it changes in place, and otherwise
    the result."""
    rules, first = trace(), parts_of(x)[0]
    if result is NotImplemented or not rules.promotion.updates_in_place:
        return result
    if not isinstance(first, te.Tensor) or (rules.is_weak(first) and result.dtype != x.dtype):
        return result
    return store(x, result) if is_array(first) else result
