"""From a name, a folder or a file to a compiled model."""

from __future__ import annotations

import contextlib
import dataclasses
import mmap
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from tenloom import error
from tenloom._models.entries import target_on
from tenloom._models.graph import Graph
from tenloom.llm import _folders, _gguf
from tenloom.llm._cache import Cache
from tenloom.llm._config import Checkpoint, require_shapes
from tenloom.llm._model import MAX_TOKENS_PER_CALL, LanguageModel
from tenloom.llm._rounding import GRIDS
from tenloom.llm._sampling import require_count
from tenloom.llm._weights import Weights
from tenloom.llm.decoder import Decoder
from tenloom.runtime import Device
from tenloom.target import TargetLike

_LONGEST_CONTEXT = 2**24  # A position is exact in float32.


def _checkpoint(source: str | os.PathLike[str]) -> Checkpoint:
    path = Path(source).expanduser()
    if path.exists():
        return _folders.read(path) if path.is_dir() else _gguf.read(path)
    is_name = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
    if not is_name or path.suffix.lower() == ".gguf":
        raise error.FileNotFoundError(f"there is no file or folder {str(path)!r}")
    import huggingface_hub

    folder = huggingface_hub.snapshot_download(str(source), allow_patterns=_folders.FILES)
    return _folders.read(Path(folder))


@contextlib.contextmanager
def _pages_dropped(mappings: list[mmap.mmap]) -> Iterator[None]:
    """Keeps releasing the resident pages of the mapped files, from another thread.

    Packing reads each page once. If the pages all stayed, the process would hold its weights twice.
    A page that is dropped too soon is simply faulted in again.
    """
    is_done = threading.Event()

    def drop() -> None:
        while not is_done.wait(0.01):
            for mapping in mappings:
                mapping.madvise(mmap.MADV_DONTNEED)

    (thread := threading.Thread(target=drop)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def load(
    source: str | os.PathLike[str],
    *,
    quantize: str | None = None,
    context: int | None = None,
    decoder: type[Decoder] = Decoder,
    target: TargetLike | None = None,
    device: Device | str | None = None,
    progress: bool = False,
) -> LanguageModel:
    """Compiles a model of Llama, Mistral, Qwen2 or Qwen3.

    Args:
        source: A GGUF file, a folder of safetensors, or the name of one on Hugging Face.
        quantize: "q8_0", "q4_0", "q4_1", "q5_0" or "q5_1", for the matrices that are floats.
        context: The most tokens in a session. By default the model's own limit.
        decoder: The class that states the network, such as a subclass of `Decoder`.
        target: As for any model. A model that is compiled for another CPU can only be exported.
        device: Where the weights and the caches are kept, such as "cuda:0".
        progress: Whether to show a bar.
    """
    if quantize is not None and str(quantize).lower() not in GRIDS:
        raise error.ValueError(
            f"expected quantize to be one of {', '.join(GRIDS)}, got {quantize!r}"
        )
    checkpoint = _checkpoint(source)
    config, tensors = checkpoint.config, checkpoint.tensors
    require_shapes(config, tensors)
    longest = min(config.context, _LONGEST_CONTEXT)
    require_count("context", context, 1)
    if context is not None and context > longest:
        raise error.ValueError(f"expected a context from 1 to {longest}, got {context}")
    config = dataclasses.replace(config, context=int(context or longest))

    graph = Graph()
    count = graph.size("count", MAX_TOKENS_PER_CALL, is_often_one=True)
    tokens = graph.input("tokens", [count], "int32")
    start = graph.input("start", [], "int32")
    wanted = graph.input("wanted", [graph.size("rows", MAX_TOKENS_PER_CALL, True)], "int32")
    weights = Weights(graph, tensors, quantize and quantize.lower())
    cache = Cache(
        graph, start, count, config.context, "float16" if weights.are_quantized else "float32"
    )
    logits = decoder(config, weights, cache).logits(tokens, wanted)
    with _pages_dropped(checkpoint.mappings):
        program = graph.model([("logits", logits)], target_on(device, target), progress)
    tensors.clear()
    return LanguageModel(program, config, checkpoint.tokenizer, checkpoint.stop_tokens)
