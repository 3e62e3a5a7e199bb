"""Stages that something outside the kernel computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenloom import _core, error
from tenloom.ir import Node
from tenloom.runtime import DataType
from tenloom.te.tensor import Tensor
from tenloom.tirx import Buffer, PrimFunc
from tenloom.tirx._operands import as_list, as_shape, jit_rules
from tenloom.tirx._truth import formula_over
from tenloom.tirx.function import with_real_layouts
from tenloom.tirx.stmt import as_statement


def _given_or_default(
    name: str, defaults: list[Buffer], given: Buffer | Sequence[Buffer] | None
) -> list[Buffer]:
    buffers = defaults if given is None else as_list(given)
    if [(b.dtype, b.shape) for b in buffers] != [(b.dtype, b.shape) for b in defaults]:
        raise error.ValueError(f"{name!r}: expected buffers like {defaults}, got {buffers}")
    return buffers


def extern(
    shape: Any,
    inputs: Sequence[Tensor],
    fcompute: Callable[[list[Buffer], list[Buffer]], Node],
    name: str = "extern",
    dtype: Any = None,
    in_buffers: Buffer | Sequence[Buffer] | None = None,
    out_buffers: Buffer | Sequence[Buffer] | None = None,
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """A tensor that a call fills.

    Args:
        shape: The output's shape, or a list of shapes for a list of outputs.
        inputs: The tensors that the call reads.
        fcompute: Takes a buffer for each input and for each output, and gives a call or a statement
            on them.
        dtype: The outputs' dtype, or a list of them. By default that of the inputs.
        in_buffers: Buffers from `decl_buffer` to use for the inputs.
        out_buffers: Buffers from `decl_buffer` to use for the outputs.
    """
    for tensor in inputs:
        if not isinstance(tensor, Tensor):
            raise error.TypeError(f"{name!r}: expected tensors as inputs, got {tensor!r}")
    if rules := jit_rules.get():
        inputs = list(map(rules.memory.current, inputs))
    is_several = isinstance(shape, list | tuple) and any(isinstance(s, list | tuple) for s in shape)
    shapes = list(shape) if is_several else [shape]
    if dtype is None and out_buffers is not None:
        dtype = [buffer.dtype for buffer in as_list(out_buffers)]
    if dtype is None:
        if len({tensor.dtype for tensor in inputs}) != 1:
            raise error.ValueError(f"{name!r}: the inputs have no one dtype, so pass `dtype`")
        dtype = inputs[0].dtype
    dtypes = list(dtype) if isinstance(dtype, list | tuple) else [dtype] * len(shapes)
    if len(dtypes) != len(shapes):
        raise error.ValueError(f"{name!r}: expected {len(shapes)} dtypes, got {len(dtypes)}")

    ins = [_core.buffer_like(tensor.name, tensor.shape, tensor.dtype) for tensor in inputs]
    outs = [
        _core.buffer_like(name, as_shape(extents), DataType(element))
        for extents, element in zip(shapes, dtypes, strict=True)
    ]
    ins, outs = _given_or_default(name, ins, in_buffers), _given_or_default(name, outs, out_buffers)
    # Statements on buffers follow TVM's typing rules, even under `jit`.
    token = jit_rules.set(None)
    try:
        with formula_over([]):
            body = fcompute(list(ins), list(outs))
    finally:
        jit_rules.reset(token)
    if not isinstance(body, Node):
        raise error.TypeError(f"{name!r}: expected fcompute to return a call, got {body!r}")
    outputs = _core.extern_stage(
        name, inputs, ins, outs, with_real_layouts(as_statement(body), ins + outs, ins + outs), tag
    )
    if rules:
        rules.memory.add(outputs)
    return outputs[0] if len(outputs) == 1 else outputs


def extern_primfunc(input_tensors: Sequence[Tensor], primfunc: PrimFunc, **kwargs: Any) -> Any:
    """The tensors that `primfunc` fills. Its first parameters are the inputs, and the rest are the
    outputs. The other arguments are as for `extern`."""
    count = len(input_tensors)
    if len(primfunc.params) <= count or not all(isinstance(x, Buffer) for x in primfunc.params):
        raise error.ValueError(
            f"extern_primfunc: expected a function of {count} input buffers, and then of outputs"
        )
    # A copy shares no buffer and no variable with another use of the same function.
    copy: Any = _core.load_json(_core.save_json(primfunc))
    given = [_core.buffer_like(x.name, x.shape, x.dtype) for x in input_tensors]
    if [x.dtype for x in given] != [x.dtype for x in copy.params[:count]]:
        raise error.TypeError(f"extern_primfunc: {given} do not have the dtypes of {copy.params}")
    function = copy.specialize(dict(zip(copy.params, given, strict=False)))
    outputs = function.params[count:]

    def body(ins: list[Buffer], outs: list[Buffer]) -> Any:
        return _core.substitute(function.body, list(zip(function.params, ins + outs, strict=True)))

    shapes, dtypes = [list(x.shape) for x in outputs], [x.dtype for x in outputs]
    return extern(shapes, input_tensors, body, dtype=dtypes, **kwargs)
