"""Models in the style of `torch.nn`, which export to Relax."""

from typing import Any

from tenloom import _spellings
from tenloom.relax.frontend.nn import core, modules, op, spec
from tenloom.relax.frontend.nn.core import *  # noqa: F403
from tenloom.relax.frontend.nn.modules import *  # noqa: F403
from tenloom.relax.frontend.nn.op import *  # noqa: F403

__all__ = ["core", "modules", "op", "spec"]
__all__ += core.__all__
__all__ += modules.__all__
__all__ += op.__all__


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
