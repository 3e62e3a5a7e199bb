"""Checkpoints as Hugging Face keeps them: safetensors, beside files of JSON."""

from __future__ import annotations

import json
import mmap
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import tokenizers

from tenloom import error
from tenloom.llm._config import (
    Checkpoint,
    Config,
    reading,
    require_architecture,
    require_layers,
    rope_of,
)
from tenloom.llm._text import Tokenizer
from tenloom.llm._weights import FLOATS, Stored, as_floats

FILES = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors*"]

_SINGLE_FILE = "model.safetensors"
_GGUF_NAMES = {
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


def _gguf_name(name: str) -> str:
    """The name that GGUF gives to a tensor of Hugging Face's. An unknown name is kept."""
    parts = re.fullmatch(r"(?:model\.)?(?:layers\.(\d+)\.)?(.*)\.(weight|bias)", name)
    if not parts:
        return name
    layer, module, kind = parts.groups()
    if module not in _GGUF_NAMES:
        return name
    prefix = f"blk.{layer}." if layer else ""
    return f"{prefix}{_GGUF_NAMES[module]}.{kind}"


def _views(path: Path) -> tuple[dict[str, Any], mmap.mmap]:
    """Maps a safetensors file, and gives a view of each tensor, with the mapping.

    The library validates the file. It gives only copies, so the offsets are read from the header.
    """
    if not path.is_file():
        raise error.FileNotFoundError(f"there is no file {str(path)!r}")
    try:
        with safetensors.safe_open(path, "numpy") as checked, path.open("rb") as file:
            names, mapping = checked.keys(), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except safetensors.SafetensorError as cause:
        raise error.ValueError(f"cannot read {str(path)!r}: {cause}") from None
    start = 8 + int.from_bytes(mapping[:8], "little")
    header = json.loads(mapping[8:start])
    data = np.frombuffer(mapping, "uint8")[start:]
    views = {}
    for name in names:
        if (kind := header[name]["dtype"]) not in FLOATS:
            raise error.NotImplementedError(f"expected {', '.join(FLOATS)} in {name!r}, got {kind}")
        floats = as_floats(data[slice(*header[name]["data_offsets"])], kind)
        views[name] = floats.reshape(header[name]["shape"])
    return views, mapping


def _tensors(folder: Path) -> tuple[dict[str, Stored], list[mmap.mmap]]:
    # The single file takes precedence, since an index of shards may be left from an earlier save.
    index = {} if (folder / _SINGLE_FILE).exists() else _json(folder / f"{_SINGLE_FILE}.index.json")
    names = sorted(set(index.get("weight_map", {}).values())) or [_SINGLE_FILE]
    files = [_views(folder / Path(name).name) for name in names]
    # Old files hold the frequencies, which follow from the configuration.
    tensors = {
        _gguf_name(name): Stored(values)
        for views, _ in files
        for name, values in views.items()
        if not name.endswith("inv_freq")
    }
    return tensors, [mapping for _, mapping in files]


def _windows(given: dict[str, Any]) -> tuple[int | None, ...]:
    layers, is_mistral = range(given["num_hidden_layers"]), given["model_type"] == "mistral"
    window = (
        given.get("sliding_window", 4096) if is_mistral or given.get("use_sliding_window") else None
    )
    if kinds := given.get("layer_types"):
        return tuple(window if kinds[layer] == "sliding_attention" else None for layer in layers)
    first = 0 if is_mistral else given.get("max_window_layers", 28)
    return tuple(window if layer >= first else None for layer in layers)


def _tokenizer(folder: Path) -> Tokenizer:
    if not (path := folder / "tokenizer.json").is_file():
        raise error.FileNotFoundError(f"there is no {str(path)!r}, so the model takes only ids")
    try:
        backend = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as cause:  # The library raises plain Exceptions.
        raise error.ValueError(f"cannot read {str(path)!r}: {cause}") from None
    settings = _json(folder / "tokenizer_config.json")
    template = settings.get("chat_template")
    if (template_file := folder / "chat_template.jinja").is_file():
        template = template_file.read_text("utf-8-sig")
    elif isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    named = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token") and isinstance(token, str | dict)
    }
    return Tokenizer(backend, template, named)


