"""Divides a training step between its forward and its backward graph."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node

aten = torch.ops.aten


def is_trained(node: Node) -> bool:
    """Whether it follows from the module's own tensors alone, and so is worth a weight's layout."""
    return bool(node.meta.get("tenloom_is_trained"))


def _mark_weights(graph: Graph, positions: Collection[int]) -> None:
    weights = {x for d, x in enumerate(graph.find_nodes(op="placeholder")) if d in positions}
    for node in graph.nodes:
        sources = node.all_input_nodes
        node.meta["tenloom_is_trained"] = node in weights or (
            bool(sources) and all(map(is_trained, sources))
        )


def _sizes(node: Node) -> tuple[str, ...]:
    """As text, since comparing symbolic sizes would add guards."""
    return tuple(map(str, node.meta["val"].shape))


def _copy_permuted(graph: Graph, source: Node, order: Sequence[int]) -> tuple[Node, Node]:
    """Gives the view, and its contiguous copy."""
    view = graph.call_function(aten.permute.default, (source, list(order)))
    options = {"memory_format": torch.contiguous_format}
    copy = graph.call_function(aten.clone.default, (view,), options)
    with source.meta["val"].fake_mode:
        view.meta["val"] = source.meta["val"].permute(order)
        copy.meta["val"] = view.meta["val"].clone(**options)
    return view, copy


def _save_images_channels_last(forward: Graph, backward: Graph, output_count: int) -> None:
    """That is how convolutions leave them, and how their gradients read them."""
    images = {
        _sizes(image)
        for layer in forward.find_nodes(op="call_function", target=aten.convolution.default)
        for image in (layer, layer.args[0])
    }
    output = forward.output_node()
    results = list(output.args[0])
    takers = {node.name: node for node in backward.find_nodes(op="placeholder")}
    for position, saved in enumerate(results[output_count:], output_count):
        example = saved.meta.get("val")
        if (
            saved.op == "placeholder"
            or saved.name not in takers
            or is_trained(saved)
            or not isinstance(example, torch.Tensor)
            or _sizes(saved) not in images
            or not torch._prims_common.is_contiguous_or_false(example)
        ):
            continue
        last, taker = example.ndim - 1, takers[saved.name]
        with forward.inserting_before(output):
            _, results[position] = _copy_permuted(forward, saved, [0, *range(2, last + 1), 1])
        taker.meta = taker.meta | {"val": results[position].meta["val"]}
        with backward.inserting_before(next(x for x in backward.nodes if x.op != "placeholder")):
            view, restored = _copy_permuted(backward, taker, [0, last, *range(1, last)])
        taker.replace_all_uses_with(restored, lambda user, own=view: user is not own)
    output.args = (tuple(results),)


def partition(
    joint: GraphModule,
    inputs: Any,
    *,
    num_fwd_outputs: int,
    static_lifetime_input_indices: list[int] | None = None,
) -> tuple[GraphModule, GraphModule]:
    """What is saved is a minimum cut: maps are computed again where that moves fewer bytes."""
    _mark_weights(joint.graph, set(static_lifetime_input_indices or ()))
    forward, backward = min_cut_rematerialization_partition(
        joint,
        inputs,
        num_fwd_outputs=num_fwd_outputs,
        static_lifetime_input_indices=static_lifetime_input_indices,
    )
    _save_images_channels_last(forward.graph, backward.graph, num_fwd_outputs)
    forward.recompile()
    backward.recompile()
    return forward, backward
