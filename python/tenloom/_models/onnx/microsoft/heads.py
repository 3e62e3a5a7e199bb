"""Converts between [batch, length, heads * depth] and [batch, heads, length, depth]."""

from __future__ import annotations

from typing import Any

from tenloom import error, te, topi
from tenloom._models.converters import refuse
from tenloom.topi._shapes import shape_of


def width_of(x: te.Tensor) -> int:
    width = shape_of(x)[-1]
    if not isinstance(width, int):
        refuse(f"the width {width} in place of a number: give the inputs' `shapes`")
    return int(width)


def split_heads(x: te.Tensor, count: int) -> Any:
    if x.ndim != 3 or count <= 0 or width_of(x) % count:
        raise error.ValueError(f"cannot make {count} heads of the shape {shape_of(x)}")
    (batch, length, _), depth = shape_of(x), width_of(x) // count
    return te.compute(
        [batch, count, length, depth], lambda b, h, i, d: x(b, i, h * depth + d), "heads"
    )


def joined_heads(x: te.Tensor) -> Any:
    batch, count, length, depth = shape_of(x)
    return topi.reshape(topi.transpose(x, [0, 2, 1, 3]), [batch, length, count * depth])
