"""The operator library. Each operator is a formula of `te`, and takes symbolic sizes."""

from typing import Any

from tenloom import _spellings
from tenloom.topi import (
    _boxes,
    _diagonals,
    _indexing,
    _products,
    _scatter,
    _selection,
    _slices,
    _sorting,
    broadcast,
    image,
    math,
    nn,
    reduction,
    scan,
    transform,
    utils,
)
from tenloom.topi._boxes import *  # noqa: F403
from tenloom.topi._diagonals import *  # noqa: F403
from tenloom.topi._indexing import *  # noqa: F403
from tenloom.topi._products import *  # noqa: F403
from tenloom.topi._scatter import *  # noqa: F403
from tenloom.topi._selection import *  # noqa: F403
from tenloom.topi._slices import *  # noqa: F403
from tenloom.topi._sorting import *  # noqa: F403
from tenloom.topi._warping import grid_sample
from tenloom.topi.broadcast import *  # noqa: F403
from tenloom.topi.math import *  # noqa: F403
from tenloom.topi.reduction import *  # noqa: F403
from tenloom.topi.scan import *  # noqa: F403
from tenloom.topi.transform import *  # noqa: F403

__all__ = ["grid_sample", "image", "nn", "utils"]
__all__ += _boxes.__all__
__all__ += _diagonals.__all__
__all__ += _scatter.__all__
__all__ += _slices.__all__
__all__ += _selection.__all__
__all__ += _sorting.__all__
__all__ += broadcast.__all__
__all__ += _indexing.__all__
__all__ += math.__all__
__all__ += _products.__all__
__all__ += reduction.__all__
__all__ += scan.__all__
__all__ += transform.__all__


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
