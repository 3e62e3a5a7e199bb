"""What only programs written for Apache TVM need."""

from tenloom.runtime import register_global_func as register_func

__all__ = ["register_func"]
