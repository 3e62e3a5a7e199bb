"""The names of `T` that make blocks and their axes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from tenloom import _core, error, tirx
from tenloom.script._function import Block, current
from tenloom.tirx._attributes import to_nodes
from tenloom.tirx._builder import Counter
from tenloom.tirx._operands import ExprLike, as_guard, as_index, binary


@contextlib.contextmanager
def sblock(name: str = "", no_realize: bool = False) -> Iterator[None]:
    function = current("T.sblock")
    if not isinstance(name, str):
        raise error.TypeError(f"T.sblock: expected a name, got {name!r}")
    function.open()
    function.blocks.append(block := Block(function.depth))
    yield
    function.blocks.pop()
    body = function.close()
    if name == "root" and not block.axes and block.init is None:
        function.attributes.update(block.attributes)
        function.emit(tirx.IfThenElse(block.predicate, body))
        return
    fields = {
        "axes": block.axes,
        "bindings": block.bindings,
        "predicate": block.predicate,
        "init": block.init,
    }
    function.emit(
        _core.make("Block", name=name, body=body, attributes=to_nodes(block.attributes), **fields)
    )


@contextlib.contextmanager
def init() -> Iterator[None]:
    """Runs once for each spatial point of the block, before the first step of its reduction."""
    function = current("T.init")
    block = function.blocks[-1] if function.blocks else None
    # The parser's `with` statement has already opened a suite, so the block is one level out.
    if block is None or block.depth != function.depth - 1 or block.init is not None:
        raise error.ValueError("a block has at most one T.init, directly inside it")
    reduces, block.reduces = block.reduces, False
    function.open()
    yield
    block.init, block.reduces = function.close(), reduces


def _in_loop_variables(block: Block, value: tirx.PrimExpr) -> tirx.PrimExpr:
    """Substitutes for each axis of the block its binding to the enclosing loops."""
    return _core.substitute(  # type: ignore[no-any-return]
        value, [(a.var, b) for a, b in zip(block.axes, block.bindings, strict=True)]
    )


def where(predicate: ExprLike) -> None:
    block = current("T.where").block("T.where")
    block.predicate = binary("And", block.predicate, _in_loop_variables(block, as_guard(predicate)))


def _add_axis(role: str, counter: Counter, binding: tirx.PrimExpr) -> tirx.PrimExpr:
    block = current("T.axis").block("T.axis")
    block.bindings.append(_in_loop_variables(block, binding))
    block.axes.append(
        _core.make("Axis", var=counter.var, min=as_index(0), extent=counter.extent, role=role)
    )
    block.reduces |= role == "reduce"
    return counter.value()


def _axis_of(role: str) -> Any:
    def declare(dom: Any, binding: ExprLike, dtype: str = "int32") -> tirx.PrimExpr:
        start, stop = dom if isinstance(dom, tuple | list) else (0, dom)
        counter = Counter.over(current("T.axis").declare("v"), start, stop)
        return _add_axis(role, counter, as_index(binding) - as_index(start))

    return staticmethod(declare)


class axis:
    """The axes of a block: `(extent, value)`, or `((begin, end), value)`."""

    spatial = S = _axis_of("spatial")
    reduce = R = _axis_of("reduce")
    scan = _axis_of("scan")
    opaque = _axis_of("opaque")

    @staticmethod
    def remap(kinds: str, bindings: Sequence[tirx.PrimExpr], dtype: str = "int32") -> Any:
        """Binds one axis to each loop. In `kinds`, "S" is a spatial axis and "R" a reduction."""
        function = current("T.axis.remap")
        if len(kinds) != len(bindings) or set(kinds) - set("SR"):
            raise error.ValueError(
                f"expected an 'S' or an 'R' for each of the {len(bindings)} loops, got {kinds!r}"
            )
        values = []
        for kind, binding in zip(kinds, bindings, strict=True):
            loop = function.loops.get(binding)
            if loop is None:
                raise error.ValueError(
                    f"{binding} is not the variable of a loop: use T.axis.spatial or T.axis.reduce"
                )
            var = _core.make(
                "Var",
                dtype="index",
                name=function.declare("v"),
                declared=loop.var._field("declared"),
            )
            role = "spatial" if kind == "S" else "reduce"
            counter = Counter(var, loop.extent, loop.start, loop.step)
            values.append(_add_axis(role, counter, loop.var))
        return values[0] if len(values) == 1 else values


def reads(*regions: Any) -> None:
    """Only checks that it is directly inside a block, whose reads and writes are inferred."""
    current("T.reads").block("T.reads or T.writes")


writes = reads
