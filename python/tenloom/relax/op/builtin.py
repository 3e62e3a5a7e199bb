"""Operators that lowered programs name."""

from tenloom.relax.op._calls import alloc_tensor
from tenloom.relax.op._elementwise import stop_lift_params

__all__ = ["alloc_tensor", "stop_lift_params"]
