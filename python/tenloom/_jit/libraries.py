"""Finds the library that a call's arrays belong to, which also allocates the call's results."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tenloom import _core, error, runtime
from tenloom._core import Promotion
from tenloom._frameworks import framework_of
from tenloom._jit.program import Program, Shape
from tenloom._jit.reads import Read
from tenloom.runtime import DataType, _tensor
from tenloom.runtime._device import name_of_foreign

# Takes a program's operands, and gives a tuple that starts with its outputs.
Runner = Callable[..., Sequence[Any]]


class Library(Protocol):
    def runner(self, program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Runner:
        """What runs the program. It stores the new values in the inputs that the program writes."""

    def is_plain(self, tensor: Any) -> bool:
        """Whether the extension's call key captures all that matters about the tensor."""

    def may_differentiate(self, tensors: Sequence[Any]) -> bool:
        """Whether the library may ask for the derivatives of this call."""

    def promotion(self) -> Promotion:
        """The promotion rules under the library's present configuration. They are the same object
        for as long as that stays the same."""

    def settings(self) -> tuple[Read, ...]:
        """The reads of the configuration that the promotion depends on, which a route checks. A
        library whose calls have no routes needs none."""


def as_tensor(value: Any) -> Any:
    """Something with a shape and a dtype, or None if `value` is no tensor."""
    if getattr(value, "is_nested", False) is True:
        raise error.TypeError("expected a dense tensor, got a nested one")
    if isinstance(value, np.matrix):
        raise error.TypeError("a numpy.matrix has operators of its own: pass numpy.asarray of it")
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        # This refuses a masked array, before another library drops its mask.
        _tensor.as_tensor(value)
    if isinstance(value, runtime.Tensor) or framework_of([value]):
        return value
    return runtime.from_dlpack(value) if hasattr(type(value), "__dlpack__") else None


def device_of(tensors: Sequence[Any]) -> str:
    """The device of the first tensor. The kernel checks that the others are on it too."""
    return name_of_foreign(getattr(tensors[0], "device", None)) if tensors else "cpu"


def own_allocator(
    shape: Shape, dtype: DataType, device: str
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    return _core.empty, (shape, dtype, runtime.device(device))


def _numpy_allocator(
    shape: Shape, dtype: DataType, device: str
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    return np.empty, (shape, np.dtype(dtype))


_NUMPY_PROMOTION = Promotion(_core.Library.NUMPY, DataType("int64"), DataType("float64"))


class _Undifferentiated:
    def __init__(self, allocator: Callable[..., Any]) -> None:
        self._allocator = allocator

    def runner(self, program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Runner:
        return program.launcher(self._allocator, scalars, device_of(tensors), True)

    def is_plain(self, tensor: Any) -> bool:
        return isinstance(tensor, np.ndarray | runtime.Tensor)

    def may_differentiate(self, tensors: Sequence[Any]) -> bool:
        return False

    def promotion(self) -> Promotion:
        return _NUMPY_PROMOTION

    def settings(self) -> tuple[Read, ...]:
        return ()


@functools.cache
def _module(name: str) -> Library:
    return importlib.import_module(f"tenloom._jit.{name}")


def library_of(tensors: Sequence[Any]) -> Library:
    framework = framework_of(tensors)
    if framework in ("torch", "jax"):
        return _module(f"for_{framework}")
    return _Undifferentiated(_numpy_allocator if framework else own_allocator)
