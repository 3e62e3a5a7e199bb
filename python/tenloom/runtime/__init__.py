"""Tensors, devices, functions and modules."""

from typing import Any

from tenloom import _spellings
from tenloom._core import Device, from_dlpack, num_threads, set_num_threads
from tenloom.runtime._device import cpu, cuda, device, device_from_target, enabled, opencl, rocm
from tenloom.runtime._dtype import DataType
from tenloom.runtime._registry import (
    get_global_func,
    list_global_func_names,
    register_global_func,
    remove_global_func,
)
from tenloom.runtime._tensor import Tensor, empty, tensor
from tenloom.runtime._values import Array, Map, Shape, convert
from tenloom.runtime.module import BenchmarkResult, Executable, Function, Module, load_module
from tenloom.runtime.params import (
    load_param_dict,
    load_param_dict_from_file,
    save_param_dict,
    save_param_dict_to_file,
)

__all__ = [
    "Array",
    "BenchmarkResult",
    "DataType",
    "Device",
    "Executable",
    "Function",
    "Map",
    "Module",
    "Shape",
    "Tensor",
    "convert",
    "cpu",
    "cuda",
    "device",
    "device_from_target",
    "empty",
    "enabled",
    "from_dlpack",
    "get_global_func",
    "list_global_func_names",
    "load_module",
    "load_param_dict",
    "load_param_dict_from_file",
    "num_threads",
    "opencl",
    "register_global_func",
    "remove_global_func",
    "rocm",
    "save_param_dict",
    "save_param_dict_to_file",
    "set_num_threads",
    "tensor",
]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
