"""Passes over functions: the decorator for user-defined ones, and built-in ones that prepare the IR
for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import _core, _spellings
from tenloom.tirx._module import IRModule
from tenloom.tirx._passes import Pass, PassContext, pass_decorator
from tenloom.tirx.function import PrimFunc

__all__ = ["Apply", "CompactBufferAllocation", "RemoveBlocks", "Simplify", "prim_func_pass"]


def _on_each_function(
    transform: Callable[[PrimFunc, IRModule, PassContext], PrimFunc], name: str
) -> Pass:
    def on_module(mod: IRModule, context: PassContext) -> IRModule:
        result = mod.clone()
        result.update({name: transform(f, mod, context) for name, f in mod._prim_funcs().items()})
        return result

    return Pass(on_module, name)


# Decorates a function of (function, module, context).
prim_func_pass = pass_decorator("transform_function", _on_each_function)


def Apply(ftransform: Callable[[PrimFunc], PrimFunc], name: str = "Apply") -> Pass:
    return _on_each_function(lambda function, *_: ftransform(function), name)


def CompactBufferAllocation() -> Pass:
    """Sinks each temporary into the innermost loop possible, and shrinks it to the region used.

    allocate B[n, m]                        for i:
    for i:                             ->     allocate B[1, m]
      for j: B[i, j] = ...                    for j: B[0, j] = ...
      for j: C[i, j] = f(B[i, j])             for j: C[i, j] = f(B[0, j])
    """
    return Apply(_core.compact_buffers, "CompactBufferAllocation")


def RemoveBlocks() -> Pass:
    """Replaces blocks by plain conditions and stores, which are then compiled as they stand.

    for i: for k:                           for i: for k:
      block(vi = i, vk = k):           ->     if k == 0: C[i] = 0
        init: C[vi] = 0                       C[i] += A[i, k]
        C[vi] += A[vi, vk]
    """
    return Apply(lambda f: f.with_body(_core.remove_blocks(f)), "RemoveBlocks")


def Simplify() -> Pass:
    """Simplifies expressions, and drops each loop of one iteration with its annotations.

    for i in 1: for j in n: B[i * n + j] = v   ->   for j in n: B[j] = v
    """
    return Apply(lambda f: f.with_body(_core.simplified_statement(f.body)), "Simplify")


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
