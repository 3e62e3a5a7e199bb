"""Passes over functions: your own, and those of Tenloom's that prepare for them."""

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


# For a function of (function, module, context).
prim_func_pass = pass_decorator("transform_function", _on_each_function)


def Apply(ftransform: Callable[[PrimFunc], PrimFunc], name: str = "Apply") -> Pass:
    return _on_each_function(lambda function, *_: ftransform(function), name)


def CompactBufferAllocation() -> Pass:
    """Moves each temporary into the innermost loop that it can, and shrinks it to what is used."""
    return Apply(_core.compact_buffers, "CompactBufferAllocation")


def RemoveBlocks() -> Pass:
    """Leaves loops, conditions and stores, which are then compiled as they stand."""
    return Apply(lambda f: f.with_body(_core.remove_blocks(f)), "RemoveBlocks")


def Simplify() -> Pass:
    """Also drops each loop of one iteration, with its annotations."""
    return Apply(lambda f: f.with_body(_core.simplified_statement(f.body)), "Simplify")


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
