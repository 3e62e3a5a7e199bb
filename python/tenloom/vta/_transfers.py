"""A copy under the pragma "dma_copy", as LOAD or STORE instructions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tenloom import tirx
from tenloom.vta._memories import MEMORIES, Placement, in_tiles
from tenloom.vta._nests import Nest, at, conjuncts, is_zero, position, refuse, simplified, step_of
from tenloom.vta.environment import Environment as Env


@dataclass
class _Side:
    """The rows or the columns of a transfer, in tiles."""

    count: Any = 1
    before: Any = 0
    after: Any = 0

    @property
    def whole(self) -> Any:
        return simplified(self.before + self.count + self.after)


class _Transfer:
    def __init__(self, nest: Nest, on_chip: Any, in_main: Any, is_real: list[Any]) -> None:
        self._nest = nest
        self.on_chip, self.in_main = on_chip, in_main
        self.is_real = is_real  # Elsewhere the tiles are zeros.
        self.rows, self.columns = _Side(), _Side()
        self.stride: Any = 0
        while self._absorb(self.columns):
            pass
        self._absorb(self.rows)

    def _absorb(self, side: _Side) -> bool:
        """Makes the innermost loop part of the instruction, if it can be."""
        if not self._nest.loops or not (is_zero(side.before) and is_zero(side.after)):
            return False
        loop = self._nest.loops[-1]
        reached, real = (self._nest.take_bounds(c, loop) for c in (self._nest.guards, self.is_real))
        chip_step, main_step = step_of(self.on_chip, loop), step_of(self.in_main, loop)
        if (
            not reached
            or not real
            or not is_zero(reached[0])
            or chip_step is None
            or main_step is None
        ):
            return False
        if (
            not is_zero(self.columns.whole - chip_step)
            or main_step < 0
            or (side is self.columns and main_step != chip_step)
        ):
            return False
        total = tirx.max(reached[1], 0)
        first = tirx.min(real[0], total)
        end = tirx.max(tirx.min(real[1], total), first)
        is_padded = len(real[2]) < len(self.is_real)
        # Padding counts in tiles, and has few bits.
        if side is self.columns and is_padded and chip_step != 1:
            return False
        side.before, side.after = simplified(first), simplified(total - end)
        side.count = simplified(side.count * (end - first))
        self.on_chip, self.in_main = (
            at(self.on_chip, loop, 0),
            simplified(at(self.in_main, loop, 0) + first * main_step),
        )
        self.stride = main_step if side is self.rows else 0
        self._nest.guards, self.is_real = reached[2], real[2]
        self._nest.loops.pop()
        return True


def lower_copy(code: tirx.Stmt, placement: Placement) -> Any:
    nest = Nest.of(code)
    write = nest.body
    if not isinstance(write, tirx.BufferStore):
        refuse("dma_copy", "the loops must hold one copy: attach other stages further out")
    subject, value, is_real = f"the copy to {write.buffer.name!r}", write.value, []
    loads = write.buffer.scope() in MEMORIES
    if (
        loads
        and isinstance(value, tirx.Call)
        and value.op == "if_then_else"
        and is_zero(value.args[2])
    ):
        is_real, value = conjuncts(value.args[0]), value.args[1]
    read: Any = value.value if isinstance(value, tirx.Cast) and not loads else value
    if not isinstance(read, tirx.BufferLoad):
        refuse(subject, "it must be a copy, perhaps padded with zeros")
    chip, main = (write, read) if loads else (read, write)
    scope = chip.buffer.scope() if loads else Env.acc_scope
    if main.buffer.scope() in MEMORIES or main.buffer.dtype != (
        MEMORIES[scope].dtype if loads else Env.out_dtype
    ):
        refuse(
            subject,
            f"it must go from main memory to the chip, or from accumulators to {Env.out_dtype}",
        )
    tile = MEMORIES[scope].tile
    guards = len(nest.guards)
    nest.guards += is_real
    on_chip, in_main = nest.take_tile(
        subject, tile, [position(x.buffer, x.indices) for x in (chip, main)]
    )
    del nest.guards[guards:]
    moved = _Transfer(
        nest, placement.tile(chip.buffer, on_chip, scope), in_tiles(subject, in_main, tile), is_real
    )
    rows, columns = moved.rows, moved.columns
    start = [main.buffer, moved.in_main * (tile * main.buffer.dtype.itemsize), moved.on_chip]
    if not loads:
        return nest.around(
            tirx.call_packed("vta.store", *start, rows.count, columns.count, moved.stride)
        )
    has_data = tirx.all(True, *moved.is_real)
    count = tirx.if_then_else(has_data, rows.count, 0)
    padding = [
        rows.before,
        simplified(rows.whole - rows.before - count),
        columns.before,
        columns.after,
    ]
    return nest.around(
        tirx.call_packed(
            "vta.load", *start, count, columns.count, moved.stride, MEMORIES[scope].number, *padding
        )
    )
