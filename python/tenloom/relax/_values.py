"""The values of a running program, and the checks of their types.

A tensor is a `runtime.Tensor`, a shape a `runtime.Shape`, a tuple an Array, and a scalar a number.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tenloom import error, runtime, tirx
from tenloom.relax._sizes import Sizes
from tenloom.relax.type import FuncType, PrimType, ShapeType, TensorType, TupleType, Type
from tenloom.runtime import Array, Shape
from tenloom.runtime._tensor import as_tensor


def from_caller(value: Any, device: runtime.Device) -> Any:
    """Another library's tensor is shared, unless it has to go to a GPU."""
    if isinstance(value, runtime.Tensor | Shape):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__dlpack__"):
        tensor = as_tensor(value.detach() if getattr(value, "requires_grad", False) else value)
        is_hosts = tensor.device.type == "cpu" != device.type
        return tensor.copyto(device) if is_hosts else tensor
    if type(value).__name__ == "Shape":  # That of the real `tvm_ffi`.
        return Shape(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return Array(from_caller(item, device) for item in value)
    return value.value if isinstance(value, tirx.IntImm | tirx.FloatImm) else value


def from_callee(value: Any, ty: Type, device: runtime.Device) -> Any:
    """A shape has crossed a global function as an Array, so the declared type says what it is."""
    if isinstance(ty, ShapeType) and isinstance(value, list | tuple):
        return Shape(value)
    if isinstance(ty, TupleType) and value is None and not ty.fields:
        return Array()
    if (
        isinstance(ty, TupleType)
        and isinstance(value, list | tuple)
        and len(value) == len(ty.fields)
    ):
        return Array(from_callee(*pair, device) for pair in zip(value, ty.fields, strict=True))
    return from_caller(value, device)


def _kind_of(value: Any) -> str:
    kinds = {runtime.Tensor: "a tensor", Shape: "a shape", Array: "a tuple"}
    return kinds.get(type(value), type(value).__name__)


def _is_scalar_of(dtype: runtime.DataType, value: Any) -> bool:
    if dtype._is_float:
        return isinstance(value, numbers.Real) and not isinstance(value, bool)
    return isinstance(value, numbers.Integral)


def _sizes_to_check(value: Any, ty: Any, where: str) -> list[tuple[Any, Any, str]]:
    """Checks all else. Gives each stated size with the actual one, and its place."""

    def require(holds: bool, kind: type[Exception], wanted: str, got: Any) -> None:
        if not holds:
            raise kind(f"{where}: expected {wanted}, got {got}")

    match ty:
        case TupleType():
            is_tuple = isinstance(value, tuple) and not isinstance(value, Shape)
            require(is_tuple, error.TypeError, "a tuple", _kind_of(value))
            count = len(ty.fields)
            require(len(value) == count, error.ValueError, f"a tuple of {count}", len(value))
            return [
                found
                for d, pair in enumerate(zip(value, ty.fields, strict=True))
                for found in _sizes_to_check(*pair, f"{where}[{d}]")
            ]
        case PrimType():
            require(_is_scalar_of(ty.dtype, value), error.TypeError, ty.dtype, _kind_of(value))
            return [] if ty.value is None else [(ty.value, value, where)]
        case FuncType():
            require(callable(value), error.TypeError, "a function", _kind_of(value))
        case TensorType() | ShapeType():
            kind, wanted = (
                (Shape, "a shape") if isinstance(ty, ShapeType) else (runtime.Tensor, "a tensor")
            )
            require(isinstance(value, kind), error.TypeError, wanted, _kind_of(value))
            shape = value if kind is Shape else value.shape
            require(ty.ndim in (-1, len(shape)), error.ValueError, f"ndim {ty.ndim}", len(shape))
            if isinstance(ty, TensorType) and ty.dtype is not None:
                require(ty.dtype == value.dtype, error.ValueError, f"dtype {ty.dtype}", value.dtype)
            return [
                (stated, actual, where)
                for stated, actual in zip(ty.extents or (), shape, strict=False)
                if not (isinstance(stated, tirx.IntImm) and stated.value == actual)
            ]
    return []


def fixed_form(ty: Type) -> tuple[tuple[int, ...], str] | None:
    """The shape and the dtype of a tensor's type, if it leaves nothing open."""
    if not isinstance(ty, TensorType) or ty.extents is None or ty.dtype is None:
        return None
    shape = tuple(n.value for n in ty.extents if isinstance(n, tirx.IntImm))
    return (shape, str(ty.dtype)) if len(shape) == ty.ndim else None


def has_form(value: Any, form: tuple[tuple[int, ...], str] | None) -> bool:
    return isinstance(value, runtime.Tensor) and (value.shape, str(value.dtype)) == form


def check(values: Iterable[tuple[Any, Type, str]], sizes: Sizes) -> None:
    """Each is a value, its type and its place. Binds the sizes that first appear, and then checks
    the others, which may use those."""
    found = [size for entry in values for size in _sizes_to_check(*entry)]
    for stated, actual, where in [size for size in found if not sizes.bind(*size[:2])]:
        if (wanted := sizes.evaluated(stated)) != actual:
            formula = "" if isinstance(stated, tirx.IntImm) else f"{stated} = "
            raise error.ValueError(f"{where}: expected the size {formula}{wanted}, got {actual}")


def rendered(value: Any) -> str:
    """As `R.print` writes it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(rendered, value))}{',' * (len(value) == 1)})"
    return str(value)
