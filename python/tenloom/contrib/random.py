"""Tensors that get new random values in each call. The number of threads does not change them."""

from typing import Any

from tenloom.contrib._extern import OUT, library_call
from tenloom.runtime import get_global_func
from tenloom.tirx._operands import as_shape

__all__ = ["normal", "randint", "seed", "uniform"]


def seed(value: int) -> None:
    """Seeds the generator, so that the same calls in the same order give the same values."""
    get_global_func("tvm.contrib.random.seed")(value)


def uniform(low: Any, high: Any, size: Any, dtype: Any = "float32") -> Any:
    """Uniform floats in `[low, high)`."""
    return library_call("random.uniform", as_shape(size), dtype, low, high, OUT, name="uniform")


def normal(loc: Any, scale: Any, size: Any, dtype: Any = "float32") -> Any:
    return library_call("random.normal", as_shape(size), dtype, loc, scale, OUT, name="normal")


def randint(low: Any, high: Any, size: Any, dtype: Any = "int32") -> Any:
    """Uniform integers in `[low, high)`."""
    return library_call("random.randint", as_shape(size), dtype, low, high, OUT, name="randint")
