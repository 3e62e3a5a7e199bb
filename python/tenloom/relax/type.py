"""The types of Relax. Any part of one may be unknown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _spellings, error, tirx
from tenloom.ir import structural_equal
from tenloom.relax._node import LateBound, Node
from tenloom.relax._sizes import are_all_equal, are_equal, as_size
from tenloom.runtime import Array, DataType
from tenloom.tirx import PrimExpr

__all__ = [
    "AnyType",
    "FuncType",
    "PrimType",
    "ShapeType",
    "TensorType",
    "TupleType",
    "Type",
    "VDevice",
]


@dataclass(frozen=True)
class VDevice:
    """A virtual device. Types carry it, but a program runs on its VirtualMachine's one device."""

    target: Any = None
    vdevice_id: int = 0
    memory_scope: str = "global"


class Type(Node):
    def is_base_of(self, derived: Type) -> bool:
        """Whether every value of `derived` is sure to be one of this type."""
        raise NotImplementedError

    def as_ty(self) -> Type:
        return self

    as_struct_info = as_ty

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and structural_equal(self, other)

    def __hash__(self) -> int:
        return hash(type(self))


def as_type(value: Any) -> Type:
    """Converts an annotation to a type. Script may name one without a call: `R.Tensor`,
    `T.int64`."""
    if isinstance(value, Type):
        return value
    if isinstance(dtype := getattr(value, "dtype", None), str) and callable(value):
        return PrimType(dtype)
    if getattr(value, "_makes_a_type", False):
        return as_type(value())
    raise error.TypeError(f"expected a type such as R.Tensor((2, 3), 'float32'), got {value!r}")


def _rank(extents: Sequence[PrimExpr] | None, ndim: int) -> int:
    if extents is not None and ndim not in (-1, len(extents)):
        raise error.ValueError(f"ndim is {ndim}, but the shape {list(extents)} has {len(extents)}")
    return ndim if extents is None else len(extents)


def _covers(base: Any, derived: Any) -> bool:
    """Whether the rank and extents of `derived` provably match all that `base` states of them."""
    if base.extents is None:
        return bool(base.ndim in (-1, derived.ndim))
    return derived.extents is not None and are_all_equal(base.extents, derived.extents)


class AnyType(Type):
    def __init__(self, span: Any = None) -> None:
        pass

    def is_base_of(self, derived: Type) -> bool:
        return True


class PrimType(Type, DataType):
    """The type of a scalar, whose `value` may be known. It is also the dtype of a TensorType, and
    equal to its string."""

    value: PrimExpr | None

    def __new__(cls, dtype: Any = None, value: Any = None, span: Any = None) -> PrimType:
        if isinstance(dtype, PrimExpr):
            dtype, value = None, dtype
        if isinstance(value, str | int) and not isinstance(value, bool):
            value = as_size(value)
        if dtype is None and value is None:
            raise error.TypeError("PrimType: expected a dtype or a value")
        value = None if value is None else tirx.const(value, dtype)
        element = DataType(value.dtype if dtype is None else dtype)
        self = str.__new__(cls, element)
        vars(self).update(vars(element), value=value)
        return self

    @property
    def dtype(self) -> DataType:
        return DataType(str.__str__(self))

    def is_base_of(self, derived: Type) -> bool:
        if not isinstance(derived, PrimType) or derived.dtype != self.dtype:
            return False
        return self.value is None or (
            derived.value is not None and bool(are_equal(self.value, derived.value))
        )

    __eq__, __ne__, __hash__ = DataType.__eq__, DataType.__ne__, DataType.__hash__
    __reduce__ = DataType.__reduce__  # type: ignore[assignment]


class ShapeType(Type):
    def __init__(
        self, values: Iterable[Any] | None = None, ndim: int = -1, span: Any = None
    ) -> None:
        self.values = None if values is None else Array(map(as_size, values))
        self.ndim = _rank(self.values, ndim)

    @property
    def extents(self) -> Array[PrimExpr] | None:
        return self.values

    def is_base_of(self, derived: Type) -> bool:
        return isinstance(derived, ShapeType) and _covers(self, derived)


class TensorType(Type):
    """`shape` is a sequence of sizes, or an expression of a ShapeType. An unknown dtype is None."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = "float32",
        vdevice: Any = None,
        ndim: int = -1,
        span: Any = None,
    ) -> None:
        # The variable of Relax that holds the shape, if its extents are known only at run time.
        self.shape_var: Any = None
        if isinstance(known := getattr(shape, "ty", None), ShapeType):
            self.shape_var = shape if known.values is None else None
            shape, ndim = known.values, known.ndim if ndim == -1 else ndim
        if isinstance(shape, str) or not (shape is None or isinstance(shape, Iterable)):
            raise error.TypeError(f"expected a tuple of sizes as the shape, got {shape!r}")
        self.extents = None if shape is None else Array(map(as_size, shape))
        if any(isinstance(n, tirx.IntImm) and n.value < 0 for n in self.extents or ()):
            raise error.ValueError(f"the shape {self.extents} has a negative size")
        self.ndim = _rank(self.extents, ndim)
        self.dtype = None if dtype in (None, "", "void") else PrimType(dtype)
        self.vdevice = vdevice

    @property
    def shape(self) -> Any:
        return self.shape_var if self.extents is None else LateBound.shape_expr(self.extents)

    def is_base_of(self, derived: Type) -> bool:
        return (
            isinstance(derived, TensorType)
            and (self.dtype is None or self.dtype == derived.dtype)
            and (self.shape_var is None or self.shape_var is derived.shape_var)
            and _covers(self, derived)
        )


class TupleType(Type):
    def __init__(self, fields: Iterable[Any], span: Any = None) -> None:
        self.fields = Array(map(as_type, fields))

    def is_base_of(self, derived: Type) -> bool:
        return (
            isinstance(derived, TupleType)
            and len(self.fields) == len(derived.fields)
            and all(a.is_base_of(b) for a, b in zip(self.fields, derived.fields, strict=True))
        )


class FuncType(Type):
    """The type of a function. If `params` is None, the function takes any arguments."""

    def __init__(
        self, params: Iterable[Any] | None, ret: Any, purity: bool = True, span: Any = None
    ) -> None:
        self.params = None if params is None else Array(map(as_type, params))
        self.ret, self.purity = as_type(ret), purity

    @staticmethod
    def opaque_func(*, ret: Any = None, purity: bool = False, span: Any = None) -> FuncType:
        return FuncType(None, AnyType() if ret is None else ret, purity)

    def is_base_of(self, derived: Type) -> bool:
        if not isinstance(derived, FuncType) or self.purity > derived.purity:
            return False
        takes_all = self.params is None or (
            derived.params is not None
            and TupleType(derived.params).is_base_of(TupleType(self.params))
        )
        return (takes_all and self.ret.is_base_of(derived.ret)) or self == derived


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
