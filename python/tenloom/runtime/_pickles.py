"""Pickling of tensors and modules. Pickles refer to the `load_` functions, so their names and
arguments must not change."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from tenloom import _core, error

if TYPE_CHECKING:
    from tenloom.runtime import Module, Tensor

_MODULE_VERSION = 3  # Version 2 added "gpu", and version 3 appended the processor count to it.


def tensor_state(tensor: Tensor) -> bytes:
    return bytes(_core.save_params([("", tensor)]))


def load_tensor(state: bytes) -> Tensor:
    return dict(_core.load_params(_core.from_dlpack(np.frombuffer(state, np.uint8))))[""]


def module_state(module: Module) -> dict[str, Any]:
    functions, target, schedule, code = _core.compiled_parts(module, "pickled")
    return {
        "version": _MODULE_VERSION,
        "functions": [_core.save_json(function) for function in functions],
        "schedule": schedule,
        "architecture": target.architecture,
        "features": target.features,
        "gpu": target.gpu,
        "was_native": target.is_this_one,
        "was_runnable": target.runs_here,
        "compiler": _core.compiler_build(),
        "object": zlib.compress(code),  # zlib's checksum also detects damage.
    }


def load_module(state: dict[str, Any]) -> Module:
    """Rebuilds a pickled module. The saved code is reused only if this build of the compiler made
    it, and its target still suits this CPU."""
    if not 1 <= state["version"] <= _MODULE_VERSION:
        raise error.ValueError(
            f"the pickled module has format version {state['version']}, and this release of "
            f"Tenloom reads up to version {_MODULE_VERSION}"
        )
    target = _core.Target.exactly(state["architecture"], state["features"])
    # Native code follows the host CPU. Code for a named CPU is retargeted only if it could run
    # where it was pickled, and cannot run here.
    if state["was_native"]:
        retargets = not target.is_this_one
    else:
        retargets = state["was_runnable"] and not target.runs_here
    is_current = not retargets and state["compiler"] == _core.compiler_build()
    functions: list[Any] = [_core.load_json(text) for text in state["functions"]]
    code = zlib.decompress(state["object"]) if is_current else b""
    if retargets:
        target = _core.Target("", "", "")  # The host.
    if gpu := state.get("gpu"):
        if state["version"] == 2:
            gpu += (0,)  # The processor count is unknown.
        target = target.with_gpu(gpu)
    return _core.compile(functions, target, state["schedule"], code)
