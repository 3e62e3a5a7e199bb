"""Reverse-mode differentiation of a function, one binding at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error
from tenloom.ir import IRModule
from tenloom.ir.transform import Pass
from tenloom.relax import _types, _walk, op
from tenloom.relax._rewriting import Copier, remove_all_unused
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import (
    Binding,
    Constant,
    DataflowBlock,
    Function,
    Tuple,
    TupleGetItem,
    Var,
)
from tenloom.relax.op._table import is_call_of, operator_of
from tenloom.relax.transform._passes import on_module
from tenloom.relax.type import TensorType, TupleType, Type

__all__ = ["Gradient"]

# The rules from `register_te_gradient`, by the names that `call_tir_with_grad` refers to.
TE_GRADIENTS: dict[str, Callable[..., Any]] = {}


def _has_floats(ty: Type) -> bool:
    return any(
        isinstance(x, TensorType) and x.dtype and x.dtype._is_float for x in _types.leaves(ty)
    )


class _Adjoints:
    """Accumulates the adjoint of each variable in `varying`, as the backward pass is emitted.

    The adjoint of a tuple is a list, and None stands for zeros.
    """

    def __init__(self, builder: BlockBuilder, varying: set[Var]) -> None:
        self._builder, self._varying = builder, varying
        self._sums: dict[Var, Any] = {}

    def _sum(self, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        if isinstance(a, list):
            return list(map(self._sum, a, b))
        return self._builder.emit(op.add(a, b))

    def add(self, expr: Any, adjoint: Any) -> None:
        if isinstance(expr, Tuple) and adjoint is not None:
            for pair in zip(expr.fields, adjoint, strict=True):
                self.add(*pair)
        elif isinstance(expr, Var) and expr in self._varying:
            self._sums[expr] = self._sum(self._sums.get(expr), adjoint)

    def _unpacked(self, expr: Any, name: str = "") -> Any:
        """Converts a gradient's expression to an adjoint: None, a variable, or a list of
        adjoints."""
        if is_call_of(expr, "grad.no_grad"):
            return None
        if not isinstance(expr, Tuple | Var):
            expr = self._builder.emit(expr, name)
        is_tuple = isinstance(expr, Tuple) or isinstance(expr.ty, TupleType)
        return list(map(self._unpacked, expr)) if is_tuple else expr

    def materialized(self, value: Any, adjoint: Any) -> Any:
        """The adjoint of `value` as an expression, with explicit zeros in place of None."""
        if isinstance(value.ty, TupleType):
            parts = adjoint or [None] * len(value.ty.fields)
            return Tuple(map(self.materialized, value, parts))
        if adjoint is not None:
            return adjoint
        is_known = value.ty.extents is not None
        return op.zeros(value.ty.shape, value.ty.dtype) if is_known else op.zeros_like(value)

    def of(self, var: Var) -> Any:
        return self.materialized(var, self._sums.get(var))

    def backpropagate(self, binding: Binding) -> None:
        """Adds a binding's contribution to the adjoint of each of its operands."""
        var, value = binding.var, binding.value
        if (adjoint := self._sums.get(var)) is None:
            return
        if isinstance(value, Var | Tuple | Constant):
            return self.add(value, adjoint)
        if isinstance(value, TupleGetItem):
            count = len(value.tuple_value.ty.fields)
            parts = [adjoint if d == value.index else None for d in range(count)]
            return self.add(value.tuple_value, parts)
        cotangent = self.of(var)
        if not isinstance(cotangent, Var):
            cotangent = self._builder.emit(cotangent, f"{var.name}_adjoint")
        for operand, gradient in self._operand_gradients(var, value, cotangent):
            if self._varying.intersection(_walk.free_vars(operand)):
                name = f"{getattr(operand, 'name', 'lv')}_adjoint"
                self.add(operand, self._unpacked(gradient, name))

    def _operand_gradients(self, var: Var, call: Any, cotangent: Var) -> list[tuple[Any, Any]]:
        if is_call_of(call, "call_tir_with_grad"):
            if (name := call.attrs.te_grad_name) not in TE_GRADIENTS:
                raise error.ValueError(f"Gradient: {name!r} needs register_te_gradient")
            operands = [x for x in call.args[1] if isinstance(x.ty, TensorType)]
            gradients = self._builder.emit_te(
                TE_GRADIENTS[name],
                cotangent,
                *operands,
                **call.attrs.te_grad_kwargs,
                primfunc_name_hint=name,
            )
            return list(zip(operands, gradients if len(operands) > 1 else [gradients], strict=True))
        rule = call.op.get_attr("FPrimalGradient") if operator_of(call) else None
        if rule is None:
            what = call.op.name if operator_of(call) else "a call of a function"
            raise error.NotImplementedError(
                f"Gradient: {var.name!r} comes from {what}, which has no gradient: differentiate "
                "before LegalizeOps, or use call_tir_with_grad"
            )
        return list(zip(call.args, rule(var, call, cotangent, self._builder), strict=True))


