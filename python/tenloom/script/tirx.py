"""`T`: the names with which script describes a function."""

import re
from typing import Any

from tenloom import _spellings
from tenloom.script._blocks import axis, init, reads, sblock, where, writes
from tenloom.script._loops import (
    env_thread,
    grid,
    launch_thread,
    parallel,
    scope,
    serial,
    thread_binding,
    unroll,
    vectorized,
)
from tenloom.script._parser import macro, prim_func
from tenloom.script._statements import (
    assume,
    attr,
    buffer_store,
    combine,
    evaluate,
    func_attr,
    func_name,
    require,
    ret,
    sblock_attr,
)
from tenloom.script._types import (
    Buffer,
    Scalar,
    address_of,
    alloc_buffer,
    allocate,
    handle,
    match_buffer,
)
from tenloom.script._values import (
    any_lane,
    check_index,
    comm_reducer,
    dot_pairs,
    let,
    meta_var,
    muladd,
    prefetch,
    stride,
    tensor_view,
    thread_count,
    verbatim,
)
from tenloom.target import Target as target
from tenloom.tirx import (
    EQ,
    GE,
    GT,
    LE,
    LT,
    NE,
    Add,
    And,
    Broadcast,
    Cast,
    Div,
    FloatImm,
    FloorDiv,
    FloorMod,
    IntImm,
    Max,
    Min,
    Mod,
    Mul,
    Not,
    Or,
    Ramp,
    Select,
    Shuffle,
    Sub,
    call_extern,
    call_packed,
    call_pure_extern,
    const,
    max,
    min,
    op,
    tvm_storage_sync,
)
from tenloom.tirx.op import *  # noqa: F403

sblock_alloc_buffer = decl_buffer = alloc_buffer
inline = macro
ramp = Ramp
broadcast = Broadcast

bool = Scalar("bool")
index = Scalar("index")
int8, int16, int32, int64 = (Scalar(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (Scalar(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, bfloat16, float32, float64 = map(Scalar, ("float16", "bfloat16", "float32", "float64"))

__all__ = [
    "EQ",
    "GE",
    "GT",
    "LE",
    "LT",
    "NE",
    "Add",
    "And",
    "Broadcast",
    "Buffer",
    "Cast",
    "Div",
    "FloatImm",
    "FloorDiv",
    "FloorMod",
    "IntImm",
    "Max",
    "Min",
    "Mod",
    "Mul",
    "Not",
    "Or",
    "Ramp",
    "Select",
    "Shuffle",
    "Sub",
    "address_of",
    "alloc_buffer",
    "allocate",
    "any_lane",
    "assume",
    "attr",
    "axis",
    "bfloat16",
    "bool",
    "broadcast",
    "buffer_store",
    "call_extern",
    "call_packed",
    "call_pure_extern",
    "check_index",
    "combine",
    "comm_reducer",
    "const",
    "decl_buffer",
    "dot_pairs",
    "env_thread",
    "evaluate",
    "float16",
    "float32",
    "float64",
    "func_attr",
    "func_name",
    "grid",
    "handle",
    "index",
    "init",
    "inline",
    "int8",
    "int16",
    "int32",
    "int64",
    "launch_thread",
    "let",
    "macro",
    "match_buffer",
    "max",
    "meta_var",
    "min",
    "muladd",
    "parallel",
    "prefetch",
    "prim_func",
    "ramp",
    "reads",
    "require",
    "ret",
    "sblock",
    "sblock_alloc_buffer",
    "sblock_attr",
    "scope",
    "serial",
    "stride",
    "target",
    "tensor_view",
    "thread_binding",
    "thread_count",
    "tvm_storage_sync",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unroll",
    "vectorized",
    "verbatim",
    "where",
    "writes",
]
__all__ += op.__all__


def __getattr__(name: str) -> Any:
    if re.fullmatch(r"(bool|index|u?int\d+|b?float\d+)x\d+", name):
        return Scalar(name)
    return _spellings.old_name(__name__, name)
