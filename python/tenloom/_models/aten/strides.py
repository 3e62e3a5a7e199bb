"""The inputs of an exported program whose strides, and not only values, decide its results."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from tenloom._models.aten.translator import name_of
from tenloom._models.conditions import is_dense
from tenloom._models.converters import refuse

# Their results are contiguous. Most other operators follow the layout of an operand.
_CONTIGUOUS = {f"aten.{name}" for name in ("addmm", "bmm", "embedding", "linear", "matmul", "mm")}


def _is_as_strided(node: Node) -> bool:
    return node.op == "call_function" and name_of(node.target).startswith("aten.as_strided")


def _reads_strides(node: Node) -> bool:
    """Itself, or in a subgraph that it runs."""
    module = node.graph.owning_module
    parts = [getattr(module, x.target, None) for x in node.all_input_nodes if x.op == "get_attr"]
    return _is_as_strided(node) or any(
        any(map(_reads_strides, part.graph.nodes))
        for part in parts
        if isinstance(part, torch.fx.GraphModule)
    )


def _owner_of_memory(node: Any) -> Any:
    """Goes back through views, and through operators that work in place."""
    while isinstance(node.target, torch._ops.OpOverload) and any(
        result.alias_info for result in node.target._schema.returns
    ):
        node = node.args[0]
    return node


def _require_no_offset_into_an_input(node: Node) -> None:
    """It counts from the start of a storage, and a call may pass any part of one."""
    if not _is_as_strided(node) or _owner_of_memory(node.args[0]).op != "placeholder":
        return
    names = [argument.name for argument in node.target._schema.arguments]
    if {**dict(zip(names, node.args, strict=False)), **node.kwargs}.get("storage_offset") is None:
        return
    refuse(f"{name_of(node.target)} with a storage_offset into an input is not supported")


def _axis_order(node: Node) -> tuple[int, ...]:
    example = node.meta["val"]
    shape, strides = (
        [n.node.hint if isinstance(n, torch.SymInt) else n for n in part]
        for part in (example.shape, example.stride())
    )
    order = tuple(sorted(range(example.ndim), key=lambda d: -strides[d]))
    if not is_dense(shape, strides, order):
        refuse(f"as_strided depends on the strides of {node.name!r}: export it with no gaps")
    return order


def assumed_axis_orders(program: Any) -> dict[str, tuple[int, ...]]:
    """By the input's name. It takes the program before any decomposition: an `as_strided` that one
    of those brings in means the same for any strides."""
    seen = set(filter(_reads_strides, program.graph.nodes))
    for node in seen:
        _require_no_offset_into_an_input(node)
    for node in reversed(program.graph.nodes):
        if node in seen and name_of(node.target) not in _CONTIGUOUS:
            seen.update(node.all_input_nodes)
    return {
        node.name: _axis_order(node)
        for node in program.graph.find_nodes(op="placeholder")
        if node in seen
        and node.name in program.graph_signature.user_inputs
        and isinstance(node.meta.get("val"), torch.Tensor)
    }
