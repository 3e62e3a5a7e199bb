"""Joining a model to its loss, and gradients for PrimFuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error
from tenloom.ir import IRModule
from tenloom.ir.transform import Pass
from tenloom.relax import _walk
from tenloom.relax._rewriting import emit_body
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Function, Var
from tenloom.relax.transform._gradient import TE_GRADIENTS
from tenloom.relax.transform._passes import on_module
from tenloom.relax.type import TupleType

__all__ = ["AppendLoss", "register_te_gradient"]


def AppendLoss(
    func_name: str,
    loss_function: Function,
    num_backbone_outputs: int = 1,
    new_func_name: str | None = None,
) -> Pass:
    """Adds `NAME_loss`, which passes the first `num_backbone_outputs` results to a loss.

        f(x, w), loss(y, target)   ->   f_loss(x, w, target): loss(f(x, w), target), both inlined

    Any other results of the function are returned after the loss.
    """
    name, count = new_func_name or f"{func_name}_loss", num_backbone_outputs

    def transform(module: IRModule) -> IRModule:
        backbone = _walk.graph_function("AppendLoss", module, func_name)
        params = [Var(param.name, param.ty) for param in backbone.params]
        targets = [Var(param.name, param.ty) for param in loss_function.params[count:]]
        builder = BlockBuilder(module)
        with builder.function(name, [*params, *targets]):
            with builder.dataflow():
                result = emit_body(builder, backbone, params)
                outputs = list(result) if isinstance(result.ty, TupleType) else [result]
                if count > min(len(outputs), len(loss_function.params)):
                    raise error.ValueError(f"AppendLoss: there are not {count} results to pass on")
                passed = list(map(builder._operand, outputs[:count]))
                loss = emit_body(builder, builder.normalize(loss_function), [*passed, *targets])
                results = list(map(builder.emit_output, [loss, *outputs[count:]]))
            builder.emit_func_output(results if len(results) > 1 else results[0])
        return builder.get()

    return on_module("AppendLoss", transform)


def register_te_gradient(te_grad_name: str, te_grad_func: Callable[..., Any] | None = None) -> Any:
    """Registers a gradient under the name by which `call_tir_with_grad` refers to it.

    It is a `te` function from (the result's gradient, *inputs) to the inputs' gradients. This can
    also be used as a decorator.
    """
    if te_grad_func is None:
        return lambda function: register_te_gradient(te_grad_name, function)
    TE_GRADIENTS[te_grad_name] = te_grad_func
    return te_grad_func
