"""Checkpoints in one GGUF file. Their tensors stay in the file's pages until they are packed."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from tenloom import error
from tenloom.llm import _vocabulary
from tenloom.llm._blocks import BLOCK_TYPES
from tenloom.llm._config import (
    Checkpoint,
    Config,
    reading,
    require_architecture,
    require_layers,
    rope_of,
)
from tenloom.llm._weights import FLOATS, Stored, as_floats


class _Reader(gguf.GGUFReader):  # type: ignore[misc]
    """Reads an array of metadata as one Python list.

    The library makes a NumPy array for each element, which takes seconds for a vocabulary.
    """

    def _get_field_parts(self, start: int, kind: int) -> Any:
        if kind != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(start, kind)
        data = memoryview(self.data)
        element, count = struct.unpack_from("<IQ", data, start)
        end = start + 12
        if element == gguf.GGUFValueType.STRING:
            values = []
            for _ in range(count):
                first = end + 8
                end = first + struct.unpack_from("<Q", data, end)[0]
                values.append(str(data[first:end], "utf-8", "replace"))
        else:
            numbers = np.frombuffer(data, self.gguf_scalar_to_np[element], count, end)
            values, end = numbers.tolist(), end + numbers.nbytes
        return end - start, [values], [0], [gguf.GGUFValueType.ARRAY]

    def metadata(self) -> dict[str, Any]:
        return {
            key: field.parts[-1] if field.types == [gguf.GGUFValueType.ARRAY] else field.contents()
            for key, field in self.fields.items()
        }


def _opened(path: Path) -> tuple[dict[str, Any], list[Any], Any]:
    """The file's metadata, its tensors, and its memory mapping."""
    with path.open("rb") as file:
        start = file.read(8)
    if start[:4] != b"GGUF":
        raise error.ValueError(f"{str(path)!r} is neither a GGUF file nor a model's folder")
    if start[4:6] == b"\0\0":
        raise error.NotImplementedError(f"{str(path)!r} is for big-endian machines")
    try:
        reader = _Reader(path)
        return reader.metadata(), reader.tensors, reader.data.base
    except (ValueError, LookupError, OverflowError, struct.error) as cause:
        if "GGMLQuantizationType" in str(cause):
            raise error.NotImplementedError(f"{str(path)!r} has an unknown type: {cause}") from None
        raise error.ValueError(f"{str(path)!r} is cut short or damaged: {cause}") from None


def _stored(tensor: Any) -> Stored:
    kind, values = tensor.tensor_type.name, np.asarray(tensor.data)
    if kind in FLOATS:
        return Stored(as_floats(values, kind))
    if kind not in BLOCK_TYPES:
        known = ", ".join([*FLOATS, *BLOCK_TYPES])
        raise error.NotImplementedError(
            f"{tensor.name!r} has the type {kind}: expected one of {known}"
        )
    if values.ndim != 2:
        raise error.NotImplementedError(f"{tensor.name!r} is quantized, and is no matrix")
    return Stored(values, kind)


def read(path: Path) -> Checkpoint:
    metadata, listed, mapping = _opened(path)
    require_architecture(name := metadata.get("general.architecture"), ("llama", "qwen2", "qwen3"))
    if metadata.get("split.count", 1) > 1:
        raise error.NotImplementedError(f"{str(path)!r} is one of several parts: merge them first")
    tensors = {tensor.name: _stored(tensor) for tensor in listed}
    given = {key.removeprefix(f"{name}."): value for key, value in metadata.items()}
    with reading(path):
        heads, context = given["attention.head_count"], given["context_length"]
        size = given.get("attention.key_length") or given["embedding_length"] // max(heads, 1)
        if given.get("rope.dimension_count", size) != size:
            raise error.NotImplementedError("rope on a part of each head is not supported")
        factor = given.get("rope.scaling.factor") or given.get("rope.scale_linear") or 1
        kind = given.get("rope.scaling.type", "linear")
        scaling = {
            "rope_type": "default" if kind == "none" else kind,
            "factor": factor,
            "original_max_position_embeddings": given.get(
                "rope.scaling.original_context_length", context
            ),
        }
        frequencies, scale = rope_of(size, given.get("rope.freq_base", 1e4), scaling)
        layers = given["block_count"]
        require_layers(layers, len(listed))
        config = Config(
            architecture=str(name),
            vocabulary=tensors["token_embd.weight"].shape[0],
            width=given["embedding_length"],
            layers=layers,
            heads=heads,
            key_value_heads=given.get("attention.head_count_kv", heads),
            head_size=size,
            context=context,
            epsilon=given["attention.layer_norm_rms_epsilon"],
            windows=(given.get("attention.sliding_window") or None,) * layers,
            rope_scale=scale * given.get("rope.scaling.attn_factor", 1),
            pairs_neighbours=name == "llama",
        )
    if divisors := tensors.pop("rope_freqs.weight", None):
        frequencies = frequencies / divisors.values.astype("float32")
    tensors["rope.frequencies"] = Stored(frequencies)
    stops = _vocabulary.stop_tokens(metadata)
    return Checkpoint(config, tensors, lambda: _vocabulary.tokenizer(metadata), stops, [mapping])
