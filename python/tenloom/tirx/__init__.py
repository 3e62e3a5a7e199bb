"""The IR of kernels: expressions, statements and functions."""

from tenloom.tirx import op
from tenloom.tirx.expr import (
    EQ, LE, LT, NE, Add, And, Broadcast, BufferLoad, Call, Cast, CommReducer, Div, FloatImm,
    FloorDiv, FloorMod, IntImm, IterVar, Let, Max, Min, Mod, Mul, Not, Or, PrimExpr, ProducerLoad,
    Ramp, Reduce, Select, Shuffle, StringImm, Sub, Var, const,
)
from tenloom.tirx.function import (
    Buffer, BufferStore, For, IfThenElse, PrimFunc, SBlock, SeqStmt, Stmt,
)
from tenloom.tirx.op import *  # noqa: F403
from tenloom.tirx.reduction import comm_reducer, max, min, sum

__all__ = ["EQ", "LE", "LT", "NE", "Add", "And", "Broadcast", "Buffer", "BufferLoad", "BufferStore", "Call", "Cast", "CommReducer", "Div", "FloatImm", "FloorDiv", "FloorMod", "For", "IfThenElse", "IntImm", "IterVar", "Let", "Max", "Min", "Mod", "Mul", "Not", "Or", "PrimExpr", "PrimFunc", "ProducerLoad", "Ramp", "Reduce", "SBlock", "Select", "SeqStmt", "Shuffle", "Stmt", "StringImm", "Sub", "Var", "comm_reducer", "const", "max", "min", "sum"]
__all__ += op.__all__
