"""Importing it registers a few global functions, under the prefix `test.vm.`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import runtime
from tenloom.relax.vm import VirtualMachine

__all__ = ["check_saved_func"]


def _on_arrays(function: Callable[..., Any]) -> Callable[..., runtime.Tensor]:
    return lambda *args: runtime.tensor(np.asarray(function(*(x.numpy() for x in args))))


def _identity(x: runtime.Tensor, out: runtime.Tensor) -> None:
    out.copyfrom(x)


def _tile(x: runtime.Tensor, out: runtime.Tensor) -> None:
    out.copyfrom(np.tile(x.numpy(), (1, 2)))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "move": lambda value: value,
    "add": _on_arrays(np.add),
    "mul": _on_arrays(np.multiply),
    "subtract_one": _on_arrays(lambda x: x - 1),
    "equal_zero": _on_arrays(lambda x: not x.any()),
    "identity": _identity,
    "tile": _tile,
    "add_scalar": lambda a, b: a + b,
    "get_device_id": lambda device: device.index,
}
for _name, _function in _FUNCTIONS.items():
    runtime.register_global_func(f"test.vm.{_name}", _function, override=True)


def _assert_alike(a: Any, b: Any) -> None:
    if isinstance(a, tuple):
        for pair in zip(a, b, strict=True):
            _assert_alike(*pair)
    else:
        values = [x.numpy() if isinstance(x, runtime.Tensor) else x for x in (a, b)]
        np.testing.assert_allclose(values[0], values[1], rtol=1e-7, atol=1e-7)


def check_saved_func(vm: VirtualMachine, func_name: str, *inputs: Any) -> Any:
    """Saves the call as `NAME_saved`, compares that with a direct call, and gives the result."""
    vm.save_function(func_name, f"{func_name}_saved", *inputs)
    result = vm[func_name](*inputs)
    _assert_alike(result, vm[f"{func_name}_saved"]())
    return result