def _target(builder: BlockBuilder, result: Any, index: int) -> Any:
    is_tuple = isinstance(result.ty, TupleType)
    if not 0 <= index < (len(result.ty.fields) if is_tuple else 1):
        raise error.ValueError(f"Gradient: the result {result.ty!r} has no item {index}")
    target = builder._operand(result[index]) if is_tuple else result
    if not (isinstance(target.ty, TensorType) and target.ty.ndim == 0 and _has_floats(target.ty)):
        raise error.ValueError(f"Gradient: the target must be a scalar float, not {target.ty!r}")
    return target


def _dependents(bindings: Sequence[Binding], sources: Sequence[Var]) -> set[Var]:
    """`sources`, and the variables with floats that depend on them. Only these need adjoints."""
    varying = set(sources)
    for binding in bindings:
        if _has_floats(binding.var.ty) and varying.intersection(_walk.free_vars(binding)):
            varying.add(binding.var)
    return varying


def _differentiated_vars(function: Function, require_grads: Any) -> list[Var]:
    if require_grads is None:
        return list(function.params)
    given = list(require_grads) if isinstance(require_grads, Sequence) else [require_grads]
    own = {*function.params, *_walk.bound_vars(function.body)}
    for var in given:
        if var not in own or given.count(var) > 1 or not _has_floats(var.ty):
            raise error.ValueError(
                f"Gradient: {var!r} must be a variable of the function that has floats, given once"
            )
    return given


def Gradient(func_name: str, require_grads: Any = None, target_index: int = 0) -> Pass:
    """Adds `NAME_adjoint`, which takes the same parameters and gives (result, gradients).

        y = sum(x)   ->   y = sum(x)
        return y          seed = ones(())
                          x_adjoint = grad.backward(seed, (x,), of="sum", position=0)
                          return y, (x_adjoint,)

    Args:
        func_name: A function of one dataflow block.
        require_grads: Its variables to differentiate by. By default all its parameters.
        target_index: Which of its results to differentiate, which must be a scalar float.
    """

    def transform(module: IRModule) -> IRModule:
        function = _walk.graph_function("Gradient", module, func_name)
        if [type(block) for block in function.body.blocks] != [DataflowBlock]:
            raise error.ValueError(f"Gradient: {func_name!r} must be one dataflow block")
        builder, name = BlockBuilder(module), f"{func_name}_adjoint"
        copier = Copier(builder=builder)
        params = list(map(copier.visit_var_def, function.params))
        copier._remapped.update(zip(function.params, params, strict=True))
        attrs = {key: x for key, x in function.attrs.items() if key != "global_symbol"}
        is_private = "global_symbol" not in function.attrs
        with builder.function(name, params, attrs, private=is_private):
            with builder.dataflow():
                for binding in function.body._bindings:
                    copier.visit_binding(binding)
                result = copier.visit_expr(function.body.body)
                target = _target(builder, result, target_index)
                originals = _differentiated_vars(function, require_grads)
                wanted = list(map(copier.get_var_remap, originals))
                forward = list(builder._scope.bindings)
                adjoints = _Adjoints(builder, _dependents(forward, wanted))
                adjoints.add(target, builder.emit(op.ones([], target.ty.dtype), "seed"))
                for binding in reversed(forward):
                    adjoints.backpropagate(binding)
                gradients = [
                    builder.emit_output(adjoints.of(x), f"{x.name}_adjoint_out") for x in wanted
                ]
            builder.emit_func_output([result, gradients])
        result_module = builder.get()
        result_module[name] = remove_all_unused(result_module[name])
        return result_module

    return on_module("Gradient", transform)
