"""Imports what `torch.export` gives."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from tenloom import error, runtime, te
from tenloom._models.aten import sizes
from tenloom._models.aten.exported import without_buffer_aliases
from tenloom._models.aten.guards import require_assumptions
from tenloom._models.aten.translator import REFUSALS, Translator, adapted, is_computed, name_of
from tenloom._models.converters import refuse
from tenloom._models.graph import Graph
from tenloom.ir import IRModule
from tenloom.relax import op
from tenloom.relax.expr import Constant, Expr, Var
from tenloom.relax.frontend._importing import Emitter
from tenloom.relax.frontend.torch._named import NAMED
from tenloom.relax.type import TensorType, TupleType

__all__ = ["ExportedProgramImporter", "from_exported_program"]

Converter = Callable[[Any, Any], Any]


def _is_empty(example: Any) -> bool:
    return any(isinstance(n, int) and n == 0 for n in getattr(example, "shape", ()))


class ExportedProgramImporter:
    """Converts an ExportedProgram node by node.

    A custom converter takes a node and this importer. It finds its operands with `retrieve_args` or
    in `env`, and emits through `block_builder`.
    """

    def __init__(self, custom_convert_map: Mapping[str, Converter] | None = None) -> None:
        self._graph = Graph("int64")
        self._emitter = Emitter(self._graph)
        self._translator = Translator(self._size)
        self._custom = dict(custom_convert_map or {})
        self._declares_sizes = True
        self.block_builder = self._emitter.builder
        self.env: dict[torch.fx.Node, Any] = {}

    def _size(self, name: str) -> Any:
        if name not in self._graph.sizes and not self._declares_sizes:
            refuse("a size that depends on data")
        return self._graph.size(name)

    def retrieve_args(self, node: torch.fx.Node) -> list[Any]:
        return [self._retrieved(arg) for arg in node.args]

    def _retrieved(self, arg: Any) -> Any:
        if isinstance(arg, list | tuple):
            return list(map(self._retrieved, arg))
        if not isinstance(arg, torch.fx.Node):
            return arg
        return self.env[arg] if arg in self.env else self._translator.value_of(arg)

    def _custom_converter(self, target: Any) -> Converter | None:
        """Looks up a converter by the overload's name ("add.Tensor"), then the operator's
        ("add")."""
        name = str(getattr(target, "__name__", target))
        return self._custom.get(name) or self._custom.get(name.partition(".")[0])

    def _type_of(self, example: Any) -> TensorType:
        return TensorType(*self._translator.layout_of(example))

    def _declare(self, program: Any, keeps_params: bool) -> tuple[list[Var], dict[str, Any]]:
        """Gives the inputs, and a (variable, value) by name for each weight that is a parameter."""
        stored, inputs, weights = {**program.state_dict, **program.constants}, [], {}
        nodes = program.graph.find_nodes(op="placeholder")
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
            example = node.meta.get("val")
            if isinstance(example, sizes.SYMBOLIC):
                refuse(f"the input {node.name!r} is a number that may vary: make it a size")
            if not isinstance(example, torch.Tensor) or spec.kind == InputKind.TOKEN:
                continue
            value: Expr = Var(node.name, self._type_of(example))
            if spec.kind == InputKind.USER_INPUT:
                inputs.append(value)
            elif spec.kind == InputKind.PARAMETER and keeps_params:
                weights[spec.target] = value, runtime.tensor(stored[spec.target].detach())
            else:
                value = Constant(runtime.tensor(stored[spec.target].detach()))
            self._keep(node, value)
        self._declares_sizes = False
        return inputs, weights  # type: ignore[return-value]

    def _keep(self, node: torch.fx.Node, value: Any) -> None:
        self.env[node] = value
        self._translator.values[node] = torch.fx.node.map_aggregate(
            value, lambda x: x and self._emitter.placeholder(x)
        )

    def _by_name(self, node: torch.fx.Node) -> Any:
        """Emits a node as an operator of Relax.

        Gives None unless such an operator computes every result that is used, with the same type.
        """
        rule = NAMED.get(name_of(node.target).removeprefix("aten."))
        example = node.meta["val"]
        is_several = isinstance(example, list | tuple)
        first = example[0] if is_several and example else example
        tensors = [first, *(x.meta.get("val") for x in node.all_input_nodes)]
        if rule is None or any(x.dtype != torch.float32 for x in tensors if torch.is_tensor(x)):
            return None
        uses_others = is_several and any(user.args[1:] != (0,) for user in node.users)
        if uses_others or any(map(_is_empty, tensors)):
            return None
        try:
            call = self.block_builder.normalize(rule(*self.retrieve_args(node), **node.kwargs))
        except REFUSALS:
            return None
        if not self._type_of(first).is_base_of(call.ty):
            return None
        var = self.block_builder.emit(call)
        return [var, *[None] * (len(example) - 1)] if is_several else var

    def _by_formula(self, node: torch.fx.Node) -> Any:
        """Emits a node as a PrimFunc. Of several results, those that are unused are None."""
        self._translator.convert(node)
        results = self._translator.values[node]
        parts = name_of(node.target).split(".")  # As in "aten.add.Tensor".
        kind = (parts[1] if len(parts) > 1 else parts[0]).strip("_")
        if isinstance(results, te.Tensor):
            return self._emitter.emit(kind, [results])[0]
        used = {user.args[1] for user in node.users if user.target is operator.getitem}
        wanted = [d for d, y in enumerate(results) if y is not None and d in used]
        emitted = self._emitter.emit(kind, [results[d] for d in wanted]) if wanted else []
        by_position = dict(zip(wanted, emitted, strict=True))
        return [by_position.get(d) for d in range(len(results))]

    def _by_custom(self, node: torch.fx.Node, converter: Converter) -> Any:
        def typed(value: Any, example: Any) -> Any:
            value = self.block_builder._operand(value)
            if isinstance(value.ty, TupleType):
                return list(map(typed, value, example))
            wanted = self._type_of(example)
            is_known = value.ty.extents is not None and value.ty.dtype is not None
            return value if is_known else self.block_builder.match_cast(value, wanted)

        return typed(converter(node, self), node.meta["val"])

    def _convert(self, node: torch.fx.Node) -> None:
        if name_of(node.target) == "aten._assert_scalar":
            self._graph.require(*torch.fx.node.map_arg(node.args, self._translator.value_of))
        elif node.target is operator.getitem:
            self._keep(node, self.env[node.args[0]][node.args[1]])
        elif converter := self._custom_converter(node.target):
            self._keep(node, self._by_custom(node, converter))
        else:
            self._keep(node, self._by_name(node) or self._by_formula(node))

    def _convert_all(self, graph: torch.fx.Graph) -> None:
        unsupported: dict[str, None] = {}
        for node in filter(is_computed, graph.nodes):
            try:
                self._convert(node)
            except REFUSALS as cause:
                if self._custom_converter(node.target):
                    raise
                name = name_of(node.target)
                unsupported[f"{name} ({cause})" if str(cause) else name] = None
                try:  # Go on, so that one error names every unsupported operator.
                    stand_ins = torch.fx.node.map_aggregate(
                        node.meta.get("val"), lambda x: Var("unknown", self._type_of(x))
                    )
                except REFUSALS:
                    break
                self._keep(node, stand_ins)
        if unsupported:
            refuse(f"the program has operators that are not supported: {', '.join(unsupported)}")

    def _results(self, program: Any) -> list[Any]:
        results = []
        specs = program.graph_signature.output_specs
        for node, spec in zip(program.graph.output_node().args[0], specs, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                results.append(op.null_value() if node is None else self._retrieved(node))
            elif spec.kind != OutputKind.USER_INPUT_MUTATION:
                refuse(
                    f"the program changes {spec.target!r}, and a function of Relax has no state: "
                    "export it in eval mode, or use tenloom.from_torch"
                )
        return results

    def imported(
        self,
        original: Any,
        keeps_params: bool,
        unwraps: bool,
        binds_result: bool,
        order_of_weights: Callable[[Any], Any] = list,
    ) -> IRModule:
        if not isinstance(original, torch.export.ExportedProgram):
            raise error.TypeError(
                f"expected what torch.export.export gives, got {type(original).__name__}"
            )
        rules = adapted(torch.export.default_decompositions())
        program = without_buffer_aliases(original).run_decompositions(
            {target: rule for target, rule in rules.items() if not self._custom_converter(target)}
        )
        with self._emitter.main():
            inputs, weights = self._declare(program, keeps_params)
            self._convert_all(program.graph)
            results = self._results(program)
            require_assumptions(original, self._graph)
            is_bare = unwraps and len(results) == 1
            kept = (
                dict(weights[name] for name in order_of_weights(weights)) if keeps_params else None
            )
            result = results[0] if is_bare else results
            return self._emitter.finish(result, inputs, kept, binds_result or is_bare)


def from_exported_program(
    exported_program: Any,
    *,
    keep_params_as_input: bool = False,
    unwrap_unit_return_tuple: bool = False,
    no_bind_return_tuple: bool = False,
    custom_convert_map: Mapping[str, Converter] | None = None,
    run_ep_decomposition: bool = True,
) -> IRModule:
    """A module whose `main` takes the program's tensors, and gives a tuple. It changes no input.

    Args:
        keep_params_as_input: Whether the weights are parameters, after the inputs. Their values
            are then in the attribute `params`. Buffers stay constants.
        unwrap_unit_return_tuple: Whether one result is given bare.
        no_bind_return_tuple: Whether the tuple is returned without a variable of its own.
        custom_convert_map: By names such as "add.Tensor", functions of (node, importer).
        run_ep_decomposition: Accepted from TVM programs. What has no converter is decomposed.
    """
    return ExportedProgramImporter(custom_convert_map).imported(
        exported_program, keep_params_as_input, unwrap_unit_return_tuple, not no_bind_return_tuple
    )
