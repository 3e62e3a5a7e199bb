"""The names of `T` that make statements and attributes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tenloom import _core, error, tirx
from tenloom.script._function import current
from tenloom.tirx._attributes import to_nodes
from tenloom.tirx._operands import ExprLike, as_expr, as_guard
from tenloom.tirx._reduction import Reducer


def func_attr(attrs: Mapping[str, Any]) -> None:
    to_nodes(attrs)  # Raises here for a value that cannot be an attribute.
    current("T.func_attr").attributes.update(attrs)


def func_name(name: str) -> None:
    func_attr({"global_symbol": name})


def sblock_attr(attrs: Mapping[str, Any]) -> None:
    to_nodes(attrs)  # Raises here for a value that cannot be an attribute.
    current("T.sblock_attr").block("T.sblock_attr").attributes.update(attrs)


def attr(node: Any, attr_key: str, value: Any) -> None:
    """Annotates the rest of the body."""
    current("T.attr").begin_loop("scope", 0, 1, annotations={attr_key: value})


def require(condition: ExprLike, kind: str, message: str) -> None:
    """A call whose sizes and scalars do not meet the condition is refused with this error."""
    current("T.require").requirements.append(
        _core.make("Requirement", condition=as_guard(condition), error=kind, message=message)
    )


def assume(cond: ExprLike) -> None:
    """A hint that Tenloom does not rely on."""
    as_guard(cond)


def evaluate(value: Any) -> None:
    function = current("T.evaluate")
    if isinstance(value, tirx.Stmt):
        function.emit(value)
    elif value is not None and not isinstance(as_expr(value), tirx.IntImm):
        function.emit(tirx.Evaluate(value))


def ret(val: ExprLike) -> tirx.Stmt:
    return current("T.ret").returning(val)


def break_loop() -> None:
    current("T.break_loop").jump(breaks=True)


def continue_loop() -> None:
    current("T.continue_loop").jump(breaks=False)


def buffer_store(buffer: tirx.Buffer, value: ExprLike, indices: Sequence[ExprLike]) -> None:
    """Emits a plain store, which is never recognised as the update of a reduction."""
    current("T.buffer_store").emit(buffer.vstore(indices, value))


def combine(reducer: Any, targets: Sequence[tirx.BufferLoad], values: Sequence[ExprLike]) -> None:
    """One step of a reduction, which combines `values` into the elements `targets`."""
    if not targets or not all(
        isinstance(t, tirx.BufferLoad) and list(t.indices) == list(targets[0].indices)
        for t in targets
    ):
        raise error.TypeError("T.combine: expected elements of buffers, all at the same subscripts")
    sources = [
        tirx.const(value, target.dtype) for value, target in zip(values, targets, strict=True)
    ]
    combiner = (
        reducer._build(sources, len(sources) > 1) if isinstance(reducer, Reducer) else reducer
    )
    step = _core.make(
        "Combine",
        buffers=[t.buffer for t in targets],
        indices=targets[0].indices,
        reducer=combiner,
        values=sources,
    )
    current("T.combine").emit(step)
