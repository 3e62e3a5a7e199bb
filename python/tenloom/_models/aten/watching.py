"""Tells whether a weight may have changed since it was copied.

A tensor's version misses writes through `.data`. But PyTorch can mark a storage as copy-on-write,
and drops the mark whenever anything asks for the right to write. With no other owner, neither step
copies a byte. Memory that anything else shares has to be read and hashed.
"""

from __future__ import annotations

import itertools
import weakref
from typing import Any

import torch

from tenloom import _core

_marks: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_numbers = itertools.count()


def _is_private(tensor: torch.Tensor) -> bool:
    """Another owner, such as a DLPack capsule, may hold a pointer that it can write through."""
    storage = tensor.untyped_storage()
    owners = torch._C._storage_Use_Count(storage._cdata) - 1  # Less `storage` itself.
    return bool(
        storage.resizable() and not storage.is_shared() and owners == 1 and tensor._use_count() == 1
    )


def _fingerprint(tensor: torch.Tensor) -> int:
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return _core.fingerprint(
        tensor.data_ptr(), (last + 1) * tensor.itemsize if tensor.numel() else 0
    )


def state_of(tensor: torch.Tensor) -> Any:
    """It differs after any write, and may be None until `watch` is called."""
    storage = tensor.untyped_storage()
    mark = _marks.get(storage) if torch._C._is_cow_tensor(tensor) else None
    if mark is not None:
        return mark, tensor.storage_offset(), tensor.stride()
    return None if _is_private(tensor) else (_fingerprint(tensor), tensor.stride())


def watch(tensor: torch.Tensor) -> Any:
    """Gives its state."""
    if (state := state_of(tensor)) is not None:
        return state
    torch._lazy_clone(tensor)
    _marks[tensor.untyped_storage()] = next(_numbers)
    return state_of(tensor)
