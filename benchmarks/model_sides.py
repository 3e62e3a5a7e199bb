"""The ways to run a network, each a side of the race. Run as a script, it is a worker for them."""

import contextlib
import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from networks import NETWORKS, Network

SYMBOLIC = "tenloom, symbolic"
BACKEND = "tenloom, as backend"


def fixed_shapes(network: Network) -> dict[str, Any]:
    names = ("input_ids", "attention_mask", "token_type_ids") if network.torch_name else ()
    return {name: x.shape for name, x in zip(names, network.inputs(), strict=False)}


def _tenloom(network: Network, fixes_shapes: bool = True) -> Callable[[], Any]:
    import tenloom

    model = tenloom.from_onnx(
        network.onnx_file(), shapes=fixed_shapes(network) if fixes_shapes else None
    )
    return functools.partial(model, *network.inputs())


def with_onnxruntime(file: str, inputs: list[Any]) -> Callable[[], Any]:
    import onnxruntime

    import tenloom

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tenloom.num_threads()
    session = onnxruntime.InferenceSession(file, options)
    feed = {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


def _openvino(network: Network) -> Callable[[], Any]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report usage.
    import openvino

    import tenloom

    core = openvino.Core()
    model = core.read_model(network.onnx_file())
    model.reshape({d: list(x.shape) for d, x in enumerate(network.inputs())})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16, on CPUs that have it.
        "INFERENCE_NUM_THREADS": tenloom.num_threads(),
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    inputs = list(network.inputs())
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def _torch(network: Network, backend: str = "") -> Callable[[], Any]:
    import torch

    torch.compiler.reset()
    torch.set_grad_enabled(False)
    module = (
        torch.compile(network.with_torch(), backend=backend) if backend else network.with_torch()
    )
    return functools.partial(module, *map(torch.from_numpy, network.inputs()))


SIDES: dict[str, Callable[[Network], Callable[[], Any]]] = {
    "tenloom": _tenloom,
    SYMBOLIC: functools.partial(_tenloom, fixes_shapes=False),
    BACKEND: functools.partial(_torch, backend="tenloom"),
    "onnxruntime": lambda network: with_onnxruntime(network.onnx_file(), network.inputs()),
    "openvino": _openvino,
    "torch": _torch,
    "torch.compile": functools.partial(_torch, backend="inductor"),
}


def _prepared(side: str, network: Network) -> tuple[Callable[[], Any], Callable[[], Any]]:
    with contextlib.redirect_stdout(sys.stderr):
        call = SIDES[side](network)
    return call, lambda: np.asarray(call())


if __name__ == "__main__":
    from worker import serve

    serve(
        SimpleNamespace(
            name=n.name, sides={side: functools.partial(_prepared, side, n) for side in SIDES}
        )
        for n in NETWORKS
    )
