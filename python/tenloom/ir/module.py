"""Functions by name."""

from tenloom.tirx._module import GlobalVar, IRModule

__all__ = ["GlobalVar", "IRModule"]
