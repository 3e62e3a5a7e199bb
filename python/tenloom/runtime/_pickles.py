"""What pickles hold. They name these functions, which therefore keep their names and arguments."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from tenloom import _core, error

if TYPE_CHECKING:
    from tenloom.runtime import Module, Tensor

_MODULE_VERSION = 3  # 2 added "gpu", and 3 the processors at its end.


def tensor_state(tensor: Tensor) -> bytes:
    return bytes(_core.save_params([("", tensor)]))


def load_tensor(state: bytes) -> Tensor:
    return dict(_core.load_params(_core.from_dlpack(np.frombuffer(state, np.uint8))))[""]


def module_state(module: Module) -> dict[str, Any]:
    functions, cpu, schedule, code = _core.compiled_parts(module, "pickled")
    return {
        "version": _MODULE_VERSION,
        "functions": [_core.save_json(function) for function in functions],
        "schedule": schedule,
        "architecture": cpu.architecture,
        "features": cpu.features,
        "gpu": cpu.gpu,
        "was_native": cpu.is_this_one,
        "was_runnable": cpu.runs_here,
        "compiler": _core.compiler_build(),
        "object": zlib.compress(code),  # Which also checks that it is whole.
    }


def load_module(state: dict[str, Any]) -> Module:
    """Uses the saved code only if it is what this compiler would make for this CPU."""
    if not 1 <= state["version"] <= _MODULE_VERSION:
        raise error.ValueError(
            f"the pickled module has format version {state['version']}, and this release of "
            f"Tenloom reads up to version {_MODULE_VERSION}"
        )
    cpu = _core.Target.exactly(state["architecture"], state["features"])
    moved = (
        not cpu.is_this_one if state["was_native"] else state["was_runnable"] and not cpu.runs_here
    )
    is_current = not moved and state["compiler"] == _core.compiler_build()
    functions: list[Any] = [_core.load_json(text) for text in state["functions"]]
    code = zlib.decompress(state["object"]) if is_current else b""
    cpu = _core.Target("", "", "") if moved else cpu
    if gpu := state.get("gpu"):
        cpu = cpu.with_gpu(gpu + (0,) * (state["version"] == 2))
    return _core.compile(functions, cpu, state["schedule"], code)
