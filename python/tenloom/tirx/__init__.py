"""The IR of kernels: expressions, statements and functions."""

from typing import Any

from tenloom import compat
from tenloom.tirx import op
from tenloom.tirx.buffer import Buffer, BufferRegion, decl_buffer
from tenloom.tirx.calls import call_extern, call_packed, call_pure_extern
from tenloom.tirx.expr import (
    EQ,
    LE,
    LT,
    NE,
    Add,
    And,
    Broadcast,
    BufferLoad,
    Call,
    Cast,
    CommReducer,
    Div,
    FloatImm,
    FloorDiv,
    FloorMod,
    IntImm,
    IterVar,
    Let,
    Max,
    Min,
    Mod,
    Mul,
    Not,
    Or,
    PrimExpr,
    ProducerLoad,
    Ramp,
    Reduce,
    Select,
    Shuffle,
    StringImm,
    Sub,
    Var,
    const,
)
from tenloom.tirx.function import PrimFunc
from tenloom.tirx.op import *  # noqa: F403
from tenloom.tirx.reduction import comm_reducer, max, min, sum
from tenloom.tirx.stmt import (
    AssertStmt,
    BufferStore,
    Evaluate,
    For,
    ForKind,
    IfThenElse,
    SBlock,
    SeqStmt,
    Stmt,
    While,
)

__all__ = [
    "EQ",
    "LE",
    "LT",
    "NE",
    "Add",
    "And",
    "AssertStmt",
    "Broadcast",
    "Buffer",
    "BufferLoad",
    "BufferRegion",
    "BufferStore",
    "Call",
    "Cast",
    "CommReducer",
    "Div",
    "Evaluate",
    "FloatImm",
    "FloorDiv",
    "FloorMod",
    "For",
    "ForKind",
    "IfThenElse",
    "IntImm",
    "IterVar",
    "Let",
    "Max",
    "Min",
    "Mod",
    "Mul",
    "Not",
    "Or",
    "PrimExpr",
    "PrimFunc",
    "ProducerLoad",
    "Ramp",
    "Reduce",
    "SBlock",
    "Select",
    "SeqStmt",
    "Shuffle",
    "Stmt",
    "StringImm",
    "Sub",
    "Var",
    "While",
    "call_extern",
    "call_packed",
    "call_pure_extern",
    "comm_reducer",
    "const",
    "decl_buffer",
    "max",
    "min",
    "sum",
]
__all__ += op.__all__


def __getattr__(name: str) -> Any:
    if name == "build":
        from tenloom._compile import build

        return build
    return compat.old_name(__name__, name)
