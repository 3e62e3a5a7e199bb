"""Effects: state that an exported function takes as parameters, and returns updated."""

from __future__ import annotations

import contextvars
from collections.abc import Sequence
from typing import Any

from tenloom import error
from tenloom.relax import op
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import ShapeExpr, Var
from tenloom.relax.frontend.nn._tensor import (
    Tensor,
    current_builder,
    get_default_dtype,
    wrap_nested,
)
from tenloom.relax.type import AnyType, TensorType


class Effect:
    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Var]:
        """Emits the effect's initial state."""
        raise NotImplementedError

    def create(self, name_hint: str) -> list[Var]:
        """The parameters by which a function takes its state."""
        raise NotImplementedError

    def set_state(self, state_vars: Sequence[Var]) -> None:
        raise NotImplementedError

    def finalize(self) -> list[Var]:
        """The effect's state at the end of a function."""
        raise NotImplementedError

    def to(self, dtype: str | None = None) -> None:
        """Most effects have no dtype to change."""


class _OneObject(Effect):
    """An effect whose state is one opaque object."""

    _state: Var | None = None

    @property
    def state(self) -> Var:
        if self._state is None:
            raise error.ValueError(
                f"a {type(self).__name__} needs a method whose effect_mode is not 'none'"
            )
        return self._state

    def create(self, name_hint: str) -> list[Var]:
        return [Var(name_hint, AnyType())]

    def set_state(self, state_vars: Sequence[Var]) -> None:
        (self._state,) = state_vars

    def finalize(self) -> list[Var]:
        last, self._state = self.state, None
        return [last]


class IOEffect(_OneObject):
    """A token that each call of `debug_func` takes and gives, which keeps those calls in order."""

    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Var]:
        return [builder.emit(op.null_value(), name_hint)]


# The IOEffect of the export in progress, if it has `debug=True`.
io_effect: contextvars.ContextVar[IOEffect | None] = contextvars.ContextVar("io", default=None)


class KVCache(_OneObject):
    """Rows of the shape `unit_shape`. It has room for `init_seq_len` at first, and grows."""

    def __init__(
        self, init_seq_len: int, unit_shape: Sequence[int], dtype: str | None = None
    ) -> None:
        self.init_seq_len, self.unit_shape = init_seq_len, [int(n) for n in unit_shape]
        self.dtype = dtype or get_default_dtype()

    def emit_init(self, name_hint: str, bb: BlockBuilder) -> list[Var]:
        shape = ShapeExpr([self.init_seq_len, *self.unit_shape])
        create = "vm.builtin.attention_kv_cache_create"
        call = op.call_pure_packed(create, op.zeros(shape, self.dtype), shape, 0, ty_args=AnyType())
        return [bb.emit(call, name_hint)]

    def to(self, dtype: str | None = None) -> None:
        self.dtype = dtype or self.dtype

    def append(self, new_element: Tensor) -> None:
        if new_element.dtype != self.dtype:
            raise error.TypeError(f"the cache holds {self.dtype}, not {new_element.dtype}")
        call = op.call_inplace_packed(
            "vm.builtin.attention_kv_cache_append",
            self.state,
            new_element._expr,
            inplace_indices=0,
            ty_args=AnyType(),
        )
        self._state = current_builder().emit(call)

    def view(self, seq_len: Any) -> Any:
        """All the rows of the cache, of which there must be `seq_len`."""
        shape = ShapeExpr([seq_len, *self.unit_shape])
        ty = TensorType(shape, self.dtype)
        name = "vm.builtin.attention_kv_cache_view"
        return wrap_nested(op.call_pure_packed(name, self.state, shape, ty_args=ty), "view")
