"""The names of `T` that annotate parameters and declare values and buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import _core, error, tirx
from tenloom.runtime import DataType
from tenloom.script._function import current, declared_name
from tenloom.tirx._operands import ExprLike, Operand, as_index, as_shape, const, index_var
from tenloom.tirx.buffer import BufferLike, BufferRegion, Window, compact_strides


class Scalar:
    """A dtype. With a value it makes a constant or a cast, and with none a symbolic size."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype

    def __call__(
        self, value: ExprLike | str | None = None, *, is_size_var: bool = False
    ) -> tirx.PrimExpr:
        if value is None:
            return self.variable(declared_name("n"))
        if self.dtype == "index":
            return as_index(value)  # type: ignore[arg-type]
        return const(float(value) if isinstance(value, str) else value, self.dtype)

    def variable(self, name: str, is_parameter: bool = False) -> tirx.PrimExpr:
        # An int64 parameter is data unless it turns out to be a size or a bound.
        if self.dtype in ("int32", "index") or (self.dtype == "int64" and not is_parameter):
            return _core.as_data(index_var(name, "int32" if self.dtype == "int32" else "int64"))
        return tirx.Var(name, self.dtype)

    def __repr__(self) -> str:
        return f"T.{self.dtype}"


class _Handle:
    """The annotation of a parameter that `T.match_buffer` describes."""

    def __call__(self, dtype: Any = None, storage_scope: str = "global") -> _Handle:
        return self

    def __repr__(self) -> str:
        return "T.handle"


handle = _Handle()


def _dtype(dtype: Any) -> DataType:
    if isinstance(dtype, Scalar):
        return DataType(dtype.dtype)
    return DataType("float32" if dtype is None else dtype)


def _position_of(handle: Any) -> int | None:
    """Returns the position of a handle parameter that no buffer describes yet, or else None."""
    params = current("a handle").params
    places = [i for i, known in enumerate(params) if known.same_as(handle)]
    return places[0] if places and handle.dtype == "handle" else None


def _behind_handle(
    handle: tirx.Var,
    shape: list[tirx.PrimExpr],
    dtype: DataType,
    strides: Sequence[ExprLike] | None,
    offset: ExprLike | None,
) -> tirx.Buffer:
    """Returns the buffer parameter that replaces a handle. The first view of the handle determines
    the buffer's size."""
    function = current("a handle")
    if (position := _position_of(handle)) is not None:
        if strides or offset:
            steps = strides or compact_strides(shape)
            spans = (as_index(n - 1) * as_index(s) for n, s in zip(shape, steps, strict=True))
            shape = [sum(spans, as_index(offset or 0)) + 1]
        function.handles[handle] = tirx.decl_buffer(shape, dtype, handle.name)
        function.params[position] = function.handles[handle]
    if handle not in function.handles:
        raise error.ValueError(f"expected a handle or the `.data` of a buffer, got {handle}")
    return function.handles[handle]


def _buffer(
    shape: Any,
    dtype: Any = "float32",
    data: Any = None,
    strides: Sequence[ExprLike] | None = None,
    elem_offset: ExprLike | None = None,
    scope: str = "global",
    align: int = 0,
    offset_factor: int = 0,
    buffer_type: str = "",
    axis_separators: Any = None,
    *,
    name: str = "",
) -> Any:
    if isinstance(data, tirx.Var):
        data = _behind_handle(data, as_shape(shape), _dtype(dtype), strides, elem_offset).data
    return tirx.decl_buffer(
        shape,
        _dtype(dtype),
        name or declared_name("buffer"),
        data,
        strides,
        elem_offset,
        scope,
        buffer_type=buffer_type,
    )


class _BufferType:
    """`T.Buffer(shape, dtype)` annotates a parameter. With `data=B.data` it is a view of B."""

    __call__ = staticmethod(_buffer)

    def __getitem__(self, arguments: Any) -> Any:
        has_dtype = (
            isinstance(arguments, tuple) and len(arguments) == 2 and isinstance(arguments[1], str)
        )
        return _buffer(*arguments) if has_dtype else _buffer(arguments)


Buffer = _BufferType()


def alloc_buffer(shape: Any, dtype: Any = "float32", *args: Any, **kwargs: Any) -> Any:
    """Allocates an uninitialised buffer that lives to the end of the enclosing body. With `data` it
    declares a view."""
    function = current("T.alloc_buffer")
    buffer = _buffer(shape, dtype, *args, **kwargs)
    if isinstance(buffer, tirx.Buffer):
        function.allocate(buffer)
        function.views.append(buffer)
    return buffer


def allocate(
    extents: Any, dtype: Any, scope: str = "global", condition: Any = None, annotations: Any = None
) -> Any:
    """A pointer to uninitialised memory, which `T.Buffer(..., data=pointer)` gives a shape."""
    return alloc_buffer(extents, dtype, scope=scope).data


def match_buffer(
    param: Any,
    shape: Any = None,
    dtype: Any = None,
    data: Any = None,
    strides: Any = None,
    elem_offset: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Describes a parameter that is a handle, or names a region of another buffer."""
    function = current("T.match_buffer")
    if isinstance(param, tirx.BufferLoad):
        param = BufferRegion(param.buffer, list(param.indices))
    if isinstance(param, BufferLike):
        param = BufferRegion(param, [slice(None)] * len(param.shape))
    if isinstance(param, BufferRegion):
        window = _window(param, param.extents if shape is None else as_shape(shape), dtype)
        window._layout = strides or (), elem_offset
        function.views.append(window)
        return window
    position = _position_of(param)
    if position is None or shape is None:
        raise error.ValueError(
            "T.match_buffer takes a T.handle parameter, once, and its shape, or else a "
            "region of a buffer"
        )
    buffer = _buffer(shape, dtype, None, strides, elem_offset, *args, **kwargs)
    function.params[position] = function.handles[param] = buffer
    return buffer


def _window(region: BufferRegion, shape: list[tirx.PrimExpr], dtype: Any) -> Window:
    whole = region.buffer
    wanted = [const(1)] * (len(region.extents) - len(shape)) + shape
    differs = (
        isinstance(a, tirx.IntImm) and isinstance(b, tirx.IntImm) and a.value != b.value
        for a, b in zip(wanted, region.extents, strict=False)
    )
    if (
        len(wanted) != len(region.extents)
        or any(differs)
        or (dtype is not None and _dtype(dtype) != whole.dtype)
    ):
        raise error.ValueError(
            f"the region has shape {tuple(region.extents)} and dtype {whole.dtype}, not "
            f"{tuple(shape)} and {_dtype(dtype or whole.dtype)}"
        )
    if any(_core.reads_memory(start) for start in region.origin):
        region.origin = [current("T.match_buffer").bind("start", start) for start in region.origin]
    return region._window(shape, declared_name("buffer"))


def address_of(element: Operand | BufferLike) -> tirx.PrimExpr:
    if isinstance(element, BufferLike):
        return element.data
    if not isinstance(element, tirx.BufferLoad):
        raise error.TypeError(f"T.address_of: expected an element of a buffer, got {element!r}")
    buffer: Any = element.buffer
    steps = (index * buffer._stride(axis) for axis, index in enumerate(element.indices))
    return buffer.access_ptr("rw", offset=sum(steps, as_index(0)))  # type: ignore[no-any-return]
