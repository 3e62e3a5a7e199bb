"""Tells whether a weight may have changed since it was copied.

A tensor's version misses writes through `.data`. But PyTorch can mark a storage as copy-on-write,
and drops the mark whenever anything asks for the right to write. With no other owner, neither step
copies a byte.
"""

from __future__ import annotations

import itertools
import weakref
from typing import Any

import torch

_marks: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_numbers = itertools.count()


def can_watch(tensor: torch.Tensor) -> bool:
    """Not where NumPy, a file or another process shares the memory."""
    storage = tensor.untyped_storage()
    return bool(storage.resizable() and not storage.is_shared())


def state_of(tensor: torch.Tensor) -> Any:
    """It differs after any write, and is None until `watch` is called."""
    mark = _marks.get(tensor.untyped_storage()) if torch._C._is_cow_tensor(tensor) else None
    return None if mark is None else (mark, tensor.storage_offset(), tensor.stride())


def watch(tensor: torch.Tensor) -> Any:
    """Gives its state."""
    if state_of(tensor) is None and can_watch(tensor):
        torch._lazy_clone(tensor)
        _marks[tensor.untyped_storage()] = next(_numbers)
    return state_of(tensor)
