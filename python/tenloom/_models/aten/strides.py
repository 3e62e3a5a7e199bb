"""Finds the inputs of an exported program whose strides affect its results."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from tenloom._models.aten import sizes
from tenloom._models.aten.translator import name_of
from tenloom._models.conditions import is_dense
from tenloom._models.converters import refuse

# These operators give contiguous results. Most others follow the layout of an operand.
_CONTIGUOUS = {f"aten.{name}" for name in ("addmm", "bmm", "embedding", "linear", "matmul", "mm")}


def _is_as_strided(node: Node) -> bool:
    return node.op == "call_function" and name_of(node.target).startswith("aten.as_strided")


def _reads_strides(node: Node) -> bool:
    """Whether the node is an `as_strided`, or runs a subgraph that has one."""
    module = node.graph.owning_module
    parts = [getattr(module, x.target, None) for x in node.all_input_nodes if x.op == "get_attr"]
    return _is_as_strided(node) or any(
        any(map(_reads_strides, part.graph.nodes))
        for part in parts
        if isinstance(part, torch.fx.GraphModule)
    )


def _owner_of_memory(node: Any) -> Any:
    """The node that allocated a tensor's storage, found through views and in-place operators."""
    while isinstance(node.target, torch._ops.OpOverload) and any(
        result.alias_info for result in node.target._schema.returns
    ):
        node = node.args[0]
    return node


def _require_no_offset_into_an_input(node: Node) -> None:
    """Refuses an explicit `storage_offset` into an input.

    It counts from the start of the storage, and a call may pass any part of a storage.
    """
    if not _is_as_strided(node) or _owner_of_memory(node.args[0]).op != "placeholder":
        return
    names = [argument.name for argument in node.target._schema.arguments]
    if {**dict(zip(names, node.args, strict=False)), **node.kwargs}.get("storage_offset") is None:
        return
    refuse(f"{name_of(node.target)} with a storage_offset into an input is not supported")


def _axis_order(node: Node) -> tuple[int, ...]:
    example = node.meta["val"]
    shape, strides = sizes.as_traced(example.shape), sizes.as_traced(example.stride())
    order = tuple(sorted(range(example.ndim), key=lambda d: -strides[d]))
    if not is_dense(shape, strides, order):
        refuse(f"as_strided depends on the strides of {node.name!r}: export it with no gaps")
    return order


def assumed_axis_orders(program: Any) -> dict[str, tuple[int, ...]]:
    """The memory order that each input must have, by name, if its strides reach an `as_strided`.

    The program must not have been decomposed. An `as_strided` that a decomposition introduces means
    the same for any strides, and should not constrain the inputs.
    """
    layout_matters = set(filter(_reads_strides, program.graph.nodes))
    for node in layout_matters:
        _require_no_offset_into_an_input(node)
    for node in reversed(program.graph.nodes):
        if node in layout_matters and name_of(node.target) not in _CONTIGUOUS:
            layout_matters.update(node.all_input_nodes)
    return {
        node.name: _axis_order(node)
        for node in program.graph.find_nodes(op="placeholder")
        if node in layout_matters
        and node.name in program.graph_signature.user_inputs
        and isinstance(node.meta.get("val"), torch.Tensor)
    }
