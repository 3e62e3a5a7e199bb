"""The names of `T` that make loops and blocks, and that say something about them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, tirx
from tenloom.script._function import Block, current
from tenloom.tirx._attributes import to_nodes
from tenloom.tirx._builder import Counter
from tenloom.tirx._operands import ExprLike, as_expr, as_guard, as_index, binary
from tenloom.tirx._reduction import Reducer


@dataclass
class Range:
    start: ExprLike
    stop: ExprLike
    step: ExprLike = 1
    mode: str = "serial"
    annotations: Mapping[str, Any] | None = None


@dataclass
class Loops:
    """What a `for` runs over: one range for each of its names, outermost first."""

    ranges: list[Range]


def _loop_of(mode: str) -> Callable[..., Loops]:
    def loop(
        start: ExprLike,
        stop: ExprLike | None = None,
        step: ExprLike | None = None,
        *,
        annotations: Mapping[str, Any] | None = None,
    ) -> Loops:
        first, last = (0, start) if stop is None else (start, stop)
        return Loops([Range(first, last, 1 if step is None else step, mode, annotations)])

    return loop


serial = _loop_of("serial")
parallel = _loop_of("parallel")
vectorized = _loop_of("vectorized")
unroll = _loop_of("unroll")


def thread_binding(
    start: ExprLike,
    stop: ExprLike | str | None = None,
    thread: str | None = None,
    *,
    annotations: Mapping[str, Any] | None = None,
) -> Loops:
    if isinstance(stop, str):
        stop, thread = None, stop
    if not isinstance(thread, str):
        raise error.TypeError('T.thread_binding needs a thread, such as "threadIdx.x"')
    return _loop_of("thread_binding")(
        start, stop, annotations={**(annotations or {}), "thread": thread}
    )


def grid(*extents: ExprLike) -> Loops:
    return Loops([Range(0, extent) for extent in extents])


def env_thread(thread_tag: str, dtype: str = "int32") -> tirx.Var:
    """A thread's index, which `launch_thread` gives its values."""
    current("T.env_thread").declare(thread_tag)
    return tirx.Var(thread_tag, dtype)


def launch_thread(thread: tirx.Var | str, extent: ExprLike) -> tirx.PrimExpr:
    """Runs the rest of the body for each index of the thread."""
    function = current("T.launch_thread")
    tag = thread if isinstance(thread, str) else thread.name
    index = function.begin_loop(
        function.declare(tag), 0, extent, 1, "thread_binding", {"thread": tag}
    ).value()
    if isinstance(thread, tirx.Var):
        function.wrap_rest(
            lambda body: _core.substitute(body, [(thread, index.astype(thread.dtype))])
        )
    return index


def scope() -> None:
    """`with T.scope():` ends the values and the buffers that are declared inside it."""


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
    # The `with` has opened a suite of its own.
    if block is None or block.depth != function.depth - 1 or block.init is not None:
        raise error.ValueError("a block has at most one T.init, directly inside it")
    reduces, block.reduces = block.reduces, False
    function.open()
    yield
    block.init, block.reduces = function.close(), reduces


def _in_loops(block: Block, value: tirx.PrimExpr) -> tirx.PrimExpr:
    return _core.substitute(  # type: ignore[no-any-return]
        value, [(a.var, b) for a, b in zip(block.axes, block.bindings, strict=True)]
    )


def where(predicate: ExprLike) -> None:
    block = current("T.where").block("T.where")
    block.predicate = binary("And", block.predicate, _in_loops(block, as_guard(predicate)))


def _add_axis(role: str, counter: Counter, binding: tirx.PrimExpr) -> tirx.PrimExpr:
    block = current("T.axis").block("T.axis")
    block.bindings.append(_in_loops(block, binding))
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
        """An axis over each of these loops: "S" for a spatial one, and "R" for one that reduces."""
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
            values.append(
                _add_axis(
                    "spatial" if kind == "S" else "reduce",
                    Counter(var, loop.extent, loop.start, loop.step),
                    loop.var,
                )
            )
        return values[0] if len(values) == 1 else values


def reads(*regions: Any) -> None:
    """What a block reads and writes is inferred, so this only has to be well formed."""
    current("T.reads").block("T.reads or T.writes")


writes = reads


def func_attr(attrs: Mapping[str, Any]) -> None:
    to_nodes(attrs)
    current("T.func_attr").attributes.update(attrs)


def func_name(name: str) -> None:
    func_attr({"global_symbol": name})


def sblock_attr(attrs: Mapping[str, Any]) -> None:
    to_nodes(attrs)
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


def buffer_store(buffer: tirx.Buffer, value: ExprLike, indices: Sequence[ExprLike]) -> None:
    """A store that is never taken for a step of a reduction."""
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
