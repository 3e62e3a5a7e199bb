"""Tensors whose shapes come from data, and that must leave the branch or the loop that made them.

The runtime holds such a tensor, and a ticket of a fixed shape stands for it: an int64 vector of an
identifier followed by the extents. See `src/runtime/held.h`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import _core, tirx
from tenloom.te._extern import extern
from tenloom.te.operation import compute
from tenloom.te.tensor import Tensor
from tenloom.tirx._operands import as_expr


def hold(tensor: Tensor, name: str = "ticket", step: Any = 0) -> Tensor:
    """Hands a copy of `tensor` to the runtime, and returns its ticket. Passing a loop's counter as
    `step` keeps the call from being hoisted out of that loop."""
    return extern(  # type: ignore[no-any-return]
        [tensor.ndim + 1],
        [tensor],
        lambda ins, outs: tirx.call_packed("tenloom.hold", ins[0], outs[0], step),
        name,
        "int64",
    )


def empty_stack(row_rank: int) -> Tensor:
    return compute([row_rank + 2], lambda i: tirx.const(0, "int64"), "no_rows")  # type: ignore[no-any-return]


def append(ticket: Tensor, row: Tensor) -> Tensor:
    return extern(  # type: ignore[no-any-return]
        ticket.shape,
        [ticket, row],
        lambda ins, outs: tirx.call_packed("tenloom.append", *ins, outs[0]),
        "append",
        "int64",
    )


def fetch(ticket: Tensor, shape: Sequence[Any], dtype: Any, is_last_use: Any) -> Tensor:
    """Copies a held tensor back. Each extent of `shape` that is None is read from the ticket."""
    extents = [
        _core.variable_from("extent", as_expr(ticket(d + 1)), True) if n is None else n
        for d, n in enumerate(shape)
    ]
    return extern(  # type: ignore[no-any-return]
        [extents],
        [ticket],
        lambda ins, outs: tirx.call_packed("tenloom.fetch", ins[0], outs[0], is_last_use),
        "fetch",
        dtype,
    )
