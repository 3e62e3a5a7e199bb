"""Races models with loops and sizes from data against ONNX Runtime, and kernels with state or
constants against their peers. With `--serve`, it is a worker for that race."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from model_sides import with_onnxruntime
from networks import Network, from_transformers
from pretrained import Call, Case, main

import tenloom
from tenloom import topi

PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PARAMETERS = 4_000_000


def _floats(*shape: int) -> Any:
    return np.random.default_rng(shape[0]).standard_normal(shape, "float32")


def _onnx_case(name: str, file: Callable[[], str], inputs: Callable[[], list[Any]]) -> Case:
    def ours() -> Call:
        model, given = tenloom.from_onnx(file()), inputs()
        has_several = len(model.output_names) > 1
        return lambda: model(*given)[0] if has_several else model(*given)

    return Case(
        name, {"onnxruntime": lambda: with_onnxruntime(file(), inputs()), "tenloom": ours}, 1e-3
    )


def _piper_file() -> str:
    import huggingface_hub

    return huggingface_hub.hf_hub_download("rhasspy/piper-voices", PIPER)


def _phonemes() -> list[Any]:
    """Piper's inputs for three seconds of speech.

    The three scales are for the noise, the length, and the noise of the phonemes' durations.
    """
    ids = np.zeros((1, 101), "int64")
    ids[0, 1::2] = np.random.default_rng(0).integers(14, 60, 50)
    return [ids, np.int64([101]), np.float32([0, 1, 0])]


def _lstm(_: str) -> Any:
    import torch

    torch.manual_seed(0)
    return torch.nn.LSTM(256, 256, 2)


def _plain_convolutions(_: str) -> Any:
    """The thirteen 3x3 layers of VGG-16."""
    import torch

    torch.manual_seed(0)
    layers, channels = [], 3
    for width, count in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _layer in range(count):
            layers += [torch.nn.Conv2d(channels, width, 3, padding=1), torch.nn.ReLU()]
            channels = width
        layers.append(torch.nn.MaxPool2d(2))
    return torch.nn.Sequential(*layers)


VGG = Network("vgg-16 features", _plain_convolutions, lambda: [_floats(1, 3, 224, 224)])
DETR = Network(
    "facebook/detr-resnet-50",
    functools.partial(from_transformers, "DetrForObjectDetection"),
    lambda: [_floats(1, 3, 480, 640)],
)
LSTM = Network("lstm", _lstm, lambda: [_floats(100, 1, 256)])


@tenloom.jit
def _adam(p: Any, m: Any, v: Any, g: Any, rate: float, correction: float) -> None:
    m[...] = 0.9 * m + 0.1 * g
    v[...] = 0.999 * v + 0.001 * g * g
    p -= rate * m / (topi.sqrt(v) * correction + 1e-8)


def _optimizer(is_ours: bool) -> Call:
    """One step of Adam.

    With a constant gradient, each step moves every parameter by the learning rate. The sides take
    different numbers of steps, so only signs are compared.
    """
    import torch

    p, m, v = torch.zeros(3, PARAMETERS).unbind()
    p.grad = g = torch.from_numpy(_floats(PARAMETERS))
    theirs, steps = torch.optim.Adam([p], 1e-3, fused=True), iter(range(1, 10**9))

    def step() -> Any:
        t = next(steps)
        if is_ours:
            _adam(p, m, v, g, 1e-3 / (1 - 0.9**t), (1 - 0.999**t) ** -0.5)
        else:
            theirs.step()
        return p[:64].sign()

    for _ in range(4):  # Warm up, until `jit` treats the scalars that keep changing as variables.
        step()
    return step


@tenloom.jit
def _write(state: Any, position: int, row: Any) -> None:
    state[position] = row


def _row_writer(rows: int) -> Call:
    state, row, position = np.zeros((rows, 1024), "float32"), _floats(1024), np.array(17)
    return lambda: _write(state, position, row) or row


def _convolution(channels: int, side: int) -> Case:
    x, w = _floats(1, channels, side, side), _floats(channels, channels, 3, 3)

    def jitted() -> Call:
        layer = tenloom.jit(lambda x, w: topi.nn.conv2d(x, w, 1, 1, 1), constants="w")
        return functools.partial(layer, x, w)

    def imported() -> Call:
        import onnx

        network = onnx.parser.parse_model(
            f"""<ir_version: 10, opset_import: ["": 18]> layer (float{list(x.shape)} x) => (float y)
            {{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }}"""
        )
        network.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
        return functools.partial(tenloom.from_onnx(network), x)

    name = f"3x3 convolution of {channels} channels at {side}, jitted"
    return Case(name, {"from_onnx": imported, "tenloom": jitted}, 1e-5)


CASES = [
    _onnx_case("Piper", _piper_file, _phonemes),
    _onnx_case("DETR", DETR.onnx_file, DETR.inputs),
    _onnx_case("VGG-16's convolutions", VGG.onnx_file, VGG.inputs),
    _onnx_case("LSTM", LSTM.onnx_file, LSTM.inputs),
    Case(
        "Adam", {"torch, fused": lambda: _optimizer(False), "tenloom": lambda: _optimizer(True)}, 0
    ),
    Case(
        "A row of 4,096",
        {"of 64": lambda: _row_writer(64), "tenloom": lambda: _row_writer(4096)},
        0,
    ),
    _convolution(64, 56),
    _convolution(256, 14),
]

if __name__ == "__main__":
    main(CASES, "programs.py", ())
