"""Pretrained networks, by name from Hugging Face, each with an input and an ONNX file."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tenloom-benchmarks"
SEQUENCE = 128


def _image() -> list[Any]:
    return [np.random.default_rng(0).standard_normal((1, 3, 224, 224), "float32")]


def _tokens() -> list[Any]:
    return [np.random.default_rng(0).integers(1000, 30000, (1, SEQUENCE))]


def _sentence() -> list[Any]:
    (tokens,) = _tokens()
    return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]


def from_timm(name: str) -> Any:
    import timm

    return timm.create_model(f"hf-hub:{name}", pretrained=True)


def from_transformers(kind: str, name: str, **options: Any) -> Any:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    class FirstOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = getattr(transformers, kind).from_pretrained(name, **options)

        def forward(self, *inputs: Any) -> Any:
            return self.model(*inputs)[0]

    return FirstOutput()


@dataclass(frozen=True)
class Network:
    name: str
    load: Callable[[str], Any]
    inputs: Callable[[], list[Any]]
    # If `name` publishes its own ONNX file, this names the same weights for PyTorch.
    torch_name: str = ""

    def with_torch(self) -> Any:
        return self.load(self.torch_name or self.name).eval().requires_grad_(False)

    def onnx_file(self) -> str:
        import huggingface_hub

        if self.torch_name:
            return huggingface_hub.hf_hub_download(self.name, "onnx/model.onnx")
        path = CACHE / self.name / "model.onnx"
        if not path.exists():
            import torch

            path.parent.mkdir(parents=True, exist_ok=True)
            inputs = tuple(map(torch.from_numpy, self.inputs()))
            torch.onnx.export(self.with_torch(), inputs, path, verbose=False)
        return str(path)


_classifier = partial(from_transformers, "AutoModelForImageClassification")
NETWORKS = [
    Network("timm/resnet18.a1_in1k", from_timm, _image),
    Network("microsoft/resnet-50", _classifier, _image),
    Network(
        "Xenova/all-MiniLM-L6-v2",
        partial(from_transformers, "AutoModel"),
        _sentence,
        "sentence-transformers/all-MiniLM-L6-v2",
    ),
    Network(
        "distilbert/distilgpt2",
        partial(from_transformers, "AutoModelForCausalLM", use_cache=False),
        _tokens,
    ),
    Network("google/vit-base-patch16-224", _classifier, _image),
]
