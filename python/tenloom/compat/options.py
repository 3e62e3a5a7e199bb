"""Options of TVM's own passes, and small forms that it has dropped."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tenloom import error
from tenloom.script._types import Scalar
from tenloom.tirx import PrimExpr

# None of them changes a result, and Tenloom decides these things for itself.
_HINTS = frozenset(
    {
        "offset_factor",
        "data_alignment",
        "auto_unroll_max_step",
        "auto_unroll_max_depth",
        "auto_unroll_max_extent",
        "unroll_explicit",
        "partition_const_loop",
        "detect_global_barrier",
        "restricted_func",
        "double_buffer_split_loop",
        "dump_pass_ir",
        "instrument_bound_checkers",
        "disable_select_rewriting",
        "disable_vectorize",
        "disable_assert",
    }
)


@contextlib.contextmanager
def build_config(**options: Any) -> Iterator[None]:
    for name, value in options.items():
        if name not in _HINTS and value is not None:
            raise error.ValueError(f"build_config: Tenloom has no option {name!r}")
    yield


def script_var(dtype: str, name: str = "") -> PrimExpr:
    return Scalar(dtype)()
