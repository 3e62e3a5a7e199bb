"""Programs on JAX's arrays: at once, or as a foreign call with a derivative while it traces."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tenloom import _core, error, te, topi
from tenloom._jit.libraries import Runner, own_allocator
from tenloom._jit.program import Flags, Program, chosen
from tenloom._jit.reads import Read
from tenloom.runtime import DataType

if jax.__version_info__ < (0, 6, 2):
    raise error.NotImplementedError(f"jit needs JAX 0.6.2 or later, got {jax.__version__}")

_TARGET = "tenloom_run"
jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(), platform="cpu")
_numbers: weakref.WeakKeyDictionary[Program, int] = weakref.WeakKeyDictionary()

_NARROW, _WIDE = (
    _core.Promotion(_core.Library.JAX, DataType(f"int{n}"), DataType(f"float{n}")) for n in (32, 64)
)


def promotion() -> _core.Promotion:
    return _WIDE if jax.config.jax_enable_x64 else _NARROW


def settings() -> tuple[Read, ...]:
    return ()


def _foreign_call(program: Program, scalars: tuple[Any, ...], *tensors: Any) -> Any:
    if program not in _numbers:
        _numbers[program] = _core.xla_number(program.kernel("cpu"))
    count = program.int_count
    words = np.concatenate(
        [
            np.array([_numbers[program], *scalars[:count]], "int64"),
            np.array(scalars[count:], "float64").view("int64"),
        ]
    )
    results = [
        jax.ShapeDtypeStruct(shape, np.dtype(output.dtype))
        for shape, output in zip(program.shapes(scalars), program.outputs, strict=True)
    ]
    return tuple(
        jax.ffi.ffi_call(_TARGET, results, vmap_method="sequential")(*tensors, words=words)
    )


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Recorded:
    program: Program
    needs: Flags


def _forward(program: Program, scalars: tuple[Any, ...], *primals: Any) -> Any:
    tensors = [primal.value for primal in primals]
    needs = tuple(
        primal.perturbed and t.dtype._is_float
        for primal, t in zip(primals, program.inputs, strict=True)
    )
    recording = program.recording(needs)
    if not all(map(_is_supported, recording.outputs)):
        recording = program
    outputs = _run(recording, tensors, scalars)
    saved = chosen([*tensors, *outputs], recording.saved(needs))
    return outputs[: len(program.outputs)], (_Recorded(recording, needs), saved)


def _backward(program: Program, scalars: tuple[Any, ...], residuals: Any, heads: Any) -> Any:
    recorded, saved = residuals
    flags = [
        t.dtype._is_float and not isinstance(head, jax.custom_derivatives.SymbolicZero)
        for head, t in zip(heads, program.outputs, strict=True)
    ]
    has_heads = (*flags, *[False] * (len(recorded.program.outputs) - len(flags)))
    pullback = recorded.program.pullback(recorded.needs, has_heads)
    return tuple(pullback(_run, [*saved, *chosen(heads, flags)], scalars))


_traced = jax.custom_vjp(_foreign_call, nondiff_argnums=(0, 1))
_traced.defvjp(_forward, _backward, symbolic_zeros=True)


def _is_supported(tensor: Any) -> bool:
    return bool(jax.dtypes.canonicalize_dtype(tensor.dtype) == np.dtype(tensor.dtype))


@functools.lru_cache(maxsize=256)
def _narrowed(program: Program) -> Program:
    """Unless it is configured to, JAX has no 64-bit arrays."""

    def narrow(tensor: te.Tensor) -> Any:
        return topi.cast(tensor, jax.dtypes.canonicalize_dtype(tensor.dtype))

    inputs = [te.placeholder(t.shape, narrow(t).dtype, t.name) for t in program.inputs]
    widened = [topi.cast(new, old.dtype) for new, old in zip(inputs, program.inputs, strict=True)]
    outputs = _core.with_replaced(program.outputs, program.inputs, widened)
    return Program(program.name, inputs, program.scalars, list(map(narrow, outputs)))


def _run(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    if any(isinstance(tensor, jax.core.Tracer) for tensor in tensors):
        return _traced(program, tuple(scalars), *tensors)
    outputs = program.launcher(own_allocator, scalars, "cpu")(*tensors, *scalars)
    return tuple(map(jax.dlpack.from_dlpack, outputs))


def is_plain(tensor: Any) -> bool:
    return False


def runner(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Runner:
    if not all(map(_is_supported, program.inputs + program.outputs)):
        program = _narrowed(program)
    count = len(tensors)
    return lambda *operands: _run(
        program, list(map(jax.numpy.asarray, operands[:count])), operands[count:]
    )
