"""The names of `R` that make types. All but `Prim` may also be used without a call."""

from __future__ import annotations

from collections.abc import Callable as Function
from typing import Any as Anything
from typing import TypeVar

from tenloom import error
from tenloom.relax.type import AnyType, FuncType, PrimType, ShapeType, TensorType, TupleType

_Maker = TypeVar("_Maker", bound=Function[..., Anything])


def _maker(function: _Maker) -> _Maker:
    """Lets the bare name stand for the type that it makes with no arguments. See `as_type`."""
    function._makes_a_type = True  # type: ignore[attr-defined]
    return function


@_maker
def Tensor(
    shape: Anything = None, dtype: Anything = None, vdevice: Anything = None, ndim: int = -1
) -> TensorType:
    """Each size is an int, an expression, or text such as "n * 2". A lone string is the dtype."""
    if isinstance(shape, str) and dtype is None:
        shape, dtype = None, shape
    return TensorType(shape, dtype, vdevice, ndim)


@_maker
def Shape(values: Anything = None, ndim: int = -1) -> ShapeType:
    return ShapeType(values, ndim)


@_maker
def Tuple(*fields: Anything) -> TupleType:
    return TupleType(
        fields[0] if len(fields) == 1 and isinstance(fields[0], list | tuple) else fields
    )


def Prim(dtype: Anything = None, value: Anything = None) -> PrimType:
    return PrimType(dtype, value)


@_maker
def Callable(params: Anything = None, ret: Anything = None, purity: bool | None = None) -> FuncType:
    if params is None:
        return FuncType.opaque_func(ret=ret, purity=bool(purity))
    if ret is None:
        raise error.TypeError("R.Callable: parameters need the type of a result too")
    listed = params if isinstance(params, list | tuple) else [params]
    return FuncType(listed, ret, purity is not False)


@_maker
def Any() -> AnyType:
    return AnyType()
