"""Products of int8, bfloat16 and 4-bit numbers, as bare formulas."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from operators import Operator, over_last

GROUP = 32


def _random(shape: tuple[int, ...], dtype: Any, seed: int) -> Any:
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (rng.random(shape, "float32") * 2 - 1).astype(dtype)


def product(m: int, n: int, depth: int, dtype: str) -> Operator:
    """A matrix product whose weights have a row for each output, as a linear layer's do."""
    shapes, is_integer = [(m, depth), (n, depth)], dtype == "int8"

    def formula(te: Any, x: Any, w: Any) -> Any:
        def term(i: Any, j: Any, k: Any) -> Any:
            a, b = x[i, k], w[j, k]
            return a.astype("int32") * b.astype("int32") if is_integer else a * b

        return over_last(te, te.sum, (m, n, depth), term, "C")

    def with_torch(t: Any, x: Any, w: Any) -> Any:
        return t._int_mm(x, w.T) if x.dtype == t.int8 else x @ w.T

    def inputs() -> list[Any]:
        element = np.int8 if is_integer else ml_dtypes.bfloat16
        return [_random(shape, element, seed) for seed, shape in enumerate(shapes)]

    name = f"{dtype} product {m}x{n}x{depth}"
    return Operator(name, shapes, formula, with_torch, None, 2 * m * n * depth, dtype, inputs)


def _only_reading(_: Any, *weights: Any) -> Callable[[], Any]:
    """A peer that only sums as many bytes as the weights have, to measure memory bandwidth."""
    import torch

    data = torch.rand(sum(w.nbytes for w in weights) // 4096, 1024)
    return lambda: data.sum(1)


def nibbles_by_vector(n: int, depth: int, dtype: str) -> Operator:
    """A matrix-vector product with 4-bit weights, two to a byte, and a float16 scale per group."""
    shapes = [(depth,), (n, depth // 2), (n, depth // GROUP)]

    def formula(te: Any, x: Any, w: Any, scale: Any) -> Any:
        def term(j: Any, k: Any) -> Any:
            code = w[j, k // 2].astype("int32") >> k % 2 * 4 & 15
            weight = (code - 8).astype("float32") * scale[j, k // GROUP].astype("float32")
            return x[k].astype("float32") * weight

        return over_last(te, te.sum, (n, depth), term, "y")

    def with_torch(t: Any, x: Any, w: Any, scale: Any) -> Any:
        def rows(w: Any, scale: Any) -> Any:
            codes = t.stack([w % 16, w // 16], -1).reshape(len(w), -1, GROUP)
            return ((codes - 8) * scale[..., None]).flatten(1) @ x

        return t.cat([rows(*part) for part in zip(w.split(512), scale.split(512), strict=True)])

    def inputs() -> list[Any]:
        dtypes = (dtype, "uint8", "float16")
        return [_random(shapes[i], dtypes[i], i) for i in range(3)]

    return Operator(
        f"4-bit {n}x{depth} by {dtype} vector",
        shapes,
        formula,
        with_torch,
        flops=2 * n * depth,
        inputs=inputs,
        peers={ONLY_READING: _only_reading},
        races_torch=False,
    )


ONLY_READING = "only reading"
SIZES = [(1, 4096, 4096), (64, 4096, 4096), (1024, 4096, 4096), (1024, 1024, 1024)]
GROUPS = {
    "narrow": [product(*size, dtype) for dtype in ("int8", "bfloat16") for size in SIZES],
    "4-bit": [
        nibbles_by_vector(n, depth, dtype)
        for n, depth in [(4096, 4096), (32768, 8192)]
        for dtype in ("int8", "float32")
    ],
}
