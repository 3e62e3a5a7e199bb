"""What a model's formulas depend on besides its weights, and the checkpoint that holds it all."""

from __future__ import annotations

import contextlib
import math
import mmap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom import error
from tenloom.llm._text import Tokenizer
from tenloom.llm._weights import Stored


@dataclass(frozen=True)
class Config:
    architecture: str
    vocabulary: int
    width: int
    layers: int
    heads: int
    key_value_heads: int
    head_size: int
    context: int
    epsilon: float
    # For each layer, how many tokens each one sees, itself included. None for all before it.
    windows: tuple[int | None, ...]
    rope_scale: float = 1
    pairs_neighbours: bool = False

    def __post_init__(self) -> None:
        names = (
            "vocabulary",
            "width",
            "layers",
            "heads",
            "key_value_heads",
            "head_size",
            "context",
        )
        counts = [(name, getattr(self, name)) for name in names]
        for name, count in counts + [("a window", n) for n in self.windows if n is not None]:
            if not (isinstance(count, int) and count > 0):
                raise error.ValueError(f"expected a positive integer as {name}, got {count!r}")
        if not (isinstance(self.epsilon, int | float) and self.epsilon >= 0):
            raise error.ValueError(f"expected a number as the norms' epsilon, got {self.epsilon!r}")
        if self.head_size % 2:
            raise error.ValueError(f"rope needs heads of an even size, got {self.head_size}")
        if self.heads % self.key_value_heads:
            raise error.ValueError(
                f"{self.heads} heads cannot share {self.key_value_heads} of keys"
            )


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    tensors: dict[str, Stored]
    # Called when text is first needed, so that a model with no tokenizer still takes ids.
    tokenizer: Callable[[], Tokenizer]
    stop_tokens: frozenset[int]
    mappings: list[mmap.mmap]  # Of the files, of which the tensors are views.


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file whose settings are missing, or are of the wrong kind."""
    try:
        yield
    except KeyError as key:
        raise error.ValueError(f"{str(path)!r} has no {key}") from None
    except (ValueError, TypeError, IndexError, ArithmeticError) as cause:
        raise error.ValueError(f"{str(path)!r} has a bad setting: {cause}") from None


def require_architecture(name: Any, known: tuple[str, ...]) -> None:
    if name not in known:
        raise error.NotImplementedError(
            f"the architecture {name!r} is not supported: expected one of {', '.join(known)}"
        )


def require_shapes(config: Config, tensors: Mapping[str, Stored]) -> None:
    """Refuses a tensor that is missing, that has the wrong shape, or that no formula would read."""
    width, size = config.width, config.head_size
    queries, keys = config.heads * size, config.key_value_heads * size
    needed = {"token_embd.weight": (config.vocabulary, width), "output_norm.weight": (width,)}
    optional = {"output.weight": (config.vocabulary, width), "rope.frequencies": (size // 2,)}
    for layer in range(config.layers):
        name = f"blk.{layer}"
        if (up := tensors.get(f"{name}.ffn_up.weight")) is None:
            raise error.ValueError(f"the model has no tensor '{name}.ffn_up.weight'")
        hidden = up.shape[0]
        matrices = {"attn_q": (queries, width), "attn_output": (width, queries)}
        matrices |= {"attn_k": (keys, width), "attn_v": (keys, width)}
        matrices |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)}
        for part, shape in (matrices | {"ffn_down": (width, hidden)}).items():
            needed[f"{name}.{part}.weight"], optional[f"{name}.{part}.bias"] = shape, shape[:1]
        needed |= {f"{name}.{part}_norm.weight": (width,) for part in ("attn", "ffn")}
        if config.architecture == "qwen3":
            needed |= {f"{name}.attn_{part}_norm.weight": (size,) for part in "qk"}
    if missing := needed.keys() - tensors.keys():
        raise error.ValueError(f"the model has no tensor {min(missing)!r}")
    expected = needed | optional
    for name, tensor in tensors.items():
        if name not in expected:
            raise error.NotImplementedError(
                f"a {config.architecture} model has no use for {name!r}"
            )
        if tensor.shape != expected[name]:
            raise error.ValueError(
                f"expected {name!r} of shape {expected[name]}, got {tensor.shape}"
            )


def rope_of(size: int, base: float, scaling: Mapping[str, Any]) -> tuple[NDArray[Any], float]:
    """The angle by which each pair turns from one position to the next, and the factor of its
    length. `scaling` has the keys that Hugging Face's files have."""
    if not (isinstance(base, int | float) and base > 1):
        raise error.ValueError(f"expected a number above 1 as rope's base, got {base!r}")
    pairs = np.arange(size // 2)
    plain = 1 / np.float32(base) ** (2 * pairs / size).astype("float32")
    kind = scaling["rope_type"]
    # The dynamic kind changes only beyond the model's context.
    if kind in ("default", "dynamic"):
        return plain, 1
    if kind not in ("linear", "llama3", "yarn"):
        raise error.NotImplementedError(f"rope scaling of the kind {kind!r} is not supported")
    factor, scale, slowed = scaling["factor"], 1.0, np.ones(size // 2)
    if not (isinstance(factor, int | float) and factor > 0):
        raise error.ValueError(f"expected a positive number as rope's factor, got {factor!r}")
    if kind == "llama3":
        turns = scaling["original_max_position_embeddings"] * plain / (2 * math.pi)
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        slowed = np.clip((high - turns) / (high - low), 0, 1)
    elif kind == "yarn":
        slowed, scale = _yarn(pairs, base, scaling)
    return (plain * (1 - slowed + slowed / factor)).astype("float32"), scale


def _yarn(pairs: NDArray[Any], base: float, scaling: Mapping[str, Any]) -> tuple[Any, float]:
    def pair_that_turns(times: float) -> float:
        period = scaling["original_max_position_embeddings"] / times
        return len(pairs) * math.log(period / (2 * math.pi), base)

    def length(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(scaling["factor"], 1))

    low = pair_that_turns(scaling.get("beta_fast") or 32)
    high = pair_that_turns(scaling.get("beta_slow") or 1)
    if scaling.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * len(pairs) - 1)
    above, below = scaling.get("mscale"), scaling.get("mscale_all_dim")
    scale = length(above) / length(below) if above and below else length(1)
    slowed = np.clip((pairs - low) / (high - low or 1e-3), 0, 1)
    return slowed, scaling.get("attention_factor") or scale
