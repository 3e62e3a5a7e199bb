"""Passes that restructure a module without changing what it computes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tenloom.ir import GlobalVar, IRModule
from tenloom.ir.transform import Pass
from tenloom.relax import _walk
from tenloom.relax._compiler.translation import needs_no_check
from tenloom.relax._inference import is_impure
from tenloom.relax._rewriting import emit_body, remove_all_unused, with_blocks
from tenloom.relax.expr import (
    Binding,
    BindingBlock,
    Call,
    Constant,
    DataflowBlock,
    DataflowVar,
    Function,
    If,
    MatchCast,
    SeqExpr,
    Tuple,
    TupleGetItem,
    Var,
    VarBinding,
)
from tenloom.relax.expr_functor import PyExprMutator
from tenloom.relax.op._table import is_call_of
from tenloom.relax.transform._passes import mutated, on_functions, on_module

__all__ = [
    "AttachGlobalSymbol",
    "CanonicalizeBindings",
    "ConvertToDataflow",
    "DeadCodeElimination",
    "EliminateCommonSubexpr",
    "InlinePrivateFunctions",
    "Normalize",
    "RemovePurityChecking",
    "ToNonDataflow",
]


def Normalize() -> Pass:
    """Binds each nested call to a variable, and gives every expression its type.

    y = exp(add(a, b))   ->   t = add(a, b); y = exp(t)
    """
    return on_module("Normalize", lambda module: module)


def AttachGlobalSymbol() -> Pass:
    """Makes each function public, by giving it its name as the attribute `global_symbol`."""

    def transform(module: IRModule) -> IRModule:
        for name, function in _walk.graph_functions(module).items():
            module[name] = function.with_attr("global_symbol", name)
        return module

    return on_module("AttachGlobalSymbol", transform)


def RemovePurityChecking() -> Pass:
    """Lets each pure function make impure calls, by giving it the attribute `relax.force_pure`."""
    return on_functions(
        "RemovePurityChecking", lambda f: f.with_attr("relax.force_pure", True) if f.is_pure else f
    )


def without_orphans(before: IRModule, after: IRModule) -> IRModule:
    """Deletes from `after` the functions that public ones reached in `before`, but no longer do.

    A PrimFunc does not say whether it is public, so one that nothing ever called is kept.
    """

    def called(module: IRModule) -> set[str]:
        roots = [n for n, f in _walk.graph_functions(module).items() if "global_symbol" in f.attrs]
        return set(_walk.reachable(module, roots))

    gone = called(before) - called(after)
    kept = _walk.reachable(after, [name for name in after._functions if name not in gone])
    for name in after._functions.keys() - set(kept):
        del after[name]
    return after


def DeadCodeElimination(entry_functions: Sequence[str] | None = None) -> Pass:
    """Drops unused pure bindings, and the private functions that nothing calls.

    a = exp(x); b = log(x); return b   ->   b = log(x); return b
    """

    def transform(before: IRModule) -> IRModule:
        module, functions = before.clone(), _walk.graph_functions(before)
        module.update({name: remove_all_unused(f) for name, f in functions.items()})
        roots = [name for name, f in functions.items() if "global_symbol" in f.attrs]
        roots += [before.get_global_var(name).name_hint for name in entry_functions or ()]
        if not roots:
            return module
        was_called = set(_walk.reachable(before, functions))
        roots += [name for name in before._prim_funcs() if name not in was_called]
        for name in module._functions.keys() - set(_walk.reachable(module, roots)):
            del module[name]
        return module

    return on_module("DeadCodeElimination", transform)


class Scoper(PyExprMutator):
    """Makes each variable of a dataflow block a DataflowVar, unless it is used outside the block.

    A subclass may first regroup the bindings into other blocks, by overriding `regrouped`.
    """

    def __init__(self) -> None:
        self._kinds: dict[Var, type[Var]] = {}

    def regrouped(self, sequence: SeqExpr) -> list[BindingBlock]:
        return list(sequence.blocks)

    def visit_seq_expr_(self, op: SeqExpr) -> Any:
        blocks, later = self.regrouped(op), set(_walk.used_vars(op.body))
        for block in reversed(blocks):
            # A nested function cannot see a DataflowVar.
            later.update(
                _walk.used_vars(*(b for b in block.bindings if isinstance(b.value, Function)))
            )
            for binding in block.bindings:
                is_local = isinstance(block, DataflowBlock) and binding.var not in later
                self._kinds[binding.var] = DataflowVar if is_local else Var
            later.update(_walk.used_vars(*block.bindings))
        return super().visit_seq_expr_(with_blocks(op, blocks))

    def visit_var_def(self, var: Var) -> Var:
        kind = self._kinds.get(var, type(var))
        return var if kind is type(var) else kind(var.name, var.ty)


def ToNonDataflow() -> Pass:
    """Replaces the dataflow blocks by plain bindings.

    with dataflow(): a = exp(x); output(a)   ->   a = exp(x)
    """

    class Plain(Scoper):
        def regrouped(self, sequence: SeqExpr) -> list[BindingBlock]:
            return [BindingBlock(sequence._bindings)]

    return on_functions("ToNonDataflow", lambda function: Plain().visit_expr(function))


def ConvertToDataflow(min_size: int = 2) -> Pass:
    """Turns each run of at least `min_size` pure bindings into a dataflow block.

    a = exp(x); b = log(a); print(b)   ->   with dataflow(): a = exp(x); b = log(a); output(b)
                                            print(b)
    """

    def is_plain(binding: Binding) -> bool:
        return not (is_impure(binding) or isinstance(binding.value, If))

    class Grouper(Scoper):
        def regrouped(self, sequence: SeqExpr) -> list[BindingBlock]:
            in_dataflow: set[Binding] = set()
            for block in sequence.blocks:
                if isinstance(block, DataflowBlock):
                    in_dataflow.update(block.bindings)
            blocks: list[BindingBlock] = []
            for is_pure, group in itertools.groupby(sequence._bindings, is_plain):
                run = list(group)
                # A short run that was in a dataflow block stays in one.
                is_eligible = len(run) >= min_size or not in_dataflow.isdisjoint(run)
                blocks.append(DataflowBlock(run) if is_pure and is_eligible else BindingBlock(run))
            return blocks

    return on_functions("ConvertToDataflow", lambda function: Grouper().visit_expr(function))


class _Canonicalizer(PyExprMutator):
    def visit_tuple_getitem_(self, op: TupleGetItem) -> Any:
        item = super().visit_tuple_getitem_(op)
        whole = item.tuple_value
        whole = self.lookup_binding(whole) if isinstance(whole, Var) else whole
        return whole[item.index] if isinstance(whole, Tuple) else item

    def visit_binding(self, binding: Binding) -> None:
        if isinstance(binding, MatchCast) and needs_no_check(binding):
            binding = VarBinding(binding.var, binding.value)
        if isinstance(binding, VarBinding) and isinstance(
            binding.value, Var | Constant | TupleGetItem
        ):
            value = self.visit_expr(binding.value)
            if isinstance(value, Var | Constant):
                return self.set_var_remap(binding.var, value)
        super().visit_binding(binding)


def canonicalized(function: Function) -> Function:
    return Scoper().visit_expr(_Canonicalizer().visit_expr(function))  # type: ignore[no-any-return]


def CanonicalizeBindings() -> Pass:
    """Drops aliases, items of tuples whose fields are known, and casts that check nothing.

    t = (x, y); a = t[0]; b = a; z = exp(b)   ->   t = (x, y); z = exp(x)
    """
    return on_functions("CanonicalizeBindings", canonicalized)


class _SubexpressionEliminator(PyExprMutator):
    def __init__(self, kinds: Any) -> None:
        self._kinds = kinds
        self._known: dict[str, Var] = {}

    def visit_binding_block(self, block: BindingBlock) -> Any:
        outer, self._known = self._known, {}
        result = super().visit_binding_block(block)
        self._known = outer
        return result

    def visit_var_binding_(self, binding: VarBinding) -> None:
        value = binding.value
        if is_impure(value):
            self._known = {}
        if is_impure(value) or not isinstance(value, self._kinds):
            return super().visit_var_binding_(binding)
        key = self.visit_expr(value)._structure(False)
        if key in self._known:
            return self.set_var_remap(binding.var, self._known[key])
        super().visit_var_binding_(binding)
        self._known[key] = self.get_var_remap(binding.var)


def EliminateCommonSubexpr(call_only: bool = False) -> Pass:
    """Drops each pure binding that repeats an earlier one of its block.

        a = exp(x); b = exp(x); c = add(a, b)   ->   a = exp(x); c = add(a, a)

    A function that writes in place stays as it is, since two equal values may then come to differ.
    """
    writers = "builtin.alloc_tensor", "call_inplace_packed", "call_tir_inplace"

    def change(function: Function) -> Any:
        if any(is_call_of(node, *writers) for node in _walk.walk(function)):
            return function
        eliminator = _SubexpressionEliminator(Call if call_only else Call | Tuple | TupleGetItem)
        return Scoper().visit_expr(eliminator.visit_expr(function))

    return on_functions("EliminateCommonSubexpr", change)


def InlinePrivateFunctions() -> Pass:
    """Inlines the calls of each private function that is not recursive.

    g(a): return exp(a)
    f(x): y = g(x)        ->   f(x): y = exp(x)
    """

    def transform(module: IRModule) -> IRModule:
        inlinable = {
            name: function
            for name, function in _walk.graph_functions(module).items()
            if "global_symbol" not in function.attrs
            and name not in _walk.reachable(module, _walk.callees(module, function))
        }

        class Inliner(PyExprMutator):
            def visit_call_(self, op: Call) -> Any:
                call = self.visit_expr_post_order(op)
                if not isinstance(call.op, GlobalVar) or call.op.name_hint not in inlinable:
                    return call
                callee = inlinable[call.op.name_hint]
                return emit_body(self.builder_, Inliner(module).visit_expr(callee), call.args)

        return without_orphans(module, mutated(module, Inliner))

    return on_module("InlinePrivateFunctions", transform)
