"""An operator on 16-bit floats is worked in float32, and rounded at most once, at its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom._models.formulas import converted, rounded, widened

Tensors = Sequence[Any]


def _is_half(tensor: Any) -> bool:
    return tensor is not None and tensor.dtype in ("float16", "bfloat16")


def _type_names(formals: Sequence[Any], count: int) -> list[str]:
    """The last parameter may stand for any number."""
    return [formals[min(d, len(formals) - 1)].type_str for d in range(count)]


def types_follow(schema: Any, inputs: Tensors) -> bool:
    """Whether each result has the type of one of these inputs."""
    names = _type_names(schema.inputs, len(inputs))
    given = {name for name, x in zip(names, inputs, strict=True) if x is not None}
    return all(formal.type_str in given for formal in schema.outputs)


def in_float32(schema: Any, operator: Callable[[Tensors], Tensors], inputs: Tensors) -> Tensors:
    """The schema says which input's type each result has."""
    if not any(map(_is_half, inputs)):
        return operator(inputs)
    halves = {
        name: x.dtype
        for name, x in zip(_type_names(schema.inputs, len(inputs)), inputs, strict=True)
        if _is_half(x)
    }
    gives_halves = any(formal.type_str in halves for formal in schema.outputs)
    widen = widened if gives_halves else lambda x: converted(x, "float32")
    results = operator([widen(x) if _is_half(x) else x for x in inputs])
    return [
        rounded(y, halves[name]) if y is not None and name in halves else y
        for name, y in zip(_type_names(schema.outputs, len(results)), results, strict=True)
    ]
