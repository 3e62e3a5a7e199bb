"""Tensors, devices, functions and modules."""

from tenloom._core import Device, from_dlpack, num_threads, set_num_threads
from tenloom.runtime._device import cpu, cuda, device, device_from_target
from tenloom.runtime._tensor import Tensor, empty, tensor
from tenloom.runtime.dtype import DataType
from tenloom.runtime.module import Executable, Function, Module
from tenloom.runtime.values import Array, Map, convert

__all__ = [
    "Array",
    "DataType",
    "Device",
    "Executable",
    "Function",
    "Map",
    "Module",
    "Tensor",
    "convert",
    "cpu",
    "cuda",
    "device",
    "device_from_target",
    "empty",
    "from_dlpack",
    "num_threads",
    "set_num_threads",
    "tensor",
]
