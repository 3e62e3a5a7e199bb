"""Tensor intrinsics: code of your own that stands for a nest of loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenloom import _core, error, tirx
from tenloom.runtime._values import Opaque
from tenloom.te.tensor import ComputeOp, PlaceholderOp, Tensor
from tenloom.tirx.function import make_function
from tenloom.tirx.stmt import as_statement


class TensorIntrin(Opaque):
    """What `decl_tensor_intrin` gives, and `Stage.tensorize` takes."""

    def __init__(
        self,
        name: str,
        op: ComputeOp,
        buffers: list[tirx.Buffer],
        parts: list[tirx.Stmt | None],
        scalars: list[tirx.Var],
    ) -> None:
        self.name, self.op, self.inputs, self.buffers = name, op, op.input_tensors, buffers
        self.body, self.reduce_init, self.reduce_update = parts
        outputs = [op.output(i) for i in range(op.num_outputs)]
        description = _core.create_prim_func([*self.inputs, *outputs, *scalars], name)
        body, reset, update = (
            make_function(name, [*buffers, *scalars], part) if part else None for part in parts
        )
        self._intrinsic = _core.Intrinsic(name, description, body, reset, update)


def decl_tensor_intrin(
    op: ComputeOp,
    fcompute: Callable[..., Any],
    name: str = "tensor_intrin",
    binds: Mapping[Tensor, tirx.Buffer] | None = None,
    scalar_params: Sequence[tirx.Var] | None = None,
    default_buffer_params: Mapping[str, Any] | None = None,
) -> TensorIntrin:
    """Declares that some code computes `op`, a compute over placeholders.

    Args:
        op: The description. Its inputs count in the order of their first use.
        fcompute: Takes a list of input buffers and one of outputs. It gives a call or a statement,
            or for a reduction `(body, reset, update)`: the whole reduction, its initialisation
            alone and its accumulation alone. Without `reset`, `body` takes the first step.
        name: For error messages.
        binds: Buffers from `decl_buffer`, whose strides may be variables.
        scalar_params: Variables of `op` that stand for whatever the loops have in their place.
        default_buffer_params: Keywords of `decl_buffer` for the other buffers.
    """
    if not isinstance(op, ComputeOp) or not all(
        isinstance(t.op, PlaceholderOp) for t in op.input_tensors
    ):
        raise error.TypeError(
            f"decl_tensor_intrin: expected the op of a compute over placeholders, got {op!r}"
        )
    tensors = [*op.input_tensors, *(op.output(i) for i in range(op.num_outputs))]
    buffers = [
        (binds or {}).get(t)
        or tirx.decl_buffer(t.shape, t.dtype, t.op.name, **(default_buffer_params or {}))
        for t in tensors
    ]
    scalars = list(scalar_params or ())
    count = len(op.input_tensors)
    code = fcompute(buffers[:count], buffers[count:], *([scalars] if scalars else []))
    parts: list[Any] = list(code) if isinstance(code, tuple | list) else [code]
    if len(parts) not in (1, 3):
        raise error.ValueError(
            f"{name!r}: expected a body, or (body, reset, update), got {len(parts)} parts"
        )
    if len(parts) == 1:
        parts += [None, None]  # There is no reset and no update.
    statements = [None if part is None else as_statement(part) for part in parts]
    return TensorIntrin(name, op, buffers, statements, scalars)
