"""`tvm_ffi`, where the real one is not installed."""

from tenloom.ir import Node, structural_equal, structural_hash
from tenloom.runtime import (
    Array,
    Device,
    Function,
    Map,
    Module,
    Shape,
    Tensor,
    convert,
    cpu,
    device,
    from_dlpack,
    get_global_func,
    load_module,
    register_global_func,
    remove_global_func,
)
from tenloom.runtime import DataType as dtype

Object, String = Node, str

__all__ = [
    "Array",
    "Device",
    "Function",
    "Map",
    "Module",
    "Object",
    "Shape",
    "String",
    "Tensor",
    "convert",
    "cpu",
    "device",
    "dtype",
    "from_dlpack",
    "get_global_func",
    "load_module",
    "register_global_func",
    "remove_global_func",
    "structural_equal",
    "structural_hash",
]

__path__: list[str] = []
