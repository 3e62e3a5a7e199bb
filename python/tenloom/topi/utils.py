"""The public helpers for shapes and indices."""

from tenloom.topi._shapes import (
    equal_const_int,
    get_const_int,
    get_const_tuple,
    prod,
    ravel_index,
    simplify,
    unravel_index,
)

__all__ = [
    "equal_const_int",
    "get_const_int",
    "get_const_tuple",
    "prod",
    "ravel_index",
    "simplify",
    "unravel_index",
]
