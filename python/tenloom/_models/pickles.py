"""What pickles of models hold. They name `load`, which therefore keeps its name and argument."""

from __future__ import annotations

import tempfile
import zlib
from pathlib import Path
from typing import Any

from tenloom import _core, error, runtime
from tenloom._models.model import Model, model_of

_VERSION = 1


def state_of(model: Model) -> dict[str, Any]:
    """The weights are as they were packed, and so they go with the machine code."""
    code, function = model._code, model._function
    if code is None and model._library is None:
        raise error.TypeError("a model of a bare module does not pickle: use load_model")
    state = {
        "version": _VERSION,
        "params": bytes(_core.save_params(model._params())),
        "state": model.get_state() if code is None or code.runs_here else {},
    }
    if code is None:
        return state | {"library": zlib.compress(model._library or b"")}
    plan, objects = code.parts
    return state | {
        # Compressing also checks that they are whole.
        "code": [zlib.compress(part) for part in (plan, *objects)],
        "function": None if function is None else zlib.compress(_core.save_json(function).encode()),
        "compiler": _core.compiler_build(),
        "architecture": code.target.architecture,
        "features": code.target.features,
        "was_runnable": code.runs_here,
    }


def _from_code(state: dict[str, Any]) -> Model:
    plan, *objects = map(zlib.decompress, state["code"])
    target = _core.Target.exactly(state["architecture"], state["features"])
    code = _core.ModelCode(plan, objects, target)
    if state["was_runnable"] and not code.runs_here:
        code.load()  # Which names what this CPU lacks.
    # Another build would explain, and pack for, other code than this.
    is_current = state["function"] and state["compiler"] == _core.compiler_build()
    function: Any = _core.load_json(zlib.decompress(state["function"]).decode()) if is_current else None
    return model_of(code, function, runtime.load_param_dict(state["params"]))


def _from_library(state: dict[str, Any]) -> Model:
    library = zlib.decompress(state["library"])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.so")).write_bytes(library)
        model = Model(runtime.load_module(path))
    model._library = library
    model.load_params(state["params"])
    return model


def load(state: dict[str, Any]) -> Model:
    if state["version"] != _VERSION:
        raise error.ValueError(
            f"the pickled model has format version {state['version']}, and this release of "
            f"Tenloom reads version {_VERSION}"
        )
    model = _from_library(state) if "library" in state else _from_code(state)
    if state["state"]:
        model.reset_state(state["state"])
    return model
