"""Buffers, and views of their memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import _core, error
from tenloom._node import Node, field
from tenloom._register import registered
from tenloom.runtime import Array, DataType
from tenloom.tirx._operands import (
    Comparable,
    ExprLike,
    PrimExpr,
    as_expr,
    as_guard,
    as_index,
    as_list,
    as_shape,
    choose,
    const,
    ramp,
)

__all__ = ["Buffer", "BufferRegion", "decl_buffer", "is_buffer_var"]


def _mask_or_condition(predicate: ExprLike | None) -> tuple[PrimExpr | None, PrimExpr | None]:
    """Returns a vector predicate as `(mask, None)`, and a scalar one as `(None, condition)`."""
    if predicate is None:
        return None, None
    test = as_expr(predicate)
    return (test, None) if test.dtype.lanes > 1 else (None, as_guard(test))


def _as_data(index: PrimExpr) -> PrimExpr:
    return index.astype("int32")


class BufferLike:
    """What buffers and their views share. Subscripts give a load, and slices a region."""

    READ, WRITE = 1, 2
    __iter__ = None

    name: str
    dtype: DataType
    shape: Array[PrimExpr]
    # The declared strides and offset, which `with_real_layouts` binds to the actual ones.
    _layout: tuple[Sequence[Any], Any] = ((), None)

    def _locate(self, indices: list[PrimExpr]) -> tuple[Buffer, list[PrimExpr]]:
        """Returns the underlying buffer of an element, and its subscripts in that buffer."""
        raise NotImplementedError

    def _pointer(self, writes: bool, offset: PrimExpr) -> PrimExpr:
        raise NotImplementedError

    def _stride(self, axis: int) -> PrimExpr:
        raise NotImplementedError

    @property
    def strides(self) -> Array[PrimExpr]:
        """The strides in elements that the buffer has when the kernel runs."""
        return Array(_as_data(self._stride(axis)) for axis in range(len(self.shape)))

    @property
    def elem_offset(self) -> PrimExpr:
        """Always zero, since `data` points to the first element."""
        return const(0)

    @property
    def data(self) -> PrimExpr:
        """A pointer to the first element, for a call that may write there."""
        pointer = self.access_ptr("rw")
        pointer._target = self  # type: ignore[attr-defined]
        return pointer

    def access_ptr(
        self,
        access_mask: str | int,
        ptr_type: str = "handle",
        content_lanes: int = 1,
        offset: ExprLike = 0,
        extent: ExprLike | None = None,
        *,
        origin: Sequence[ExprLike] | None = None,
        extents: Sequence[ExprLike] = (),
    ) -> PrimExpr:
        """A pointer `offset` elements in, for a call that reads ("r") or writes ("w") there.

        With `origin` it counts from that element, and the call touches only `extents` from there.
        """
        writes = "w" in access_mask if isinstance(access_mask, str) else access_mask & self.WRITE
        start = as_index(offset if content_lanes == 1 else as_expr(offset) * content_lanes)
        if origin is None:
            return self._pointer(bool(writes), start)
        window = Window(self, [as_index(x) for x in origin], list(extents))
        return window._pointer(bool(writes), start)

    def _element(self, indices: Any) -> tuple[Buffer, list[PrimExpr]]:
        items = as_list(indices)
        if len(items) != len(self.shape):
            raise error.ValueError(
                f"{self.name!r} has shape {tuple(self.shape)}: "
                f"expected {len(self.shape)} indices, got {len(items)}"
            )
        if any(isinstance(item, slice) for item in items):
            items = BufferRegion(self, items)._as_vector()
        return self._locate([as_index(item) for item in items])

    def vload(self, begin: Any, dtype: Any = None, predicate: ExprLike | None = None) -> PrimExpr:
        """A vector dtype reads that many elements. Lanes where `predicate` is false give zero."""
        indices = as_list(begin)
        if dtype is not None and DataType(dtype).lanes > self.dtype.lanes:
            indices[-1] = ramp(indices[-1], 1, DataType(dtype).lanes)
        buffer, at = self._element(indices)
        mask, condition = _mask_or_condition(predicate)
        read: PrimExpr = _core.make(
            "Load", dtype=_with_lanes(buffer.dtype, at), buffer=buffer, indices=at, mask=mask
        )
        if condition is None:
            return read
        return choose("if_then_else", condition, read, const(0).astype(read.dtype))

    def vstore(self, begin: Any, value: ExprLike, predicate: ExprLike | None = None) -> Any:
        """The statement that stores `value`, converted to the buffer's dtype."""
        indices = as_list(begin)
        stored = const(value, self.dtype) if isinstance(value, int | float) else as_expr(value)
        # A vector that is stored at a scalar subscript fills consecutive elements.
        if (
            stored.dtype.lanes > self.dtype.lanes
            and indices
            and not isinstance(indices[-1], slice)
            and as_expr(indices[-1]).dtype.lanes == 1
        ):
            indices[-1] = ramp(indices[-1], 1, stored.dtype.lanes)
        buffer, at = self._element(indices)
        stored = _core.name_shared(stored.astype(_with_lanes(buffer.dtype, at)))
        mask, condition = _mask_or_condition(predicate)
        write = _core.make("Store", buffer=buffer, indices=at, value=stored, mask=mask)
        if condition is None:
            return write
        return _core.make("If", condition=condition, then_case=write)

    def __getitem__(self, indices: Any) -> Any:
        items = as_list(indices)
        is_region = any(isinstance(item, slice) for item in items)
        return BufferRegion(self, items) if is_region else self.vload(items)

    def _as_tensor(self) -> PrimExpr:
        """Describes the buffer by its pointer, extents and strides, as an argument of
        `call_packed`."""
        numbers = [*map(as_index, self.shape), *map(self._stride, range(len(self.shape)))]
        return _core.make(  # type: ignore[no-any-return]
            "Call", dtype="handle", op="tensor_view", args=[self.access_ptr("rw"), *numbers]
        )


