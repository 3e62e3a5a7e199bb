"""The complete table of NumPy's functions: it imports each module that registers some."""

from tenloom._arrays import (
    calculus,
    creation,
    products,
    rearranging,
    reductions,
    searching,
    shapes,
    ufunc_methods,
    ufuncs,
)
from tenloom._arrays.table import CREATING, FUNCTIONS

__all__ = [
    "CREATING",
    "FUNCTIONS",
    "calculus",
    "creation",
    "products",
    "rearranging",
    "reductions",
    "searching",
    "shapes",
    "ufunc_methods",
    "ufuncs",
]
