"""The layers of neural networks."""

from typing import Any

from tenloom import compat
from tenloom.topi.nn import activation, convolution, linear, norms, padding, pooling, sampling
from tenloom.topi.nn.activation import *  # noqa: F403
from tenloom.topi.nn.convolution import *  # noqa: F403
from tenloom.topi.nn.layout import get_pad_tuple
from tenloom.topi.nn.linear import *  # noqa: F403
from tenloom.topi.nn.norms import *  # noqa: F403
from tenloom.topi.nn.padding import *  # noqa: F403
from tenloom.topi.nn.pooling import *  # noqa: F403
from tenloom.topi.nn.sampling import *  # noqa: F403

__all__ = ["get_pad_tuple"]
__all__ += activation.__all__
__all__ += convolution.__all__
__all__ += linear.__all__
__all__ += norms.__all__
__all__ += padding.__all__
__all__ += pooling.__all__
__all__ += sampling.__all__


def __getattr__(name: str) -> Any:
    return compat.old_name(__name__, name)
