"""Divides a training step between its forward and its backward graph."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node

from tenloom._models.aten.cuts import defer_large_results, last_nodes_of_parts
from tenloom._models.aten.nodes import is_trained

aten = torch.ops.aten


def _mark_weights(graph: Graph, positions: Collection[int]) -> None:
    """Marks the inputs at `positions`, and the nodes that depend only on them, for `is_trained`."""
    weights = {x for d, x in enumerate(graph.find_nodes(op="placeholder")) if d in positions}
    for node in graph.nodes:
        sources = node.all_input_nodes
        node.meta["tenloom_is_trained"] = node in weights or (
            bool(sources) and all(map(is_trained, sources))
        )


def _sizes(node: Node) -> tuple[str, ...]:
    """A node's shape as text, since comparing symbolic sizes would add guards."""
    return tuple(map(str, node.meta["val"].shape))


def _copy_permuted(source: Node, order: Sequence[int]) -> Node:
    view = source.graph.call_function(aten.permute.default, (source, list(order)))
    options = {"memory_format": torch.contiguous_format}
    copy = source.graph.call_function(aten.clone.default, (view,), options)
    with source.meta["val"].fake_mode:
        view.meta["val"] = source.meta["val"].permute(order)
        copy.meta["val"] = view.meta["val"].clone(**options)
    return copy


class _Images:
    """The set of contiguous activations that have the shape of a convolution's input or output.

    Compiled convolutions read and write with the channels last. So these tensors are stored that
    way when they pass from one graph or part to another, which saves two transposes:

        y = f(x)          y = f(x); s = permute(y, NHWC).contiguous()
        ---------   ->    ---------
        z = g(y)          z = g(permute(s, NCHW).contiguous())
    """

    def __init__(self, forward: Graph) -> None:
        layers = forward.find_nodes(op="call_function", target=aten.convolution.default)
        self._shapes = {_sizes(image) for layer in layers for image in (layer, layer.args[0])}

    def __contains__(self, node: Node) -> bool:
        example = node.meta.get("val")
        return (
            node.op == "call_function"
            and not is_trained(node)
            and isinstance(example, torch.Tensor)
            and _sizes(node) in self._shapes
            and torch._prims_common.is_contiguous_or_false(example)
        )


def _store_channels_last(image: Node, before: Node) -> Node:
    with image.graph.inserting_before(before):
        return _copy_permuted(image, [0, *range(2, image.meta["val"].ndim), 1])


def _read_channels_first(stored: Node, image: Node, users: Collection[Node]) -> None:
    """Makes the users of `image` read `stored` instead.

    Each gets its own transpose, so that it can be inlined there.
    """
    last = stored.meta["val"].ndim - 1
    for user in users:
        with stored.graph.inserting_before(user):
            user.replace_input_with(image, _copy_permuted(stored, [0, last, *range(1, last)]))


def _save_channels_last(
    images: _Images, forward: Graph, backward: Graph, output_count: int
) -> None:
    """Stores the images that the forward graph saves for the backward one with channels last."""
    output = forward.output_node()
    results = list(output.args[0])
    placeholders = {node.name: node for node in backward.find_nodes(op="placeholder")}
    for position, saved in enumerate(results[output_count:], output_count):
        if saved in images and (placeholder := placeholders.get(saved.name)):
            results[position] = _store_channels_last(saved, saved.next)
            placeholder.meta = placeholder.meta | {"val": results[position].meta["val"]}
            _read_channels_first(placeholder, placeholder, list(placeholder.users))
    output.args = (tuple(results),)


def _cut_into_parts(images: _Images, backward: Graph) -> None:
    """Marks where the backward graph's parts end, and stores the images that cross a cut with
    channels last."""
    last_before_deferred = defer_large_results(backward)
    cuts = {*last_nodes_of_parts(backward), last_before_deferred} - {None}
    for last in [node for node in backward.nodes if node in cuts]:
        end = last
        for image in [node for node in backward.nodes if node <= last and node in images]:
            if later := [user for user in image.users if user > end and user.op != "output"]:
                end = _store_channels_last(image, end.next)
                _read_channels_first(end, image, later)
        end.meta = end.meta | {"tenloom_ends_part": True}


def partition(
    joint: GraphModule,
    inputs: Any,
    *,
    num_fwd_outputs: int,
    static_lifetime_input_indices: list[int] | None = None,
) -> tuple[GraphModule, GraphModule]:
    """Chooses the saved tensors by a minimum cut, which recomputes elementwise operators in the
    backward graph where that moves fewer bytes."""
    _mark_weights(joint.graph, set(static_lifetime_input_indices or ()))
    # Also recompute an activation that a backward product reads. That halves what a layer saves.
    with config.patch(ban_recompute_materialized_backward=False):
        forward, backward = min_cut_rematerialization_partition(
            joint,
            inputs,
            num_fwd_outputs=num_fwd_outputs,
            static_lifetime_input_indices=static_lifetime_input_indices,
        )
    images = _Images(forward.graph)
    _cut_into_parts(images, backward.graph)
    _save_channels_last(images, forward.graph, backward.graph, num_fwd_outputs)
    forward.recompile()
    backward.recompile()
    return forward, backward
