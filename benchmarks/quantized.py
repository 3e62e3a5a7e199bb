"""Races quantized models against ONNX Runtime on the same file, and says how far each side is from
the float32 model. With `--serve`, it is a worker for that race."""

import functools
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from model_sides import fixed_shapes, with_onnxruntime
from networks import NETWORKS, Network, from_timm
from pretrained import Call, Case, main

import tenloom

CALIBRATION_IMAGES = 8
# One step's difference in an early layer moves others, so two sides differ about as much as either
# does from float32.
TOLERANCE = 0.1


def _image(seed: int) -> Any:
    """Patches of several sizes. White noise would leave most of a network's features at rest."""
    random = np.random.default_rng(seed)
    layers = (
        random.standard_normal((1, 3, 224 // side, 224 // side), "float32")
        .repeat(side, 2)
        .repeat(side, 3)
        for side in (4, 16, 56)
    )
    return sum(layers) / 2


MINILM = next(network for network in NETWORKS if network.twin)
RESNET = Network("timm/resnet50.a1_in1k", from_timm, lambda: [_image(0)])


def _minilm_file() -> str:
    import huggingface_hub

    return huggingface_hub.hf_hub_download(MINILM.name, "onnx/model_quantized.onnx")


def _resnet_file() -> str:
    """In the tool's default form, with QuantizeLinear and DequantizeLinear around each operator."""
    source = Path(RESNET.onnx_file())
    path = source.with_name("model_quantized.onnx")
    if not path.exists():
        import onnx
        from onnxruntime.quantization import quantize_static

        name = onnx.load(source, load_external_data=False).graph.input[0].name
        feeds = ({name: _image(seed + 1)} for seed in range(CALIBRATION_IMAGES))
        unfinished = path.with_suffix(".part")
        quantize_static(source, unfinished, SimpleNamespace(get_next=lambda: next(feeds, None)))
        unfinished.rename(path)
    return str(path)


def _case(name: str, network: Network, file: Callable[[], str]) -> Case:
    def ours() -> Call:
        model = tenloom.from_onnx(file(), shapes=fixed_shapes(network))
        return functools.partial(model, *network.inputs())

    def theirs(source: Callable[[], str]) -> Callable[[], Call]:
        return lambda: with_onnxruntime(source(), network.inputs())

    sides = {"onnxruntime": theirs(file), "tenloom": ours}
    return Case(name, sides, TOLERANCE, ("float32", theirs(network.onnx_file)))


CASES = [
    _case("MiniLM-L6, int8", MINILM, _minilm_file),
    _case("ResNet-50, int8", RESNET, _resnet_file),
]

if __name__ == "__main__":
    main(CASES, "quantized.py", ())
