"""Runs programs on JAX's arrays: eagerly, or under a JAX trace as a differentiable FFI call."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.extend.core
import numpy as np
from jax.interpreters import ad, batching, mlir

from tenloom import _core, error, te, topi
from tenloom._jit.libraries import Runner, own_allocator
from tenloom._jit.program import Flags, Program, compress, expand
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
    return tuple(jax.ffi.ffi_call(_TARGET, results)(*tensors, words=words))


def _alike_across_devices(values: Any) -> Any:
    """Under `shard_map`, makes each value vary along every mesh axis that any of them does, as
    JAX's own operators do with their operands. That makes it sum a shared weight's gradient."""
    is_mapped = jax.sharding.get_abstract_mesh().manual_axes
    return jax.lax.optimization_barrier(values) if is_mapped else values


def _shapes(*avals: Any, program: Program, scalars: tuple[Any, ...]) -> Any:
    def results(*tensors: Any) -> Any:
        return _alike_across_devices((_foreign_call(program, scalars, *tensors), tensors))[0]

    return jax.make_jaxpr(results)(*avals).out_avals


def _batched_call(
    tensors: Sequence[Any], axes: Sequence[int | None], *, program: Program, scalars: Any
) -> Any:
    varies = tuple(axis is not None for axis in axes)
    operands = [
        x if axis is None else jax.numpy.moveaxis(x, axis, 0)
        for x, axis in zip(tensors, axes, strict=True)
    ]
    size = len(compress(operands, varies)[0])
    results = _run(program.batched(varies, size), operands, scalars)
    return results, [0] * len(results)


def _zero_tangent(value: Any) -> Any:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def _call_jvp(
    tensors: Sequence[Any], tangents: Sequence[Any], *, program: Program, scalars: Any
) -> Any:
    needs = tuple(
        not isinstance(tangent, ad.Zero) and x.dtype._is_float
        for tangent, x in zip(tangents, program.inputs, strict=True)
    )
    recording = program.recording(needs)
    if not all(map(_is_supported, recording.outputs)):
        recording = program
    outputs = _run(recording, tensors, scalars)
    results, floats = outputs[: len(program.outputs)], program.float_outputs
    slope = _TangentMap(
        recording,
        scalars,
        needs,
        (*floats, *[False] * (len(outputs) - len(results))),
        tuple(jax.typeof(x).to_tangent_aval() for x in compress(results, floats)),
    )
    saved = compress([*tensors, *outputs], recording.saved(needs))
    float_tangents = _TANGENT_MAP.bind(*saved, *compress(tangents, needs), slope=slope)
    output_tangents = expand(float_tangents, floats)
    return results, [
        _zero_tangent(x) if tangent is None else tangent
        for x, tangent in zip(results, output_tangents, strict=True)
    ]


@dataclass(frozen=True)
class _TangentMap:
    """The linear map from the tangents of the inputs in `needs` to those of the outputs in `gives`.

    It takes the saved tensors first. Reverse mode only transposes it, and so never builds the
    forward-mode program.
    """

    program: Program
    scalars: tuple[Any, ...]
    needs: Flags
    gives: Flags
    avals: tuple[Any, ...]

    def __call__(self, *given: Any) -> list[Any]:
        results = self.program.pushforward(self.needs, self.needs)(_run, given, self.scalars)
        return [
            ad.zeros_like_aval(aval) if result is None else result
            for result, aval in zip(compress(results, self.gives), self.avals, strict=True)
        ]

    def transposed(self, heads: Sequence[Any], *given: Any) -> list[Any]:
        count = len(given) - sum(self.needs)
        flags = [not isinstance(head, ad.Zero) for head in heads]
        pullback = self.program.pullback(self.needs, tuple(map(bool, expand(flags, self.gives))))
        gradients = pullback(_run, [*given[:count], *compress(heads, flags)], self.scalars)
        pairs = zip(compress(gradients, self.needs), given[count:], strict=True)
        return [None] * count + [g if ad.is_undefined_primal(x) else None for g, x in pairs]


def _batched_tangent_map(
    given: Sequence[Any], axes: Sequence[int | None], *, slope: _TangentMap
) -> Any:
    return jax.vmap(slope, tuple(axes))(*given), [0] * len(slope.avals)


def _tangent_map_jvp(given: Sequence[Any], tangents: Sequence[Any], *, slope: _TangentMap) -> Any:
    return jax.jvp(slope, tuple(given), tuple(map(ad.instantiate_zeros, tangents)))


def _primitive(name: str, evaluate: Any, shapes: Any, batched: Any, with_tangents: Any) -> Any:
    primitive = jax.extend.core.Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(shapes)
    mlir.register_lowering(primitive, mlir.lower_fun(evaluate))
    batching.primitive_batchers[primitive] = batched
    ad.primitive_jvps[primitive] = with_tangents
    return primitive


_CALL = _primitive(
    "tenloom_call",
    lambda *tensors, program, scalars: _foreign_call(program, scalars, *tensors),
    _shapes,
    _batched_call,
    _call_jvp,
)
_TANGENT_MAP = _primitive(
    "tenloom_slope",
    lambda *given, slope: slope(*given),
    lambda *given, slope: slope.avals,
    _batched_tangent_map,
    _tangent_map_jvp,
)
ad.primitive_transposes[_TANGENT_MAP] = lambda heads, *given, slope: slope.transposed(heads, *given)


def _is_supported(tensor: Any) -> bool:
    return bool(jax.dtypes.canonicalize_dtype(tensor.dtype) == np.dtype(tensor.dtype))


@functools.lru_cache(maxsize=256)
def _narrowed(program: Program) -> Program:
    """The program with its 64-bit inputs and outputs cast to 32 bits, since JAX has no 64-bit
    arrays unless it is configured to."""

    def narrow(tensor: te.Tensor) -> Any:
        return topi.cast(tensor, jax.dtypes.canonicalize_dtype(tensor.dtype))

    inputs = [te.placeholder(t.shape, narrow(t).dtype, t.name) for t in program.inputs]
    widened = [topi.cast(new, old.dtype) for new, old in zip(inputs, program.inputs, strict=True)]
    lists = [program.outputs]
    lists += [x for r in program.rules for x in (r.outputs, r.heads, r.inputs, r.gradients)]
    moved = iter(_core.with_replaced(list(itertools.chain(*lists)), program.inputs, widened))
    outputs, *parts = ([next(moved) for _ in tensors] for tensors in lists)
    rules = [_core.GradientRule(*parts[d : d + 4]) for d in range(0, len(parts), 4)]
    return Program(program.name, inputs, program.scalars, list(map(narrow, outputs)), rules=rules)


def _run(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    if any(isinstance(tensor, jax.core.Tracer) for tensor in tensors):
        return _CALL.bind(*_alike_across_devices(tensors), program=program, scalars=tuple(scalars))
    outputs = program.launcher(own_allocator, scalars, "cpu")(*tensors, *scalars)
    return tuple(map(jax.dlpack.from_dlpack, outputs))


def may_differentiate(tensors: Sequence[Any]) -> bool:
    return any(isinstance(tensor, jax.core.Tracer) for tensor in tensors)


def is_plain(tensor: Any) -> bool:
    return False


def runner(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Runner:
    if not all(map(_is_supported, program.inputs + program.outputs)):
        program = _narrowed(program)
    count = len(tensors)
    return lambda *operands: _run(
        program, list(map(jax.numpy.asarray, operands[:count])), operands[count:]
    )
