"""Lowers a copy under the pragma "dma_copy" to two-dimensional LOAD or STORE instructions.

for y: for x: for j in 16:                           vta.load(A, start, rows, columns, stride,
  a[y, x, j] = A[y - 1, x, j] if y >= 1 else 0   ->           padding of one row before)
"""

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
    before: Any = 0  # The padding on either side of the data.
    after: Any = 0

    @property
    def whole(self) -> Any:
        return simplified(self.before + self.count + self.after)


class _Transfer:
    def __init__(self, nest: Nest, on_chip: Any, in_main: Any, data_conditions: list[Any]) -> None:
        self._nest = nest
        self.on_chip, self.in_main = on_chip, in_main
        self.data_conditions = data_conditions  # Where they fail, the tiles are padding.
        self.rows, self.columns = _Side(), _Side()
        self.stride: Any = 0
        while self._absorb(self.columns):
            pass
        self._absorb(self.rows)

    def _absorb(self, side: _Side) -> bool:
        """Makes the innermost loop part of the rows or the columns. Returns whether it could."""
        if not self._nest.loops or not (is_zero(side.before) and is_zero(side.after)):
            return False
        loop = self._nest.loops[-1]
        executed = self._nest.bounds_of(self._nest.guards, loop)
        data = self._nest.bounds_of(self.data_conditions, loop)
        chip_step, main_step = step_of(self.on_chip, loop), step_of(self.in_main, loop)
        if (
            not executed
            or not data
            or not is_zero(executed.first)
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
        total = tirx.max(executed.end, 0)
        first = tirx.min(data.first, total)
        end = tirx.max(tirx.min(data.end, total), first)
        is_padded = len(data.invariant) < len(self.data_conditions)
        # The instruction counts padding in tiles, in a field of few bits, so only a loop that steps
        # by one tile may pad the columns.
        if side is self.columns and is_padded and chip_step != 1:
            return False
        side.before, side.after = simplified(first), simplified(total - end)
        side.count = simplified(side.count * (end - first))
        self.on_chip = at(self.on_chip, loop, 0)
        self.in_main = simplified(at(self.in_main, loop, 0) + first * main_step)
        self.stride = main_step if side is self.rows else 0
        self._nest.guards, self.data_conditions = executed.invariant, data.invariant
        self._nest.loops.pop()
        return True


def lower_copy(code: tirx.Stmt, placement: Placement) -> Any:
    nest = Nest.of(code)
    write = nest.body
    if not isinstance(write, tirx.BufferStore):
        refuse("dma_copy", "the loops must hold one copy: attach other stages further out")
    subject, value, data_conditions = f"the copy to {write.buffer.name!r}", write.value, []
    loads = write.buffer.scope() in MEMORIES
    if (
        loads
        and isinstance(value, tirx.Call)
        and value.op == "if_then_else"
        and is_zero(value.args[2])
    ):
        condition, value, _ = value.args
        data_conditions = conjuncts(condition)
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
    # Neither a guard nor a padding condition may vary within a tile, so `take_tile` checks both.
    guard_count = len(nest.guards)
    nest.guards += data_conditions
    on_chip, in_main = nest.take_tile(
        subject, tile, [position(x.buffer, x.indices) for x in (chip, main)]
    )
    del nest.guards[guard_count:]
    chip_tile = placement.tile(chip.buffer, on_chip, scope)
    moved = _Transfer(nest, chip_tile, in_tiles(subject, in_main, tile), data_conditions)
    rows, columns = moved.rows, moved.columns
    start = [main.buffer, moved.in_main * (tile * main.buffer.dtype.itemsize), moved.on_chip]
    if not loads:
        return nest.around(
            tirx.call_packed("vta.store", *start, rows.count, columns.count, moved.stride)
        )
    has_data = tirx.all(True, *moved.data_conditions)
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
