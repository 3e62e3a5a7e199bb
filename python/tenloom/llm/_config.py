"""A model's hyperparameters and checkpoint, the checks of both, and the frequencies of RoPE."""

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

_MAX_HEAD_SIZE = 65536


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
    # Each layer's sliding window: how many tokens one attends to, itself included. None for all.
    windows: tuple[int | None, ...]
    rope_scale: float = 1
    pairs_neighbours: bool = False  # Whether RoPE rotates adjacent elements, and not two halves.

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
    mappings: list[mmap.mmap]  # The mapped files, of which the tensors are views.


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns an error from a missing or malformed setting into a ValueError that names the file."""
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


def require_layers(layers: int, tensors: int) -> None:
    """Refuses a damaged count before anything is made for each layer."""
    if layers > tensors:
        raise error.ValueError(f"{tensors} tensors cannot be {layers} layers")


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
    """RoPE's frequency for each pair of elements, and the scale of its cosines and sines.

    A frequency is an angle per position. `scaling` has the keys that Hugging Face's files have.
    """
    if not (isinstance(base, int | float) and base > 1):
        raise error.ValueError(f"expected a number above 1 as rope's base, got {base!r}")
    if size > _MAX_HEAD_SIZE:
        raise error.ValueError(f"heads of {size} are more than the limit of {_MAX_HEAD_SIZE:,}")
    pairs = np.arange(size // 2)
    unscaled = 1 / np.float32(base) ** (2 * pairs / size).astype("float32")
    kind = scaling["rope_type"]
    # The dynamic kind changes only beyond the model's context.
    if kind in ("default", "dynamic"):
        return unscaled, 1
    if kind not in ("linear", "llama3", "yarn"):
        raise error.NotImplementedError(f"rope scaling of the kind {kind!r} is not supported")
    # `interpolated` is the share of each frequency that is divided by `factor`.
    factor, scale, interpolated = scaling["factor"], 1.0, np.ones(size // 2)
    if not (isinstance(factor, int | float) and factor > 0):
        raise error.ValueError(f"expected a positive number as rope's factor, got {factor!r}")
    if kind == "llama3":
        periods = scaling["original_max_position_embeddings"] * unscaled / (2 * math.pi)
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        interpolated = np.clip((high - periods) / (high - low), 0, 1)
    elif kind == "yarn":
        interpolated, scale = _yarn(pairs, base, scaling)
    return (unscaled * (1 - interpolated + interpolated / factor)).astype("float32"), scale


def _yarn(pairs: NDArray[Any], base: float, scaling: Mapping[str, Any]) -> tuple[Any, float]:
    """YaRN's share of interpolation for each pair, and its scale for the cosines and sines."""

    def pair_with_periods(count: float) -> float:
        """The fractional index of the pair that has `count` periods in the original context."""
        period = scaling["original_max_position_embeddings"] / count
        return len(pairs) * math.log(period / (2 * math.pi), base)

    def mscale(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(scaling["factor"], 1))

    low = pair_with_periods(scaling.get("beta_fast") or 32)
    high = pair_with_periods(scaling.get("beta_slow") or 1)
    if scaling.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * len(pairs) - 1)
    numerator, denominator = scaling.get("mscale"), scaling.get("mscale_all_dim")
    scale = mscale(numerator) / mscale(denominator) if numerator and denominator else mscale(1)
    interpolated = np.clip((pairs - low) / (high - low or 1e-3), 0, 1)
    return interpolated, scaling.get("attention_factor") or scale
