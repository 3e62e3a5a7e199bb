"""Calls out of a kernel."""

from __future__ import annotations

from typing import Any

from tenloom import _core
from tenloom.ir import Node
from tenloom.runtime import DataType
from tenloom.tirx.expr import PrimExpr, as_expr
from tenloom.tirx.function import Buffer


def _arguments(args: tuple[Any, ...]) -> list[Node]:
    def node(arg: Any) -> Node:
        if isinstance(arg, str):
            return _core.string_constant(arg)
        return arg if isinstance(arg, Buffer) else as_expr(arg)

    return [node(arg) for arg in args]


def call_packed(name: str, /, *args: Any, dtype: Any = "int32") -> PrimExpr:
    """Calls the global function that has this name when the kernel runs, and gives its result as
    `dtype`. None counts as 0. A buffer arrives as a Tensor over the same memory, which is lent for
    the length of the call."""
    exact = tuple(
        _core.float_constant(DataType("float64"), a) if isinstance(a, float) else a for a in args
    )
    return _core.call_out("call_packed", DataType(dtype), name, _arguments(exact))


def call_extern(dtype: Any, func_name: str, /, *args: Any) -> PrimExpr:
    """Calls a C function of the process, which returns `dtype` or "void". A buffer arrives as a
    pointer, and a Python number as an int32 or a float32."""
    return _core.call_out("call_extern", DataType(dtype or "void"), func_name, _arguments(args))
