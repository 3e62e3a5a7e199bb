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


def is_tuple(value: Any) -> bool:
    """Whether a value is a tuple of Relax. A Shape is a Python tuple too, but does not count."""
    return isinstance(value, tuple) and not isinstance(value, Shape)


def from_caller(value: Any, device: runtime.Device) -> Any:
    """Converts a Python argument to a value of the program.

    Another library's tensor is shared, unless it is on the CPU and must be copied to a GPU.
    """
    if isinstance(value, runtime.Tensor | Shape):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__dlpack__"):
        tensor = as_tensor(value.detach() if getattr(value, "requires_grad", False) else value)
        needs_upload = tensor.device.type == "cpu" and device.type != "cpu"
        return tensor.copyto(device) if needs_upload else tensor
    if type(value).__name__ == "Shape":  # Apache TVM's `tvm_ffi.Shape`.
        return Shape(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return Array(from_caller(item, device) for item in value)
    return value.value if isinstance(value, tirx.IntImm | tirx.FloatImm) else value


def from_callee(value: Any, ty: Type, device: runtime.Device) -> Any:
    """Converts the result of a global function to a value of the type `ty`.

    A global function returns a shape as an Array, so only the declared type tells it from a tuple.
    """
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
    """Checks a value's kind, rank and dtype. Gives its sizes as (stated, actual, `where`)."""

    def require(holds: bool, kind: type[Exception], wanted: str, got: Any) -> None:
        if not holds:
            raise kind(f"{where}: expected {wanted}, got {got}")

    match ty:
        case TupleType():
            require(is_tuple(value), error.TypeError, "a tuple", _kind_of(value))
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


def static_spec(ty: Type) -> tuple[tuple[int, ...], str] | None:
    """The (shape, dtype) of a tensor type in which both are constants, or else None."""
    if not isinstance(ty, TensorType) or ty.extents is None or ty.dtype is None:
        return None
    shape = tuple(n.value for n in ty.extents if isinstance(n, tirx.IntImm))
    return (shape, str(ty.dtype)) if len(shape) == ty.ndim else None


def matches_spec(value: Any, spec: tuple[tuple[int, ...], str] | None) -> bool:
    return isinstance(value, runtime.Tensor) and (value.shape, str(value.dtype)) == spec


def check(values: Iterable[tuple[Any, Type, str]], sizes: Sizes) -> None:
    """Checks each (value, type, label for errors), and binds the sizes that first appear there.

    All sizes are bound before any is compared, since `n * 2` may come before the `n` that binds it.
    """
    found = [size for entry in values for size in _sizes_to_check(*entry)]
    to_compare = []
    for stated, actual, where in found:
        if not sizes.bind(stated, actual):
            to_compare.append((stated, actual, where))
    for stated, actual, where in to_compare:
        if (wanted := sizes.evaluated(stated)) != actual:
            formula = "" if isinstance(stated, tirx.IntImm) else f"{stated} = "
            raise error.ValueError(f"{where}: expected the size {formula}{wanted}, got {actual}")


def rendered(value: Any) -> str:
    """The text that `R.print` writes for a value."""
    if isinstance(value, tuple):
        items = ", ".join(map(rendered, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return str(value)
