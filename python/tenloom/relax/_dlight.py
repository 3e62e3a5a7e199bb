"""`tvm.dlight`. Its rules leave each PrimFunc to the automatic scheduler."""

from types import SimpleNamespace
from typing import Any

from tenloom import _spellings
from tenloom.relax.transform._automatic import left_to_the_compiler


class ScheduleRule:
    """Stands for any of dlight's rules, and has no effect."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


_RULES = "Fallback GEMV GeneralReduction LowBatchGEMV Matmul RMSNorm Reduction Transpose"
gpu = cpu = SimpleNamespace(**dict.fromkeys(_RULES.split(), ScheduleRule))
ApplyDefaultSchedule = left_to_the_compiler("ApplyDefaultSchedule")


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
