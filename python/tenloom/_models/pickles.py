"""The versioned format in which models are pickled."""

from __future__ import annotations

import zlib
from dataclasses import asdict, dataclass
from typing import Any

from tenloom import _core, error, tirx
from tenloom._models.conditions import Conditions

_VERSION = 1


@dataclass(frozen=True)
class Parts:
    """The contents of a pickle.

    The weights are stored packed, so they fit only this machine code.
    """

    code: _core.ModelCode | bytes  # The compiled code, or the bytes of a loaded library.
    function: tirx.PrimFunc | None
    params: bytes
    state: dict[str, Any]
    conditions: Conditions
    device_index: int = 0


def saved(parts: Parts) -> dict[str, Any]:
    """Encodes the parts. Compressing also adds a checksum, which detects a damaged piece."""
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


def restored(stored: dict[str, Any]) -> Parts:
    if stored["version"] != _VERSION:
        raise error.ValueError(
            f"the pickled model has format version {stored['version']}, and this release of "
            f"Tenloom reads version {_VERSION}"
        )
    conditions = Conditions(**stored.get("conditions", {}))
    common = stored["params"], stored["state"], conditions, stored.get("device_index", 0)
    if "library" in stored:
        return Parts(zlib.decompress(stored["library"]), None, *common)
    plan, *objects = map(zlib.decompress, stored["code"])
    target = _core.Target.exactly(stored["architecture"], stored["features"])
    code = _core.ModelCode(
        plan, objects, target.with_gpu(stored["gpu"]) if stored.get("gpu") else target
    )
    if stored["was_runnable"] and not code.runs_here:
        code.load()  # This raises an error that names the features this CPU lacks.
    function: Any = None
    # Another build of the compiler could generate other code from the function, and so would
    # explain the wrong kernels or expect other packing. The function is then dropped.
    if stored["function"] and stored["compiler"] == _core.compiler_build():
        function = _core.load_json(zlib.decompress(stored["function"]).decode())
    return Parts(code, function, *common)
