"""Imports what `torch.fx` traces, by way of `torch.export`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tenloom import error
from tenloom.ir import IRModule
from tenloom.relax._sizes import as_size, plain
from tenloom.relax.frontend.torch.exported_program_translator import (
    Converter,
    ExportedProgramImporter,
)

__all__ = ["TorchFXImporter", "from_fx"]

TorchFXImporter = ExportedProgramImporter

# `torch.export` takes a size of 0 or 1 to be fixed.
_EXAMPLE_SIZE = 4


def _exported(model: Any, input_info: Sequence[tuple[Sequence[Any], Any]]) -> Any:
    """Exports the model in eval mode, and then restores the mode of each of its modules."""
    examples, dynamic_axes = [], []
    for shape, dtype in input_info:
        extents = [plain(as_size(n)) for n in shape]
        element = getattr(torch, str(dtype).removeprefix("torch."))
        examples.append(
            torch.ones([n if isinstance(n, int) else _EXAMPLE_SIZE for n in extents], dtype=element)
        )
        dynamic_axes.append(
            {d: torch.export.Dim.AUTO for d, n in enumerate(extents) if not isinstance(n, int)}
        )
    modes = {part: part.training for part in model.modules()}
    try:
        shapes = dynamic_axes if any(dynamic_axes) else None
        return torch.export.export(model.eval(), tuple(examples), dynamic_shapes=shapes)
    finally:
        for part, mode in modes.items():
            part.training = mode


def from_fx(
    model: Any,
    input_info: Sequence[tuple[Sequence[Any], Any]],
    *,
    keep_params_as_input: bool = False,
    unwrap_unit_return_tuple: bool = False,
    no_bind_return_tuple: bool = False,
    custom_convert_map: Mapping[str, Converter] | None = None,
) -> IRModule:
    """As `from_exported_program`, for a GraphModule and the (shape, dtype) of each input.

    A result that is not a tuple is returned bare, and the weights are sorted by name. A custom
    converter is keyed by the name of an operator of ATen, such as "add".
    """
    if not isinstance(model, torch.nn.Module):
        raise error.TypeError(f"from_fx: expected a GraphModule, got {type(model).__name__}")
    if not all(isinstance(key, str) for key in custom_convert_map or ()):
        raise error.NotImplementedError("from_fx: a custom converter goes by an operator's name")
    program = _exported(model, input_info)
    unwraps = unwrap_unit_return_tuple or program.call_spec.out_spec.is_leaf()
    return ExportedProgramImporter(custom_convert_map).imported(
        program, keep_params_as_input, unwraps, not no_bind_return_tuple, sorted
    )
