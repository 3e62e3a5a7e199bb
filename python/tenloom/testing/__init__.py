"""Helpers for tests of kernels."""

import contextlib
import fcntl
import importlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, ParamSpec, TypeVar

from tenloom import _spellings
from tenloom.testing import env
from tenloom.testing._fixtures import fixture, parameter, parameters
from tenloom.testing._targets import (
    Requirement,
    device_enabled,
    enabled_targets,
    exclude_targets,
    known_failing_targets,
    parametrize_targets,
    requires_target,
    skip_if_32bit,
    unchanged,
)
from tenloom.testing.utils import (
    assert_allclose,
    check_numerical_grads,
    generate_random_array,
    np_dtype_from_str,
)

__all__ = [
    "assert_allclose",
    "check_numerical_grads",
    "device_enabled",
    "enabled_targets",
    "env",
    "exclude_targets",
    "fixture",
    "generate_random_array",
    "known_failing_targets",
    "main",
    "np_dtype_from_str",
    "parameter",
    "parameters",
    "parametrize_targets",
    "requires_cuda",
    "requires_gpu",
    "requires_llvm",
    "requires_metal",
    "requires_opencl",
    "requires_package",
    "requires_rocm",
    "requires_vulkan",
    "run_with_gpu_lock",
    "skip_if_32bit",
    "uses_gpu",
]

requires_llvm, requires_cuda, requires_opencl, requires_rocm, requires_metal, requires_vulkan = map(
    requires_target, ["llvm", "cuda", "opencl", "rocm", "metal", "vulkan"]
)
requires_gpu = Requirement("needs a GPU", env.has_gpu)
uses_gpu = unchanged

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _can_import(package: str) -> bool:
    with contextlib.suppress(ImportError):
        importlib.import_module(package)
        return True
    return False


def requires_package(*packages: str) -> Callable[[_Result], _Result]:
    """Skips a test unless all these packages can be imported."""
    import pytest

    def mark(test: _Result) -> _Result:
        for package in packages:
            test = pytest.mark.skipif(not _can_import(package), reason=f"needs {package}")(test)
        return test

    return mark


def run_with_gpu_lock(
    func: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
) -> _Result:
    """Calls `func` while holding a file lock that all callers of this function share."""
    default = Path(tempfile.gettempdir(), "tvm-testing-locks")
    folder = Path(os.environ.get("TVM_TEST_LOCK_DIR", default))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "gpu.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return func(*args, **kwargs)


def main() -> NoReturn:
    """Runs pytest on the caller's file, with the command line's arguments, and exits."""
    import pytest

    # The plugin is loaded under the name that a conftest.py would use, so it registers only once.
    package = "tvm" if sys.modules.get("tvm") is sys.modules["tenloom"] else "tenloom"
    plugin = ["-p", f"{package}.testing.plugin"]
    sys.exit(pytest.main([*plugin, inspect.stack()[1].filename, *sys.argv[1:]]))


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
