"""Tells whether a weight may have changed since it was copied.

A tensor's version misses writes through `.data`. But PyTorch can mark a storage as copy-on-write,
and drops the mark whenever anything asks for the right to write. With no other owner, neither step
copies a byte. Memory that anything else shares has to be read and hashed.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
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


def _memory_of(tensor: torch.Tensor) -> tuple[int, int]:
    if tensor.is_contiguous():
        return tensor.data_ptr(), tensor.nbytes
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), (last + 1) * tensor.itemsize if tensor.numel() else 0


def _mark_of(tensor: torch.Tensor) -> Any:
    mark = _marks.get(tensor.untyped_storage()) if torch._C._is_cow_tensor(tensor) else None
    return None if mark is None else (mark, tensor.storage_offset(), tensor.stride())


def states_of(tensors: Sequence[torch.Tensor]) -> list[Any]:
    """Each differs after any write, and may be None until `watch` is called."""
    states = list(map(_mark_of, tensors))
    shared = [d for d, state in enumerate(states) if state is None and not _is_private(tensors[d])]
    hashes = _core.fingerprints([_memory_of(tensors[d]) for d in shared]) if shared else []
    for d, value in zip(shared, hashes, strict=True):
        states[d] = value, tensors[d].stride()
    return states


def watch(tensors: Sequence[torch.Tensor]) -> list[Any]:
    """Gives their states."""
    for tensor in tensors:
        if _mark_of(tensor) is None and _is_private(tensor):
            torch._lazy_clone(tensor)
            _marks[tensor.untyped_storage()] = next(_numbers)
    return states_of(tensors)
