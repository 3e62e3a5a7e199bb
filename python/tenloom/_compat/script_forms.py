"""Names of `T` that earlier printers wrote."""

from __future__ import annotations

from typing import Any

from tenloom import tirx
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
