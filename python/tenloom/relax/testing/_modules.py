"""Small modules that tests start from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom.ir import IRModule
from tenloom.relax import op
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Var
from tenloom.relax.type import TensorType


def get_relax_matmul_module(
    x_shape: Sequence[Any],
    y_shape: Sequence[Any],
    in_dtype: str,
    out_dtype: str | None = None,
    transposed_y: bool = False,
    bias_shape: Sequence[Any] | None = None,
    activation: Callable[..., Any] | None = None,
    residual_bin_op: Callable[..., Any] | None = None,
    residual_activation: Callable[..., Any] | None = None,
) -> IRModule:
    """`main(x, y)`, or `main(x, y, bias)`. The residual is `x`."""
    x, y = Var("x", TensorType(x_shape, in_dtype)), Var("y", TensorType(y_shape, in_dtype))
    biases = (
        [] if bias_shape is None else [Var("bias", TensorType(bias_shape, out_dtype or in_dtype))]
    )
    builder = BlockBuilder()
    with builder.function("main", [x, y, *biases]):
        with builder.dataflow():
            right = op.permute_dims(y, [*range(len(y_shape) - 2), -1, -2]) if transposed_y else y
            result = op.matmul(x, right, out_dtype)
            result = result + biases[0] if biases else result
            result = activation(result) if activation else result
            if residual_bin_op:
                result = residual_bin_op(result, x)
                result = residual_activation(result) if residual_activation else result
            output = builder.emit_output(result)
        builder.emit_func_output(output)
    return builder.get()
