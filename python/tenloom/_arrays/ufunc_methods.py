"""`np.add.at`, `np.maximum.reduce` and the like."""

from __future__ import annotations

import functools
from typing import Any

from tenloom import te
from tenloom._arrays import indexing, operands
from tenloom._arrays.operands import CANNOT_CHANGE_CAPTURED, any_array, array, is_traced, operand
from tenloom._arrays.shapes import one_axis
from tenloom._arrays.table import FUNCTIONS, function, unsupported
from tenloom._arrays.ufuncs import UFUNCS
from tenloom.topi.scan import running

_REDUCTIONS = {
    **{"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"},
    **{"logical_and": "all", "logical_or": "any"},
}
_COMBINERS = {
    "add": "add",
    "subtract": "add",
    "multiply": "mul",
    "maximum": "max",
    "minimum": "min",
}


def _reduce(name: str, array: Any, axis: Any = 0, **options: Any) -> Any:
    return FUNCTIONS[name](array, axis, **options)


def _accumulate(name: str, values: Any, axis: Any = 0) -> Any:
    if name in ("sum", "prod"):
        return FUNCTIONS[f"cum{name}"](values, axis)
    return running(f"cum{name}", getattr(te, name), array(values), one_axis(values, axis))


def _at(name: str, a: Any, indices: Any, b: Any) -> None:
    if not is_traced(a):
        raise unsupported(CANNOT_CHANGE_CAPTURED)
    if name != "add" and not isinstance(a, te.Tensor):
        raise unsupported(f"{name}.at on complex numbers")
    if name == "subtract":
        b = -operands.as_dtype(b, a.dtype)
    indexing.assign(a, indices, operand(b), _COMBINERS[name])


def _outer(name: str, a: Any, b: Any) -> Any:
    return FUNCTIONS[name](any_array(a)[(..., *[None] * len(operands.shape(b)))], any_array(b))


for _name, _reduction in _REDUCTIONS.items():
    function(f"{_name}.reduce")(functools.partial(_reduce, _reduction))
    if not _name.startswith("logical"):
        function(f"{_name}.accumulate")(functools.partial(_accumulate, _reduction))
for _name in _COMBINERS:
    function(f"{_name}.at")(functools.partial(_at, _name))
for _name in (name for name, count in UFUNCS.items() if count == 2):
    function(f"{_name}.outer")(functools.partial(_outer, _name))
