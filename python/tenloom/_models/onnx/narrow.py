"""Tensors of the narrow `formats`. Inside a model each is a formula for its values, tagged with its
format, so that operators that move elements need not know of it. Only weights are packed."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tenloom import te, topi
from tenloom._models.formulas import converted
from tenloom._models.graph import Graph
from tenloom._models.onnx.formats import FORMATS, Format, Integer, RoundMode
from tenloom._models.onnx.node import dtype_of
from tenloom.runtime import DataType
from tenloom.topi._shapes import Extent
from tenloom.topi.broadcast import elementwise

_DECODE = "decode"


def type_named_by(code: int) -> str:
    """The name of a format, or else a dtype."""
    with contextlib.suppress(KeyError):
        if (name := onnx.helper.tensor_dtype_to_np_dtype(code).name) in FORMATS:
            return str(name)
    return dtype_of(code)


def format_of(x: te.Tensor | None) -> Format | None:
    return None if x is None else FORMATS.get(getattr(x.op, "tag", ""))


def type_of(x: te.Tensor) -> str:
    return own.name if (own := format_of(x)) else x.dtype


def tagged(values: te.Tensor, wanted: Format | None) -> Any:
    if format_of(values) == wanted:
        return values
    return te.compute(values.shape, values, values.op.name, wanted.name if wanted else "")


def cast(x: te.Tensor, to: str, saturates: bool = True, mode: RoundMode = "up") -> Any:
    """From and to any format or dtype."""
    if not (wanted := FORMATS.get(to)):
        return converted(tagged(x, None), to)
    return tagged(elementwise("cast", lambda v: wanted.cast(v, saturates, mode), x), wanted)


def code_at(packed: te.Tensor, bits: int, row: Sequence[Any], k: Any) -> Any:
    """Neighbours along the last axis share a byte, and the first has its lowest bits."""
    count = 8 // bits
    if count == 1:
        return packed(*row, k).astype("int32")
    return (packed(*row, k // count).astype("int32") >> bits * (k % count)) & (2**bits - 1)


def _packed(codes: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """Unlike in a file, each row starts a byte, so that no subscript mixes two axes."""
    count = 8 // bits
    packed = np.zeros((*codes.shape[:-1], -(-codes.shape[-1] // count)), "uint8")
    for place in range(count):
        part = codes[..., place::count] & (2**bits - 1)
        packed[..., : part.shape[-1]] |= part << (bits * place)
    return packed


def constant(graph: Graph, name: str, values: NDArray[Any]) -> Any:
    """Of any format or dtype."""
    if not (own := FORMATS.get(values.dtype.name)):
        return graph.constant(name, values)
    if values.ndim == 0:
        return tagged(graph.constant(name, values.astype(own.carrier)), own)
    packed = graph.constant(name, _packed(values.view("uint8"), own.bits))
    return decoded(packed, own, values.shape[-1])


def decoded(packed: te.Tensor, own: Format, length: Extent) -> Any:
    """Rows of `length` elements, from those of bytes."""

    def element(*i: Any) -> Any:
        return own.value_of(code_at(packed, own.bits, i[:-1], i[-1]))

    return te.compute([*packed.shape[:-1], length], element, _DECODE, own.name)


def bytes_behind(x: te.Tensor) -> te.Tensor | None:
    """What it was `decoded` from, if it was."""
    sources = x.op.input_tensors if format_of(x) and x.op.name == _DECODE else ()
    return next((source for source in sources if source.dtype == "uint8"), None)


def full(shape: Sequence[Extent], value: NDArray[Any]) -> Any:
    own = FORMATS.get(value.dtype.name)
    dtype = own.carrier if own else value.dtype.name
    return tagged(topi.full(shape, dtype, value.astype(dtype).item()), own)


def outer_dtype(name: str) -> DataType:
    """What a caller has in its place: a byte for each element, with an integer's value or a float's
    bits."""
    if not (own := FORMATS.get(name)):
        return DataType(name)
    return DataType("int8" if isinstance(own, Integer) and own.is_signed else "uint8")


def from_outside(x: te.Tensor, name: str) -> Any:
    if not (own := FORMATS.get(name)):
        return x
    mask = 2**own.bits - 1
    return tagged(elementwise("decode", lambda v: own.value_of(v.astype("int32") & mask), x), own)


def for_outside(x: te.Tensor) -> Any:
    if not (own := format_of(x)):
        return x
    codes = x if isinstance(own, Integer) else elementwise("encode", own.code_of, x)
    return converted(codes, outer_dtype(own.name))
