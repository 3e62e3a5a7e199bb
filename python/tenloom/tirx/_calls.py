"""Calls from a kernel to global functions and to C functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import _core, error
from tenloom._node import Node
from tenloom.runtime import DataType, register_global_func
from tenloom.tirx._dtypes import widen_half
from tenloom.tirx._operands import PrimExpr, as_expr
from tenloom.tirx.buffer import BufferLike


def _arguments(args: tuple[Any, ...], of_buffer: Callable[[BufferLike], Node]) -> list[Node]:
    def node(arg: Any) -> Node:
        if isinstance(arg, str):
            return _core.string_constant(arg)
        return of_buffer(arg) if isinstance(arg, BufferLike) else as_expr(arg)

    return [node(arg) for arg in args]


def call_packed(name: str, /, *args: Any, dtype: Any = "int32") -> PrimExpr:
    """Calls the global function that has this name when the kernel runs, and gives its result as
    `dtype`. None counts as 0. A buffer arrives as a Tensor over the same memory, which is lent for
    the length of the call."""
    exact = tuple(
        _core.float_constant(DataType("float64"), a) if isinstance(a, float) else a for a in args
    )
    return _core.call_out(
        "call_packed", DataType(dtype), name, _arguments(exact, BufferLike._as_tensor)
    )


def call_extern(*args: Any, dtype: Any = None) -> PrimExpr:
    """`(dtype, name, *arguments)` calls a C function of the process, which returns `dtype` or
    "void". A buffer arrives as a pointer, and a Python number as an int32 or a float32."""
    operands = args if dtype is None else (dtype, *args)
    if len(operands) < 2 or not isinstance(operands[1], str):
        raise error.TypeError(
            "call_extern: expected a dtype, the function's name, and its arguments"
        )
    result, name, *rest = operands
    arguments = _arguments(tuple(rest), lambda buffer: buffer.data)
    return _core.call_out("call_extern", DataType(result or "void"), name, arguments)


call_pure_extern = call_extern


_PRINT = "tvm.default_trace_action"
register_global_func(_PRINT, print, True)


def trace(args: list[Any], trace_action: str = _PRINT) -> PrimExpr:
    """Calls a global function on `args`, by default `print`. The value is the function's result in
    the dtype of the last argument, or the last argument itself if the function returns None."""
    if not isinstance(args, list) or not args:
        raise error.TypeError(f"trace: expected a list of values, got {args!r}")
    last = as_expr(args[-1])
    # A call cannot return a 16-bit float.
    returned = widen_half(last.dtype)
    value = call_packed("tenloom.trace", trace_action, *args[:-1], last, dtype=returned)
    return value.astype(last.dtype)


def tvm_storage_sync(storage_scope: str = "shared") -> PrimExpr:
    """A barrier for all the threads of a GPU block. After it they see each other's writes."""
    if storage_scope.split(".")[0] not in ("shared", "warp"):
        raise error.ValueError(
            f"tvm_storage_sync: expected the scope 'shared', got {storage_scope!r}"
        )
    return call_extern("void", "tenloom.barrier")
