"""Represents tensors of the narrow `formats`.

Inside a model, such a tensor is a formula for its values in the carrier dtype, and the stage's tag
names the format. So operators that only move elements need not know the format. Only weights are
stored packed.
"""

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
    """The name of the narrow format or the dtype for one of ONNX's type codes."""
    with contextlib.suppress(KeyError):
        if (name := onnx.helper.tensor_dtype_to_np_dtype(code).name) in FORMATS:
            return str(name)
    return dtype_of(code)


def format_of(x: te.Tensor | None) -> Format | None:
    return None if x is None else FORMATS.get(getattr(x.op, "tag", ""))


def type_of(x: te.Tensor) -> str:
    return fmt.name if (fmt := format_of(x)) else x.dtype


def tagged(values: te.Tensor, wanted: Format | None) -> Any:
    """Tags the values with a format, or with None removes the tag. It does not round them."""
    if format_of(values) == wanted:
        return values
    return te.compute(values.shape, values, values.op.name, wanted.name if wanted else "")


def cast(x: te.Tensor, to: str, saturates: bool = True, mode: RoundMode = "up") -> Any:
    """Casts between any two narrow formats or dtypes."""
    if not (wanted := FORMATS.get(to)):
        return converted(tagged(x, None), to)
    return tagged(elementwise("cast", lambda v: wanted.cast(v, saturates, mode), x), wanted)


def code_at(packed: te.Tensor, bits: int, row: Sequence[Any], k: Any) -> Any:
    """Extracts element `k` of a packed row. A byte's first element is in its lowest bits."""
    count = 8 // bits
    if count == 1:
        return packed(*row, k).astype("int32")
    return (packed(*row, k // count).astype("int32") >> bits * (k % count)) & (2**bits - 1)


def _packed(codes: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """Packs codes along the last axis.

    Unlike in a file, each row starts a new byte, so that no subscript mixes two axes.
    """
    count = 8 // bits
    packed = np.zeros((*codes.shape[:-1], -(-codes.shape[-1] // count)), "uint8")
    for place in range(count):
        part = codes[..., place::count] & (2**bits - 1)
        packed[..., : part.shape[-1]] |= part << (bits * place)
    return packed


def constant(graph: Graph, name: str, values: NDArray[Any]) -> Any:
    """Declares a constant of any format or dtype. A narrow one is stored packed."""
    if not (fmt := FORMATS.get(values.dtype.name)):
        return graph.constant(name, values)
    if values.ndim == 0:
        return tagged(graph.constant(name, values.astype(fmt.carrier)), fmt)
    packed = graph.constant(name, _packed(values.view("uint8"), fmt.bits))
    return decoded(packed, fmt, values.shape[-1])


def decoded(packed: te.Tensor, fmt: Format, length: Extent) -> Any:
    """Decodes rows of packed bytes to rows of `length` values."""

    def element(*i: Any) -> Any:
        return fmt.value_of(code_at(packed, fmt.bits, i[:-1], i[-1]))

    return te.compute([*packed.shape[:-1], length], element, _DECODE, fmt.name)


def bytes_behind(x: te.Tensor) -> te.Tensor | None:
    """The packed tensor that `x` was `decoded` from, or else None."""
    sources = x.op.input_tensors if format_of(x) and x.op.name == _DECODE else ()
    return next((source for source in sources if source.dtype == "uint8"), None)


def full(shape: Sequence[Extent], value: NDArray[Any]) -> Any:
    fmt = FORMATS.get(value.dtype.name)
    dtype = fmt.carrier if fmt else value.dtype.name
    return tagged(topi.full(shape, dtype, value.astype(dtype).item()), fmt)


def outer_dtype(name: str) -> DataType:
    """The dtype of an input or an output of this type.

    A narrow format takes a byte for each element, which holds an integer's value or a float's bits.
    """
    if not (fmt := FORMATS.get(name)):
        return DataType(name)
    return DataType("int8" if isinstance(fmt, Integer) and fmt.is_signed else "uint8")


def from_outside(x: te.Tensor, name: str) -> Any:
    """Decodes an input from its `outer_dtype`."""
    if not (fmt := FORMATS.get(name)):
        return x
    mask = 2**fmt.bits - 1
    return tagged(elementwise("decode", lambda v: fmt.value_of(v.astype("int32") & mask), x), fmt)


def for_outside(x: te.Tensor) -> Any:
    """Encodes an output in its `outer_dtype`."""
    if not (fmt := format_of(x)):
        return x
    codes = x if isinstance(fmt, Integer) else elementwise("encode", fmt.code_of, x)
    return converted(codes, outer_dtype(fmt.name))
