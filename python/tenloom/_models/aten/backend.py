"""The `torch.compile` backend: supported operators become models, and PyTorch runs the rest."""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Node

from tenloom import error, te
from tenloom._models.aten import resampling, sizes
from tenloom._models.aten.decompositions import decompositions
from tenloom._models.aten.nodes import ends_part, is_trained, is_view, is_write
from tenloom._models.aten.partition import partition
from tenloom._models.aten.segment import Segment
from tenloom._models.aten.translator import REFUSALS, Translator, is_metadata_check, name_of
from tenloom._models.converters import refuse, with_reason

_OPTIONS = ("report", "eager_dropout")


class _NeedsStorage(Exception):
    """The graph must run in PyTorch, because it both writes an input and uses `as_strided`.

    `as_strided` addresses a storage, and not a tensor. Functionalization turns a write to an input
    into a new tensor, which has lost the input's storage offset and the elements around it.
    """


def backend(
    module: torch.fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """Compiles a graph that Dynamo has captured.

    The option `"report"` prints which operators are left to PyTorch. With `"eager_dropout"`,
    dropout drops the same elements as in eager mode. `mode` has no effect.
    """
    settings = dict(options or {})
    reports, has_eager_dropout = (bool(settings.pop(name, False)) for name in _OPTIONS)
    if settings:
        raise error.ValueError(
            f"the backend has the options {' and '.join(map(repr, _OPTIONS))}, and not "
            f"{min(settings)!r}"
        )
    compiler = aot_autograd(
        fw_compiler=functools.partial(_compile_forward, reports),
        bw_compiler=lambda backward, _: _compile(reports, backward, ()),
        partition_fn=partition,
        decompositions=decompositions(has_eager_dropout),
        keep_inference_input_mutations=True,
    )
    try:
        with resampling.without_decompositions():
            return compiler(module, examples)
    except _NeedsStorage as cause:
        if reports:
            print(f"tenloom: leaves to PyTorch a whole graph, which {cause}", file=sys.stderr)
        return module.forward


def _compile_forward(reports: bool, module: torch.fx.GraphModule, examples: Sequence[Any]) -> Any:
    graph, traced = module.graph, torch._guards.TracingContext.get().fw_metadata
    if any(given.mutates_data for given in traced.input_info) and any(
        name_of(node.target).startswith("aten.as_strided") for node in graph.nodes
    ):
        raise _NeedsStorage("writes to an input and uses as_strided")
    static = [d for d in traced.static_input_indices if not traced.input_info[d].requires_grad]
    is_training = any(map(is_trained, graph.nodes))
    return _compile(reports, module, static if is_training else traced.static_input_indices)


def _compile(reports: bool, module: torch.fx.GraphModule, static: Sequence[int]) -> Any:
    """Replaces the supported nodes by calls of `Segment`s.

    `static` has the positions of the inputs that seldom change, which may be packed as constants.
    """
    graph = module.graph
    inputs = graph.find_nodes(op="placeholder")
    symbols = {
        size.node.expr.name: node
        for node in inputs
        if isinstance(size := node.meta.get("val"), torch.SymInt)
        and size.node.expr.is_Symbol
        and (size.node.hint or 0) > 1
        and size.node.expr.is_positive
    }
    for node in [node for node in graph.nodes if is_metadata_check(node)]:
        graph.erase_node(node)
    for write in filter(is_write, graph.nodes):
        graph.output_node().replace_input_with(write, write.args[0])
    _detach_sizes(graph, symbols)
    graph.eliminate_dead_code()
    supported, refused = _classify_nodes(graph, symbols)
    if reports:
        left = ", ".join(f"{name} x{count}" for name, count in refused.items()) or "nothing"
        print(
            f"tenloom: compiles {len(supported)} operators, and leaves to PyTorch {left}",
            file=sys.stderr,
        )
    _duplicate_escaping_views(graph, supported)
    weights = [*(inputs[d] for d in static), *graph.find_nodes(op="get_attr")]
    constants = {node for node in weights if _is_worth_packing(node)}
    segmented = _with_segments(graph, supported, symbols, constants)
    return _boxed(torch.fx.GraphModule(module, _with_list_of_inputs(segmented)))


def _with_list_of_inputs(graph: torch.fx.Graph) -> torch.fx.Graph:
    """Makes the graph take its inputs as one list, which it empties, so that each input is freed
    after its last use."""
    inputs = graph.find_nodes(op="placeholder")
    with graph.inserting_before(next(iter(graph.nodes))):
        given = graph.placeholder("given")
        for position, node in enumerate(inputs):
            node.replace_all_uses_with(graph.call_function(operator.getitem, (given, position)))
        graph.call_method("clear", (given,))
    for node in inputs:
        graph.erase_node(node)
    return graph


def _boxed(module: torch.fx.GraphModule) -> Any:
    """Marks the module as taking one list of arguments, AOTAutograd's boxed calling convention."""
    call: Any = functools.partial(module.forward)
    call._boxed_call = True
    return call


def _is_worth_packing(weight: Node) -> bool:
    example = weight.meta.get("val")
    return (
        isinstance(example, torch.Tensor)
        and example.is_cpu  # A GPU reads its weights in place.
        and all(isinstance(n, int) for n in example.shape)
        and not _is_only_looked_up(weight)
        and not any(is_write(user) and user.args[0] is weight for user in weight.users)
    )


def _is_only_looked_up(weight: Node) -> bool:
    """Whether the weight is only an embedding table, which gains nothing from packing."""
    return all(user.target is torch.ops.aten.embedding.default for user in weight.users)


def _device_of(graph: torch.fx.Graph) -> torch.device:
    """The graph's first GPU, or else the CPU. Operators on any other device are left to PyTorch."""
    examples = (node.meta.get("val") for node in graph.nodes)
    gpus = (x.device for x in examples if isinstance(x, torch.Tensor) and x.is_cuda)
    return next(gpus, torch.device("cpu"))


def _translator(symbols: Collection[str], device: torch.device | None = None) -> Translator:
    variables = {name: te.var(name, "int64") for name in symbols}
    return Translator(sizes.lookup_in(variables), device)


def _detach_sizes(graph: torch.fx.Graph, symbols: Mapping[str, Node]) -> None:
    """Computes each symbolic size from the graph's size inputs, so that it depends on no tensor."""
    for node in list(graph.nodes):
        size = node.meta.get("val")
        if node.op == "call_function" and isinstance(size, torch.SymInt):
            try:
                _translator(symbols).value_of(node)
            except REFUSALS:
                continue
            node.target = _size_function(size.node.expr, list(symbols))
            node.args, node.kwargs = tuple(symbols.values()), {}


def _size_function(expr: Any, names: Sequence[str]) -> Any:
    def size(*counts: int) -> Any:
        return sizes.evaluate(expr, dict(zip(names, counts, strict=True)).__getitem__)

    return size


def _classify_nodes(
    graph: torch.fx.Graph, symbols: Collection[str]
) -> tuple[set[Node], collections.Counter[str]]:
    """Converts each node alone, on placeholders.

    Gives the supported nodes, and a count of the others by name and reason.
    """
    translator = _translator(symbols, _device_of(graph))
    supported: set[Node] = set()
    refused: collections.Counter[str] = collections.Counter()
    for node in graph.nodes:
        if node.op != "call_function" or isinstance(node.meta.get("val"), sizes.SYMBOLIC):
            continue
        if node.target is operator.getitem:
            if node.args[0] in supported:
                supported.add(node)
            continue
        try:
            if is_write(node) and (node.users or node.args[0].op != "placeholder"):
                refuse("a write whose result is used")
            translator.values = {
                source: translator.stand_in(source) for source in node.all_input_nodes
            }
            translator.convert(node)
            supported.add(node)
        except REFUSALS as cause:
            refused[with_reason(name_of(node.target), cause)] += 1
    return supported, refused


def _duplicate_escaping_views(graph: torch.fx.Graph, supported: set[Node]) -> None:
    """Gives the unsupported users of a view their own copy of the view's node.

    A segment's results are new tensors, but a view that PyTorch sees must alias its base. The copy
    is not in `supported`, so PyTorch runs it.

        v = view(x); supported(v); other(v)   ->   v = view(x); supported(v); w = view(x); other(w)
    """
    for node in reversed(list(graph.nodes)):
        outsiders = {user for user in node.users if user not in supported}
        if node in supported and outsiders and is_view(node):
            with graph.inserting_after(node):
                twin = graph.node_copy(node)
            node.replace_all_uses_with(twin, outsiders.__contains__)
    graph.eliminate_dead_code()


def _readers(memory: Node) -> list[Node]:
    """The users of a tensor, and those of its views."""
    found = list(memory.users)
    for node in found:
        if node.op == "call_function" and is_view(node):
            found += node.users
    return found


def _with_segments(
    graph: torch.fx.Graph, supported: set[Node], symbols: Mapping[str, Node], constants: set[Node]
) -> torch.fx.Graph:
    """Groups the supported nodes into as few `Segment` calls as their dependences allow.

    Nodes are assigned to numbered phases. PyTorch runs the even ones, and each odd one is a
    segment. A node takes the earliest phase of its kind that comes no sooner than its inputs.

        a = mm(x, w)                         a, c = segment_1(x, w)
        b = unsupported(a)           ->      b = unsupported(a)
        c = relu(a)                          d = segment_3(b, c)
        d = add(b, c)
    """
    phases: dict[Node, int] = {}
    members: dict[int, list[Node]] = collections.defaultdict(list)
    # The phase of the last side effect, such as a random draw. These stay in order.
    last_impure = 0
    earliest = 0  # No node may move before the last cut of a backward graph.
    for node in graph.nodes:
        phase = max([earliest, *(phases[source] for source in node.all_input_nodes)])
        if node.op == "output":
            phase = max([phase, *members])
        elif node not in supported and node.op == "call_function" and node.is_impure():
            phase = last_impure = max(phase, last_impure)
        if is_write(node):  # A write must follow the reads of the old value.
            phase = max(phase, *(phases.get(reader, 0) for reader in _readers(node.args[0])))
        is_segment = phase % 2 == 1
        phases[node] = phase if is_segment == (node in supported) else phase + 1
        members[phases[node]].append(node)
        if ends_part(node):
            earliest = max(members) + 1
    result = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    for phase, nodes in sorted(members.items()):
        if phase % 2 == 0:
            for node in nodes:
                copies[node] = result.node_copy(node, copies.__getitem__)
            continue
        operands = dict.fromkeys(source for node in nodes for source in node.all_input_nodes)
        sources = [
            source
            for source in operands
            if phases[source] != phase and isinstance(source.meta.get("val"), torch.Tensor)
        ]
        outputs = [node for node in nodes if any(phases[user] != phase for user in node.users)]
        call = result.call_function(
            Segment(nodes, sources, outputs, list(symbols), constants, _device_of(graph)),
            tuple(copies[node] for node in [*symbols.values(), *sources]),
        )
        copies |= {
            node: result.call_function(operator.getitem, (call, d))
            for d, node in enumerate(outputs)
        }
    return result
