"""Which arrays share memory, found from their addresses and strides alone."""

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

# Where a storage that has no address is taken to start.
_ORIGIN = 2**40


def _is_torch(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _underlying(array: Any) -> Any:
    """What has the strides: under `torch.vmap`, the whole batch."""
    if not _is_torch(array):
        return array if isinstance(array, np.ndarray) else as_tensor(array)
    functorch = sys.modules["torch"]._C._functorch
    while functorch.is_functorch_wrapped_tensor(array):
        array = functorch.get_unwrapped(array)
    return array


def _has_address(tensor: Any) -> bool:
    """One of PyTorch's that is being traced has only a place in a storage."""
    torch = sys.modules["torch"]
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta


def space_of(array: Any) -> Hashable:
    """Arrays can share memory only if this is equal."""
    return _space(_underlying(array))


def _space(array: Any) -> Hashable:
    if isinstance(array, np.ndarray):
        return "cpu"
    if _is_torch(array):
        if array.layout != sys.modules["torch"].strided or array._is_zerotensor():
            return object()
        if not _has_address(array):
            return "storage", array.untyped_storage()._cdata
        if array.is_cpu:
            return "cpu"
    kind: str = array.device.type
    # OpenCL's blocks are handles, which say nothing of each other.
    return (kind, array.data_ptr()) if kind == "opencl" else kind


def _outline(array: Any) -> NDArray[Any]:
    """An array with the same addresses, for NumPy to reason about. It must never be read."""
    if isinstance(array, np.ndarray):
        return array
    if _is_torch(array):
        width, strides = array.element_size(), array.stride()
        is_real = _has_address(array)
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
    """The positions of a written array and of another that has a byte in common with it."""
    arrays = list(map(_underlying, arrays))
    spaces = list(map(_space, arrays))
    outlines: dict[int, NDArray[Any]] = {}
    for a, b in itertools.product(written, range(len(arrays))):
        if a == b or spaces[a] != spaces[b]:
            continue
        for position in (a, b):
            # Only where it is needed, since it makes PyTorch fix any symbolic size.
            if position not in outlines:
                outlines[position] = _outline(arrays[position])
        if np.shares_memory(outlines[a], outlines[b]):
            yield a, b


def require_apart(
    user: str, names: Sequence[str], arrays: Sequence[Any], written: Iterable[int]
) -> None:
    for a, b in overlaps(arrays, written):
        raise error.ValueError(
            f"{user} changes {names[a]!r}, which shares memory with {names[b]!r}: pass a copy"
        )
