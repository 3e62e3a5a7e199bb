"""What TVM's own tests import besides `tvm.testing`'s marks and fixtures."""

import platform
from collections.abc import Callable
from typing import Any

from tenloom import arith
from tenloom.contrib import cudnn
from tenloom.error import Error as TVMError
from tenloom.testing._targets import Requirement, unchanged

__all__ = ["TVMError", "assert_prim_expr_equal", "memoize", "requires_cudnn", "requires_x86"]

requires_x86 = Requirement("needs x86-64", lambda: platform.machine() == "x86_64")
requires_cudnn = Requirement("needs cuDNN", cudnn.exists)


def memoize(key: str, save_at_exit: bool = False) -> Callable[[Any], Any]:
    """A decorator that leaves the function as it is, and caches nothing."""
    return unchanged


def assert_prim_expr_equal(lhs: Any, rhs: Any) -> None:
    if not arith.Analyzer().can_prove_equal(lhs, rhs):
        raise AssertionError(f"{lhs} and {rhs} are not known to be equal")
