"""Predicates on the nodes of an FX graph."""

from __future__ import annotations

import operator

import torch
from torch.fx import Node


def is_view(node: Node) -> bool:
    producer = node.args[0] if node.target is operator.getitem else node
    return bool(getattr(producer.target, "is_view", False))


def is_write(node: Node) -> bool:
    """Whether the node is a `copy_`.

    Functionalization leaves one at the end of the graph for each input that is mutated.
    """
    return node.target is torch.ops.aten.copy_.default


def is_trained(node: Node) -> bool:
    """Whether the node of a training graph depends only on the module's parameters and buffers, and
    so is worth packing like a weight."""
    return bool(node.meta.get("tenloom_is_trained"))


def ends_part(node: Node) -> bool:
    """Whether the backward graph is cut after this node, to free the saved tensors that are
    dead."""
    return bool(node.meta.get("tenloom_ends_part"))
