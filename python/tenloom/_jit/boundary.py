"""Converts between the arrays of a call and the operands of its program, which has no complex
dtypes and takes the function's constants as inputs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tenloom import error, runtime
from tenloom._frameworks import framework_of
from tenloom._jit.libraries import Runner, device_of
from tenloom._overlaps import overlaps


def _as_pairs(x: Any) -> Any:
    """A complex array as a real one with a last axis of 2, for the real and the imaginary part.
    Except in JAX, it is a view."""
    framework = framework_of([x])
    if framework == "torch":
        return sys.modules["torch"].view_as_real(x.resolve_conj())
    if framework == "jax":
        return sys.modules["jax.numpy"].stack([x.real, x.imag], -1)
    part = np.finfo(x.dtype).dtype
    if framework is None and x.is_contiguous():
        return x._create_view([*x.shape, 2], part)
    return np.asarray(x)[..., None].view(part.newbyteorder(np.dtype(x.dtype).byteorder))


def _as_complex(pairs: Any) -> Any:
    framework = framework_of([pairs])
    if framework == "torch":
        return sys.modules["torch"].view_as_complex(pairs)
    if framework == "jax":
        return sys.modules["jax"].lax.complex(pairs[..., 0], pairs[..., 1])
    dtype = f"complex{16 * np.dtype(pairs.dtype).itemsize}"
    return pairs.view(dtype)[..., 0] if framework else pairs._create_view(pairs.shape[:-1], dtype)


def _is_compact(x: Any) -> bool:
    return bool(x.flags.c_contiguous if isinstance(x, np.ndarray) else x.is_contiguous())


@dataclass(frozen=True)
class Boundary:
    """What one variant checks and converts around each run of its program."""

    # These are positions among the call's arrays, and among its results.
    complex_inputs: Sequence[int]
    complex_outputs: Sequence[int]
    compact_inputs: dict[int, str]  # The inputs that must be contiguous, with their names.
    written: Sequence[int]
    constants: Sequence[Any]
    # The arrays from outside that the function read, if it writes to any argument.
    captured: Sequence[Any]
    _by_device: dict[str, list[Any]] = field(default_factory=dict)

    def operands(self, tensors: Sequence[Any]) -> list[Any]:
        """Checks the call's arrays, and gives the program's inputs: those arrays, then the
        constants."""
        for d, name in self.compact_inputs.items():
            if not _is_compact(tensors[d]):
                raise error.ValueError(
                    f"a write goes between {name!r} and a reshape of it, which is a view only if "
                    "it is contiguous: pass a contiguous array, or reshape a .copy() of it"
                )
        if self.captured:
            for written, other in overlaps([*tensors, *self.captured], self.written):
                if other >= len(tensors):
                    raise error.ValueError(
                        f"argument {written} is changed, and shares memory with an array that the "
                        "function takes from outside: pass a copy"
                    )
        inputs = list(tensors)
        for d in self.complex_inputs:
            if d in self.written and getattr(inputs[d], "is_conj", bool)():
                raise error.ValueError("a lazy conjugate cannot be changed: call resolve_conj")
            inputs[d] = _as_pairs(inputs[d])
        device = device_of(tensors) if self.constants else "cpu"
        if device not in self._by_device:
            self._by_device[device] = [
                x if device == "cpu" or not isinstance(x, np.ndarray) else runtime.tensor(x, device)
                for x in self.constants
            ]
        return inputs + self._by_device[device]

    def around(self, run: Runner, count: int) -> Runner:
        """Wraps `run` in the conversions. The result takes `count` arrays, and then the scalars."""
        if not (
            self.complex_inputs
            or self.complex_outputs
            or self.compact_inputs
            or self.constants
            or self.captured
        ):
            return run

        def adapted(*given: Any) -> Any:
            outputs = run(*self.operands(given[:count]), *given[count:])
            return tuple(
                _as_complex(x) if d in self.complex_outputs else x for d, x in enumerate(outputs)
            )

        return adapted
