"""The machine code of one executable."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from tenloom import _core, runtime, tirx
from tenloom._compile import compile
from tenloom.ir import IRModule
from tenloom.relax._walk import reachable
from tenloom.target import Target


def _key(*functions: tirx.PrimFunc) -> str:
    return hashlib.sha256("".join(map(_core.save_json, functions)).encode()).hexdigest()


class Code:
    """A cache of machine code, keyed by a hash of the functions that it was compiled from.

    Equal layers therefore share their code. An export still runs if a later release partitions it
    differently, because the parts that miss the cache are compiled again.
    """

    def __init__(
        self,
        target: Target,
        graphs: Mapping[str, _core.ModelCode] | None = None,
        kernels: Mapping[str, runtime.Module] | None = None,
    ) -> None:
        self.target = target
        self.graphs, self.kernels = dict(graphs or {}), dict(kernels or {})

    def of_graph(self, function: tirx.PrimFunc) -> _core.ModelCode:
        if (key := _key(function)) not in self.graphs:
            resolved = self.target._resolved()
            self.graphs[key] = _core.compile_model(function, resolved, lambda done, total: None)
        return self.graphs[key]

    def of_kernel(self, module: IRModule, name: str) -> runtime.Module:
        """The compiled module that holds the PrimFunc `name` and the PrimFuncs that it calls."""
        functions = {other: module[other] for other in reachable(module, [name])}
        if (key := _key(*functions.values())) not in self.kernels:
            self.kernels[key] = compile(IRModule(functions), self.target)
        return self.kernels[key]
