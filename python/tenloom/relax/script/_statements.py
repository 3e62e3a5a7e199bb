"""The names of `R` that act on the function that is being parsed."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tenloom import error
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Call, Var, convert_to_expr
from tenloom.relax.type import as_type


@dataclass
class OpenFunction:
    builder: BlockBuilder
    attrs: dict[str, Any] = field(default_factory=dict)


parsing: contextvars.ContextVar[OpenFunction | None] = contextvars.ContextVar("R", default=None)


def _current(user: str) -> OpenFunction:
    function = parsing.get()
    if function is None:
        raise error.ValueError(f"{user} can be used only inside a function under @R.function")
    return function


@dataclass(frozen=True)
class Cast:
    """The result of `R.match_cast`. The parser emits the binding once it knows the variable's
    name."""

    value: Any
    ty: Any


class Dataflow:
    """`with R.dataflow():` holds pure bindings."""


def match_cast(value: Any, ty: Any) -> Cast:
    """Checks that the value has the type, binds the sizes that first appear there, and gives it."""
    return Cast(value, ty)


def output(*variables: Var) -> None:
    """Names the variables that outlive a dataflow block. The parser reads them from the source."""
    if not _current("R.output").builder.current_block_is_dataflow():
        raise error.ValueError("R.output belongs inside `with R.dataflow()`")


def func_attr(attrs: Mapping[str, Any]) -> None:
    _current("R.func_attr").attrs.update(attrs)


def emit(value: Any, annotate_ty: Any = None) -> Var:
    """Binds the value. A type that says more than the inferred one is checked at run time."""
    builder = _current("R.emit").builder
    value = builder.normalize(convert_to_expr(value))
    if annotate_ty is None or as_type(annotate_ty).is_base_of(value.ty):
        return builder.emit(value)
    return builder.match_cast(value, annotate_ty)


def emit_te(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
    """As `BlockBuilder.call_te`. The PrimFunc joins the module."""
    return _current("R.emit_te").builder.call_te(func, *args, **kwargs)
