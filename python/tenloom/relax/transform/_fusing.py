"""Groups calls of PrimFuncs, and merges each group into one PrimFunc that a user can schedule.

Compiling fuses across PrimFuncs whether or not these passes have run.
"""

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
from tenloom.tirx.stmt_functor import nodes_in

__all__ = ["AnnotateTIROpPattern", "FuseOps", "FuseTIR"]


class Pattern(enum.IntEnum):
    """The values of the attribute `op_pattern`, as TVM numbers them."""

    ELEMENTWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    REDUCTION = 3
    CONTRACTION = 4
    OPAQUE = 8


def _pattern_of_block(block: tirx.SBlock) -> Pattern:
    """Classifies a block by its reduction, or by how its loads' indices follow its store's."""
    loads = nodes_in(block.body, tirx.BufferLoad)
    if nodes_in(block.body, Combine):
        return Pattern.CONTRACTION if len(loads) > 1 else Pattern.REDUCTION
    stores = nodes_in(block.body, tirx.BufferStore)
    if len(stores) != 1 or (not block.iter_vars and stores[0].indices):
        return Pattern.OPAQUE
    store_axes = [index._address for index in stores[0].indices]
    patterns = [Pattern.ELEMENTWISE]
    for load in loads:
        load_axes = [i._address for i in load.indices if not isinstance(i, tirx.IntImm)]
        if load_axes != store_axes:
            is_in_order = load_axes == [axis for axis in store_axes if axis in load_axes]
            patterns.append(Pattern.BROADCAST if is_in_order else Pattern.INJECTIVE)
    return max(patterns)


def _pattern_of(function: tirx.PrimFunc) -> Pattern:
    patterns = map(_pattern_of_block, nodes_in(function.body, tirx.SBlock))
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

    def _epilogues(self, bindings: Sequence[Binding]) -> set[Var]:
        """The contractions, and the chains of elementwise or broadcast calls that consume them."""
        epilogues: set[Var] = set()
        uses = collections.Counter(var for b in bindings for var in _walk.free_vars(b))
        for binding in bindings:
            pattern = self._pattern(binding)
            follows = any(var in epilogues and uses[var] == 1 for var in _walk.free_vars(binding))
            if pattern == Pattern.CONTRACTION or (pattern <= Pattern.BROADCAST and follows):
                epilogues.add(binding.var)
        return epilogues

    def _groups(self, bindings: Sequence[Binding]) -> dict[Var, list[Binding]]:
        """The groups to fuse, each keyed by its root, which is the variable of its last binding.

        A binding whose users are all in one group joins that group in two cases. A contraction or
        its epilogue joins a group of elementwise and broadcast calls. Any other call that is at
        most injective joins a group that is at most a reduction.
        """
        epilogues = self._epilogues(bindings)
        user_groups: dict[Var, set[Var]] = {binding.var: set() for binding in bindings}
        groups: dict[Var, list[Binding]] = {}
        group_patterns: dict[Var, int] = {}
        for binding in reversed(bindings):
            pattern, root = self._pattern(binding), binding.var
            if isinstance(binding.var, DataflowVar) and len(user_groups[binding.var]) == 1:
                (consumer,) = user_groups[binding.var]
                consumer_pattern = group_patterns[consumer]
                if binding.var in epilogues:
                    joins = consumer_pattern <= Pattern.BROADCAST
                else:
                    joins = pattern <= Pattern.INJECTIVE and consumer_pattern <= Pattern.REDUCTION
                if joins:
                    root = consumer
            groups.setdefault(root, []).insert(0, binding)
            group_patterns[root] = max(pattern, group_patterns.get(root, 0))
            for var in _walk.free_vars(binding):
                user_groups.get(var, set()).add(root)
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
        """Outlines a group as a new function of the module, and gives a call of it."""
        constants = dict.fromkeys(x for x in _walk.walk(*group) if isinstance(x, Constant))
        args: list[Any] = [*_walk.free_vars(*group), *constants]
        params = [Var(getattr(arg, "name", "constant"), arg.ty) for arg in args]
        values = dict(zip(args, params, strict=True))
        bound_by_shapes = Sizes.of(_types.definable_by(param.ty for param in params))
        if sizes := [var for var in _walk.used_sizes(*group) if var not in bound_by_shapes]:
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
    """Moves each group of annotated `call_tir`s into a function with the attribute `Primitive`.

    a = call_tir(matmul, [x, w])   ->   b = fused_matmul_relu(x, w)
    b = call_tir(relu, [a])
    """
    return on_module(
        "FuseOps", lambda module: mutated(module, _Grouper) if fuse_opt_level else module
    )


def _merged(module: IRModule, call: Call, as_operand: Any) -> KernelCall:
    """Makes one PrimFunc of a call of a `Primitive` function, by inlining the PrimFuncs in it."""
    placeholders = Placeholders(as_operand)
    args = list(placeholders(call.args))
    sizes = Sizes.of(_walk.used_sizes(call))
    results = Translator(module, placeholders, sizes)._function(module[call.op], args)
    kernel = kernel_call(
        placeholders.operands, flattened(results) if isinstance(results, tuple) else results
    )
    return KernelCall(kernels.unwrap_inlined(kernel.function), kernel.args, call.ty)


def FuseTIR() -> Pass:
    """Turns each function with the attribute `Primitive` into one PrimFunc.

        b = fused_matmul_relu(x, w)   ->   b = call_tir(fused_matmul_relu, [x, w])

    A function stays as it is if a PrimFunc in it has been scheduled, or if a binding needs Python.
    """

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

        # A function whose every use is merged is deleted first, so its PrimFunc can take its name.
        nodes = [x for f in _walk.graph_functions(before).values() for x in _walk.walk(f)]
        mentions = [x.name_hint for x in nodes if isinstance(x, GlobalVar)]
        merged = [x.op.name_hint for x in nodes if is_merged(x)]
        rest = before.clone()
        for name in {n for n in merged if merged.count(n) == mentions.count(n)}:
            del rest[name]
        return without_orphans(before, mutated(rest, Merger))

    return on_module("FuseTIR", transform)
