"""The tokenizer that a GGUF file describes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tokenizers
from gguf import TokenType
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from tenloom import error
from tenloom.llm._text import Tokenizer

_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
# A file gives only the name of its pre-tokenizer, so these are the patterns that split text into
# words. None stands for GPT-2's pattern, which the library has built in.
_PATTERNS = {
    "gpt-2": None,
    "smollm": None,
    "llama-bpe": rf"{_WORDS}|\p{{N}}{{1,3}}|{_SIGNS}|{_SPACES}",
    "qwen2": rf"{_WORDS}|\p{{N}}|{_SIGNS}|{_SPACES}",
    "tekken": rf"{_CASED_WORDS}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
}
_OTHER_NAMES = {
    "default": "gpt-2",
    "llama3": "llama-bpe",
    "llama-v3": "llama-bpe",
    "deepseek-r1-qwen": "qwen2",
}
# Files list only one or two of the tokens that end a turn.
_ENDS = {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>"}


def _field(metadata: Mapping[str, Any], name: str, default: Any = None) -> Any:
    return metadata.get(f"tokenizer.ggml.{name}", default)


def _pre_tokenizer(metadata: Mapping[str, Any]) -> Any:
    name = _field(metadata, "pre", "gpt-2")
    return _OTHER_NAMES.get(name, name)


def _byte_level_bpe(metadata: Mapping[str, Any], ids: dict[str, int]) -> Any:
    if (name := _pre_tokenizer(metadata)) not in _PATTERNS:
        raise error.NotImplementedError(
            f"the pre-tokenizer {name!r} is not supported: expected one of {', '.join(_PATTERNS)}"
        )
    merges = [tuple(merge.split(" ")) for merge in _field(metadata, "merges", ())]
    takes_whole_words = name in ("llama-bpe", "tekken")
    backend = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=takes_whole_words))
    steps: list[Any] = [pre_tokenizers.Digits(individual_digits=True)] if name == "smollm" else []
    if pattern := _PATTERNS[name]:
        steps.append(pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated"))
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    if name == "qwen2":
        backend.normalizer = normalizers.NFC()
    return backend


def _sentence_piece_bpe(metadata: Mapping[str, Any], ids: dict[str, int]) -> Any:
    """SentencePiece as BPE: it first merges the pair that makes the piece of the highest score."""
    scores = _field(metadata, "scores") or [0] * (max(ids.values()) + 1)
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(ids, key=lambda piece: -scores[ids[piece]])
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    unknown = _field(metadata, "tokens")[_field(metadata, "unknown_token_id", 0)]
    backend = tokenizers.Tokenizer(models.BPE(ids, merges, unk_token=unknown, byte_fallback=True))
    leading = int(_field(metadata, "add_space_prefix", True))
    backend.normalizer = normalizers.Sequence(
        [*[normalizers.Prepend("▁")] * leading, normalizers.Replace(" ", "▁")]
    )
    spaces, joined = decoders.Replace("▁", " "), [decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([spaces, *joined, decoders.Strip(" ", leading)])
    return backend


def tokenizer(metadata: Mapping[str, Any]) -> Tokenizer:
    kind, tokens = _field(metadata, "model"), _field(metadata, "tokens")
    if kind not in ("gpt2", "llama") or not tokens:
        raise error.NotImplementedError(
            f"the file's tokenizer is {kind!r} and not 'gpt2' or 'llama', so it takes only ids"
        )
    build = _byte_level_bpe if kind == "gpt2" else _sentence_piece_bpe
    try:
        backend = build(metadata, {token: number for number, token in enumerate(tokens)})
    except NotImplementedError:
        raise
    except Exception as cause:  # The library raises plain Exceptions.
        raise error.ValueError(f"the file's tokenizer is damaged: {cause}") from None
    backend.add_tokens(
        [
            tokenizers.AddedToken(token, normalized=False, special=role == TokenType.CONTROL)
            for token, role in zip(tokens, _field(metadata, "token_type", ()), strict=False)
            if role in (TokenType.CONTROL, TokenType.USER_DEFINED)
        ]
    )
    ids = {name: _field(metadata, f"{name}_token_id") for name in ("bos", "eos")}
    if any(n is not None and not 0 <= n < len(tokens) for n in ids.values()):
        raise error.ValueError(f"the file's {len(tokens)} tokens do not include all of {ids}")
    named = {f"{name}_token": tokens[n] for name, n in ids.items() if n is not None}
    # These kinds start a text with the `bos` token, unless the file says otherwise.
    adds_bos_by_default = kind == "llama" or _pre_tokenizer(metadata) in ("llama-bpe", "tekken")
    if ids["bos"] is not None and _field(metadata, "add_bos_token", adds_bos_by_default):
        first = {"id": "first", "ids": [ids["bos"]], "tokens": [named["bos_token"]]}
        backend.post_processor = processors.TemplateProcessing("first $A", special_tokens=[first])
    return Tokenizer(backend, metadata.get("tokenizer.chat_template"), named)


def stop_tokens(metadata: Mapping[str, Any]) -> frozenset[int]:
    named = (_field(metadata, f"{name}_token_id") for name in ("eos", "eot", "eom"))
    found = (n for n, token in enumerate(_field(metadata, "tokens", ())) if token in _ENDS)
    return frozenset(n for n in (*named, *found) if n is not None)
