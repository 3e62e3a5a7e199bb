"""`tvm.contrib.graph_executor`: calls a module's functions in the order that a JSON graph gives."""

from __future__ import annotations

import json
from typing import Any

from tenloom import error, runtime
from tenloom._models.model import Model as GraphModule

__all__ = ["GraphModule", "create"]


class _JsonGraph:
    def __init__(self, graph: Any, module: runtime.Module) -> None:
        nodes, attributes = graph["nodes"], graph["attrs"]
        # Each of the graph's attributes is a pair of a type's name and the values.
        self._tensors = [
            runtime.empty(shape, dtype)
            for shape, dtype in zip(attributes["shape"][1], attributes["dltype"][1], strict=True)
        ]
        starts = graph["node_row_ptr"]

        def entries(references: Any) -> list[runtime.Tensor]:
            return [self._tensors[starts[node] + output] for node, output, *_ in references]

        self._inputs = {nodes[i]["name"]: self._tensors[starts[i]] for i in graph["arg_nodes"]}
        self._outputs = entries(graph["heads"])
        self._calls = []
        for i, node in enumerate(nodes):
            if node["op"] == "null":
                continue
            name = node["attrs"]["func_name"]
            tensors = entries(node["inputs"]) + self._tensors[starts[i] : starts[i + 1]]
            is_copy = name in ("__nop", "__copy")
            if int(node["attrs"].get("flatten_data", 0)) or is_copy:
                tensors = [runtime.from_dlpack(t.__array__().reshape(-1)) for t in tensors]
            self._calls.append((runtime.Tensor.copyto if is_copy else module[name], tensors))

    def get_input(self, index: int | str, out: runtime.Tensor | None = None) -> runtime.Tensor:
        if isinstance(index, str) and index not in self._inputs:
            raise error.ValueError(f"the graph has no input {index!r}, only {list(self._inputs)}")
        tensor: runtime.Tensor = (
            self._inputs[index] if isinstance(index, str) else list(self._inputs.values())[index]
        )
        return tensor if out is None else tensor.copyto(out)

    def set_input(self, key: int | str | None = None, value: Any = None, **params: Any) -> None:
        if key is not None:
            self.get_input(key).copyfrom(value)
        for name, values in params.items():
            self.get_input(name).copyfrom(values)

    def load_params(self, params_bytes: bytes | bytearray) -> None:
        """Entries that name no input are ignored."""
        for name, values in runtime.load_param_dict(params_bytes).items():
            if name in self._inputs:
                self.set_input(name, values)

    def run(self, **input_dict: Any) -> None:
        self.set_input(**input_dict)
        for function, tensors in self._calls:
            function(*tensors)

    def get_output(self, index: int, out: runtime.Tensor | None = None) -> runtime.Tensor:
        return self._outputs[index] if out is None else self._outputs[index].copyto(out)

    def get_num_inputs(self) -> int:
        return len(self._inputs)

    def get_num_outputs(self) -> int:
        return len(self._outputs)


def create(
    graph_json_str: str, libmod: runtime.Module, device: Any = None, *, ctx: Any = None
) -> _JsonGraph:
    try:
        return _JsonGraph(json.loads(graph_json_str), libmod)
    except (LookupError, TypeError, ValueError) as cause:
        raise error.ValueError(
            f"graph_executor.create: the graph is malformed: {cause!r}"
        ) from None
