"""Sums of products, all by way of `einsum`."""

from __future__ import annotations

import collections
import functools
import operator
import re
import string
from collections.abc import Iterable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.tirx._reduction import plain_sum
from tenloom.topi._shapes import Extent, axes_of, equal_const_int, shape_of
from tenloom.topi.broadcast import broadcast_indices, broadcast_shape, broadcast_to

__all__ = ["einsum", "matmul", "tensordot"]

# A letter, or for an axis under "..." its position from the right.
Label = str | int
Term = tuple[te.Tensor, Sequence[Label]]


def contracted(
    name: str, terms: Sequence[Term], result: Sequence[Label], dtype: Any = None, stage: str = ""
) -> Any:
    """Builds a sum of products. Axes with the same label share an index, and labels that `result`
    lacks are summed. Only the result's axes broadcast. `stage` overrides the name of the result."""
    seen: dict[Label, list[Extent]] = collections.defaultdict(list)
    for tensor, labels in terms:
        if len(labels) != len(shape_of(tensor)):
            raise error.ValueError(
                f"{name}: expected {len(labels)} axes in {tensor.name!r}, got {shape_of(tensor)}"
            )
        for label, extent in zip(labels, shape_of(tensor), strict=True):
            seen[label].append(extent)
    extents = {
        label: broadcast_shape(name, [[n] for n in all_seen])[0] for label, all_seen in seen.items()
    }
    steps = {
        label: te.reduce_axis((0, n), str(label))
        for label, n in extents.items()
        if label not in result
    }

    def element(*indices: Any) -> Any:
        at = steps | dict(zip(result, indices, strict=True))
        factors = []
        for tensor, labels in terms:
            point = [at[label] for label in labels]
            stretched = broadcast_indices(tensor.shape, point)
            subscripts = [
                plain if label in steps else broadcast
                for label, plain, broadcast in zip(labels, point, stretched, strict=True)
            ]
            factors.append(tensor(*subscripts))
        product = functools.reduce(operator.mul, (x.astype(dtype) if dtype else x for x in factors))
        total = te.max if product.dtype == "bool" else plain_sum
        return total(product, axis=list(steps.values())) if steps else product

    return te.compute([extents[label] for label in result], element, stage or f"T_{name}", name)


def _labels(text: str, spare_axes: int) -> list[Label]:
    before, dots, after = text.partition("...")
    return [*before, *(range(spare_axes, 0, -1) if dots else ()), *after]


def _with_sums_broadcast(terms: Sequence[Term], result: Sequence[Label]) -> list[Term]:
    """Broadcasts summed axes of extent 1, as `einsum` does and a matrix product does not."""
    longer = {
        label: extent
        for tensor, labels in terms
        for label, extent in zip(labels, shape_of(tensor), strict=False)
        if label not in result and not equal_const_int(extent, 1)
    }

    def stretched(tensor: te.Tensor, labels: Sequence[Label]) -> Any:
        shape = list(shape_of(tensor))
        short = [
            (d, label)
            for d, (label, extent) in enumerate(zip(labels, shape, strict=False))
            if label in longer and equal_const_int(extent, 1)
        ]
        for d, label in short:
            shape[d] = longer[label]
        return broadcast_to(tensor, shape) if short else tensor

    return [(stretched(tensor, labels), labels) for tensor, labels in terms]


def einsum(subscripts: str, *operand: te.Tensor) -> Any:
    """As NumPy's. More than two operands are multiplied in pairs, from the left."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(operand) or not all(
        re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", t) for t in [*texts, output]
    ):
        raise error.ValueError(f"einsum: {subscripts!r} does not describe {len(operand)} operands")
    terms: list[Term] = [
        (x, _labels(text, len(shape_of(x)) - len(text.replace("...", ""))))
        for x, text in zip(operand, texts, strict=True)
    ]
    counts = collections.Counter(label for _, labels in terms for label in labels)
    implicit = "..." + "".join(
        sorted(x for x, n in counts.items() if n == 1 and isinstance(x, str))
    )
    result = _labels(output if arrow else implicit, sum(isinstance(x, int) for x in counts))
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise error.ValueError(
            f"einsum: the result of {subscripts!r} repeats a label, or has one of its own"
        )
    terms = _with_sums_broadcast(terms, result)
    while len(terms) > 2:
        left, right, *rest = terms
        needed = {*result, *(label for _, labels in rest for label in labels)}
        pair_labels = dict.fromkeys(label for _, labels in (left, right) for label in labels)
        kept = [label for label in pair_labels if label in needed]
        terms = [(contracted("einsum", [left, right], kept), kept), *rest]
    return contracted("einsum", terms, result)


def batched_product(
    name: str,
    a: te.Tensor,
    b: te.Tensor,
    transposes: tuple[bool, bool],
    dtype: Any = None,
    stage: str = "",
) -> Any:
    """Multiplies the matrices in the last two axes. The leading axes broadcast."""
    rank_a, rank_b = len(shape_of(a)), len(shape_of(b))
    transpose_a, transpose_b = transposes
    terms = [
        (a, _labels("...ki" if transpose_a else "...ik", rank_a - 2)),
        (b, _labels("...jk" if transpose_b else "...kj", rank_b - 2)),
    ]
    return contracted(name, terms, _labels("...ij", max(rank_a, rank_b) - 2), dtype, stage)


def matmul(a: te.Tensor, b: te.Tensor, transp_a: bool = False, transp_b: bool = False) -> Any:
    return batched_product("matmul", a, b, (transp_a, transp_b))


def matrix_product(a: te.Tensor, b: te.Tensor, dtype: Any = None, *, stage: str = "") -> Any:
    """As NumPy's `@`, for which either may be a vector."""
    if a.ndim > 1 and b.ndim > 1:
        return batched_product("matmul", a, b, (False, False), dtype, stage)
    return contracted("tensordot", *_paired(a, b, (-1, -min(b.ndim, 2))), dtype, stage)


def tensordot(a: te.Tensor, b: te.Tensor, axes: Any = 2) -> Any:
    return contracted("tensordot", *_paired(a, b, axes))


def _paired(a: te.Tensor, b: te.Tensor, axes: Any) -> tuple[list[Term], list[str]]:
    """Returns the labelled terms of a `tensordot`, and the labels of its result."""
    rank_a, rank_b = len(shape_of(a)), len(shape_of(b))
    of_a, of_b = axes if isinstance(axes, Iterable) else (range(-axes, 0), range(axes))
    left, right = list(string.ascii_lowercase[:rank_a]), list(string.ascii_uppercase[:rank_b])
    for d, e in zip(
        axes_of("tensordot", of_a, rank_a), axes_of("tensordot", of_b, rank_b), strict=True
    ):
        right[e] = left[d]
    return [(a, left), (b, right)], [x for x in left + right if (x in left) != (x in right)]
