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
SAMPLES = 32
# A difference of one quantization step in an early layer propagates, so the two sides differ about
# as much as either does from float32.
TOLERANCE = 0.1


def _image(seed: int) -> Any:
    """A random image of patches of several sizes.

    White noise would activate few of a network's features.
    """
    random = np.random.default_rng(seed)
    layers = (
        random.standard_normal((1, 3, 224 // side, 224 // side), "float32")
        .repeat(side, 2)
        .repeat(side, 3)
        for side in (4, 16, 56)
    )
    return sum(layers) / 2


def _sentence(seed: int) -> list[Any]:
    tokens, *rest = MINILM.inputs()
    return [np.random.default_rng(seed).integers(1000, 30000, tokens.shape), *rest]


MINILM = next(network for network in NETWORKS if network.torch_name)
RESNET = Network("timm/resnet50.a1_in1k", from_timm, lambda: [_image(0)])


def _minilm_file() -> str:
    import huggingface_hub

    return huggingface_hub.hf_hub_download(MINILM.name, "onnx/model_quantized.onnx")


def _resnet_file() -> str:
    """Quantizes ResNet in ONNX Runtime's default QDQ form, which has QuantizeLinear and
    DequantizeLinear around each operator."""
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


def _case(
    name: str, network: Network, file: Callable[[], str], sample: Callable[[int], list[Any]]
) -> Case:
    def ours() -> Call:
        model = tenloom.from_onnx(file(), shapes=fixed_shapes(network))
        return functools.partial(model, *inputs)

    def distances() -> None:
        """Prints each side's error against float32.

        It averages many inputs, since on any one input a single rounding can decide which side is
        nearer.
        """
        calls = {"float32": with_onnxruntime(network.onnx_file(), inputs)}
        calls |= {side: prepare() for side, prepare in sides.items()}
        results: dict[str, list[Any]] = {side: [] for side in calls}
        for seed in range(CALIBRATION_IMAGES + 1, CALIBRATION_IMAGES + 1 + SAMPLES):
            for x, values in zip(inputs, sample(seed), strict=True):
                x[...] = values
            for side, call in calls.items():
                results[side].append(np.ravel(call()))
        exact = np.array(results.pop("float32"))
        for side, outputs in results.items():
            errors = np.linalg.norm(outputs - exact, axis=1) / np.linalg.norm(exact, axis=1)
            print(
                f"  {side:<15}{errors.mean():.2%} ± {errors.std() / SAMPLES**0.5:.2%} from float32"
            )

    inputs = network.inputs()
    sides = {"onnxruntime": lambda: with_onnxruntime(file(), inputs), "tenloom": ours}
    return Case(name, sides, TOLERANCE, distances)


CASES = [
    _case("MiniLM-L6, int8", MINILM, _minilm_file, _sentence),
    _case("ResNet-50, int8", RESNET, _resnet_file, lambda seed: [_image(seed)]),
]

if __name__ == "__main__":
    main(CASES, "quantized.py", ())
