"""Imports PyTorch's programs, with the operators of `tenloom.from_torch`."""

from typing import Any

from tenloom import _spellings
from tenloom.relax.frontend.torch.exported_program_translator import from_exported_program
from tenloom.relax.frontend.torch.fx_translator import from_fx

__all__ = ["from_exported_program", "from_fx"]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
