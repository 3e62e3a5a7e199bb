"""The state of the function that is being parsed, on which the names of `T` act."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tenloom import _core, error, tirx
from tenloom.ir import Node
from tenloom.script._jumps import Jumps
from tenloom.tirx._builder import Builder, Counter
from tenloom.tirx._operands import ExprLike, const
from tenloom.tirx.buffer import BufferLike


@dataclass
class Block:
    depth: int  # The builder's depth in the block's own suite.
    axes: list[tirx.IterVar] = field(default_factory=list)
    bindings: list[tirx.PrimExpr] = field(default_factory=list)
    predicate: tirx.PrimExpr = field(default_factory=lambda: const(True))
    attributes: dict[str, Any] = field(default_factory=dict)
    init: tirx.Stmt | None = None
    reduces: bool = False


class Function(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.params: list[Node] = []
        self.handles: dict[tirx.Var, tirx.Buffer] = {}  # The buffer parameter for each handle.
        self.views: list[BufferLike] = []
        self.requirements: list[Node] = []
        self.attributes: dict[str, Any] = {}
        self.blocks: list[Block] = []
        self.loops: dict[tirx.PrimExpr, Counter] = {}  # Keyed by the loop variable's value.
        self.jumps: Jumps | None = None  # The state of the innermost loop.
        self.result: str | None = None
        # The targets of the assignment in progress, which name what it declares.
        self.targets: list[str] = []
        self.has_declared = False

    def declare(self, default: str) -> str:
        """Returns the name for a new declaration: the next assignment target, or `default`."""
        self.has_declared = True
        return self.targets.pop(0) if self.targets else default

    def block(self, user: str) -> Block:
        if not self.blocks or self.blocks[-1].depth != self.depth:
            raise error.ValueError(f"{user} belongs directly inside `with T.sblock(...)`")
        return self.blocks[-1]

    def store(self, buffer: BufferLike, indices: Any, value: ExprLike) -> None:
        write = buffer.vstore(indices, value)
        self.emit(_core.as_step(write) if self.blocks and self.blocks[-1].reduces else write)

    @contextlib.contextmanager
    def loop_body(self, jumps: Jumps) -> Iterator[None]:
        """The scope of one iteration, in which `break` and `continue` go to `jumps`."""
        outer, self.jumps = self.jumps, jumps
        with self.nested(jumps.around_iteration):
            yield
        self.jumps = outer

    def jump(self, breaks: bool) -> None:
        if self.jumps is None:
            raise error.ValueError(f"`{'break' if breaks else 'continue'}` belongs inside a loop")
        self.emit(self.jumps.jump(breaks))

    def returning(self, value: ExprLike | None) -> tirx.Stmt:
        if value is None:
            return _core.make("Return")  # type: ignore[no-any-return]
        result = const(value, self.result)
        self.result = result.dtype
        return _core.make("Return", value=result)  # type: ignore[no-any-return]


parsing: contextvars.ContextVar[Function | None] = contextvars.ContextVar("parsing", default=None)


def current(user: str) -> Function:
    function = parsing.get()
    if function is None:
        raise error.ValueError(f"{user} can be used only inside a function under @T.prim_func")
    return function


def declared_name(default: str) -> str:
    function = parsing.get()
    return function.declare(default) if function else default
