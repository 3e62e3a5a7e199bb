"""The block schedule: steps that rewrite the loops of a function, and keep what it computes."""

from typing import Any

from tenloom import _spellings
from tenloom.error import ScheduleError
from tenloom.s_tir._handles import LoopRV, SBlockRV
from tenloom.s_tir._index_map import IndexMap
from tenloom.s_tir._intrinsic import TensorIntrin
from tenloom.s_tir._trace import Trace
from tenloom.s_tir.schedule import Schedule

__all__ = ["IndexMap", "LoopRV", "SBlockRV", "Schedule", "ScheduleError", "TensorIntrin", "Trace"]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
