"""Passes over modules of Relax. Compiling needs none of them, and takes the result of any."""

from typing import Any

from tenloom import _spellings
from tenloom.relax.transform import _automatic, _fusing, _legalizing, _parameters, _tidying
from tenloom.relax.transform._fusing import *  # noqa: F403
from tenloom.relax.transform._gradient import Gradient
from tenloom.relax.transform._legalizing import *  # noqa: F403
from tenloom.relax.transform._parameters import *  # noqa: F403
from tenloom.relax.transform._passes import (
    DataflowBlockPass,
    FunctionPass,
    dataflowblock_pass,
    function_pass,
)
from tenloom.relax.transform._tidying import *  # noqa: F403

__all__ = ["DataflowBlockPass", "FunctionPass", "Gradient", "dataflowblock_pass", "function_pass"]
__all__ += _fusing.__all__
__all__ += _legalizing.__all__
__all__ += _parameters.__all__
__all__ += _tidying.__all__


def __getattr__(name: str) -> Any:
    return _automatic.PASSES.get(name) or _spellings.old_name(__name__, name)
