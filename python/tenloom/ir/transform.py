"""Passes over modules, and the context in which they run."""

from tenloom.tirx._passes import Pass, PassContext, Sequential, module_pass

__all__ = ["Pass", "PassContext", "Sequential", "module_pass"]
