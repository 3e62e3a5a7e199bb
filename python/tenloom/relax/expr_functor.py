"""Visiting and rewriting expressions. A subclass overrides the methods for the kinds it needs."""

from __future__ import annotations

from typing import Any, TypeVar

from tenloom import error
from tenloom.ir import GlobalVar, IRModule
from tenloom.relax import _types
from tenloom.relax._node import all_same
from tenloom.relax._walk import children
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import (
    Binding,
    BindingBlock,
    Call,
    Constant,
    DataflowBlock,
    DataflowVar,
    DataTypeImm,
    ExternFunc,
    Function,
    If,
    MatchCast,
    PrimValue,
    SeqExpr,
    ShapeExpr,
    StringImm,
    Tuple,
    TupleGetItem,
    Var,
    VarBinding,
)
from tenloom.relax.type import TensorType, TupleType, Type
from tenloom.tirx.expr import Op

__all__ = ["ExprFunctor", "PyExprMutator", "PyExprVisitor", "mutator", "visitor"]

_Class = TypeVar("_Class", bound=type)

_METHODS: dict[type, str] = {
    DataflowVar: "visit_dataflow_var_",
    Var: "visit_var_",
    Call: "visit_call_",
    Op: "visit_op_",
    GlobalVar: "visit_global_var_",
    Constant: "visit_constant_",
    Tuple: "visit_tuple_",
    TupleGetItem: "visit_tuple_getitem_",
    ShapeExpr: "visit_shape_expr_",
    PrimValue: "visit_prim_value_",
    StringImm: "visit_string_imm_",
    DataTypeImm: "visit_data_type_imm_",
    ExternFunc: "visit_extern_func_",
    SeqExpr: "visit_seq_expr_",
    If: "visit_if_",
    Function: "visit_function_",
}


def _method_for(expr: Any) -> str:
    for kind, method in _METHODS.items():
        if isinstance(expr, kind):
            return method
    raise error.TypeError(f"expected an expression of Relax, got {type(expr).__name__}")


def visitor(cls: _Class) -> _Class:
    """The decorator that TVM needs on each subclass. It has no effect here."""
    return cls


mutator = visitor


class ExprFunctor:
    """Each `visit_X` calls the method `visit_Y_` for the kind of its argument."""

    def visit_expr(self, expr: Any) -> Any:
        return getattr(self, _method_for(expr))(expr)

    def visit_binding(self, binding: Binding) -> Any:
        is_cast = isinstance(binding, MatchCast)
        return getattr(self, "visit_match_cast_" if is_cast else "visit_var_binding_")(binding)

    def visit_binding_block(self, block: BindingBlock) -> Any:
        kind = "dataflow" if isinstance(block, DataflowBlock) else "binding"
        return getattr(self, f"visit_{kind}_block_")(block)

    def visit_var_def(self, var: Var) -> Any:
        is_dataflow = isinstance(var, DataflowVar)
        return getattr(self, "visit_dataflow_var_def_" if is_dataflow else "visit_var_def_")(var)

    def _leaf(self, op: Any) -> Any:
        return op

    # TVM's current names for the visits of a constant and a scalar. The older names call them.
    visit_generic_const_ = visit_expr_fallback_ = _leaf

    def visit_constant_(self, op: Constant) -> Any:
        return self.visit_generic_const_(op)

    def visit_prim_value_(self, op: PrimValue) -> Any:
        return self.visit_expr_fallback_(op)


class _WithLeaves(ExprFunctor):
    visit_op_ = visit_global_var_ = visit_extern_func_ = visit_shape_expr_ = ExprFunctor._leaf
    visit_string_imm_ = visit_data_type_imm_ = visit_span = ExprFunctor._leaf
    visit_var_def_ = visit_dataflow_var_def_ = ExprFunctor._leaf


class PyExprVisitor(_WithLeaves):
    """By default each method visits the parts of its node."""

    def _parts(self, op: Any) -> None:
        for child in children(op):
            self.visit_expr(child)

    visit_var_ = visit_dataflow_var_ = visit_call_ = visit_if_ = _parts
    visit_tuple_ = visit_tuple_getitem_ = _parts

    def visit_function_(self, op: Function) -> None:
        for param in op.params:
            self.visit_var_def(param)
        self.visit_expr(op.body)

    def visit_seq_expr_(self, op: SeqExpr) -> None:
        for block in op.blocks:
            self.visit_binding_block(block)
        self.visit_expr(op.body)

    def visit_binding_block_(self, block: BindingBlock) -> None:
        for binding in block.bindings:
            self.visit_binding(binding)

    def visit_var_binding_(self, binding: Binding) -> None:
        self.visit_expr(binding.value)
        self.visit_var_def(binding.var)

    visit_dataflow_block_, visit_match_cast_ = visit_binding_block_, visit_var_binding_