def _with_lanes(dtype: DataType, indices: list[PrimExpr]) -> DataType:
    return dtype._with_lanes(dtype.lanes * (indices[-1].dtype.lanes if indices else 1))


@registered
class Buffer(BufferLike, Node):
    """Compact row-major memory."""

    name: str = field("name")
    dtype: DataType = field("dtype")

    @property
    def shape(self) -> Array[PrimExpr]:  # type: ignore[override]
        return Array(_core.declared_shape(self))

    def scope(self) -> str:
        return str(self._field("scope"))

    def _locate(self, indices: list[PrimExpr]) -> tuple[Buffer, list[PrimExpr]]:
        return self, indices

    def _pointer(self, writes: bool, offset: PrimExpr) -> PrimExpr:
        return _core.make("Address", dtype="handle", buffer=self, offset=offset, writes=writes)  # type: ignore[no-any-return]

    def _stride(self, axis: int) -> PrimExpr:
        return _core.stride(self, axis)


def is_buffer_var(value: Any) -> bool:
    return isinstance(value, BufferLike)


def _shifted(index: PrimExpr, start: PrimExpr) -> PrimExpr:
    if index.dtype.lanes > 1 and hasattr(index, "stride"):
        return ramp(start + index.base, index.stride, index.dtype.lanes)  # type: ignore[attr-defined]
    return start + index


class Window(BufferLike):
    """A rectangular region of another buffer. If it has a lower rank, its axes are the last axes of
    that buffer, and the leading ones are fixed at the origin."""

    def __init__(
        self, whole: BufferLike, origin: list[PrimExpr], shape: Sequence[ExprLike], name: str = ""
    ) -> None:
        self.name, self.dtype, self.shape = name or whole.name, whole.dtype, Array(as_shape(shape))
        self._whole, self._origin = whole, origin
        self._fixed = len(origin) - len(shape)

    def _locate(self, indices: list[PrimExpr]) -> tuple[Buffer, list[PrimExpr]]:
        moved = map(_shifted, indices, self._origin[self._fixed :])
        return self._whole._locate([*self._origin[: self._fixed], *moved])

    def _pointer(self, writes: bool, offset: PrimExpr) -> PrimExpr:
        buffer, origin = self._whole._locate(self._origin)
        if not isinstance(self._whole, Buffer):
            steps = (index * buffer._stride(axis) for axis, index in enumerate(origin))
            return buffer._pointer(writes, sum(steps, offset))
        extents = [as_index(n) for n in (1,) * self._fixed + tuple(self.shape)]
        return _core.with_fields(buffer._pointer(writes, offset), origin=origin, extents=extents)  # type: ignore[no-any-return]

    def _stride(self, axis: int) -> PrimExpr:
        return self._whole._stride(self._fixed + axis)


class Reshaped(BufferLike):
    """A view of another buffer's flattened elements, from `offset` on, with its own shape and
    strides."""

    def __init__(
        self,
        whole: BufferLike,
        shape: Sequence[ExprLike],
        name: str,
        strides: Sequence[ExprLike] = (),
        offset: ExprLike = 0,
    ) -> None:
        self.name, self.dtype, self.shape = name, whole.dtype, Array(as_shape(shape))
        self._whole, self._offset = whole, as_index(offset)
        self._strides = [as_index(stride) for stride in strides] or compact_strides(self.shape)

    def _locate(self, indices: list[PrimExpr]) -> tuple[Buffer, list[PrimExpr]]:
        lanes = indices[-1].dtype.lanes if indices else 1
        if lanes > 1:
            buffer, first = self._locate([*indices[:-1], indices[-1].base])  # type: ignore[attr-defined]
            step = indices[-1].stride * self._strides[-1]  # type: ignore[attr-defined]
            return buffer, [*first[:-1], ramp(first[-1], step, lanes)]
        rest = sum(
            (i * stride for i, stride in zip(indices, self._strides, strict=True)), self._offset
        )
        digits = []
        for extent in reversed(self._whole.shape[1:]):
            base = as_index(1 if extent == 0 else extent)
            digits.append(rest % base)
            rest = rest // base
        return self._whole._locate([rest, *reversed(digits)][: len(self._whole.shape)])

    def _pointer(self, writes: bool, offset: PrimExpr) -> PrimExpr:
        return self._whole._pointer(writes, self._offset + offset)

    def _stride(self, axis: int) -> PrimExpr:
        return self._strides[axis]


