"""Groups calls of PrimFuncs, and merges each group into one that a user can schedule. Compiling
fuses across all of them in any case."""

from __future__ import annotations

import collections
import enum
from collections.abc import Sequence
from typing import Any

from tenloom import tirx
from tenloom.ir import GlobalVar, IRModule
from tenloom.ir.transform import Pass
from tenloom.relax import _types, _walk
from tenloom.relax._compiler import kernels
from tenloom.relax._compiler.translation import Formulas, Translator, flattened
from tenloom.relax._rewriting import Copier
from tenloom.relax._sizes import Sizes
from tenloom.relax._te_calls import KernelCall, Placeholders, kernel_call
from tenloom.relax.expr import (
    Binding,
    BindingBlock,
    Call,
    Constant,
    DataflowBlock,
    DataflowVar,
    Function,
    SeqExpr,
    ShapeExpr,
    Var,
    VarBinding,
)
from tenloom.relax.expr_functor import PyExprMutator
from tenloom.relax.op._table import is_call_of
from tenloom.relax.transform._passes import mutated, on_module
from tenloom.relax.transform._tidying import without_orphans
from tenloom.relax.type import ShapeType, TensorType
from tenloom.tirx.stmt import Combine
from tenloom.tirx.stmt_functor import post_order_visit

__all__ = ["AnnotateTIROpPattern", "FuseOps", "FuseTIR"]


class Pattern(enum.IntEnum):
    """The values of the attribute `op_pattern`, as TVM numbers them."""

    ELEMENTWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    REDUCTION = 3
    CONTRACTION = 4
    OPAQUE = 8


def _nodes(root: Any, kind: Any) -> list[Any]:
    found: list[Any] = []
    post_order_visit(root, lambda node: found.append(node) if isinstance(node, kind) else None)
    return found


def _pattern_of_block(block: tirx.SBlock) -> Pattern:
    loads = _nodes(block.body, tirx.BufferLoad)
    if _nodes(block.body, Combine):
        return Pattern.CONTRACTION if len(loads) > 1 else Pattern.REDUCTION
    stores = _nodes(block.body, tirx.BufferStore)
    if (not block.iter_vars and stores[0:1] and stores[0].indices) or len(stores) != 1:
        return Pattern.OPAQUE
    point = [index._address for index in stores[0].indices]
    patterns = [Pattern.ELEMENTWISE]
    for load in loads:
        own = [i._address for i in load.indices if not isinstance(i, tirx.IntImm)]
        is_in_order = own == [axis for axis in point if axis in own]
        kind = Pattern.BROADCAST if is_in_order else Pattern.INJECTIVE
        patterns.append(Pattern.ELEMENTWISE if own == point else kind)
    return max(patterns)


def _pattern_of(function: tirx.PrimFunc) -> Pattern:
    patterns = map(_pattern_of_block, _nodes(function.body, tirx.SBlock))
    return max(patterns, default=Pattern.OPAQUE)


def AnnotateTIROpPattern() -> Pass:
    """Gives each PrimFunc the attribute `op_pattern`, by which FuseOps groups them."""

    def transform(module: IRModule) -> IRModule:
        for name, function in module._prim_funcs().items():
            if "op_pattern" not in function.attrs:
                module[name] = function.with_attr("op_pattern", int(_pattern_of(function)))
        return module

    return on_module("AnnotateTIROpPattern", transform)


