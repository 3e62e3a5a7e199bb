"""Kernels as the methods of a Python object. Tenloom has no Relax graphs."""

from tenloom.relax.base_py_module import BasePyModule

__all__ = ["BasePyModule"]