class PyExprMutator(_WithLeaves):
    """By default each method rebuilds its node from its visited parts.

    `builder_` normalizes what a method returns, so types are inferred again after a change.
    """

    def __init__(self, mod: IRModule | None = None) -> None:
        self._start(mod)

    def _start(self, mod: IRModule | None) -> None:
        self.builder_ = BlockBuilder(mod)
        self._remapped: dict[Var, Any] = {}

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # A subclass need not call `__init__`.
        self = super().__new__(cls)
        self._start(None)
        return self

    def visit_expr(self, expr: Any) -> Any:
        return self.builder_.normalize(super().visit_expr(expr))

    def visit_expr_post_order(self, expr: Any) -> Any:
        """Visits the parts of `expr`, and does not call the subclass's method for `expr` itself."""
        return self.builder_.normalize(getattr(PyExprMutator, _method_for(expr))(self, expr))

    def lookup_binding(self, var: Var) -> Any:
        return self.builder_.lookup_binding(var)

    def set_var_remap(self, vid: Var, var: Any) -> None:
        self._remapped[vid] = var

    def get_var_remap(self, vid: Var) -> Any:
        return self._remapped.get(vid)

    def with_type(self, var: Var, ty: Type) -> Var:
        if var.ty is ty or (var.ty and var.ty.is_base_of(ty) and ty.is_base_of(var.ty)):
            return var
        return (DataflowVar if isinstance(var, DataflowVar) else Var)(var.name, ty)

    with_struct_info = with_type

    def _visit_type(self, ty: Type) -> Type:
        """Rewrites a type that the program states, such as that of a `match_cast` or a call."""
        if isinstance(ty, TupleType):
            fields = list(map(self._visit_type, ty.fields))
            return ty if all_same(fields, ty.fields) else TupleType(fields)
        if isinstance(ty, TensorType) and ty.shape_var in self._remapped:
            return TensorType(self._remapped[ty.shape_var], ty.dtype, ty.vdevice)
        return ty

    def visit_var_(self, op: Var) -> Any:
        return self._remapped.get(op, op)

    def visit_dataflow_var_(self, op: Var) -> Any:
        return self._remapped.get(op, op)

    def visit_tuple_(self, op: Tuple) -> Any:
        fields = list(map(self.visit_expr, op.fields))
        return op if all_same(fields, op.fields) else Tuple(fields)

    def visit_tuple_getitem_(self, op: TupleGetItem) -> Any:
        whole = self.visit_expr(op.tuple_value)
        return op if whole is op.tuple_value else TupleGetItem(whole, op.index)

    def visit_call_(self, op: Call) -> Any:
        callee, *args = map(self.visit_expr, [op.op, *op.args])
        types = list(map(self._visit_type, op.ty_args))
        is_same = all_same([callee, *args, *types], [op.op, *op.args, *op.ty_args])
        return op if is_same else Call(callee, args, op.attrs, types)

    def visit_if_(self, op: If) -> Any:
        return If(*map(self.visit_expr, (op.cond, op.true_branch, op.false_branch)))

    def visit_with_new_scope(self, expr: Any) -> Any:
        return self.visit_expr(expr if isinstance(expr, SeqExpr) else SeqExpr([], expr))

    def visit_seq_expr_(self, op: SeqExpr) -> Any:
        def build() -> Any:
            for block in op.blocks:
                # A subclass may give another block than the one that it emitted.
                scope = self.builder_._scope
                self.builder_._next_block(isinstance(block, DataflowBlock))
                scope.bindings = list(self.visit_binding_block(block).bindings)
            self.builder_._next_block(False)
            return self.visit_expr(op.body)

        return self.builder_._sequence(build)

    def visit_binding_block_(self, block: BindingBlock) -> BindingBlock:
        for binding in block.bindings:
            self.visit_binding(binding)
        return type(block)(self.builder_._scope.bindings)

    def visit_dataflow_block_(self, block: BindingBlock) -> BindingBlock:
        return PyExprMutator.visit_binding_block_(self, block)

    def _redefined(self, old: Var, ty: Type) -> Var:
        new = self.with_type(self.visit_var_def(old), ty)
        self._remapped[old] = new
        return new

    def visit_var_binding_(self, binding: VarBinding) -> None:
        value = self.visit_expr(binding.value)
        # A recursive function refers to its own variable, so that variable keeps its type.
        keeps = value is binding.value or isinstance(binding.value, Function)
        var = self._redefined(binding.var, binding.var.ty if keeps and binding.var.ty else value.ty)
        self.builder_.emit_normalized(VarBinding(var, value))

    def visit_match_cast_(self, binding: MatchCast) -> None:
        value, ty = self.builder_._operand(self.visit_expr(binding.value)), binding.ty
        ty = self._visit_type(ty)
        self.builder_.emit_normalized(MatchCast(self._redefined(binding.var, ty), value, ty))

    def visit_function_(self, op: Function) -> Any:
        params = list(map(self.visit_var_def, op.params))
        self._remapped.update(zip(op.params, params, strict=True))
        return self._with_body(op, params)

    def _with_body(self, function: Function, params: list[Var]) -> Function:
        self.builder_.begin_scope(params)
        try:
            body = self.visit_expr(function.body)
        finally:
            self.builder_.end_scope()
        # A result type that the old body's type does not imply was declared by the program, so it
        # is kept, unless the new body contradicts it. Any other is inferred again.
        old = function.body.ty
        is_stated = old is None or not function.ret_ty.is_base_of(old)
        ret_ty = self._visit_type(function.ret_ty) if is_stated else None
        if ret_ty is not None and _types.are_disjoint(ret_ty, body.ty):
            ret_ty = None
        return function._with(params=params, body=body, ret_ty=ret_ty)
