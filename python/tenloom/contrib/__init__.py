"""Bridges to other libraries."""

import importlib
from typing import Any

from tenloom import _spellings

__all__ = [
    "cblas",
    "cc",
    "clang",
    "cublas",
    "cudnn",
    "dlpack",
    "hipblas",
    "miopen",
    "mps",
    "nnpack",
    "random",
    "rocblas",
    "utils",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    return _spellings.old_name(__name__, name)
