"""Finds which arrays share memory, from their addresses and strides alone."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom import error
from tenloom.runtime._tensor import as_tensor

# The made-up base address of a storage that has no real one.
_ORIGIN = 2**40


def _is_torch(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _underlying(array: Any) -> Any:
    """The array that holds the real strides. Under `torch.vmap`, that is the whole batch."""
    if not _is_torch(array):
        return array if isinstance(array, np.ndarray) else as_tensor(array)
    functorch = sys.modules["torch"]._C._functorch
    while functorch.is_functorch_wrapped_tensor(array):
        array = functorch.get_unwrapped(array)
    return array


def has_address(tensor: Any) -> bool:
    """Whether a PyTorch tensor has real memory. A traced one has only an offset in a storage."""
    torch = sys.modules["torch"]
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta


def space_of(array: Any) -> Hashable:
    """The array's address space. Two arrays can share memory only if theirs are equal."""
    return _space(_underlying(array))


def _space(array: Any) -> Hashable:
    if isinstance(array, np.ndarray):
        return "cpu"
    if _is_torch(array):
        if array.layout != sys.modules["torch"].strided or array._is_zerotensor():
            return object()
        if not has_address(array):
            return "storage", array.untyped_storage()._cdata
        if array.is_cpu:
            return "cpu"
    kind: str = array.device.type
    # OpenCL's buffers are opaque handles, so each is an address space of its own.
    return (kind, array.data_ptr()) if kind == "opencl" else kind


def _address_view(array: Any) -> NDArray[Any]:
    """A NumPy array over the same addresses, for `np.shares_memory`. It must never be read."""
    if isinstance(array, np.ndarray):
        return array
    if _is_torch(array):
        width, strides = array.element_size(), array.stride()
        is_real = has_address(array)
        address = array.data_ptr() if is_real else _ORIGIN + int(array.storage_offset()) * width
    else:
        width, strides, address = array.dtype.itemsize, array.strides, array.data_ptr()
    interface = {
        "version": 3,
        "typestr": f"|V{width}",
        "data": (address or _ORIGIN, True),
        "shape": tuple(map(int, array.shape)),
        "strides": tuple(int(step) * width for step in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def overlaps(arrays: Sequence[Any], written: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yields the positions of each written array and of any other that shares a byte with it."""
    arrays = list(map(_underlying, arrays))
    spaces = list(map(_space, arrays))
    views: dict[int, NDArray[Any]] = {}
    for a, b in itertools.product(written, range(len(arrays))):
        if a == b or spaces[a] != spaces[b]:
            continue
        for position in (a, b):
            # A view is made only when needed, since that makes PyTorch specialize symbolic sizes.
            if position not in views:
                views[position] = _address_view(arrays[position])
        if np.shares_memory(views[a], views[b]):
            yield a, b


def require_apart(
    user: str, names: Sequence[str], arrays: Sequence[Any], written: Iterable[int]
) -> None:
    for a, b in overlaps(arrays, written):
        raise error.ValueError(
            f"{user} changes {names[a]!r}, which shares memory with {names[b]!r}: pass a copy"
        )
