"""Ways to state a model in Relax: `nn`, and the importers `torch` and `onnx`."""

import importlib
from typing import Any

from tenloom import _spellings
from tenloom.ir import IRModule
from tenloom.relax import _walk
from tenloom.runtime import Tensor

__all__ = ["detach_params"]


def detach_params(mod: IRModule) -> tuple[IRModule, dict[str, list[Tensor]]]:
    """Removes each function's attribute `params`. Gives the module, and the weights by function."""
    module, params = mod.clone(), {}
    for name, function in _walk.graph_functions(mod).items():
        if "params" in function.attrs:
            params[name] = list(function.attrs["params"])
            module[name] = function.without_attr("params")
    return module, params


def __getattr__(name: str) -> Any:
    if name in ("nn", "onnx", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    return _spellings.old_name(__name__, name)
