"""Operations on types: finding and substituting their sizes, joining them, and typing a call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tenloom import error, tirx
from tenloom.relax._node import all_same
from tenloom.relax._sizes import Sizes, are_all_equal, are_equal, simplified, variables_in
from tenloom.relax.type import AnyType, FuncType, PrimType, ShapeType, TensorType, TupleType, Type
from tenloom.tirx import PrimExpr
from tenloom.tirx.expr import variable_in


def leaves(ty: Type) -> Iterator[Type]:
    """The types inside nested tuple types, in order."""
    if isinstance(ty, TupleType):
        for field in ty.fields:
            yield from leaves(field)
    else:
        yield ty


def own_sizes(ty: Type) -> Sequence[PrimExpr] | None:
    """The extents of a tensor or a shape, or the value of a scalar. None if they are unknown."""
    if isinstance(ty, PrimType):
        return None if ty.value is None else [ty.value]
    return ty.extents if isinstance(ty, TensorType | ShapeType) else None


def sizes_in(types: Iterable[Type]) -> list[PrimExpr]:
    return [n for ty in types for leaf in leaves(ty) for n in own_sizes(leaf) or ()]


def used_by(types: Iterable[Type]) -> list[tirx.Var]:
    return variables_in(sizes_in(types))


def definable_by(types: Iterable[Type]) -> list[tirx.Var]:
    """The variables that are a whole size of one of the types, and so can be bound from a value."""
    return variables_in(n for n in sizes_in(types) if variable_in(n) is not None)


def is_complete(ty: Type) -> bool:
    """Whether the type states all shapes and dtypes, so that code can be compiled from it alone."""
    return all(
        isinstance(leaf, PrimType)
        or (own_sizes(leaf) is not None and getattr(leaf, "dtype", "") is not None)
        for leaf in leaves(ty)
    )


def with_sizes(ty: Type, change: Callable[[PrimExpr], PrimExpr | None]) -> Type:
    """Applies `change` to each size of a type. A size that becomes None makes its shape unknown.

    A type in which nothing changes is returned as the same object.
    """
    if isinstance(ty, TupleType):
        fields = [with_sizes(field, change) for field in ty.fields]
        return ty if all(map(Type.same_as, fields, ty.fields)) else TupleType(fields)
    if isinstance(ty, FuncType):
        bound = Sizes.of(definable_by(ty.params or ()))

        def change_if_free(size: PrimExpr) -> PrimExpr | None:
            return size if any(var in bound for var in variables_in([size])) else change(size)

        ret = with_sizes(ty.ret, change_if_free)
        return ty if ret is ty.ret else FuncType(ty.params, ret, ty.purity)
    old = own_sizes(ty) or ()
    changed = list(map(change, old))
    if all_same(old, changed):
        return ty
    new = None if any(n is None for n in changed) else changed
    if isinstance(ty, TensorType):
        return TensorType(new, ty.dtype, ty.vdevice, ty.ndim)
    if isinstance(ty, PrimType):
        return PrimType(ty.dtype, new and new[0])
    return ShapeType(new, len(old))


def substituted(ty: Type, sizes: Sizes) -> Type:
    def change(size: PrimExpr) -> PrimExpr:
        new = sizes.substituted(size)
        return size if new is size else simplified(new)

    return with_sizes(ty, change) if sizes else ty


def without(ty: Type, variables: Iterable[tirx.Var]) -> Type:
    """The type outside the scope of `variables`: each shape that uses one becomes unknown."""
    gone = Sizes.of(variables)
    if not gone:
        return ty
    return with_sizes(ty, lambda n: None if any(v in gone for v in variables_in([n])) else n)


def common_type(a: Type, b: Type) -> Type:
    """The least common supertype: the narrowest type that holds the values of both."""
    if a.is_base_of(b) or b.is_base_of(a):
        return a if a.is_base_of(b) else b
    if isinstance(a, TensorType | ShapeType) and isinstance(b, type(a)):
        is_known = a.extents is not None and b.extents is not None
        extents = a.extents if is_known and are_all_equal(a.extents, b.extents) else None  # type: ignore[arg-type]
        ndim = a.ndim if a.ndim == b.ndim else -1
        if isinstance(a, TensorType) and isinstance(b, TensorType):
            return TensorType(extents, a.dtype if a.dtype == b.dtype else None, ndim=ndim)
        return ShapeType(extents, ndim)
    if isinstance(a, PrimType) and isinstance(b, PrimType) and a.dtype == b.dtype:
        return PrimType(a.dtype)
    if isinstance(a, TupleType) and isinstance(b, TupleType) and len(a.fields) == len(b.fields):
        return TupleType(map(common_type, a.fields, b.fields))
    if isinstance(a, FuncType) and isinstance(b, FuncType):
        return FuncType.opaque_func(purity=a.purity and b.purity)
    return AnyType()


def are_disjoint(a: Any, b: Any) -> bool:
    """Whether it is certain that no value has both types."""
    if isinstance(a, AnyType) or isinstance(b, AnyType):
        return False
    if type(a) is not type(b):
        return True
    if isinstance(a, TupleType):
        return len(a.fields) != len(b.fields) or any(map(are_disjoint, a.fields, b.fields))
    dtypes = {getattr(ty, "dtype", None) for ty in (a, b)} - {None}
    ranks = {getattr(ty, "ndim", -1) for ty in (a, b)} - {-1}
    pairs = zip(own_sizes(a) or (), own_sizes(b) or (), strict=False)
    return len(dtypes) > 1 or len(ranks) > 1 or any(are_equal(*pair) is False for pair in pairs)


def matched(params: Sequence[Type], args: Sequence[Type]) -> Sizes:
    """The values that the types of arguments give to the sizes of parameters."""
    sizes = Sizes()

    def match(param: Type, arg: Type) -> None:
        if isinstance(param, TupleType) and isinstance(arg, TupleType):
            for pair in zip(param.fields, arg.fields, strict=False):
                match(*pair)
        for pattern, value in zip(own_sizes(param) or (), own_sizes(arg) or (), strict=False):
            sizes.bind(pattern, value)

    match(TupleType(params), TupleType(args))
    return sizes


def result_of_call(callee: FuncType, args: Sequence[Type], name: str) -> Type:
    if callee.params is None:
        return callee.ret
    if len(args) != len(callee.params):
        raise error.TypeError(f"{name} takes {len(callee.params)} arguments, got {len(args)}")
    sizes = matched(callee.params, args)
    unknown = [var for var in definable_by(callee.params) if var not in sizes]
    for position, (param, arg) in enumerate(zip(callee.params, args, strict=True)):
        if are_disjoint(substituted(without(param, unknown), sizes), arg):
            raise error.ValueError(f"{name} takes {param!r} as argument {position}, got {arg!r}")
    return substituted(without(callee.ret, unknown), sizes)
