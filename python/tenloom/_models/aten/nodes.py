"""What the backend asks of a node of PyTorch's graph."""

from __future__ import annotations

import operator

import torch
from torch.fx import Node


def is_view(node: Node) -> bool:
    maker = node.args[0] if node.target is operator.getitem else node
    return bool(getattr(maker.target, "is_view", False))


def is_write(node: Node) -> bool:
    """Tracing leaves these, at the end of the graph, for the inputs that it saw being changed."""
    return node.target is torch.ops.aten.copy_.default


def is_trained(node: Node) -> bool:
    """Whether it follows from the module's own tensors alone, and so is worth a weight's layout."""
    return bool(node.meta.get("tenloom_is_trained"))


def ends_part(node: Node) -> bool:
    """Whether the saved tensors that are no longer needed are to be freed after it."""
    return bool(node.meta.get("tenloom_ends_part"))
