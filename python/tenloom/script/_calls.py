"""Calls between the functions of a module."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, tirx
from tenloom.runtime import DataType
from tenloom.tirx._module import GraphFunction
from tenloom.tirx._operands import as_expr, const
from tenloom.tirx.buffer import BufferLike, BufferRegion, Reshaped, Window


def _argument(value: Any) -> tirx.PrimExpr:
    if isinstance(value, tirx.Buffer):
        value = BufferRegion(value, [slice(None)] * len(value.shape))
    if isinstance(value, BufferRegion):
        value = value._window(value.extents)
    # A view's `.data` is passed as the view itself, since a pointer would lose its shape.
    if isinstance(view := getattr(value, "_target", None), Reshaped | Window):
        value = view
    if not isinstance(value, BufferLike):
        return as_expr(value)
    is_box = isinstance(value, Window) and isinstance(value._whole, tirx.Buffer)
    return value.data if is_box else value._as_tensor()


def name_in_module(member: str, function: tirx.PrimFunc | GraphFunction) -> str:
    """Returns the name under which a module holds a class member. A name that is not an identifier
    cannot follow `def`, so the printer stores it in the attribute "global_symbol"."""
    own: str = function.attrs.get("global_symbol", member)
    return member if own.isidentifier() else own


def call_function(name: str, *args: Any, dtype: Any = "void") -> tirx.PrimExpr:
    """Calls the function of the same module that has this name, and returns `dtype`."""
    return _core.call_out("call_function", DataType(dtype), name, list(map(_argument, args)))


def names_its_class(node: ast.FunctionDef, owner: str) -> bool:
    """Whether the function reads the name `owner` without binding it itself."""
    uses = {
        type(part.ctx) for part in ast.walk(node) if isinstance(part, ast.Name) and part.id == owner
    }
    return uses == {ast.Load} and all(parameter.arg != owner for parameter in node.args.args)


@dataclass
class Unparsed:
    """A function that refers to its own class, and so is parsed once the class is complete."""

    parse: Callable[[Siblings], Any]


class Siblings:
    """The value of a module's class name inside its functions. It parses each callee on demand."""

    def __init__(self, members: Mapping[str, Any]) -> None:
        self._members = dict(members)
        self._parsing: list[str] = []

    def _member(self, name: str) -> Any:
        if name in self._parsing:
            circle = " -> ".join([*self._parsing, name])
            raise error.ValueError(f"a function cannot call itself, as {circle} does: use a loop")
        if isinstance(self._members[name], Unparsed):
            self._parsing.append(name)
            self._members[name] = self._members[name].parse(self)
            self._parsing.pop()
        return self._members[name]

    def __getattr__(self, name: str) -> Any:
        if name not in self._members:
            raise AttributeError(f"the module has no function {name!r}")
        callee = self._member(name)
        if not isinstance(callee, tirx.PrimFunc):
            return callee

        def call(*args: Any, **named: Any) -> tirx.PrimExpr:
            if named:
                raise error.TypeError(f"{name!r} takes its arguments by position")
            # A Python number takes its parameter's dtype, and so keeps its precision.
            typed = [
                const(arg, param.dtype) if isinstance(arg, float) and param.dtype._is_float else arg
                for arg, param in zip(args, callee.params, strict=False)
            ]
            return call_function(
                name_in_module(name, callee),
                *typed,
                *args[len(typed) :],
                dtype=_core.result_dtype(callee),
            )

        return call


def parsed(members: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the members of a module's class, with every `Unparsed` one parsed."""
    siblings = Siblings(members)
    for name in members:
        siblings._member(name)
    # Parsing a function of Relax may add PrimFuncs.
    return siblings._members
