"""Helpers for tests of Relax."""

import importlib
from typing import Any

from tenloom import _spellings
from tenloom.relax.testing import nn
from tenloom.relax.testing._modules import get_relax_matmul_module
from tenloom.relax.testing.nn import *  # noqa: F403

__all__ = ["get_relax_matmul_module", "nn"]
__all__ += nn.__all__


def __getattr__(name: str) -> Any:
    if name == "vm":
        return importlib.import_module(f"{__name__}.vm")
    return _spellings.old_name(__name__, name)
