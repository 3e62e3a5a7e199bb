"""The layers of neural networks."""

from typing import Any

from tenloom import _spellings
from tenloom.topi._layout import get_pad_tuple
from tenloom.topi.nn import (
    _activation,
    _convolution,
    _linear,
    _losses,
    _norms,
    _padding,
    _sampling,
    _transposed,
    pooling,
)
from tenloom.topi.nn._activation import *  # noqa: F403
from tenloom.topi.nn._convolution import *  # noqa: F403
from tenloom.topi.nn._linear import *  # noqa: F403
from tenloom.topi.nn._losses import *  # noqa: F403
from tenloom.topi.nn._norms import *  # noqa: F403
from tenloom.topi.nn._padding import *  # noqa: F403
from tenloom.topi.nn._sampling import *  # noqa: F403
from tenloom.topi.nn._transposed import *  # noqa: F403
from tenloom.topi.nn.pooling import *  # noqa: F403

__all__ = ["get_pad_tuple"]
__all__ += _activation.__all__
__all__ += _convolution.__all__
__all__ += _linear.__all__
__all__ += _losses.__all__
__all__ += _norms.__all__
__all__ += _padding.__all__
__all__ += pooling.__all__
__all__ += _sampling.__all__
__all__ += _transposed.__all__


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
