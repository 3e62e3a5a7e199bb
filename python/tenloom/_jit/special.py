"""Runs the programs that need more than a launch: a check for overlaps, or shapes from data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tenloom import _core, error, te
from tenloom._frameworks import converter_for
from tenloom._jit.libraries import Runner
from tenloom._jit.program import Program
from tenloom._overlaps import require_apart
from tenloom.runtime import Function
from tenloom.target import Target
from tenloom.te._held import hold


def refusing_overlaps(program: Program, run: Runner) -> Runner:
    """Wraps `run` in a check that no written argument overlaps another. A program that reads one
    argument after writing another assumes that."""
    names = [tensor.name for tensor in program.inputs]

    def checked(*operands: Any) -> Any:
        require_apart(program.name, names, operands[: len(names)], program.written)
        return run(*operands)

    return checked


@functools.lru_cache(maxsize=256)
def _invoker(program: Program) -> Function:
    """Compiles the program as a model, since only a plan can allocate outputs whose shapes come
    from data. Its constants are plain inputs, and are not packed."""
    count = len(program.outputs) - len(program.written)
    results = [te.compute(x.shape, x, f"output_{d}") for d, x in enumerate(program.outputs[:count])]
    held = {x.name: str(x.dtype) for x in results if any(map(_core.depends_on_data, x.shape))}
    outputs = [hold(x, x.name) if x.name in held else x for x in results]
    function = program.function([*outputs, *program.outputs[count:]], True)
    roles = ["input"] * len(program.inputs) + ["output"] * count
    function = function.with_attr("tenloom.roles", roles).with_attr("tenloom.held_outputs", held)
    code = _core.compile_model(function, Target("llvm")._resolved(), lambda done, total: None)
    return code.load().invoke


def with_data_shapes(program: Program, tensors: Sequence[Any], is_transformed: bool) -> Runner:
    if is_transformed or any(hasattr(x, "fake_mode") for x in tensors):
        raise error.NotImplementedError(
            f"{program.name} gives a shape that depends on data, so no library can trace it, "
            "differentiate it or vmap it"
        )
    invoke, convert = _invoker(program), converter_for(tensors)
    return lambda *operands: tuple(map(convert, invoke(*operands)))