def _rope(given: dict[str, Any]) -> dict[str, Any]:
    """Gathers the settings of RoPE, some of which older files have at the top level."""
    context, original = given["max_position_embeddings"], "original_max_position_embeddings"
    rope = {"rope_theta": given.get("rope_theta", 1e4), original: context}
    rope |= given.get("rope_scaling") or given.get("rope_parameters") or {}
    rope[original] = given.get(original, rope[original])
    rope["rope_type"] = rope.get("rope_type", rope.get("type", "default"))
    if rope["rope_type"] == "yarn" and rope.get("factor") is None:
        rope["factor"] = context / rope[original]
    if rope.get("partial_rotary_factor", given.get("partial_rotary_factor", 1)) != 1:
        raise error.NotImplementedError("rope on a part of each head is not supported")
    return rope


def _stop_tokens(folder: Path, given: dict[str, Any]) -> frozenset[int]:
    ends = [file.get("eos_token_id") for file in (given, _json(folder / "generation_config.json"))]
    settings = _json(folder / "tokenizer_config.json")
    added = settings.get("added_tokens_decoder", {})
    ends += [int(n) for n, token in added.items() if token["content"] == settings.get("eos_token")]
    return frozenset(int(token) for end in ends if end is not None for token in np.ravel(end))


def _tie(tensors: dict[str, Stored]) -> None:
    """Keeps one tensor for tied embeddings, of which a file may hold either or both.

    If it holds both and they differ, both are kept.
    """
    head = tensors.get("output.weight")
    if head is None:
        return
    embeddings = tensors.setdefault("token_embd.weight", head)
    if np.array_equal(embeddings.values, head.values):
        del tensors["output.weight"]


def read(folder: Path) -> Checkpoint:
    if not (path := folder / "config.json").is_file():
        hint = ": name one of its GGUF files" if any(folder.glob("*.gguf")) else ""
        raise error.FileNotFoundError(f"there is no file {str(path)!r}{hint}")
    given = _json(path)
    require_architecture(given.get("model_type"), ("llama", "mistral", "qwen2", "qwen3"))
    if (activation := given.get("hidden_act", "silu")) not in ("silu", "swish"):
        raise error.NotImplementedError(f"the activation {activation!r} is not supported")
    if "quantization_config" in given:
        raise error.NotImplementedError("quantized safetensors are not supported: use a GGUF file")
    tensors, mappings = _tensors(folder)
    with reading(path):
        require_layers(given["num_hidden_layers"], len(tensors))
        heads, context = given["num_attention_heads"], given["max_position_embeddings"]
        rope = _rope(given)
        size = given.get("head_dim") or given["hidden_size"] // max(heads, 1)
        frequencies, scale = rope_of(size, rope["rope_theta"], rope)
        if rope["rope_type"] == "yarn":
            context = max(context, int(rope["factor"] * rope["original_max_position_embeddings"]))
        config = Config(
            architecture=given["model_type"],
            vocabulary=given["vocab_size"],
            width=given["hidden_size"],
            layers=given["num_hidden_layers"],
            heads=heads,
            key_value_heads=given.get("num_key_value_heads") or heads,
            head_size=size,
            context=context,
            epsilon=given.get("rms_norm_eps", 1e-6),
            windows=_windows(given),
            rope_scale=scale,
        )
    tensors["rope.frequencies"] = Stored(frequencies)
    if given.get("tie_word_embeddings"):
        _tie(tensors)
    elif "output.weight" not in tensors:
        raise error.ValueError("the model has no tensor 'lm_head.weight'")
    stops = _stop_tokens(folder, given)
    return Checkpoint(config, tensors, lambda: _tokenizer(folder), stops, mappings)
