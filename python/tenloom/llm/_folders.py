"""Checkpoints as Hugging Face keeps them: safetensors, beside files of JSON."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from tenloom import error, runtime
from tenloom.llm._config import Checkpoint, Config, require_architecture, rope_of
from tenloom.llm._text import Tokenizer
from tenloom.llm._weights import Stored

FILES = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors*"]

_PARTS = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{x}_proj": f"attn_{x}" for x in "qkv"},
    **{f"self_attn.{x}_norm": f"attn_{x}_norm" for x in "qk"},
    **{f"mlp.{x}_proj": f"ffn_{x}" for x in ("gate", "up", "down")},
}


def _json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as cause:
        raise error.ValueError(f"cannot read {str(path)!r}: {cause}") from None
    if not isinstance(content, dict):
        raise error.ValueError(f"expected an object of JSON in {str(path)!r}")
    return content


def _in_gguf(name: str) -> str:
    parts = re.fullmatch(r"(?:model\.)?(?:layers\.(\d+)\.)?(.*)\.(weight|bias)", name)
    if not parts or parts[2] not in _PARTS:
        return name
    return f"{f'blk.{parts[1]}.' if parts[1] else ''}{_PARTS[parts[2]]}.{parts[3]}"


def _tensors(folder: Path) -> dict[str, Stored]:
    shards = _json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    tensors = {}
    for file in sorted(set(shards)) or ["model.safetensors"]:
        if not (path := folder / Path(file).name).is_file():
            raise error.FileNotFoundError(f"there is no file {str(path)!r}")
        for name, tensor in runtime.load_param_dict_from_file(path).items():
            if not tensor.dtype._is_float:
                raise error.NotImplementedError(f"expected floats in {name!r}, got {tensor.dtype}")
            # Old files hold the frequencies, which follow from the configuration.
            if not name.endswith("inv_freq"):
                tensors[_in_gguf(name)] = Stored(np.asarray(tensor))
    return tensors


def _windows(given: dict[str, Any]) -> tuple[int | None, ...]:
    layers, window = range(given["num_hidden_layers"]), given.get("sliding_window")
    if given["model_type"] == "mistral":
        return (given.get("sliding_window", 4096),) * len(layers)
    if not given.get("use_sliding_window"):
        return (None,) * len(layers)
    if kinds := given.get("layer_types"):
        return tuple(window if kinds[layer] == "sliding_attention" else None for layer in layers)
    return tuple(
        window if layer >= given.get("max_window_layers", 28) else None for layer in layers
    )


def _tokenizer(folder: Path) -> Tokenizer:
    if not (path := folder / "tokenizer.json").is_file():
        raise error.FileNotFoundError(f"there is no {str(path)!r}, so the model takes only ids")
    try:
        backend = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as cause:  # It has no class of its own for them.
        raise error.ValueError(f"cannot read {str(path)!r}: {cause}") from None
    settings = _json(folder / "tokenizer_config.json")
    template = settings.get("chat_template")
    if (own := folder / "chat_template.jinja").is_file():
        template = own.read_text("utf-8-sig")
    elif isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    named = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token") and isinstance(token, str | dict)
    }
    return Tokenizer(backend, template, named)


def read(folder: Path) -> Checkpoint:
    if not (path := folder / "config.json").is_file():
        raise error.FileNotFoundError(f"there is no file {str(path)!r}")
    given = _json(path)
    require_architecture(given.get("model_type"), ("llama", "mistral", "qwen2", "qwen3"))
    if (activation := given.get("hidden_act", "silu")) not in ("silu", "swish"):
        raise error.NotImplementedError(f"the activation {activation!r} is not supported")
    if "quantization_config" in given:
        raise error.NotImplementedError("quantized safetensors are not supported: use a GGUF file")
    try:
        heads, context = given["num_attention_heads"], given["max_position_embeddings"]
        size = given.get("head_dim") or given["hidden_size"] // heads
        rope = {**given, "original_max_position_embeddings": context}
        rope |= given.get("rope_scaling") or given.get("rope_parameters") or {}
        if rope.get("partial_rotary_factor", 1) != 1:
            raise error.NotImplementedError("rope on a part of each head is not supported")
        frequencies, scale = rope_of(size, rope.get("rope_theta", 1e4), rope)
        config = Config(
            given["model_type"],
            given["vocab_size"],
            given["hidden_size"],
            given["num_hidden_layers"],
            heads,
            given.get("num_key_value_heads") or heads,
            size,
            context,
            given.get("rms_norm_eps", 1e-6),
            _windows(given),
            scale,
        )
    except KeyError as key:
        raise error.ValueError(f"{str(path)!r} has no {key}") from None
    tensors = _tensors(folder) | {"rope.frequencies": Stored(frequencies)}
    if given.get("tie_word_embeddings"):
        tensors.pop("output.weight", None)
    elif "output.weight" not in tensors:
        raise error.ValueError("the model has no tensor 'lm_head.weight'")
    ends = [file.get("eos_token_id") for file in (given, _json(folder / "generation_config.json"))]
    stops = frozenset(int(token) for end in ends if end is not None for token in np.ravel(end))
    return Checkpoint(config, tensors, lambda: _tokenizer(folder), stops)
