"""Wraps converters to handle 16-bit floats and narrow formats.

An operator on 16-bit floats computes in float32, and rounds at most once, at its results. An
operator that moves the elements of a narrow format moves their values, and its results keep the
format.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from tenloom._models.converters import refuse
from tenloom._models.formulas import converted, rounded, widened
from tenloom._models.onnx import narrow

Tensors = Sequence[Any]


def _is_half(tensor: Any) -> bool:
    return tensor is not None and tensor.dtype in ("float16", "bfloat16")


def _type_names(formals: Sequence[Any], count: int) -> list[str]:
    """The type variable of each of `count` arguments. The last formal may be variadic."""
    return [formals[min(d, len(formals) - 1)].type_str for d in range(count)]


def types_follow(schema: Any, inputs: Tensors) -> bool:
    """Whether each result has the type of one of these inputs."""
    names = _type_names(schema.inputs, len(inputs))
    given = {name for name, x in zip(names, inputs, strict=True) if x is not None}
    return all(formal.type_str in given for formal in schema.outputs)


def in_float32(schema: Any, operator: Callable[[Tensors], Tensors], inputs: Tensors) -> Tensors:
    """Applies `operator` to widened inputs, and rounds each result that the schema gives the type
    of a 16-bit input."""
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


# These operators would need a narrow tensor's bits, or a separate format for each result.
_WITHOUT_FORMATS = ("BitCast", "Loop", "Scan")


def keeping_formats(
    schema: Any, operator: Callable[[Tensors], Tensors], inputs: Tensors
) -> Tensors:
    """Applies `operator`, and tags each result that the schema gives the type of a narrow input
    with that input's format."""
    names = _type_names(schema.inputs, len(inputs)) if inputs else []
    formats = {
        name: fmt for name, x in zip(names, inputs, strict=True) if (fmt := narrow.format_of(x))
    }
    if not formats:
        return operator(inputs)
    allowed = {entry.type_param_str: entry.allowed_type_strs for entry in schema.type_constraints}
    for name, fmt in formats.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(fmt.name))
        spelling = f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"
        if schema.name in _WITHOUT_FORMATS or spelling not in allowed.get(name, ()):
            refuse(f"an input of {fmt.name}")
    results = operator(inputs)
    return [
        narrow.tagged(y, formats[name]) if y is not None and name in formats else y
        for name, y in zip(_type_names(schema.outputs, len(results)), results, strict=True)
    ]
