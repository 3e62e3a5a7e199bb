"""Tensor expressions: operators stated as formulas."""

from tenloom.te.extern import extern
from tenloom.te.operation import compute, create_prim_func, placeholder, reduce_axis, var
from tenloom.te.tensor import ComputeOp, ExternOp, Operation, PlaceholderOp, Tensor, TensorSlice
from tenloom.tirx import comm_reducer, const, max, min, op, sum
from tenloom.tirx.op import *  # noqa: F403

__all__ = [
    "ComputeOp",
    "ExternOp",
    "Operation",
    "PlaceholderOp",
    "Tensor",
    "TensorSlice",
    "comm_reducer",
    "compute",
    "const",
    "create_prim_func",
    "extern",
    "max",
    "min",
    "placeholder",
    "reduce_axis",
    "sum",
    "var",
]
__all__ += op.__all__
