"""`R`: the names with which script describes a function of Relax."""

import builtins
import typing

from tenloom import _spellings
from tenloom.relax import expr as _expr
from tenloom.relax import op as _op
from tenloom.relax.expr import ExternFunc, ShapeExpr, TupleGetItem, const, prim_value
from tenloom.relax.op import *  # noqa: F403
from tenloom.relax.script._parser import Decorator as _Decorator
from tenloom.relax.script._statements import Dataflow as dataflow
from tenloom.relax.script._statements import emit, emit_te, func_attr, match_cast, output
from tenloom.relax.script._types import Any, Callable, Prim, Shape, Tensor, Tuple
from tenloom.runtime import cpu, cuda, device, opencl

function = _Decorator()
Object = Any
shape, str, dtype = ShapeExpr, _expr.StringImm, _expr.DataTypeImm


def tuple(*fields: typing.Any) -> _expr.Tuple:
    return _expr.Tuple(fields)


__all__ = [
    "Any",
    "Callable",
    "ExternFunc",
    "Object",
    "Prim",
    "Shape",
    "ShapeExpr",
    "Tensor",
    "Tuple",
    "TupleGetItem",
    "const",
    "cpu",
    "cuda",
    "dataflow",
    "device",
    "dtype",
    "emit",
    "emit_te",
    "func_attr",
    "function",
    "match_cast",
    "opencl",
    "output",
    "prim_value",
    "shape",
    "str",
    "tuple",
]
__all__ += _op.__all__


def __getattr__(name: builtins.str) -> typing.Any:
    return _spellings.old_name(__name__, name)
