"""Arrays for tests, and checks of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom.runtime import DataType

__all__ = ["assert_allclose", "check_numerical_grads", "generate_random_array", "np_dtype_from_str"]


def np_dtype_from_str(dtype: str) -> np.dtype[Any]:
    return np.dtype(str(DataType(dtype)))


def generate_random_array(dtype: str, shape: Sequence[int]) -> NDArray[Any]:
    """Returns an array of random bits, so a float may be NaN or infinite."""
    element = np_dtype_from_str(dtype)
    if element.kind == "b":
        return np.random.random(tuple(shape)) < 0.5
    data = np.random.bytes(int(np.prod(shape)) * element.itemsize)
    return np.frombuffer(data, element).reshape(shape).copy()


def assert_allclose(
    actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7, verbose: bool = True
) -> None:
    """NumPy's check, with a nonzero `atol`. The shapes must be equal, unless one is a scalar."""
    actual, desired = np.asanyarray(actual), np.asanyarray(desired)
    if actual.shape != desired.shape and desired.ndim > 0:
        raise AssertionError(f"expected shape {desired.shape}, got {actual.shape}")
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol, verbose=verbose)


def check_numerical_grads(
    function: Callable[..., Any],
    input_values: Mapping[str, Any] | Sequence[Any],
    grad_values: Mapping[str, Any] | Sequence[Any],
    function_value: Any = None,
    delta: float = 1e-3,
    atol: float = 1e-2,
    rtol: float = 0.1,
) -> None:
    """Compares the gradients of a scalar function with its finite differences, in norm. Inputs go
    by position or by name, and so do their gradients."""
    by_name = isinstance(input_values, Mapping)
    inputs: dict[Any, Any] = dict(input_values if by_name else enumerate(input_values))
    grads: dict[Any, Any] = dict(grad_values if by_name else enumerate(grad_values))

    def value_with(changes: dict[Any, Any]) -> Any:
        given = inputs | changes
        return function(**given) if by_name else function(*given.values())

    def moved(key: Any, place: tuple[int, ...], step: float) -> Any:
        x = np.array(inputs[key])
        x[place] += step
        return value_with({key: x})

    centre = value_with({}) if function_value is None else function_value
    for key, grad in grads.items():
        if np.shape(grad) != np.shape(inputs[key]):
            raise AssertionError(f"the gradient for {key!r} has the shape {np.shape(grad)}")
        numerical = np.zeros(np.shape(grad))
        for place in np.ndindex(numerical.shape):
            numerical[place] = (moved(key, place, delta) - centre) / delta
            if not np.isclose(numerical[place], grad[place], rtol, atol):
                # A central difference costs one more evaluation, and has second-order error.
                backward = (centre - moved(key, place, -delta)) / delta
                numerical[place] = (numerical[place] + backward) / 2
        distance = np.linalg.norm(numerical - grad)
        allowed = atol * np.sqrt(numerical.size) + rtol * np.linalg.norm(numerical)
        if not distance <= allowed:
            raise AssertionError(
                f"the gradient for {key!r} is {distance} from the numerical one, and may be "
                f"{allowed}:\n{grad}\n{numerical}"
            )
