"""Names for jitted functions, which a graph of PyTorch's can hold as text."""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenloom._jit.function import JitFunction

_serials = itertools.count()
by_serial: weakref.WeakValueDictionary[str, JitFunction] = weakref.WeakValueDictionary()


def new_serial(function: JitFunction) -> str:
    serial = str(next(_serials))
    by_serial[serial] = function
    return serial