class _Grouper(PyExprMutator):
    def __init__(self, module: IRModule) -> None:
        super().__init__(module)
        self._module, self._formulas = module, Formulas(module)

    def visit_function_(self, op: Function) -> Any:
        return op if op.attrs.get("Primitive") else super().visit_function_(op)

    def _pattern(self, binding: Binding) -> int:
        call = binding.value
        is_plain = isinstance(binding, VarBinding) and isinstance(binding.var.ty, TensorType)
        if not (is_plain and is_call_of(call, "call_tir") and self._formulas.includes(call)):
            return Pattern.OPAQUE
        return int(self._module[call.args[0]].attrs.get("op_pattern", Pattern.OPAQUE))

    def _groups(self, bindings: Sequence[Binding]) -> dict[Var, list[Binding]]:
        """By the last variable of each. A binding joins the group that has all its users, if maps
        then lead to a reduction, or follow a contraction point by point."""
        users: dict[Var, set[Var]] = {binding.var: set() for binding in bindings}
        groups: dict[Var, list[Binding]] = {}
        kinds: dict[Var, int] = {}
        epilogues: set[Var] = set()
        uses = collections.Counter(var for b in bindings for var in _walk.free_vars(b))
        for binding in bindings:
            own = self._pattern(binding)
            follows = any(var in epilogues and uses[var] == 1 for var in _walk.free_vars(binding))
            if own == Pattern.CONTRACTION or (own <= Pattern.BROADCAST and follows):
                epilogues.add(binding.var)
        for binding in reversed(bindings):
            own, last = self._pattern(binding), binding.var
            if isinstance(last, DataflowVar) and len(users[last]) == 1:
                (other,) = users[last]
                if last in epilogues:
                    last = other if kinds[other] <= Pattern.BROADCAST else last
                elif own <= Pattern.INJECTIVE and kinds[other] <= Pattern.REDUCTION:
                    last = other
            groups.setdefault(last, []).insert(0, binding)
            kinds[last] = max(own, kinds.get(last, 0))
            for var in _walk.free_vars(binding):
                users.get(var, set()).add(last)
        return groups

    def visit_dataflow_block_(self, block: BindingBlock) -> BindingBlock:
        groups = self._groups(block.bindings)
        merged = [
            binding if len(group) == 1 else VarBinding(binding.var, self._call_of(group))
            for binding in block.bindings
            if (group := groups.get(binding.var))
        ]
        return super().visit_dataflow_block_(DataflowBlock(merged))

    def _call_of(self, group: list[Binding]) -> Call:
        constants = dict.fromkeys(x for x in _walk.walk(*group) if isinstance(x, Constant))
        args: list[Any] = [*_walk.free_vars(*group), *constants]
        params = [Var(getattr(arg, "name", "constant"), arg.ty) for arg in args]
        values = dict(zip(args, params, strict=True))
        told = Sizes.of(_types.definable_by(param.ty for param in params))
        if sizes := [var for var in _walk.used_sizes(*group) if var not in told]:
            args.append(ShapeExpr(sizes))
            params.append(Var("sizes", ShapeType(sizes)))
        last = group[-1].var

        class Lifter(Copier):
            def visit_constant_(self, op: Constant) -> Any:
                return values[op]

            def visit_var_def(self, var: Var) -> Var:
                return Var(var.name, var.ty) if var is last else super().visit_var_def(var)

        body = Lifter(values).visit_expr(SeqExpr([DataflowBlock(group)], last))
        name = "_".join(["fused", *(binding.value.args[0].name_hint for binding in group)])
        function = Function(params, body, attrs={"Primitive": True})
        return Call(self.builder_.add_func(function, name), args)


def FuseOps(fuse_opt_level: int = -1) -> Pass:
    """Moves each group of annotated `call_tir`s into a function with the attribute `Primitive`."""
    return on_module(
        "FuseOps", lambda module: mutated(module, _Grouper) if fuse_opt_level else module
    )


def _merged(module: IRModule, call: Call, as_operand: Any) -> KernelCall:
    placeholders = Placeholders(as_operand)
    args = list(placeholders(call.args))
    sizes = Sizes.of(_walk.used_sizes(call))
    results = Translator(module, placeholders, sizes)._function(module[call.op], args)
    kernel = kernel_call(
        placeholders.operands, flattened(results) if isinstance(results, tuple) else results
    )
    return KernelCall(kernels.opened(kernel.function), kernel.args, call.ty)


def FuseTIR() -> Pass:
    """Each function with the attribute `Primitive` becomes one PrimFunc, unless a part of it has
    been scheduled or must run from Python."""

    def transform(before: IRModule) -> IRModule:
        formulas = Formulas(before)
        primitive = {
            n for n, f in _walk.graph_functions(before).items() if f.attrs.get("Primitive")
        }

        def is_merged(value: Any) -> bool:
            is_call = isinstance(value, Call) and isinstance(value.op, GlobalVar)
            return is_call and value.op.name_hint in primitive and formulas.includes(value)

        class Merger(PyExprMutator):
            def visit_call_(self, op: Call) -> Any:
                call = self.visit_expr_post_order(op)
                if not is_merged(call):
                    return call
                kernel = _merged(before, call, self.builder_._operand)
                return self.builder_._call_kernel(kernel, call.op.name_hint)

        # A PrimFunc takes the name of its function, if no other use needs that.
        calls = [x for f in _walk.graph_functions(before).values() for x in _walk.walk(f)]
        mentions = [x.name_hint for x in calls if isinstance(x, GlobalVar)]
        merged = [x.op.name_hint for x in calls if is_merged(x)]
        rest = before.clone()
        for name in {n for n in merged if merged.count(n) == mentions.count(n)}:
            del rest[name]
        return without_orphans(before, mutated(rest, Merger))

    return on_module("FuseTIR", transform)
