"""Script: functions of loops and blocks, written in Python's syntax."""

from typing import Any

from tenloom import _spellings
from tenloom.script import ir, tirx
from tenloom.script._text import from_source
from tenloom.script.ir import ir_module

__all__ = ["from_source", "ir", "ir_module", "tirx"]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
