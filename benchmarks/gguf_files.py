"""Converts a Hugging Face model folder to a GGUF file, as llama.cpp expects it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (It registers bfloat16 with NumPy.)
import numpy as np
import safetensors.numpy

# Takes a matrix's name and its floats. Gives its bytes or floats, and its type.
Encoder = Callable[[str, Any], tuple[Any, gguf.GGMLQuantizationType]]


def in_type(name: str) -> Encoder:
    kind = gguf.GGMLQuantizationType[name]
    return lambda _, values: (gguf.quantize(values, kind), kind)


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], pre: str) -> None:
    described = json.loads((folder / "tokenizer.json").read_text())
    pieces = {n: piece for piece, n in described["model"]["vocab"].items()}
    added = {token["id"]: token["content"] for token in described["added_tokens"]}
    numbers, named = range(config["vocab_size"]), pieces | added
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list([named.get(n, f"[PAD{n}]") for n in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if n in added else 1 for n in numbers])
    merges = described["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := json.loads((folder / "tokenizer_config.json").read_text()).get("chat_template"):
        writer.add_chat_template(template)


def write(folder: Path, path: Path, encode: Encoder, pre: str = "smollm") -> None:
    config = json.loads((folder / "config.json").read_text())
    architecture = config["model_type"].replace("mistral", "llama")
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(size)
    writer.add_value_length(size)
    writer.add_rope_dimension_count(size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base((config.get("rope_parameters") or config)["rope_theta"])
    if (folder / "tokenizer.json").exists():
        _add_tokenizer(writer, folder, config, pre)
    known = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, layers)
    for original_name, stored in safetensors.numpy.load_file(folder / "model.safetensors").items():
        name, values = (
            names.get_name(original_name, (".weight", ".bias")),
            stored.astype(np.float32),
        )
        if architecture == "llama" and (".attn_q." in name or ".attn_k." in name):
            # llama.cpp rotates adjacent pairs, so interleave the two halves of each head.
            halves = values.reshape(-1, 2, size // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        data, kind = encode(name, values) if values.ndim == 2 else (values, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
