"""Stages that are one call of a library's global function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import error, te, tirx
from tenloom.topi._shapes import Extent, common_extent, larger, shape_of

# Stands for the output among the arguments.
OUT = object()


def library_call(
    function: str, shape: Sequence[Extent], dtype: Any, *arguments: Any, name: str = "C"
) -> Any:
    inputs = list(dict.fromkeys(x for x in arguments if isinstance(x, te.Tensor)))

    def call(ins: list[tirx.Buffer], outs: list[tirx.Buffer]) -> tirx.PrimExpr:
        values = (
            outs[0] if x is OUT else ins[inputs.index(x)] if isinstance(x, te.Tensor) else x
            for x in arguments
        )
        return tirx.call_packed(f"tvm.contrib.{function}", *values)

    return te.extern([list(shape)], inputs, call, name, dtype)


def product_shape(
    function: str, rank: int, lhs: te.Tensor, rhs: te.Tensor, transa: bool, transb: bool
) -> list[Extent]:
    a, b = shape_of(lhs), shape_of(rhs)
    if len(a) != rank or len(b) != rank:
        raise error.ValueError(
            f"{function}: expected {rank} axes in each, got the shapes {a} and {b}"
        )
    rows, depth = a[:-3:-1] if transa else a[-2:]
    other_depth, columns = b[:-3:-1] if transb else b[-2:]
    common_extent(function, depth, other_depth)
    batch = [larger(a[0], b[0])] if rank == 3 else []
    return [*batch, rows, columns]


def matrix_product(
    function: str,
    rank: int,
    lhs: te.Tensor,
    rhs: te.Tensor,
    transa: bool,
    transb: bool,
    dtype: Any = None,
    name: str = "C",
) -> Any:
    return library_call(
        function,
        product_shape(function, rank, lhs, rhs, transa, transb),
        dtype or lhs.dtype,
        lhs,
        rhs,
        OUT,
        bool(transa),
        bool(transb),
        name=name,
    )
