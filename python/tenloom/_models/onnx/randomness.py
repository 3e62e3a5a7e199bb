"""ONNX's random operators.

Each call draws a new key. With a `seed`, the keys follow from it and from the session's count of
calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenloom import te, tirx, topi
from tenloom._models.onnx.node import Node, converts, dtype_of, moves, scalar
from tenloom._models.randomness import bits, fraction, mixed
from tenloom.topi._shapes import ravel_index, shape_of
from tenloom.topi.broadcast import elementwise

_FLOAT32 = 1  # ONNX's `TensorProto.FLOAT`.


def _key(node: Node, seed: float | None) -> te.Tensor:
    if seed is None:
        start = te.extern(
            [[]],
            [],
            lambda _, outs: tirx.call_packed("tvm.contrib.random.randint", 0, 2**62, outs[0]),
            "key",
            "int64",
        )()
    else:
        calls = node.graph.state("draws", np.zeros((), "int64"))
        node.graph.update(calls, topi.add(calls, 1))
        start = mixed(bits(int(np.float64(seed).view("uint64")))) + bits(calls())
    key = mixed(bits(start))
    for counter in node.counters:
        key = mixed(key + bits(counter))
    return te.compute((), lambda: key, "key")  # type: ignore[no-any-return]


def _drawn(
    node: Node, seed: float | None, shape: Sequence[Any], dtype: Any, formula: Callable[..., Any]
) -> Any:
    """A random tensor. `formula` makes each element from two independent uniforms in [0, 1)."""
    key, wide = _key(node, seed), "float64" if dtype == "float64" else "float32"

    def element(*i: Any) -> Any:
        counter = bits(ravel_index([n.astype("int64") for n in i], shape))
        fractions = (fraction(key(), counter * bits(2) + bits(d), wide) for d in (0, 1))
        return formula(*fractions).astype(dtype)

    return te.compute(shape, element, "random")


def _layout(like: te.Tensor | None, shape: Any, dtype: int | None) -> tuple[Sequence[Any], Any]:
    """The result's shape and dtype, from the attributes or else from the input `like`."""
    if like is None:
        return shape, dtype_of(dtype or _FLOAT32)
    return shape_of(like), dtype_of(dtype) if dtype else like.dtype


@moves("RandomUniform RandomUniformLike")
def _uniform(
    node: Node,
    like: Any = None,
    *,
    dtype: int | None = None,
    high: float = 1,
    low: float = 0,
    seed: float | None = None,
    shape: Any = (),
) -> Any:
    return _drawn(node, seed, *_layout(like, shape, dtype), lambda u, _: low + u * (high - low))


@moves("RandomNormal RandomNormalLike")
def _normal(
    node: Node,
    like: Any = None,
    *,
    dtype: int | None = None,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
    shape: Any = (),
) -> Any:
    def box_muller(u: Any, v: Any) -> Any:
        return mean + scale * te.sqrt(-2 * te.log(1 - u)) * te.cos(
            v * te.const(2 * math.pi, v.dtype)
        )

    return _drawn(node, seed, *_layout(like, shape, dtype), box_muller)


@moves("Bernoulli")
def _bernoulli(
    node: Node, x: te.Tensor, *, dtype: int | None = None, seed: float | None = None
) -> Any:
    draws = _drawn(node, seed, shape_of(x), "float64", lambda u, _: u)
    wanted = dtype_of(dtype) if dtype else x.dtype
    return elementwise("bernoulli", lambda u, p: (u < p.astype("float64")).astype(wanted), draws, x)


@converts("Multinomial")
def _multinomial(
    node: Node, x: te.Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Any:
    totals = topi.cumsum(topi.nn.softmax(topi.cast(x, "float64"), -1), -1)
    draws = _drawn(node, seed, [x.shape[0], sample_size], "float64", lambda u, _: u)
    scaled = te.compute(draws.shape, lambda b, i: draws(b, i) * totals(b, x.shape[1] - 1))
    return topi.searchsorted(totals, scaled, True, dtype_of(dtype))


@moves("Dropout")
def _dropout(
    node: Node,
    x: te.Tensor,
    ratio: Any = None,
    training: Any = None,
    *,
    is_test: int = 0,
    seed: int | None = None,
) -> Any:
    mask_dtype = "bool" if node.opset >= 10 else x.dtype
    try:
        (trains,) = node.numbers(training, [node.opset < 7 and not is_test])
    except NotImplementedError:
        trains = scalar(training)
    if trains is False:
        return x, topi.full(x.shape, mask_dtype, 1)
    if ratio is None:
        ratio = 0.5
    given = scalar(ratio) if isinstance(ratio, te.Tensor) else ratio
    probability = te.if_then_else(trains, te.const(given, "float32"), 0)
    kept = _drawn(node, seed, shape_of(x), "bool", lambda u, _: u >= probability)
    scaled = elementwise(
        "dropout", lambda v, k: (v * k.astype(v.dtype) / (1 - probability)).astype(x.dtype), x, kept
    )
    return scaled, topi.cast(kept, mask_dtype)
