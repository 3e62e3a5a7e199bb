"""What pickles of models hold."""

from __future__ import annotations

import zlib
from dataclasses import asdict, dataclass
from typing import Any

from tenloom import _core, error, tirx
from tenloom._models.conditions import Conditions

_VERSION = 1


@dataclass(frozen=True)
class Parts:
    """The weights are as they were packed, and so they go with the machine code."""

    code: _core.ModelCode | bytes  # As compiled, or the library that it was loaded from.
    function: tirx.PrimFunc | None
    params: bytes
    state: dict[str, Any]
    conditions: Conditions
    device_index: int = 0


def saved(parts: Parts) -> dict[str, Any]:
    """Compressing also checks that each piece is whole."""
    code, function = parts.code, parts.function
    common = {
        "version": _VERSION,
        "params": parts.params,
        "state": parts.state,
        "conditions": asdict(parts.conditions),
        "device_index": parts.device_index,
    }
    if isinstance(code, bytes):
        return common | {"library": zlib.compress(code)}
    plan, objects = code.parts
    return common | {
        "code": [zlib.compress(part) for part in (plan, *objects)],
        "function": None if function is None else zlib.compress(_core.save_json(function).encode()),
        "compiler": _core.compiler_build(),
        "architecture": code.target.architecture,
        "features": code.target.features,
        "gpu": code.target.gpu,
        "was_runnable": code.runs_here,
    }


def restored(held: dict[str, Any]) -> Parts:
    if held["version"] != _VERSION:
        raise error.ValueError(
            f"the pickled model has format version {held['version']}, and this release of "
            f"Tenloom reads version {_VERSION}"
        )
    conditions = Conditions(**held.get("conditions", {}))
    common = held["params"], held["state"], conditions, held.get("device_index", 0)
    if "library" in held:
        return Parts(zlib.decompress(held["library"]), None, *common)
    plan, *objects = map(zlib.decompress, held["code"])
    target = _core.Target.exactly(held["architecture"], held["features"])
    code = _core.ModelCode(
        plan, objects, target.with_gpu(held["gpu"]) if held.get("gpu") else target
    )
    if held["was_runnable"] and not code.runs_here:
        code.load()  # Which names what this CPU lacks.
    function: Any = None
    # Another build would explain, and pack for, other code than this.
    if held["function"] and held["compiler"] == _core.compiler_build():
        function = _core.load_json(zlib.decompress(held["function"]).decode())
    return Parts(code, function, *common)
