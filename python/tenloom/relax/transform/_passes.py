"""Helpers that make a Pass from a transformation of modules, functions or dataflow blocks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error
from tenloom.ir import IRModule
from tenloom.ir.transform import Pass, PassContext
from tenloom.relax import _walk
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import BindingBlock, DataflowBlock, Function
from tenloom.relax.expr_functor import PyExprMutator
from tenloom.tirx._passes import pass_decorator


def normalized(module: IRModule) -> IRModule:
    builder = BlockBuilder(module)
    for name, function in _walk.graph_functions(module).items():
        builder.update_func(module.get_global_var(name), builder.normalize(function))
    return builder.get()


def on_module(name: str, transform: Callable[[IRModule], IRModule]) -> Pass:
    """A pass that calls `transform` on a normalized copy of the module, which it may modify."""
    return Pass(lambda module, context: transform(normalized(module)), name)


def on_functions(
    name: str, change: Callable[[Function], Function], only: str | None = None
) -> Pass:
    def transform(module: IRModule) -> IRModule:
        for key in _walk.graph_functions(module) if only is None else [only]:
            module[key] = change(_walk.graph_function(name, module, key))
        return module

    return on_module(name, transform)


def mutated(
    module: IRModule, make: Callable[[IRModule], PyExprMutator], only: str | None = None
) -> IRModule:
    """The module with each function rewritten by a mutator, plus any functions that it adds."""
    mutator = make(module)
    for name in _walk.graph_functions(module) if only is None else [only]:
        mutator.builder_.update_func(module.get_global_var(name), mutator.visit_expr(module[name]))
    return mutator.builder_.get()


def by_mutator(
    name: str, make: Callable[[IRModule], PyExprMutator], only: str | None = None
) -> Pass:
    return on_module(name, lambda module: mutated(module, make, only))


class FunctionPass(Pass):
    """A pass that replaces each function by `transform(function, module, context)`."""

    def __init__(self, transform: Callable[..., Any], name: str) -> None:
        def on_each(module: IRModule, context: PassContext) -> IRModule:
            result = module.clone()
            for key, function in _walk.graph_functions(module).items():
                result[key] = self._changed(transform, function, module, context)
            return normalized(result)

        super().__init__(on_each, name)

    def _changed(self, transform: Callable[..., Any], function: Function, *rest: Any) -> Any:
        return transform(function, *rest)


class DataflowBlockPass(FunctionPass):
    """A pass that replaces each dataflow block by `transform(block, module, context)`."""

    def _changed(self, transform: Callable[..., Any], function: Function, *rest: Any) -> Any:
        name = self.name

        class Blocks(PyExprMutator):
            def visit_dataflow_block_(self, block: BindingBlock) -> BindingBlock:
                new = transform(block, *rest)
                if not isinstance(new, DataflowBlock):
                    raise error.TypeError(f"the pass {name!r} must give a DataflowBlock")
                return super().visit_dataflow_block_(new)

        return Blocks().visit_expr(function)


function_pass = pass_decorator("transform_function", FunctionPass)
dataflowblock_pass = pass_decorator("transform_dataflowblock", DataflowBlockPass)
