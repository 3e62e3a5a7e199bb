"""The global functions that programs of Relax call by name."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, runtime
from tenloom.runtime import register_global_func
from tenloom.runtime._values import Opaque

PYTHON_FUNCTIONS: dict[str, Callable[..., Any]] = {}


class KVCache(Opaque):
    """A tensor that grows along its first axis. Its capacity doubles when it is full."""

    def __init__(self, init: runtime.Tensor, reserve_shape: Sequence[int], filled: int) -> None:
        if not init.shape or tuple(reserve_shape[1:]) != init.shape[1:]:
            raise error.ValueError(
                f"a cache of the shape {tuple(reserve_shape)} cannot start as {init.shape}"
            )
        self._memory = runtime.empty(reserve_shape, init.dtype, init.device)
        self._count = 0
        self.append(init)
        if filled > self._count:
            raise error.ValueError(f"{filled} rows cannot be filled from {self._count}")
        self._count = filled if filled >= 0 else self._count

    def _rows(self, first: int, count: int) -> runtime.Tensor:
        row = self._memory.shape[1:]
        offset = first * math.prod(row) * self._memory.dtype.itemsize
        return self._memory._create_view((count, *row), None, offset)

    def append(self, rows: runtime.Tensor) -> KVCache:
        capacity, *row = self._memory.shape
        if not rows.shape or (rows.dtype, [*rows.shape[1:]]) != (self._memory.dtype, row):
            raise error.ValueError(
                f"the cache takes rows of {self._memory.dtype}{row}, "
                f"got {rows.dtype}{[*rows.shape]}"
            )
        count = self._count + rows.shape[0]
        if count > capacity:
            old = self._rows(0, self._count)
            self._memory = runtime.empty((max(2 * capacity, count), *row), old.dtype, old.device)
            old.copyto(self._rows(0, self._count))
        rows.copyto(self._rows(self._count, rows.shape[0]))
        self._count = count
        return self

    def update(self, rows: runtime.Tensor) -> KVCache:
        self._count = 0
        return self.append(rows)

    def view(self, shape: Sequence[int] | None = None) -> runtime.Tensor:
        """The filled rows, which share the cache's memory."""
        rows = self._rows(0, self._count)
        if shape is not None and tuple(shape) != rows.shape:
            raise error.ValueError(f"the cache has the shape {rows.shape}, not {tuple(shape)}")
        return rows

    def pop(self, count: int) -> None:
        if not 0 <= count <= self._count:
            raise error.ValueError(f"a cache of {self._count} rows cannot lose {count}")
        self._count -= count


def _pop_each(caches: Sequence[KVCache], count: int) -> None:
    for cache in caches:
        cache.pop(count)


def _clear_each(caches: Sequence[KVCache]) -> None:
    for cache in caches:
        cache.pop(cache._count)


def _debug_print(line: str, tensor: runtime.Tensor) -> None:
    print(f"{line}: shape = {tensor.shape}, dtype = {tensor.dtype}, data =\n{tensor}")


def _invoke_debug_func(effect: Any, name: str, line: str, *args: Any) -> Any:
    runtime.get_global_func(name)(line, *args)
    return effect


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "copy": lambda value: value,
    "shape_of": lambda tensor: tensor.shape,
    "to_device": lambda tensor, kind, index: tensor.copyto(runtime.Device(kind, index)),
    "register_py_func": PYTHON_FUNCTIONS.__setitem__,
    "clear_py_func_registry": PYTHON_FUNCTIONS.clear,
    "debug_print": _debug_print,
    "invoke_debug_func": _invoke_debug_func,
    "attention_kv_cache_create": KVCache,
    "attention_kv_cache_append": KVCache.append,
    "attention_kv_cache_update": KVCache.update,
    "attention_kv_cache_view": KVCache.view,
    "attention_kv_cache_array_popn": _pop_each,
    "attention_kv_cache_array_clear": _clear_each,
}
for _name, _function in _FUNCTIONS.items():
    register_global_func(f"vm.builtin.{_name}", _function, override=True)
