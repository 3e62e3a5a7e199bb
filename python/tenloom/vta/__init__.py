"""The Versatile Tensor Accelerator, simulated: an example of adding an accelerator to Tenloom.

It uses only public interfaces: memory scopes, pragmas, a tensor intrinsic, a lowering pass and
global functions.
"""

from __future__ import annotations

from typing import Any

from tenloom import _compile, _spellings
from tenloom.ir import IRModule
from tenloom.ir.transform import PassContext
from tenloom.runtime import Executable
from tenloom.vta._lowering import lower_to_instructions
from tenloom.vta.environment import Environment, get_env

__all__ = ["Environment", "build", "build_config", "get_env", "lower"]


def build_config(debug_flag: int = 0, opt_level: int = 2, **options: Any) -> PassContext:
    """The scope in which `tenloom.lower` and `tenloom.build` make VTA's instructions."""
    return PassContext(opt_level, config={"tirx.add_lower_pass": [(0, lower_to_instructions)]})


def lower(*args: Any, **kwargs: Any) -> IRModule:
    with build_config():
        return _compile.lower(*args, **kwargs)


def build(*args: Any, **kwargs: Any) -> Executable:
    with build_config():
        return _compile.build(*args, **kwargs)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
