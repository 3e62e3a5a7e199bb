"""Imports the `ExportedProgram` that `torch.export` gives, as a `Graph`."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from tenloom import error, te
from tenloom._models.aten import sizes
from tenloom._models.aten.guards import require_assumptions
from tenloom._models.aten.strides import assumed_axis_orders
from tenloom._models.aten.translator import (
    REFUSALS,
    Translator,
    adapted,
    is_computed,
    name_of,
)
from tenloom._models.converters import refuse, with_reason
from tenloom._models.formulas import converted
from tenloom._models.graph import Graph
from tenloom.runtime._tensor import as_tensor


def without_buffer_aliases(program: Any) -> Any:
    """Redirects the uses of each constant that aliases a buffer to that buffer.

    A buffer that is also reached as a plain attribute, as a static cache's are, is exported a
    second time as a constant. PyTorch cannot decompose a program that then writes to it.
    """
    stored = {**program.state_dict, **program.constants}
    graph, constants = copy.deepcopy(program.graph), dict(program.constants)
    buffers: dict[Any, torch.fx.Node] = {}
    specs = program.graph_signature.input_specs
    for node, spec in zip(graph.find_nodes(op="placeholder"), specs, strict=True):
        if spec.kind not in (InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
            continue
        x = stored[spec.target]
        memory = x.data_ptr(), x.dtype, x.shape, x.stride()
        if spec.kind == InputKind.BUFFER:
            buffers.setdefault(memory, node)
        elif memory in buffers:
            node.replace_all_uses_with(buffers[memory])
            constants[spec.target] = torch.empty_like(x)
    if all(constants[name] is x for name, x in program.constants.items()):
        return program
    module = torch.fx.GraphModule(program.graph_module, graph)
    module.meta = program.graph_module.meta
    return program._update(module, program.graph_signature, constants=constants)


def _decomposed(program: Any) -> Any:
    try:
        return program.run_decompositions(adapted(torch.export.default_decompositions()))
    except AssertionError:
        # PyTorch reports a write to aliased memory only as an AssertionError, so look for the
        # tensors that share a storage, and name them.
        owners: dict[int, list[str]] = {}
        for name, x in {**program.state_dict, **program.constants}.items():
            if isinstance(x, torch.Tensor) and x.numel():
                owners.setdefault(x.untyped_storage().data_ptr(), []).append(name)
        buffers = set(program.graph_signature.buffers)
        for names in owners.values():
            if len(names) > 1 and buffers.intersection(names):
                refuse(f"{' and '.join(names)} share memory that is written: clone one of them")
        raise


def _declare(program: Any, graph: Graph, translator: Translator) -> dict[str, te.Tensor]:
    """Declares the program's inputs, weights and state in `graph`.

    Gives the inputs and the buffers that the program mutates, by name.
    """
    changed = {spec.target for spec in program.graph_signature.output_specs}
    targets = {}
    stored = {**program.state_dict, **program.constants}
    nodes = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
        example = node.meta.get("val")
        if isinstance(example, sizes.SYMBOLIC):
            refuse(f"the input {node.name!r} is a number that may vary: make it a tensor's size")
        # A token only orders the operators that have effects, which are refused by their names.
        if not isinstance(example, torch.Tensor) or spec.kind == InputKind.TOKEN:
            continue
        if spec.kind == InputKind.USER_INPUT:
            translator.values[node] = graph.input(node.name, *translator.layout_of(example))
        elif node.users or spec.target in changed:
            values = as_tensor(stored[spec.target].detach()).__array__()
            declare = graph.state if spec.target in changed else graph.constant
            translator.values[node] = declare(spec.target, values)
        else:
            graph.unused_weight(spec.target)
        if (name := spec.target or node.name) in changed:
            targets[name] = translator.values[node]
    return targets


def _operator_name(node: torch.fx.Node) -> str:
    name = name_of(node.target)
    return name_of(node.args[1]) if name == "with_effects" else name


def imported(program: Any) -> tuple[Graph, list[tuple[str, te.Tensor]]]:
    if not isinstance(program, torch.export.ExportedProgram):
        raise error.TypeError(
            f"expected what torch.export.export gives, got {type(program).__name__}"
        )
    original = program
    program = _decomposed(without_buffer_aliases(program))
    graph = Graph("int64")
    targets = _declare(program, graph, declared := Translator(graph.size))
    # The inputs have declared their sizes. Any other size that appears depends on data.
    translator = Translator(sizes.lookup_in(graph.sizes))
    translator.values = declared.values
    unsupported: dict[str, None] = {}
    for node in program.graph.nodes:
        if not is_computed(node):
            continue
        try:
            if name_of(node.target) == "aten._assert_scalar":
                condition, message = torch.fx.node.map_arg(node.args, translator.value_of)
                graph.require(condition, message)
                continue
            # Go on with placeholders, so that one error names every unsupported operator.
            for source in node.all_input_nodes if unsupported else ():
                if source not in translator.values:
                    translator.values[source] = translator.stand_in(source)
            translator.convert(node)
        except REFUSALS as cause:
            unsupported[with_reason(_operator_name(node), cause)] = None
    if unsupported:
        trains = "aten._native_batch_norm_legit_functional" in unsupported
        advice = ". Export it in eval mode" if trains else ""
        refuse(
            f"the program has operators that are not supported: {', '.join(unsupported)}{advice}"
        )
    specs = program.graph_signature.output_specs
    results = list(zip(program.graph.output_node().args[0], specs, strict=True))
    returned = [node for node, spec in results if spec.kind == OutputKind.USER_OUTPUT]
    if targets and returned == [None]:  # The program only mutates, and returns None.
        results = [(node, spec) for node, spec in results if node is not None]
    if not all(isinstance(translator.values.get(node), te.Tensor) for node, _ in results):
        refuse("the program gives something other than tensors")
    require_assumptions(original, graph)
    orders = assumed_axis_orders(original)
    graph.axis_orders = {
        graph.inputs.index(translator.values[node]): orders[node.name]
        for node in program.graph.find_nodes(op="placeholder")
        if node.name in orders
    }
    outputs: list[tuple[str, te.Tensor]] = []
    for node, spec in results:
        if spec.kind == OutputKind.USER_OUTPUT:
            outputs.append((f"output_{len(outputs)}", translator.values[node]))
        elif spec.target in targets:
            target = targets[spec.target]
            graph.update(target, converted(translator.values[node], target.dtype))
        else:
            refuse(f"the program gives a {spec.kind.name.lower()}")
    return graph, outputs
