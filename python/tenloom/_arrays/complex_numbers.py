"""A complex array under `jit` is two real ones, so the compiler has no complex dtype."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tenloom.runtime import DataType
from tenloom.tirx._operands import ArrayLike, WholeTensors, array_ufunc

PART_DTYPES = {"complex64": "float32", "complex128": "float64"}


def _operator(name: str, swapped: bool = False) -> Callable[..., Any]:
    return lambda *pair: WholeTensors.operator(name, *(pair[::-1] if swapped else pair))


def _in_place(name: str) -> Callable[..., Any]:
    return lambda a, b: WholeTensors.updated(a, WholeTensors.operator(name, a, b))


class Complex(ArrayLike):
    """A complex array or scalar. Its two parts have the same shape and dtype, or are both Python
    floats."""

    def __init__(self, real: Any, imag: Any) -> None:
        self._parts = real, imag

    real = property(
        lambda self: self._parts[0], lambda self, x: WholeTensors.assign(self._parts[0], ..., x)
    )
    imag = property(
        lambda self: self._parts[1], lambda self, x: WholeTensors.assign(self._parts[1], ..., x)
    )

    @property
    def dtype(self) -> DataType:
        return DataType("complex64" if self.real.dtype == "float32" else "complex128")

    def _map(self, function: Callable[[Any], Any]) -> Complex:
        return Complex(*map(function, self._parts))

    def __getattr__(self, name: str) -> Any:
        return WholeTensors.attribute(self, name)

    def __getitem__(self, subscripts: Any) -> Any:
        return WholeTensors.subscripted(self, subscripts)

    def __setitem__(self, subscripts: Any, value: Any) -> None:
        WholeTensors.assign(self, subscripts, value)

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Complex]:
        return map(Complex, *self._parts)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(np.asarray(self.real) + 1j * np.asarray(self.imag), dtype)

    __array_ufunc__ = array_ufunc
    __add__, __sub__, __mul__, __truediv__, __pow__, __matmul__ = map(
        _operator, ["Add", "Sub", "Mul", "Div", "pow", "matmul"]
    )
    __radd__, __rsub__, __rmul__, __rtruediv__, __rpow__, __rmatmul__ = (
        _operator(name, True) for name in ["Add", "Sub", "Mul", "Div", "pow", "matmul"]
    )
    __iadd__, __isub__, __imul__, __itruediv__, __ipow__, __imatmul__ = map(
        _in_place, ["Add", "Sub", "Mul", "Div", "pow", "matmul"]
    )
    __eq__, __ne__, __neg__, __pos__, __abs__ = map(
        _operator, ["EQ", "NE", "negative", "positive", "abs"]
    )
