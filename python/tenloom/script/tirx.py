"""`T`: the scalar functions of script. Functions are printed as script, but not parsed from it."""

from typing import NoReturn

from tenloom.tirx import Cast, Select, call_extern, call_packed, max, min, op
from tenloom.tirx.op import *  # noqa: F403

__all__ = ["Cast", "Select", "call_extern", "call_packed", "max", "min"]
__all__ += op.__all__


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"T.{name} is not available: Tenloom does not parse script, so define the function with "
        "te.compute and te.create_prim_func"
    )
