"""For `torch.compile`: supported operators become models, and PyTorch does the rest."""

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
from tenloom._models.converters import refuse

_OPTIONS = ("report", "eager_dropout")


class _NeedsStorage(Exception):
    """`as_strided` addresses a storage, and not a tensor. Tracing turns a write to an input into a
    new tensor, which has lost the input's offset and all that lay around it."""


def backend(
    module: torch.fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """With `options={"report": True}` it prints which operators it leaves to PyTorch, and with
    `"eager_dropout"` it drops the elements that eager mode would. The `mode` has no effect."""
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
        with resampling.kept_whole():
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
    steady = [d for d in traced.static_input_indices if not traced.input_info[d].requires_grad]
    is_training = any(map(is_trained, graph.nodes))
    return _compile(reports, module, steady if is_training else traced.static_input_indices)


def _compile(reports: bool, module: torch.fx.GraphModule, steady: Sequence[int]) -> Any:
    """`steady` are the positions of the inputs that seldom change."""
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
    supported, refused = _sort_out(graph, symbols)
    if reports:
        left = ", ".join(f"{name} x{count}" for name, count in refused.items()) or "nothing"
        print(
            f"tenloom: compiles {len(supported)} operators, and leaves to PyTorch {left}",
            file=sys.stderr,
        )
    _leave_views(graph, supported)
    fixed = {
        node
        for node in [
            *(inputs[d] for d in steady),
            *graph.find_nodes(op="get_attr"),
        ]
        if isinstance(x := node.meta.get("val"), torch.Tensor)
        and x.is_cpu  # A GPU reads its weights where they are.
        and all(isinstance(n, int) for n in x.shape)
        and not _is_only_looked_up(node)
        and not any(is_write(user) and user.args[0] is node for user in node.users)
    }
    segmented = _with_segments(graph, supported, symbols, fixed)
    return _boxed(torch.fx.GraphModule(module, _emptying_its_list(segmented)))


def _emptying_its_list(graph: torch.fx.Graph) -> torch.fx.Graph:
    """Takes the inputs as a list, and frees each after its last use."""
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
    call: Any = functools.partial(module.forward)
    call._boxed_call = True
    return call


def _is_only_looked_up(weight: Node) -> bool:
    """Such a table gains nothing from packing, and is best read where it is."""
    return all(user.target is torch.ops.aten.embedding.default for user in weight.users)


def _device_of(graph: torch.fx.Graph) -> torch.device:
    """Its first GPU, or else the CPU. PyTorch keeps the work of any other."""
    examples = (node.meta.get("val") for node in graph.nodes)
    gpus = (x.device for x in examples if isinstance(x, torch.Tensor) and x.is_cuda)
    return next(gpus, torch.device("cpu"))


def _translator(symbols: Collection[str], device: torch.device | None = None) -> Translator:
    variables = {name: te.var(name, "int64") for name in symbols}
    return Translator(
        lambda name: (
            variables[name] if name in variables else refuse("a size that depends on data")
        ),
        device,
    )


def _detach_sizes(graph: torch.fx.Graph, symbols: Mapping[str, Node]) -> None:
    """Works out sizes from the graph's inputs, so that they need no tensor."""
    for node in list(graph.nodes):
        size = node.meta.get("val")
        if node.op == "call_function" and isinstance(size, torch.SymInt):
            try:
                _translator(symbols).value_of(node)
            except REFUSALS:
                continue
            node.target, node.args, node.kwargs = (
                _size_function(size.node.expr, list(symbols)),
                tuple(symbols.values()),
                {},
            )


def _size_function(expr: Any, names: Sequence[str]) -> Any:
    def size(*counts: int) -> Any:
        return sizes.evaluate(expr, dict(zip(names, counts, strict=True)).__getitem__)

    return size


def _sort_out(
    graph: torch.fx.Graph, symbols: Collection[str]
) -> tuple[set[Node], collections.Counter[str]]:
    """Tries each node alone."""
    translator = _translator(symbols, _device_of(graph))
    supported: set[Node] = set()
    refused: collections.Counter[str] = collections.Counter()
    for node in graph.nodes:
        if node.op != "call_function" or isinstance(node.meta.get("val"), sizes.SYMBOLIC):
            continue
        if node.target is operator.getitem:
            supported |= {node} if node.args[0] in supported else set()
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
            refused[
                f"{name_of(node.target)} ({cause})" if str(cause) else name_of(node.target)
            ] += 1
    return supported, refused


def _leave_views(graph: torch.fx.Graph, supported: set[Node]) -> None:
    """A view that PyTorch gets to see must be a real one, so it gets a twin that is left to it."""
    for node in reversed(list(graph.nodes)):
        outsiders = {user for user in node.users if user not in supported}
        if node in supported and outsiders and is_view(node):
            with graph.inserting_after(node):
                twin = graph.node_copy(node)
            node.replace_all_uses_with(twin, outsiders.__contains__)
    graph.eliminate_dead_code()


def _readers(memory: Node) -> list[Node]:
    """Its users, and those of its views."""
    found = list(memory.users)
    for node in found:
        if node.op == "call_function" and is_view(node):
            found += node.users
    return found


def _with_segments(
    graph: torch.fx.Graph, supported: set[Node], symbols: Mapping[str, Node], fixed: set[Node]
) -> torch.fx.Graph:
    # PyTorch has the even turns and Tenloom the odd ones. Each node takes the first that it can.
    turns: dict[Node, int] = {}
    members: dict[int, list[Node]] = collections.defaultdict(list)
    latest = 0  # Of what must keep its order, as random numbers must.
    earliest = 0
    for node in graph.nodes:
        turn = max([earliest, *(turns[source] for source in node.all_input_nodes)])
        if node not in supported and (
            node.op == "output" or (node.op == "call_function" and node.is_impure())
        ):
            turn = latest = max([turn, latest, *(members if node.op == "output" else ())])
        if is_write(node):
            turn = max(turn, *(turns.get(reader, 0) for reader in _readers(node.args[0])))
        turns[node] = turn + (turn % 2 != (node in supported))
        members[turns[node]].append(node)
        if ends_part(node):
            earliest = max(members) + 1
    result = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    for turn, nodes in sorted(members.items()):
        if turn % 2 == 0:
            for node in nodes:
                copies[node] = result.node_copy(node, copies.__getitem__)
            continue
        sources = list(
            {
                source: None
                for node in nodes
                for source in node.all_input_nodes
                if turns[source] != turn and isinstance(source.meta.get("val"), torch.Tensor)
            }
        )
        given = [node for node in nodes if any(turns[user] != turn for user in node.users)]
        call = result.call_function(
            Segment(nodes, sources, given, list(symbols), fixed, _device_of(graph)),
            tuple(copies[node] for node in [*symbols.values(), *sources]),
        )
        copies |= {
            node: result.call_function(operator.getitem, (call, d)) for d, node in enumerate(given)
        }
    return result
