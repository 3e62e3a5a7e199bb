"""Passes that replace operators: by PrimFuncs, by other operators, and by their values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenloom import runtime
from tenloom._compile import target_or_default
from tenloom.ir import IRModule
from tenloom.ir.transform import Pass
from tenloom.relax import _types, _walk
from tenloom.relax._calling import Frame
from tenloom.relax._compiler.code import Code
from tenloom.relax._compiler.program import Program
from tenloom.relax._compiler.translation import Formulas, is_trivial
from tenloom.relax._te_calls import Placeholders, kernel_call
from tenloom.relax.expr import (
    BindingBlock,
    Call,
    Constant,
    Function,
    SeqExpr,
    Tuple,
    Var,
    VarBinding,
)
from tenloom.relax.expr_functor import PyExprMutator
from tenloom.relax.op._table import is_call_of, operator_of
from tenloom.relax.transform._passes import by_mutator, on_module
from tenloom.relax.transform._tidying import without_orphans
from tenloom.relax.type import PrimType, TensorType

__all__ = ["DecomposeOpsForInference", "DecomposeOpsForTraining", "FoldConstant", "LegalizeOps"]


def _has_known_shapes(call: Call) -> bool:
    operands = [leaf for arg in call.args for leaf in _types.leaves(arg.ty)]
    results = list(_types.leaves(call.ty))
    return all(isinstance(ty, TensorType) for ty in results) and all(
        _types.is_complete(ty) and not (isinstance(ty, PrimType) and ty.value is None)
        for ty in [*operands, *results]
    )


def LegalizeOps(
    customize_legalize_map: Mapping[str, Callable[..., Any]] | None = None,
    skip_ops: Sequence[str] | None = None,
    enable_warning: bool = False,
) -> Pass:
    """Replaces each operator by a `call_tir` of a PrimFunc, which can be listed and scheduled.

        y = exp(x)   ->   y = call_tir(exp, [x]),  with exp(X, Y): for i: Y[i] = exp(X[i])

    An operator whose shapes are known only at run time stays. `customize_legalize_map` maps an
    operator's name to a function of (builder, call) that gives its replacement.
    """

    class Legalizer(PyExprMutator):
        def visit_call_(self, op: Call) -> Any:
            call = self.visit_expr_post_order(op)
            operator = operator_of(call)
            if operator is None or operator.op in (skip_ops or ()):
                return call
            rule = (customize_legalize_map or {}).get(operator.op) or call.op.get_attr("FLegalize")
            if rule:
                return rule(self.builder_, call)
            if operator.formula is None or not _has_known_shapes(call):
                return call
            placeholders = Placeholders(self.builder_._operand)
            results = operator.applied(placeholders(call.args), call.attrs)
            kernel = kernel_call(placeholders.operands, results)
            return self.builder_._call_kernel(kernel, operator.kernel_name)

    return by_mutator("LegalizeOps", Legalizer)


def _with_batch_norm_mode(name: str, training: bool, func_name: str | None) -> Pass:
    class Setter(PyExprMutator):
        def visit_call_(self, op: Call) -> Any:
            call = self.visit_expr_post_order(op)
            if not is_call_of(call, "nn.batch_norm"):
                return call
            return Call(call.op, call.args, {**call.attrs, "training": training})

    return by_mutator(name, Setter, func_name)


def DecomposeOpsForInference(func_name: str | None = None) -> Pass:
    """Makes `batch_norm` use its moving statistics."""
    return _with_batch_norm_mode("DecomposeOpsForInference", False, func_name)


def DecomposeOpsForTraining(func_name: str | None = None) -> Pass:
    """Makes `batch_norm` use the statistics of its batch."""
    return _with_batch_norm_mode("DecomposeOpsForTraining", True, func_name)


def _as_constants(value: Any) -> Any:
    return Tuple(map(_as_constants, value)) if isinstance(value, tuple) else Constant(value)


def _folded(module: IRModule, function: Function) -> Function:
    """Folds a function's constant bindings, all of which are compiled and run as one program."""
    formulas, bindings = Formulas(module), []
    known: set[Var] = set()
    for binding in function.body._bindings:
        value, parts = binding.value, list(_walk.walk(binding.value))
        is_static = known.issuperset(_walk.free_vars(value)) and not _walk.used_sizes(binding)
        # A call such as `zeros(shape)` reads no tensor, and is not turned into a constant.
        has_data = any(isinstance(x, Constant | Var) for x in parts)
        has_tensors = all(isinstance(ty, TensorType) for ty in _types.leaves(binding.var.ty))
        is_formula = is_trivial(value) or (isinstance(value, Call) and formulas.includes(value))
        can_fold = is_static and has_data and has_tensors and is_formula
        if isinstance(binding, VarBinding) and can_fold:
            known.add(binding.var)
            bindings.append(binding)
    rest = [b for b in function.body._bindings if b.var not in known]
    wanted = [var for var in _walk.used_vars(*rest, function.body.body) if var in known]
    if all(is_trivial(binding.value) for binding in bindings) or not wanted:
        return function
    body = SeqExpr([BindingBlock(bindings)], Tuple(wanted))
    body.ty = body.body.ty
    frame = Frame(Program(module, Code(target_or_default("llvm"))), runtime.cpu())
    values = frame.closure("FoldConstant", Function([], body))()
    constants = dict(zip(wanted, map(_as_constants, values), strict=True))

    class Folder(PyExprMutator):
        def visit_var_binding_(self, binding: VarBinding) -> None:
            if binding.var in constants:
                self.set_var_remap(binding.var, constants[binding.var])
            elif binding.var not in known:
                super().visit_var_binding_(binding)

    return Folder(module).visit_expr(function)  # type: ignore[no-any-return]


def FoldConstant() -> Pass:
    """Evaluates the bindings whose operands are all constants.

    t = permute_dims(const(w))   ->   y = matmul(x, const(w.T))
    y = matmul(x, t)
    """

    def transform(before: IRModule) -> IRModule:
        module = before.clone()
        module.update({n: _folded(before, f) for n, f in _walk.graph_functions(before).items()})
        return without_orphans(before, module)

    return on_module("FoldConstant", transform)
