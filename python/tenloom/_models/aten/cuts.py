"""Where a backward graph is cut, so that saved tensors are freed as gradients take their place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import torch
from torch.fx import Graph, Node

_PARTS = 4
_LEAST_FREED = 4 << 20


def _bytes(node: Node) -> int:
    """Sizes that vary count as they were traced. Several results cannot cross a cut."""
    x = node.meta.get("val")
    if not isinstance(x, torch.Tensor):
        return 2**60 if isinstance(x, list | tuple) else 0
    extents = (n.node.hint or 1 if isinstance(n, torch.SymInt) else n for n in x.shape)
    return int(math.prod(extents) * x.element_size())


def last_nodes_of_parts(graph: Graph, is_weight: Callable[[Node], bool]) -> list[Node]:
    """Each cut is near an even share of what is freed, where the fewest bytes cross it."""
    nodes = [node for node in graph.nodes if node.op == "call_function"]
    places = {node: d for d, node in enumerate(nodes)}
    freed, crossing = [0] * (len(nodes) + 1), [0] * (len(nodes) + 1)
    for node in graph.nodes:
        last = max((places[user] for user in node.users if user in places), default=None)
        if last is not None and node in places:
            crossing[places[node] + 1] += _bytes(node)
            crossing[last + 1] -= _bytes(node)
        elif last is not None and not is_weight(node):
            freed[last + 1] += _bytes(node)
    freed, crossing = (list(itertools.accumulate(steps))[:-1] for steps in (freed, crossing))
    share = max(freed, default=0) / _PARTS
    cuts = []
    for part in range(1, _PARTS) if share >= _LEAST_FREED else ():
        if near := [d for d, done in enumerate(freed) if abs(done / share - part) < 0.4]:
            cuts.append(nodes[min(near, key=crossing.__getitem__) - 1])
    return cuts
