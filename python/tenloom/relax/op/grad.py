"""Gradients of operators. Each is `te.gradient` of the operator's own formula."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tenloom import _spellings, error, te, topi
from tenloom.relax import _types
from tenloom.relax.expr import Call, Tuple, Var
from tenloom.relax.op import _indexing, nn
from tenloom.relax.op._table import OPERATORS, Builder, Operator, Tensor, operator, register_opaque
from tenloom.relax.type import TensorType, TupleType, Type
from tenloom.tirx.expr import Op

_NO_GRAD = register_opaque("grad.no_grad", lambda call: call.args[0].ty)


def no_grad(input: Any) -> Call:
    """Stands for the gradient of an operand that is not differentiable, such as indices."""
    return Call(_NO_GRAD, [input])


@operator("grad.start_checkpoint")
def start_checkpoint(input: Tensor) -> Any:
    """The identity, since the compiler decides what to recompute."""
    return topi.identity(input)


@operator("grad.end_checkpoint")
def end_checkpoint(input: Tensor) -> Any:
    """The identity, since the compiler decides what to recompute."""
    return topi.identity(input)


def _copied(value: Any) -> Any:
    """Copies each tensor, so that no gradient flows between operands that share a producer."""
    if isinstance(value, tuple):
        return tuple(map(_copied, value))
    return te.compute(value.shape, value, value.op.name) if isinstance(value, te.Tensor) else value


def _backward(output_grad: Any, operands: Any, of: str, position: int, **attrs: Any) -> Any:
    """The formula of `grad.backward`: the gradient of the operator `of` for one of its operands."""
    given = _copied(operands)
    results = OPERATORS[f"relax.{of}"].applied(given, attrs)
    pairs = (
        list(zip(results, output_grad, strict=True))
        if isinstance(results, tuple)
        else [(results, output_grad)]
    )

    def gradient_for(x: te.Tensor) -> Any:
        terms = [te.gradient(y, x, cotangent)[0] for y, cotangent in pairs if y.dtype._is_float]
        total = functools.reduce(topi.add, terms)
        return total if total.dtype == x.dtype else topi.cast(total, x.dtype)

    chosen = given[position]
    return list(map(gradient_for, chosen)) if isinstance(chosen, tuple) else gradient_for(chosen)


_BACKWARD = Op("relax.grad.backward")
OPERATORS[_BACKWARD] = Operator(
    _BACKWARD,
    _backward,
    {"output_grad": "Any", "operands": "Any"},
    type_rule=lambda call: call.args[1].ty.fields[call.attrs.position],
    kernel_name="backward",
)


def backward(output_grad: Any, operands: Any, of: str, position: int, **attrs: Any) -> Call:
    """The gradient for one operand of the operator named `of`, which has these attributes."""
    return Call(_BACKWARD, [output_grad, operands], {"of": of, "position": position, **attrs})


def _has_floats(ty: Type, quantifier: Callable[..., bool]) -> bool:
    """Whether `any` or `all` (the quantifier) of the type's leaves may be tensors of floats."""
    kinds = [
        isinstance(leaf, TensorType) and (leaf.dtype is None or leaf.dtype._is_float)
        for leaf in _types.leaves(ty)
    ]
    return bool(kinds) and quantifier(kinds)


def from_formula(result: Var, call: Call, output_grad: Var, builder: Any) -> list[Any]:
    """The `FPrimalGradient` of every operator that has a formula. Gives each operand's gradient."""

    def gradient(position: int, operand: Any) -> Any:
        if not (_has_floats(result.ty, any) and _has_floats(operand.ty, all)):
            return no_grad(operand)
        name = call.op.removeprefix("relax.")
        grad = backward(output_grad, call.args, name, position, **(call.attrs or {}))
        return Tuple(builder.emit(grad)) if isinstance(operand.ty, TupleType) else grad

    return [gradient(position, operand) for position, operand in enumerate(call.args)]


def register_gradient(op_name: str, fgradient: Any = None, level: int = 10) -> Any:
    """Sets an operator's gradient: a function of (result, call, result's gradient, builder)."""
    if op_name not in OPERATORS:
        raise error.ValueError(f"register_gradient: there is no operator {op_name!r}")
    if fgradient is None:
        return functools.partial(register_gradient, op_name)
    Op(op_name).set_attr("FPrimalGradient", fgradient)
    return fgradient


def _backward_of(forward: Builder) -> Builder:
    def build(output_grad: Any, *args: Any, **kwargs: Any) -> Call:
        call = forward(*args, **kwargs)
        return backward(output_grad, call.args, call.op.removeprefix("relax."), 0, **call.attrs)

    return build


nll_loss_backward = _backward_of(nn.nll_loss)
max_pool2d_backward = _backward_of(nn.max_pool2d)
avg_pool2d_backward = _backward_of(nn.avg_pool2d)
take_backward = _backward_of(_indexing.take)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
