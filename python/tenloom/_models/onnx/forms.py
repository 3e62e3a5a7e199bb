"""Refuses the versions, attributes and values that a converter does not declare.

Otherwise a form of an operator that it does not implement would be silently ignored.
"""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal

import onnx

from tenloom import error
from tenloom._models.converters import refuse
from tenloom._models.onnx.node import Converter

# The last version of the standard that the converters were checked against.
_LAST_OPSET = 29


def schema_of(kind: str, opset: int) -> Any:
    """The operator's schema at this opset, or None if the standard has no such operator."""
    if opset > (known := onnx.defs.onnx_opset_version()):
        refuse(f"opset {opset}: the installed onnx knows up to {known}")
    if opset < 1:
        refuse("the model imports no opset")
    # Some operators, such as LayerNormalization, were exported before the standard had them, so a
    # later opset's schema is accepted.
    later = (v for v in range(opset, known + 1) if onnx.defs.has(kind, v))
    return None if (version := next(later, None)) is None else onnx.defs.get_schema(kind, version)


def check_names(attributes: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in attributes if name not in known]:
        refuse(f"the attribute {min(unknown)}")


def check_input_count(count: int, most: int) -> None:
    if count > most:
        raise error.ValueError(f"expected at most {most} inputs, got {count}")


@functools.cache
def _choices_of(function: Callable[..., Any]) -> dict[str, tuple[Any, ...]]:
    """For each parameter after the node, the values that its `Literal` allows, or () for any."""
    hints = typing.get_type_hints(function)
    return {
        name: typing.get_args(hints[name]) if typing.get_origin(hints[name]) is Literal else ()
        for name, parameter in list(inspect.signature(function).parameters.items())[1:]
        if parameter.kind != parameter.VAR_KEYWORD
    }


def check_form(converter: Converter, schema: Any, attributes: Mapping[str, Any]) -> None:
    if not converter.since <= schema.since_version <= _LAST_OPSET:
        refuse(f"its version of opset {schema.since_version}")
    functions = [converter.function, *filter(None, [converter.passes_to])]
    check_names(attributes, [name for function in functions for name in _choices_of(function)])
    # The other converter's parameters include its inputs, which are not attributes.
    if converter.passes_to:
        check_names(attributes, schema.attributes)
    for function in functions:
        check_choices(function, attributes)


def check_choices(function: Callable[..., Any], attributes: Mapping[str, Any]) -> None:
    for name, value in attributes.items():
        if (choices := _choices_of(function).get(name)) and value not in choices:
            refuse(f"{name}={value!r}")
