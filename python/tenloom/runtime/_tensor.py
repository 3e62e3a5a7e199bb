"""The runtime's `Tensor`, and the functions that create one."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenloom import _core, error
from tenloom._core import Device
from tenloom._register import registered
from tenloom._spellings import with_old_members
from tenloom.runtime import _pickles
from tenloom.runtime._device import device as as_device
from tenloom.runtime._dtype import DataType
from tenloom.target import GPU_KINDS

ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


def _extents(shape: ShapeLike) -> list[int]:
    try:
        extents = [operator.index(n) for n in (shape if isinstance(shape, Iterable) else [shape])]
    except TypeError:
        raise error.TypeError(f"expected a shape of integers, got {shape!r}") from None
    if any(abs(n) >= 2**63 for n in extents):
        raise error.ValueError(f"shape {shape!r} has an extent beyond 64 bits")
    return extents


def as_tensor(source: Any) -> Tensor:
    """`source` as a Tensor, over its own memory where DLPack can describe that."""
    if hasattr(source, "resolve_conj"):
        source = source.resolve_conj().resolve_neg()
        source = source.clone() if source._is_zerotensor() else source
    if isinstance(source, np.ndarray) or not hasattr(source, "__dlpack__"):
        source = np.asanyarray(source)  # This keeps a mask, for `from_dlpack` to refuse.
        if not source.dtype.isnative or not source.flags.aligned:
            source = source.astype(source.dtype.newbyteorder("="), order="C")
    return _core.from_dlpack(source)


@registered
@with_old_members
class Tensor(_core.Tensor):
    """An array that kernels and other libraries share without a copy.

    Make one with `tensor`, `empty` or `from_dlpack`.
    """

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numpy(self) -> NDArray[Any]:
        """A copy, in host memory. `numpy.asarray` shares the memory instead."""
        if self.device.type in GPU_KINDS:
            return self.copyto(as_device("cpu")).__array__()
        return np.array(self.__array__(), order="C")

    def copyfrom(self, source: Any) -> Tensor:
        """Copies values of the same shape into this tensor, converting their dtype."""
        values = as_tensor(source)
        if values.dtype != self.dtype:
            source = values = as_tensor(values.numpy().astype(self.dtype))
        self._copy_from(values, source)
        return self

    def copyto(self, target: Tensor | Device) -> Tensor:
        """Copies into another tensor, or into a new one on a device, and returns that."""
        if isinstance(target, Device):
            target = empty(self.shape, self.dtype, target)
        elif not isinstance(target, Tensor):
            raise error.TypeError(
                f"copyto: expected a Tensor or a Device, got {type(target).__name__}"
            )
        target._copy_from(self, self)
        return target

    def _create_view(
        self, shape: ShapeLike, dtype: Any = None, relative_byte_offset: int = 0
    ) -> Tensor:
        """Another shape and dtype over the bytes of this contiguous tensor."""
        viewed = self.dtype if dtype is None else DataType(dtype)
        return self._view(_extents(shape), viewed, relative_byte_offset)

    def __setitem__(self, where: slice, source: Any) -> None:
        if not isinstance(where, slice) or where != slice(None):
            raise error.ValueError("a Tensor takes only `t[:] = values`: index numpy.asarray(t)")
        self.copyfrom(source)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        # The buffer protocol has no bfloat16.
        plain = self._retyped(DataType("uint16")) if self.dtype == "bfloat16" else self
        view = np.asarray(memoryview(plain)).view(self.dtype)  # type: ignore[arg-type]
        if dtype is None or np.dtype(dtype) == view.dtype:
            return view.copy() if copy else view
        if copy is False:
            raise error.ValueError(f"converting {self.dtype} to {dtype} needs a copy")
        return view.astype(dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.load_tensor, (_pickles.tensor_state(self),)

    def __str__(self) -> str:
        return str(self.numpy()) if self.device.exist else repr(self)

    def __repr__(self) -> str:
        heading = f"<tenloom.runtime.Tensor shape={self.shape}, {self.device}>"
        return f"{heading}\n{self.numpy()!r}" if self.device.exist else heading


class _Vectors(Tensor):
    """A tensor of a dtype such as float32x4. To kernels, to NumPy and to DLPack its lanes are one
    more axis."""

    @property
    def _scalars(self) -> Tensor:
        return self._retyped(super().dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return super().shape[:-1]

    @property
    def dtype(self) -> DataType:
        return super().dtype._with_lanes(super().shape[-1])

    def copyfrom(self, source: Any) -> Tensor:
        self._scalars.copyfrom(source._scalars if isinstance(source, _Vectors) else source)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self._scalars.__array__(dtype, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_vectors, (self._scalars,)


def _as_vectors(scalars: Tensor) -> Tensor:
    scalars.__class__ = _Vectors
    return scalars


def empty(
    shape: ShapeLike,
    dtype: Any = "float32",
    device: Device | str | None = None,
    mem_scope: str | None = None,
) -> Tensor:
    """An uninitialised tensor."""
    if mem_scope not in (None, "", "global"):
        raise error.ValueError(f"empty: expected the mem_scope 'global', got {mem_scope!r}")
    element = DataType(dtype)
    if element.lanes > 1:
        return _as_vectors(empty([*_extents(shape), element.lanes], element._with_lanes(1), device))
    return _core.empty(_extents(shape), element, as_device(device or "cpu"))


def tensor(arr: Any, device: Device | str | None = None, mem_scope: str | None = None) -> Tensor:
    """A copy of any library's tensor, or of whatever NumPy makes an array of, in the same dtype."""
    source = as_tensor(arr)
    result = empty(source.shape, source.dtype, device, mem_scope)
    result._copy_from(source, arr)
    return result
