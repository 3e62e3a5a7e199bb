"""Functions: loops and blocks over buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tenloom import _core, error
from tenloom._node import Node, field
from tenloom._register import registered, stands_for
from tenloom._spellings import with_old_members
from tenloom.runtime import Array, Map
from tenloom.tirx._attributes import Attributes, current_key, from_nodes, to_nodes
from tenloom.tirx._operands import PrimExpr, as_expr, as_index
from tenloom.tirx.buffer import Buffer, BufferLike
from tenloom.tirx.expr import IntImm, Var, variable_in
from tenloom.tirx.stmt import Stmt

__all__ = ["PrimFunc"]


@stands_for("Requirement")
class _Requirement(Node): ...


@registered
@with_old_members
class PrimFunc(Node):
    """Loops and blocks over buffers: what `compile` takes."""

    params: Array[Buffer | Var] = field("params")
    body: Stmt = field("body")

    def __init__(
        self, params: Sequence[Buffer | Var], body: Stmt, *, attrs: Mapping[str, Any] | None = None
    ) -> None:
        self._become(make_function("main", params, body).with_attr(attrs or {}))

    @property
    def buffer_map(self) -> Mapping[Buffer, Buffer]:
        """Maps each buffer parameter to itself, since there are no separate handle variables."""
        return Map({param: param for param in self.params if isinstance(param, Buffer)})

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The attributes, which include the function's name as "global_symbol"."""
        return Attributes(
            {**from_nodes(self._field("attributes")), "global_symbol": self._field("name")}
        )

    def with_attr(
        self, attr_key_or_dict: str | Mapping[str, Any], attr_value: Any = None
    ) -> PrimFunc:
        changes = (
            {attr_key_or_dict: attr_value}
            if isinstance(attr_key_or_dict, str)
            else attr_key_or_dict
        )
        values = {node._field("key"): node._field("value") for node in self._field("attributes")}
        values.update({current_key(key): value for key, value in changes.items()})
        name = values.pop("global_symbol", None) or self._field("name")
        kept = {key: value for key, value in values.items() if value is not None}
        return _core.with_fields(self, name=name, attributes=to_nodes(kept))  # type: ignore[no-any-return]

    with_attrs = with_attr

    def with_body(self, new_body: Stmt, span: Any = None) -> PrimFunc:
        function: PrimFunc = _core.with_fields(self, body=new_body)
        _core.verify(function)
        return function

    def without_attr(self, attr_key: str) -> PrimFunc:
        return self.with_attr(attr_key, None)

    def specialize(self, param_map: Mapping[Any, Any]) -> PrimFunc:
        """Substitutes values for scalar parameters and sizes. Mapping a buffer to another buffer
        gives its symbolic extents the other's values."""
        values: list[tuple[Node, Node]] = []
        for key, value in param_map.items():
            if not isinstance(key, Buffer):
                values.append((as_expr(key), as_expr(value)))
                continue
            if not isinstance(value, BufferLike) or len(value.shape) != len(key.shape):
                raise error.ValueError(
                    f"specialize: expected a buffer of rank {len(key.shape)} for "
                    f"{key.name!r}, got {value!r}"
                )
            for own, given in zip(key.shape, value.shape, strict=True):
                if variable_in(own) is not None:
                    values.append((own, given))
                elif isinstance(own, IntImm) and as_index(own) != as_index(given):
                    raise error.ValueError(
                        f"specialize: {key.name!r} has shape {tuple(key.shape)}, not "
                        f"{tuple(value.shape)}"
                    )
        return _core.specialize(self, values)

    def __getattr__(self, name: str) -> str:
        # A property would hide the class's own `__name__`.
        if name != "__name__":
            raise AttributeError(f"a PrimFunc has no attribute {name!r}")
        return str(self._field("name"))


def with_real_layouts(body: Stmt, params: Sequence[Node], buffers: Sequence[BufferLike]) -> Stmt:
    """Substitutes the actual strides and offsets for those that were declared as variables. Any
    other declared stride must equal the actual one wherever a call is given a pointer to the
    buffer."""
    layouts: list[tuple[PrimExpr, PrimExpr, Buffer | None, str]] = []
    for buffer in buffers:
        strides, offset = buffer._layout
        whole = buffer if isinstance(buffer, Buffer) else None
        for axis, stride in enumerate(strides):
            refusal = (
                f"{buffer.name!r} does not have its declared strides {tuple(strides)}: "
                "make them variables"
            )
            layouts.append((as_expr(stride), buffer._stride(axis), whole, refusal))
        if offset is not None:
            layouts.append((as_expr(offset), as_index(0), None, ""))
    return _core.with_real_layouts(body, params, layouts)


def make_function(
    name: str,
    params: Sequence[Node],
    body: Stmt,
    views: Sequence[BufferLike] = (),
    requirements: Sequence[Node] = (),
) -> PrimFunc:
    """Builds and verifies a function from statements in the user's dtypes, and gives its sizes the
    exact index type."""
    buffers = [*(param for param in params if isinstance(param, Buffer)), *views]
    scalars = [param if (var := variable_in(param)) is None else var for param in params]
    body = with_real_layouts(body, scalars, buffers)
    function = _core.declare_sizes(
        _core.make(
            "PrimFunc", name=name, params=scalars, requirements=list(requirements), body=body
        )
    )
    _core.verify(function)
    return function
