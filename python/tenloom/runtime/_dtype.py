"""`DataType`, the element type of tensors and expressions."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any

import numpy as np

from tenloom import _core, error
from tenloom._register import registered

# DLPack's type codes, and Tenloom's own code for the index type.
_INT, _UINT, _FLOAT, _BFLOAT, _INDEX = 0, 1, 2, 4, 128


def _name_of(dtype: Any) -> str:
    if isinstance(dtype, str):
        return str(dtype)
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        if dtype is not None:
            return str(np.dtype(dtype).name)
    except TypeError:
        pass
    raise error.TypeError(f"expected a dtype such as 'float32', got {dtype!r}")


@registered
class DataType(str):
    """An element type, as a string of its name. NumPy's and PyTorch's dtypes convert to it."""

    type_code: int
    bits: int
    lanes: int

    def __new__(cls, dtype: Any) -> DataType:
        return dtype if isinstance(dtype, DataType) else _named(_name_of(dtype))

    @property
    def itemsize(self) -> int:
        return (self.bits * self.lanes + 7) // 8

    @property
    def dtype(self) -> DataType:
        """The type itself. Recent TVM gives a PrimType in place of a dtype, so programs read
        `.dtype` from it."""
        return self

    # These attributes match those of NumPy's dtypes.
    name = property(str)
    kind = property(lambda self: np.dtype(self).kind)
    type = property(lambda self: np.dtype(self).type)

    @property
    def _is_float(self) -> bool:
        return self.type_code in (_FLOAT, _BFLOAT)

    @property
    def _is_integer(self) -> bool:
        return self.type_code in (_INT, _UINT, _INDEX)

    def _with_lanes(self, lanes: int) -> DataType:
        element = self.removesuffix(f"x{self.lanes}")
        return DataType(element if lanes == 1 else f"{element}x{lanes}")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            with contextlib.suppress(TypeError):
                other = _name_of(other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return self.__eq__(other) is not True

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return DataType, (str(self),)

    def __repr__(self) -> str:
        return f"dtype({str(self)!r})"


@functools.cache
def _named(name: str) -> DataType:
    canonical, *fields = _core.describe_dtype(name)
    dtype = str.__new__(DataType, canonical)
    dtype.type_code, dtype.bits, dtype.lanes = fields
    if dtype.type_code == _BFLOAT:
        importlib.import_module("ml_dtypes")  # So that NumPy knows the name too.
    return dtype


DataType.__module__ = "tenloom.runtime"  # Pickles hold this name.
