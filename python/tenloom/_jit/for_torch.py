"""Runs programs on PyTorch's tensors: eagerly, under autograd, or as an operator in a trace."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from tenloom import _core, error, runtime
from tenloom._jit.libraries import Runner, device_of
from tenloom._jit.program import Program, Shape, compress
from tenloom._jit.reads import Read
from tenloom._overlaps import has_address
from tenloom.runtime import DataType

# This skips the dispatcher, which costs as much as a small kernel.
_empty = getattr(
    torch._C._dynamo.guards,
    "_empty_strided_cpu",
    lambda shape, strides, dtype: torch.empty(shape, dtype=dtype, device="cpu"),
)


@functools.cache
def _promotion_for(default_float: Any) -> _core.Promotion:
    return _core.Promotion(_core.Library.PYTORCH, DataType("int64"), DataType(default_float))


def promotion() -> _core.Promotion:
    return _promotion_for(torch.get_default_dtype())


def settings() -> tuple[Read, ...]:
    return ((torch.get_default_dtype, (), torch.get_default_dtype()),)


def _allocator(
    shape: Shape, dtype: DataType, device: str
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    if device != "cpu":
        # PyTorch calls either vendor's GPU "cuda".
        place = torch.device("cuda", runtime.device(device).index)
        return functools.partial(torch.empty, dtype=getattr(torch, dtype), device=place), (shape,)
    strides = [1] * len(shape)
    for d in range(len(shape) - 1, 0, -1):
        strides[d - 1] = strides[d] * max(shape[d], 1)
    return _empty, (shape, tuple(strides), getattr(torch, dtype))


def _launcher(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Runner:
    device = device_of(tensors)
    launch = program.launcher(_allocator, scalars, device)
    if device == "cpu":
        return launch
    # The runtime would copy strided tensors by way of the host.
    return lambda *operands: launch(
        *(x.contiguous() if isinstance(x, torch.Tensor) else x for x in operands)
    )


def _launch(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    return _launcher(program, tensors, scalars)(*tensors, *scalars)


def _record(
    context: Any,
    program: Program,
    tensors: Sequence[Any],
    scalars: Sequence[Any],
    outputs: Sequence[Any],
) -> None:
    needs = tuple([tensor.requires_grad for tensor in tensors])
    context.call = program, needs, scalars
    context.set_materialize_grads(False)
    context.save_for_backward(*compress([*tensors, *outputs], program.saved(needs)))


def _pull_back(context: Any, heads: Sequence[Any]) -> list[Any]:
    program, needs, scalars = context.call
    has_heads = tuple([head is not None and head.is_floating_point() for head in heads])
    given = [*context.saved_tensors, *compress(heads, has_heads)]
    if any(map(torch._C._functorch.is_legacy_batchedtensor, given)):
        raise error.NotImplementedError(
            f"{program.name} takes no batch of gradients from `vectorize` or `is_grads_batched`: "
            "leave that off, or use torch.func.jacrev"
        )
    return program.pullback(needs, has_heads)(_run, given, scalars)  # type: ignore[no-any-return]


class _Eager(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: tuple[Program, Sequence[Any]], *tensors: Any) -> Any:
        program, scalars = call
        outputs = _launch(program, tensors, scalars)
        _record(context, program, tensors, scalars, outputs)
        return outputs

    @staticmethod
    def backward(context: Any, *heads: Any) -> Any:
        return None, *_pull_back(context, heads)


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    """The autograd function that `torch.func` and forward mode need. Its calls cost more than those
    of `_Eager`."""

    @staticmethod
    def forward(program: Program, scalars: Sequence[Any], *tensors: Any) -> Any:
        is_eager = _core.torch_is_eager() and all(map(has_address, tensors))
        return (_launch if is_eager else _as_operator)(program, tensors, scalars)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        program, scalars, *tensors = inputs
        # Which inputs have tangents is not yet known.
        needs = tuple([tensor.is_floating_point() for tensor in tensors])
        _record(context, program, tensors, scalars, output)
        context.may_vary = needs
        context.save_for_forward(*compress([*tensors, *output], program.saved(needs)))

    @staticmethod
    def backward(context: Any, *heads: Any) -> Any:
        return None, None, *_pull_back(context, heads)

    @staticmethod
    def jvp(context: Any, *all_tangents: Any) -> Any:
        program, _, scalars = context.call
        tangents = all_tangents[2:]  # The program and the scalars have none.
        flags = tuple([tangent is not None for tangent in tangents])
        given = [*context.saved_tensors, *compress(tangents, flags)]
        results = program.pushforward(context.may_vary, flags)(_run, given, scalars)

        def or_zeros(result: Any, shape: Shape, output: Any) -> Any:
            if result is None and output.dtype._is_float:
                return given[-1].new_zeros(shape, dtype=getattr(torch, output.dtype))
            return result

        outputs = zip(results, program.shapes(scalars), program.outputs, strict=True)
        return tuple(or_zeros(*output) for output in outputs)

    @staticmethod
    def vmap(info: Any, axes: Any, program: Program, scalars: Sequence[Any], *tensors: Any) -> Any:
        tensor_axes = axes[2:]  # The program and the scalars have none.
        varies = tuple([axis is not None for axis in tensor_axes])
        operands = [
            x if axis is None else x.movedim(axis, 0)
            for x, axis in zip(tensors, tensor_axes, strict=True)
        ]
        results = _run(program.batched(varies, info.batch_size), operands, scalars)
        return tuple(results), (0,) * len(program.outputs)


@functools.cache
def registered_operator() -> Any:
    """The one operator that runs every program. It takes the program's text as an argument, so that
    a saved graph is self-contained."""

    def run(tensors: Any, ints: Any, floats: Any, program: str) -> Any:
        return list(_launch(Program.from_text(program), tensors, [*ints, *floats]))

    def fake(tensors: Any, ints: Any, floats: Any, text: str) -> Any:
        program = Program.from_text(text)
        if len(devices := {str(tensor.device) for tensor in tensors}) > 1:
            raise error.ValueError(f"{program.name}: expected one device, got {sorted(devices)}")
        shapes = zip(program.shapes([*ints, *floats]), program.outputs, strict=True)
        return [tensors[0].new_empty(shape, dtype=getattr(torch, t.dtype)) for shape, t in shapes]

    def record(ctx: Any, inputs: Any, output: Any) -> None:
        tensors, ints, floats, text = inputs
        # PyTorch takes an empty list for a list of tensors, and so expects a list as its gradient.
        ctx.scalar_gradients = [None if values else [] for values in (ints, floats)]
        _record(ctx, Program.from_text(text), tensors, [*ints, *floats], output)

    def backward(context: Any, heads: Any) -> Any:
        return _pull_back(context, heads), *context.scalar_gradients, None

    schema = "(Tensor[] tensors, SymInt[] ints, float[] floats, str program) -> Tensor[]"
    operator = torch.library.custom_op("tenloom::run", run, mutates_args=(), schema=schema)
    operator.register_fake(fake)
    operator.register_autograd(backward, setup_context=record)
    return torch.ops.tenloom.run.default


def _as_operator(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    count = program.int_count
    return tuple(
        registered_operator()(list(tensors), scalars[:count], scalars[count:], program.text)
    )


def is_plain(tensor: Any) -> bool:
    return has_address(tensor) or isinstance(tensor, np.ndarray | runtime.Tensor)


def _is_transformed() -> bool:
    forward = torch.autograd.forward_ad._current_level >= 0
    return bool(torch._C._are_functorch_transforms_active() or forward)


def _is_recorded(tensors: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in tensors)


def may_differentiate(tensors: Sequence[Any]) -> bool:
    return _is_recorded(tensors) or _is_transformed()


def _as_torch(tensor: Any) -> Any:
    if isinstance(tensor, torch.Tensor):
        return tensor
    # PyTorch has no negative strides.
    converted = torch.from_dlpack(runtime.tensor(tensor))
    # A graph that is being traced takes it in as a constant.
    return converted if _core.torch_is_eager() else torch.ops.aten.lift_fresh_copy(converted)


def runner(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Runner:
    if not program.written:
        return _pure_runner(program, tensors, scalars)
    is_eager = _core.torch_is_eager() and all(map(is_plain, tensors))
    if is_eager and not _is_recorded(tensors) and device_of(tensors) == "cpu":
        return program.launcher(_allocator, scalars, "cpu", True)
    pure = _pure_runner(program, tensors, scalars)
    count = len(program.outputs) - len(program.written)

    def run(*operands: Any) -> Any:
        # Autograd may save the old values, and must see the assignment.
        outputs = pure(*(x.clone() if d in program.written else x for d, x in enumerate(operands)))
        for position, values in zip(program.written, outputs[count:], strict=False):
            operands[position].copy_(values)
        return outputs[:count]

    return run


def _pure_runner(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Runner:
    native = [tensor for tensor in tensors if isinstance(tensor, torch.Tensor)]
    is_eager = _core.torch_is_eager() and all(map(has_address, native))
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in native):
        program = program.recording(tuple([getattr(x, "requires_grad", False) for x in tensors]))
    elif is_eager:
        return _launcher(program, tensors, scalars)
    count, is_mixed = len(tensors), len(native) < len(tensors)
    is_transformed = _is_transformed()

    def run(*operands: Any) -> Any:
        inputs = list(map(_as_torch, operands[:count])) if is_mixed else operands[:count]
        if is_eager:
            return _Eager.apply((program, operands[count:]), *inputs)
        if is_transformed:
            return _Transformed.apply(program, operands[count:], *inputs)
        return _as_operator(program, inputs, operands[count:])

    return run


def _run(program: Program, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
    """Runs the program without changing any input. The new values are among the outputs."""
    return _pure_runner(program, tensors, scalars)(*tensors, *scalars)[: len(program.outputs)]
