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
        def passed(argument: Any) -> Any:
            if argument is OUT:
                return outs[0]
            return ins[inputs.index(argument)] if isinstance(argument, te.Tensor) else argument

        values = map(passed, arguments)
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
    rows, depth = (a[-1], a[-2]) if transa else (a[-2], a[-1])
    other_depth, columns = (b[-1], b[-2]) if transb else (b[-2], b[-1])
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
