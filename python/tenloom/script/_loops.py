"""The names of `T` that make loops, threads and scopes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, tirx
from tenloom.script._function import current
from tenloom.tirx._operands import ExprLike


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
    """Declares a thread index variable, which `launch_thread` binds."""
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
    """`with T.scope():` limits the lifetime of the values and buffers declared inside it."""
