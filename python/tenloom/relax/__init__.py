"""Kernels as the methods of a Python object. Tenloom has no Relax graphs."""

from typing import Any

from tenloom import _spellings
from tenloom.relax.base_py_module import BasePyModule

__all__ = ["BasePyModule"]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
