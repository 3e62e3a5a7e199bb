"""Tenloom, a tensor compiler: state an operator as a formula, and call it on your own tensors."""

import importlib
from types import ModuleType

from tenloom import _core, error, ir, runtime, target, te, tirx
from tenloom._compile import compile
from tenloom.runtime import (
    DataType,
    Device,
    cpu,
    cuda,
    device,
    device_from_target,
    num_threads,
    set_num_threads,
)

__version__: str = _core.version

__all__ = [
    "DataType",
    "Device",
    "compile",
    "cpu",
    "cuda",
    "device",
    "device_from_target",
    "error",
    "ir",
    "num_threads",
    "runtime",
    "set_num_threads",
    "target",
    "te",
    "tirx",
]

_IMPORTED_ON_USE = ("contrib", "testing")


def __getattr__(name: str) -> ModuleType:
    if name in _IMPORTED_ON_USE:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
