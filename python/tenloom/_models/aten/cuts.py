"""Chooses where a backward graph is cut, so that saved tensors are freed as gradients grow."""

from __future__ import annotations

import itertools
import math
import operator

import torch
from torch.fx import Graph, Node

from tenloom._models.aten.nodes import is_trained, is_view

_PARTS = 4
_LEAST_FREED = 4 << 20  # A cut must free at least this many bytes.
_FAR_LARGER = 2  # A gradient is deferred if it is this many times as large as its operands.


def _bytes(node: Node) -> int:
    """The size of a node's result, with symbolic sizes at their traced values.

    A tuple of results cannot cross a cut, so it counts as huge.
    """
    x = node.meta.get("val")
    if not isinstance(x, torch.Tensor):
        return 2**60 if isinstance(x, list | tuple) else 0
    extents = ((n.node.hint or 1) if isinstance(n, torch.SymInt) else n for n in x.shape)
    return int(math.prod(extents) * x.element_size())


def _chain_to(result: Node) -> list[Node]:
    """The node that computes a result of the graph, and the views that lead from it to the result.

    The list is empty if one of them has another user.
    """
    chain = [result]
    while len(chain[0].users) == 1 and chain[0].op == "call_function":
        if not is_view(chain[0]):
            return chain
        chain.insert(0, chain[0].all_input_nodes[0])
    return []


def _convolution_behind(node: Node) -> Node | None:
    """The `convolution_backward` whose weight gradient this node selects, or else None."""
    if node.target is not operator.getitem or node.args[1] != 1:
        return None
    source = node.all_input_nodes[0]
    return source if source.target is torch.ops.aten.convolution_backward.default else None


def _weight_gradient_alone(convolution: Node, user: Node) -> Node:
    """Splits the weight gradient off a `convolution_backward`, into a node just before `user`.

    gx, gw, gb = backward(...)   ->   gx, _, gb = backward(...); _, gw, _ = backward(...)
    """
    *arguments, (wants_image, _, wants_bias) = convolution.args
    image, weight, bias = convolution.meta["val"]
    with convolution.graph.inserting_before(user):
        alone = convolution.graph.node_copy(convolution)
    alone.args, alone.meta["val"] = (*arguments, [False, True, False]), (None, weight, None)
    convolution.args = (*arguments, [wants_image, False, wants_bias])
    convolution.meta = convolution.meta | {"val": (image, None, bias)}
    user.replace_input_with(convolution, alone)
    return alone


def defer_large_results(graph: Graph) -> Node | None:
    """Moves each gradient that is far larger than its operands to the end of the graph.

    The weight gradient of a deep layer is an example. The saved tensors of the early layers are
    then freed before it is allocated. Gives the last node before the moved ones, or None if too
    little memory is at stake.

        gw2 = ...; gx1 = ...; gw1 = ...   ->   gx1 = ...; gw1 = ...; gw2 = ...
    """
    output = graph.output_node()
    chains = []
    for chain in filter(None, map(_chain_to, output.all_input_nodes)):
        producer = _convolution_behind(chain[0]) or chain[0]
        operands = sum(_bytes(x) for x in producer.all_input_nodes if not is_trained(x))
        if 0 < _FAR_LARGER * operands <= _bytes(chain[-1]):
            chains.append(chain)
    saved = sum(_bytes(x) for x in graph.find_nodes(op="placeholder") if not is_trained(x))
    if min(saved, sum(_bytes(chain[-1]) for chain in chains)) < _LEAST_FREED:
        return None
    for chain in chains:
        if convolution := _convolution_behind(chain[0]):
            chain.insert(0, _weight_gradient_alone(convolution, chain[0]))
        for node in chain:
            output.prepend(node)
    graph.eliminate_dead_code()
    return chains[0][0].prev


def last_nodes_of_parts(graph: Graph) -> list[Node]:
    """The nodes after which to cut, so that the parts free about equal shares of the inputs.

    Near each ideal position, the cut with the fewest live bytes is chosen.
    """
    nodes = [node for node in graph.nodes if node.op == "call_function"]
    positions = {node: d for d, node in enumerate(nodes)}
    # For a cut before each node: the bytes of inputs that are dead, and of temporaries that are
    # live. Both are first recorded as differences, and then summed.
    freed, crossing = [0] * (len(nodes) + 1), [0] * (len(nodes) + 1)
    for node in graph.nodes:
        last_use = max((positions[user] for user in node.users if user in positions), default=None)
        if last_use is not None and node in positions:
            crossing[positions[node] + 1] += _bytes(node)
            crossing[last_use + 1] -= _bytes(node)
        elif last_use is not None and not is_trained(node):
            freed[last_use + 1] += _bytes(node)
    freed, crossing = (list(itertools.accumulate(steps))[:-1] for steps in (freed, crossing))
    share = max(freed, default=0) / _PARTS
    if share < _LEAST_FREED:
        return []
    cuts = []
    for part in range(1, _PARTS):
        if near := [d for d, done in enumerate(freed) if abs(done / share - part) < 0.4]:
            cuts.append(nodes[min(near, key=crossing.__getitem__) - 1])
    return cuts
