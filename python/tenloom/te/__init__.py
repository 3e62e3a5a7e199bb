"""Tensor expressions: operators stated as formulas."""

from typing import Any

from tenloom import _spellings
from tenloom.te._control import cond, loop, size_from, update, while_loop
from tenloom.te._extern import extern, extern_primfunc
from tenloom.te._intrinsic import TensorIntrin, decl_tensor_intrin
from tenloom.te.autodiff import gradient, stop_gradient
from tenloom.te.operation import (
    compute,
    create_prim_func,
    placeholder,
    reduce_axis,
    scan,
    tag_scope,
    thread_axis,
    var,
)
from tenloom.te.schedule import Schedule, Stage, create_schedule
from tenloom.te.tensor import (
    ComputeOp,
    ExternOp,
    Operation,
    PlaceholderOp,
    ScanOp,
    Tensor,
    TensorSlice,
)
from tenloom.tirx import comm_reducer, const, max, min, op, sum
from tenloom.tirx.op import *  # noqa: F403

__all__ = [
    "ComputeOp",
    "ExternOp",
    "Operation",
    "PlaceholderOp",
    "ScanOp",
    "Schedule",
    "Stage",
    "Tensor",
    "TensorIntrin",
    "TensorSlice",
    "comm_reducer",
    "compute",
    "cond",
    "const",
    "create_prim_func",
    "create_schedule",
    "decl_tensor_intrin",
    "extern",
    "extern_primfunc",
    "gradient",
    "loop",
    "max",
    "min",
    "placeholder",
    "reduce_axis",
    "scan",
    "size_from",
    "stop_gradient",
    "sum",
    "tag_scope",
    "thread_axis",
    "update",
    "var",
    "while_loop",
]
__all__ += op.__all__


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
