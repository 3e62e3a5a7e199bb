"""The operators of Relax. Each function builds a call, which a BlockBuilder gives its type."""

from typing import Any

from tenloom import _spellings
from tenloom.relax.op import (
    _calls,
    _elementwise,
    _indexing,
    _reducing,
    _shaping,
    builtin,
    grad,
    image,
    nn,
)
from tenloom.relax.op._calls import *  # noqa: F403
from tenloom.relax.op._elementwise import *  # noqa: F403
from tenloom.relax.op._indexing import *  # noqa: F403
from tenloom.relax.op._reducing import *  # noqa: F403
from tenloom.relax.op._shaping import *  # noqa: F403
from tenloom.relax.op._table import OPERATORS as _OPERATORS
from tenloom.relax.op.grad import register_gradient

__all__ = ["builtin", "grad", "image", "nn", "register_gradient"]
__all__ += _calls.__all__
__all__ += _elementwise.__all__
__all__ += _indexing.__all__
__all__ += _reducing.__all__
__all__ += _shaping.__all__

for _operator in _OPERATORS.values():
    _operator.op.set_attr("FPurity", _operator.is_pure)
    if _operator.formula:
        register_gradient(_operator.op, grad.from_formula)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
