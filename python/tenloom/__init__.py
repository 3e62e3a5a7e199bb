"""Tenloom, a tensor compiler: state an operator as a formula, and call it on your own tensors."""

import copyreg
import functools
import importlib
import os
from typing import Any

from tenloom import _core, _spellings, error, ir, runtime, target, te, tirx
from tenloom._compile import build, compile, lower
from tenloom._jit import pickles as _jit_pickles
from tenloom._jit.function import JitFunction as _JitFunction
from tenloom._jit.function import jit
from tenloom.ir import IRModule
from tenloom.runtime import (
    DataType,
    Device,
    Function,
    cpu,
    cuda,
    device,
    device_from_target,
    get_global_func,
    list_global_func_names,
    num_threads,
    opencl,
    register_global_func,
    remove_global_func,
    rocm,
    set_num_threads,
)
from tenloom.tirx._operands import WholeTensors as _WholeTensors

__version__: str = _core.version

__all__ = [
    "DataType",
    "Device",
    "Function",
    "IRModule",
    "Model",
    "__version__",
    "build",
    "compile",
    "cpu",
    "cuda",
    "device",
    "device_from_target",
    "error",
    "from_onnx",
    "from_torch",
    "get_global_func",
    "install_prefix",
    "ir",
    "jit",
    "list_global_func_names",
    "load_model",
    "lower",
    "num_threads",
    "opencl",
    "register_global_func",
    "register_torch_operator",
    "remove_global_func",
    "rocm",
    "runtime",
    "set_num_threads",
    "target",
    "te",
    "tirx",
    "tune",
]

_IMPORTED_ON_USE = (
    "arith",
    "contrib",
    "llm",
    "relax",
    "rpc",
    "s_tir",
    "script",
    "support",
    "testing",
    "topi",
    "vta",
)
_DEFINED_IN = {
    "Model": "_models.model",
    "from_onnx": "_models.entries",
    "from_torch": "_models.entries",
    "load_model": "_models.model",
    "tune": "_tune",
}


def _connect(module: str, names: str) -> None:
    """Installs lazy stubs for these functions of `module` as the hooks of `WholeTensors`.

    The IR is a lower layer than `topi` and `_arrays`, so it cannot import them. Each stub imports
    the module at its first call, and then replaces itself with the real function.
    """

    def first_call(name: str, *args: Any) -> Any:
        function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        setattr(_WholeTensors, name, function)
        return function(*args)

    for name in names.split():
        setattr(_WholeTensors, name, functools.partial(first_call, name))


_connect("topi.broadcast", "elementwise")
_connect("topi._products", "matrix_product")
_connect("_arrays.broadcasting", "mapped")
_connect("_arrays.views", "updated")
_connect("_arrays.indexing", "subscripted assign")
_connect("_arrays.protocols", "operator attribute elements truth namespace")
_connect("_arrays.protocols", "array_ufunc array_function torch_function")
copyreg.pickle(_JitFunction, _jit_pickles.reduced)


def install_prefix() -> str:
    """The folder with `include` and `lib`, which CMake takes as `CMAKE_PREFIX_PATH`."""
    return os.path.dirname(_core.__file__)


def register_torch_operator() -> None:
    """Lets PyTorch load an exported program that calls jitted functions."""
    importlib.import_module(f"{__name__}._jit.for_torch").registered_operator()


def __getattr__(name: str) -> Any:
    if name in _IMPORTED_ON_USE:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _DEFINED_IN:
        return getattr(importlib.import_module(f"{__name__}.{_DEFINED_IN[name]}"), name)
    return _spellings.old_name(__name__, name)
