"""Names of `T` that only TVM's printers write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import tirx
from tenloom._compat.intrinsics import call_intrin
from tenloom.script._function import current
from tenloom.script._types import Scalar
from tenloom.tirx._operands import ExprLike, as_expr


def var(dtype: str, name: str = "") -> tirx.PrimExpr:
    return Scalar(dtype)()


def LetStmt(value: ExprLike, type_annotation: Any = None) -> tirx.PrimExpr:
    """`with T.LetStmt(value) as name:`"""
    function = current("T.LetStmt")
    return function.bind(function.declare("v"), as_expr(value))


def Assert(condition: ExprLike, message: str) -> None:
    current("T.Assert").emit(tirx.AssertStmt(condition, message))


def Call(op: str, args: Sequence[Any], attrs: Any = None, *, ret_ty: Any = None) -> Any:
    """An intrinsic by name. Without `ret_ty` its result has the dtype of its first argument."""
    dtype = as_expr(args[0]).dtype if ret_ty is None else getattr(ret_ty, "dtype", ret_ty)
    return call_intrin(dtype, op, *args)


def vectorlow(dtype: Any, vec: ExprLike) -> Any:
    lanes = as_expr(vec).dtype.lanes
    return tirx.Shuffle([vec], range(lanes // 2))


def vectorhigh(dtype: Any, vec: ExprLike) -> Any:
    lanes = as_expr(vec).dtype.lanes
    return tirx.Shuffle([vec], range(lanes // 2, lanes))


def vectorcombine(dtype: Any, vec1: ExprLike, vec2: ExprLike) -> Any:
    return tirx.Shuffle([vec1, vec2], range(2 * as_expr(vec1).dtype.lanes))
