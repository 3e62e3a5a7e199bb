"""Measures, in a new process, the seconds to import a network and the memory of a run."""

import json
import math
import sys
import time

import onnx
from memory import resident_bytes
from model_sides import fixed_shapes
from networks import NETWORKS, Network


def needs_of(network: Network) -> tuple[int, int]:
    """The bytes of a network's weights, and the peak bytes of live tensors if its nodes run in
    order."""
    model = onnx.load(network.onnx_file(), load_external_data=False)
    for entry in model.graph.input:
        for dim, size in zip(
            entry.type.tensor_type.shape.dim,
            fixed_shapes(network).get(entry.name, ()),
            strict=False,
        ):
            dim.dim_value = size

    def bytes_of(kind: int, shape: list[int]) -> int:
        return math.prod(shape) * onnx.helper.tensor_dtype_to_np_dtype(kind).itemsize

    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    weights = {tensor.name: bytes_of(tensor.data_type, tensor.dims) for tensor in graph.initializer}
    sizes = {
        entry.name: bytes_of(kind.elem_type, [dim.dim_value for dim in kind.shape.dim])
        for entry in [*graph.input, *graph.value_info, *graph.output]
        if entry.name not in weights and (kind := entry.type.tensor_type).elem_type
    }
    last_use = {name: step for step, node in enumerate(graph.node) for name in node.input}
    live, peak = {entry.name for entry in graph.input}, 0
    for step, node in enumerate(graph.node):
        # A node that depends only on weights is constant, so its outputs do not count as live.
        live |= set(node.output) if live & set(node.input) else set()
        peak = max(peak, sum(sizes.get(name, 0) for name in live))
        live -= {name for name in node.input if last_use[name] == step}
    return sum(weights.values()), peak


def main(name: str, fixes_shapes: str) -> None:
    network = next(n for n in NETWORKS if n.name == name)
    path, inputs = network.onnx_file(), network.inputs()
    start = time.perf_counter()
    import tenloom

    before = resident_bytes("RssAnon")
    model = tenloom.from_onnx(path, shapes=fixed_shapes(network) if fixes_shapes else None)
    seconds = time.perf_counter() - start
    for _ in range(3):
        model(*inputs)
    # Scratch memory is kept between calls, so this is also the peak.
    output = model(*inputs)
    print(json.dumps([seconds, resident_bytes("RssAnon") - before]))
    del output


if __name__ == "__main__":
    main(*sys.argv[1:])