def compact_strides(shape: Sequence[PrimExpr]) -> list[PrimExpr]:
    strides = [as_index(1)]
    for extent in reversed(shape[1:]):
        strides.insert(0, strides[0] * as_index(extent))
    return strides[: len(shape)]


class BufferRegion(Comparable):
    """A rectangular region of a buffer, given by slices. As an operand it is a vector load along
    the last axis."""

    def __init__(self, buffer: BufferLike, indices: list[Any]) -> None:
        if len(indices) != len(buffer.shape):
            raise error.ValueError(
                f"{buffer.name!r} has shape {tuple(buffer.shape)}: "
                f"expected {len(buffer.shape)} indices, got {len(indices)}"
            )
        self.buffer = buffer
        self._indices = indices
        self.origin: list[PrimExpr] = []
        self.extents: list[PrimExpr] = []
        for item, whole in zip(indices, buffer.shape, strict=True):
            if isinstance(item, slice):
                start = as_expr(0 if item.start is None else item.start)
                stop = whole if item.stop is None else item.stop
            else:
                start = as_expr(item)
                stop = start + 1
            self.origin.append(start)
            self.extents.append(_core.simplified(stop - start, []))

    def _window(self, shape: Sequence[ExprLike], name: str = "") -> Window:
        if any(isinstance(item, slice) and item.step not in (None, 1) for item in self._indices):
            raise error.ValueError(f"a region of {self.buffer.name!r} cannot have a step")
        return Window(self.buffer, list(map(as_index, self.origin)), shape, name)

    def _as_vector(self) -> list[Any]:
        *rows, last = self._indices
        count = getattr(self.extents[-1], "value", None)
        if any(isinstance(item, slice) for item in rows) or not isinstance(count, int):
            raise error.ValueError(
                f"a vector of {self.buffer.name!r} is one slice of constant length along "
                "its last axis"
            )
        step = int(last.step or 1)
        lanes = -(-count // step)  # The quotient, rounded up.
        return [*rows, ramp(self.origin[-1], step, lanes)]

    def _expr(self) -> PrimExpr:
        return self.buffer.vload(self._as_vector())


def _declares_other_strides(buffer: Buffer) -> bool:
    """Whether some constant among its declared strides is not the compact one."""
    declared = (getattr(stride, "value", stride) for stride in buffer._layout[0])
    return any(
        isinstance(stride, int) and stride != getattr(real, "value", None)
        for stride, real in zip(declared, compact_strides(buffer.shape), strict=False)
    )


def decl_buffer(
    shape: Any,
    dtype: Any = None,
    name: str = "buffer",
    data: Any = None,
    strides: Sequence[ExprLike] | None = None,
    elem_offset: ExprLike | None = None,
    scope: str = "",
    data_alignment: int = -1,
    offset_factor: int = 0,
    buffer_type: str = "",
) -> Any:
    """Declares a buffer, of float32 by default. With `data=B.data` it is a view of B.

    Variables among `strides` and `elem_offset` stand for the real ones. Kernels take any layout
    and alignment, so `data_alignment` and `offset_factor` have no effect.
    """
    element = DataType("float32" if dtype is None else dtype)
    extents = as_shape(shape)
    if strides and len(strides) != len(extents):
        raise error.ValueError(f"{name!r}: expected {len(extents)} strides, got {len(strides)}")
    if buffer_type not in ("", "default"):
        raise error.ValueError(
            f"{name!r}: there are no {buffer_type!r} buffers: "
            "broadcast the argument, as torch.expand does"
        )
    if data is not None:
        target = getattr(data, "_target", None)
        if target is None or target.dtype != element:
            raise error.ValueError(
                f"{name!r}: expected as data the `.data` of another buffer of {element}"
            )
        if isinstance(target, Buffer) and _declares_other_strides(target):
            raise error.ValueError(
                f"{name!r}: {target.name!r} is compact, whatever its declared strides say: "
                "give those to a view of a flat buffer"
            )
        return Reshaped(
            target, extents, name, strides or (), 0 if elem_offset is None else elem_offset
        )
    checked = _core.buffer_like(name, extents, element)
    buffer = _core.with_fields(
        checked, shape=[as_index(n) for n in extents], scope=scope or "global"
    )
    buffer._layout = (strides or (), elem_offset)
    return buffer
