"""Where a backward graph is cut, so that saved tensors are freed as gradients take their place."""

from __future__ import annotations

import itertools
import math
import operator

import torch
from torch.fx import Graph, Node

from tenloom._models.aten.nodes import is_trained, is_view

_PARTS = 4
_LEAST_FREED = 4 << 20
_FAR_LARGER = 2


def _bytes(node: Node) -> int:
    """Sizes that vary count as they were traced. Several results cannot cross a cut."""
    x = node.meta.get("val")
    if not isinstance(x, torch.Tensor):
        return 2**60 if isinstance(x, list | tuple) else 0
    extents = (n.node.hint or 1 if isinstance(n, torch.SymInt) else n for n in x.shape)
    return int(math.prod(extents) * x.element_size())


def _chain_to(result: Node) -> list[Node]:
    """The node that computes a result of the graph, and the views that lead from it to the result.
    Empty if anything else needs one of them."""
    chain = [result]
    while len(chain[0].users) == 1 and chain[0].op == "call_function":
        if not is_view(chain[0]):
            return chain
        chain.insert(0, chain[0].all_input_nodes[0])
    return []


def _convolution_behind(node: Node) -> Node | None:
    """The backward convolution, if the node takes the gradient of its weights from one."""
    if node.target is not operator.getitem or node.args[1] != 1:
        return None
    source = node.all_input_nodes[0]
    return source if source.target is torch.ops.aten.convolution_backward.default else None


def _weight_gradient_alone(convolution: Node, taker: Node) -> Node:
    *arguments, (of_image, _, of_bias) = convolution.args
    image, weight, bias = convolution.meta["val"]
    with convolution.graph.inserting_before(taker):
        alone = convolution.graph.node_copy(convolution)
    alone.args, alone.meta["val"] = (*arguments, [False, True, False]), (None, weight, None)
    convolution.args = (*arguments, [of_image, False, of_bias])
    convolution.meta = convolution.meta | {"val": (image, None, bias)}
    taker.replace_input_with(convolution, alone)
    return alone


def defer_large_results(graph: Graph) -> Node | None:
    """Moves to the end each gradient that is far larger than what it is made of, as that of a deep
    layer's weights is. The saved tensors of the early layers are then gone before it takes its
    memory. Gives the last node ahead of those."""
    output = graph.output_node()
    chains = []
    for chain in filter(None, map(_chain_to, output.all_input_nodes)):
        maker = _convolution_behind(chain[0]) or chain[0]
        operands = sum(_bytes(x) for x in maker.all_input_nodes if not is_trained(x))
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
    """Each cut is near an even share of what is freed, where the fewest bytes cross it."""
    nodes = [node for node in graph.nodes if node.op == "call_function"]
    places = {node: d for d, node in enumerate(nodes)}
    freed, crossing = [0] * (len(nodes) + 1), [0] * (len(nodes) + 1)
    for node in graph.nodes:
        last = max((places[user] for user in node.users if user in places), default=None)
        if last is not None and node in places:
            crossing[places[node] + 1] += _bytes(node)
            crossing[last + 1] -= _bytes(node)
        elif last is not None and not is_trained(node):
            freed[last + 1] += _bytes(node)
    freed, crossing = (list(itertools.accumulate(steps))[:-1] for steps in (freed, crossing))
    share = max(freed, default=0) / _PARTS
    cuts = []
    for part in range(1, _PARTS) if share >= _LEAST_FREED else ():
        if near := [d for d, done in enumerate(freed) if abs(done / share - part) < 0.4]:
            cuts.append(nodes[min(near, key=crossing.__getitem__) - 1])
    return cuts
