"""Llama, Mistral, Qwen2 and Qwen3, as formulas. Weights have the names that GGUF gives them."""

from __future__ import annotations

import math
from typing import Any

from tenloom import te, topi
from tenloom.llm._cache import Cache
from tenloom.llm._config import Config
from tenloom.llm._weights import Weights


class Decoder:
    """To change the model, override a method and give the class to `load`. In each, `x` has a row
    for each new token."""

    def __init__(self, config: Config, weights: Weights, cache: Cache) -> None:
        self.config, self.weights, self.cache = config, weights, cache

    def logits(self, tokens: te.Tensor, wanted: te.Tensor) -> Any:
        """A row for each of `wanted`, which are positions among `tokens`."""
        x = _rows(self.weights["token_embd.weight"], tokens)
        turns = self.rotations(tokens.shape[0])
        for layer in range(self.config.layers):
            x = x + self.attention(self.norm(x, f"blk.{layer}.attn_norm"), turns, layer)
            x = x + self.feed_forward(self.norm(x, f"blk.{layer}.ffn_norm"), layer)
        head = "output" if "output.weight" in self.weights else "token_embd"
        return self.linear(self.norm(_rows(x, wanted), "output_norm"), head)[0]

    def norm(self, x: te.Tensor, name: str) -> Any:
        return topi.nn.rms_norm(x, self.weights[f"{name}.weight"], -1, self.config.epsilon)

    def linear(self, x: te.Tensor, *names: str) -> list[Any]:
        """`x @ w.T + bias`, for each of these layers."""
        results = self.weights.products(x, [f"{name}.weight" for name in names], _product)
        biases = [f"{name}.bias" for name in names]
        return [
            y + self.weights[bias] if bias in self.weights else y
            for y, bias in zip(results, biases, strict=True)
        ]

    def feed_forward(self, x: te.Tensor, layer: int) -> Any:
        gate, up = self.linear(x, f"blk.{layer}.ffn_gate", f"blk.{layer}.ffn_up")
        return self.linear(topi.nn.silu(gate) * up, f"blk.{layer}.ffn_down")[0]

    def rotations(self, count: Any) -> Any:
        """RoPE's cosines and sines, for each new token and each pair of a head's elements."""
        frequencies, scale = self.weights["rope.frequencies"], self.config.rope_scale

        def cos_and_sin(i: Any, pair: Any) -> Any:
            angle = (self.cache.start + i).astype("float32") * frequencies[pair]
            return te.cos(angle) * scale, te.sin(angle) * scale

        return te.compute((count, self.config.head_size // 2), cos_and_sin, "rotations")

    def rotate(self, x: te.Tensor, turns: Any) -> Any:
        """Applies RoPE. `turns` is the (cosines, sines) that `rotations` gives.

        A pair is element `d` of each half of a head, or two neighbours in Llama's GGUF files.
        """
        (cos, sin), half = turns, self.config.head_size // 2

        def rotated(i: Any, head: Any, side: Any, d: Any) -> Any:
            places = (2 * d, 2 * d + 1) if self.config.pairs_neighbours else (d, d + half)
            a, b = (x[i, head, place] for place in places)
            return te.if_then_else(
                side == 0, a * cos[i, d] - b * sin[i, d], b * cos[i, d] + a * sin[i, d]
            )

        return topi.reshape(te.compute((*x.shape[:2], 2, half), rotated, "rope"), x.shape)

    def attention(self, x: te.Tensor, turns: Any, layer: int) -> Any:
        config, name, count = self.config, f"blk.{layer}.attn", x.shape[0]
        size, groups = config.head_size, config.key_value_heads
        group = config.heads // groups
        q, k, v = (
            topi.reshape(y, (count, y.shape[1] // size, size))
            for y in self.linear(x, f"{name}_q", f"{name}_k", f"{name}_v")
        )
        if f"{name}_q_norm.weight" in self.weights:
            q, k = self.norm(q, f"{name}_q_norm"), self.norm(k, f"{name}_k_norm")
        q, k = self.rotate(q, turns), self.rotate(k, turns)

        window = config.windows[layer]
        keys, values = self.cache.extended(layer, k, v, window)
        length = keys.shape[1]
        d, t = te.reduce_axis((0, size), "d"), te.reduce_axis((0, length), "t")
        scores = te.compute(
            (groups, count, group, length),
            lambda g, i, h, j: te.sum(q[i, g * group + h, d] * keys[g, j, d], axis=d),
            "scores",
        )

        def masked(g: Any, i: Any, h: Any, j: Any) -> Any:
            position = length - count + i  # That of query `i` among the keys.
            is_seen = te.all(j <= position, j > position - window) if window else j <= position
            return te.if_then_else(is_seen, scores[g, i, h, j] * size**-0.5, -math.inf)

        probabilities = topi.nn.softmax(te.compute(scores.shape, masked, "masked"))
        mixed = te.compute(
            (groups, count, group, size),
            lambda g, i, h, e: te.sum(probabilities[g, i, h, t] * values[g, t, e], axis=t),
            "mixed",
        )
        heads = topi.reshape(topi.transpose(mixed, (1, 0, 2, 3)), (count, config.heads * size))
        return self.linear(heads, f"{name}_output")[0]


def _product(x: te.Tensor, w: te.Tensor) -> Any:
    k = te.reduce_axis((0, w.shape[1]), "k")
    shape = x.shape[0], w.shape[0]
    return te.compute(shape, lambda i, j: te.sum(x[i, k] * w[j, k], axis=k), "linear")


def _rows(table: te.Tensor, rows: te.Tensor) -> Any:
    return te.compute((rows.shape[0], table.shape[1]), lambda i, j: table[rows[i], j], "rows")
