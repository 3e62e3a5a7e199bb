"""Saves and loads an exported executable.

The file is a line that names the format, and then a pickle of the module's script, its constants
and the machine code. Loading it runs code, so it must be trusted as a shared library is.
"""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any

from tenloom import _core, error, runtime
from tenloom._models import pickles
from tenloom._models.conditions import Conditions
from tenloom.ir import IRModule, load_json, save_json
from tenloom.relax._compiler.code import Code
from tenloom.relax._printer import Printer
from tenloom.runtime._objects import RELAX_MAGIC
from tenloom.script import from_source
from tenloom.target import Target

_VERSION = 1


def save(path: str | os.PathLike[str], module: IRModule, code: Code) -> None:
    """Replaces the file atomically."""
    # A runnable module may be ill formed: BlockBuilder lets a pure function make impure calls.
    printer = Printer(in_module=True, is_checked=False)
    script = printer.module(module, kernels_by_name=True)
    # Parse the script back, so that one that cannot be loaded fails at the export.
    from_source(script, {"metadata": printer.tensors, "kernels": module._prim_funcs()})
    contents = {
        "version": _VERSION,
        "script": script,
        "constants": bytes(
            runtime.save_param_dict({str(d): x for d, x in enumerate(printer.tensors)})
        ),
        "prim_funcs": save_json(module._prim_funcs()),
        "target": code.target.export(),
        "graphs": {
            key: pickles.saved(pickles.Parts(graph, None, b"", {}, Conditions()))
            for key, graph in code.graphs.items()
        },
        "kernels": code.kernels,
    }

    def write(temporary: str | os.PathLike[str]) -> None:
        with open(temporary, "wb") as file:
            file.write(RELAX_MAGIC)
            pickle.dump(contents, file, protocol=5)

    _core.replace_file(path, write)


def load(path: str | os.PathLike[str]) -> tuple[IRModule, Code]:
    try:
        with Path(path).open("rb") as file:
            file.seek(len(RELAX_MAGIC))
            contents = pickle.load(file)
    except (pickle.UnpicklingError, EOFError) as cause:
        raise error.ValueError(f"load_module: {os.fspath(path)!r} is damaged: {cause}") from None
    if contents["version"] != _VERSION:
        raise error.ValueError(
            f"load_module: the executable has format version {contents['version']}, and this "
            f"release of Tenloom reads version {_VERSION}"
        )
    constants = {int(d): x for d, x in runtime.load_param_dict(contents["constants"]).items()}
    names = {"metadata": constants, "kernels": load_json(contents["prim_funcs"])}
    graphs: dict[str, Any] = {
        key: pickles.restored(x).code for key, x in contents["graphs"].items()
    }
    module = from_source(contents["script"], names)
    return module, Code(Target(contents["target"]), graphs, contents["kernels"])
