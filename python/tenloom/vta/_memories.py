"""Allocates buffers in the accelerator's on-chip memories."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from tenloom import tirx
from tenloom.vta._nests import is_zero, refuse, simplified
from tenloom.vta.environment import Environment as Env


@dataclass(frozen=True)
class Memory:
    number: int
    dtype: str
    tile: int  # In elements.
    size: int  # In tiles.


MEMORIES = {
    Env.wgt_scope: Memory(
        1, Env.wgt_dtype, Env.BLOCK_OUT * Env.BLOCK_IN, Env.WGT_BUFF_SIZE // Env.WGT_ELEM_BYTES
    ),
    Env.inp_scope: Memory(2, Env.inp_dtype, Env.BLOCK_IN, Env.INP_BUFF_SIZE // Env.INP_ELEM_BYTES),
    Env.acc_scope: Memory(3, Env.acc_dtype, Env.BLOCK_OUT, Env.ACC_BUFF_SIZE // Env.ACC_ELEM_BYTES),
}


def in_tiles(subject: str, position: Any, tile: int) -> Any:
    if not is_zero(position % tile):
        refuse(subject, f"{position} is not the start of a tile of {tile} elements")
    return simplified(position // tile)


class Placement:
    """Assigns tiles to each buffer at its first use. It keeps them for the whole function."""

    def __init__(self) -> None:
        self._starts: dict[tirx.Buffer, int] = {}
        self._used = dict.fromkeys(MEMORIES, 0)

    def share(self, buffer: tirx.Buffer, other: tirx.Buffer) -> None:
        self._starts[buffer] = self._start(other)

    def _start(self, buffer: tirx.Buffer) -> int:
        if buffer not in self._starts:
            subject, scope = repr(buffer.name), buffer.scope()
            memory, shape = MEMORIES[scope], [simplified(n) for n in buffer.shape]
            if buffer.dtype != memory.dtype or not all(isinstance(n, int) for n in shape):
                refuse(
                    subject,
                    f"{scope} holds {memory.dtype} of a constant shape, "
                    f"not {buffer.dtype} of {shape}",
                )
            self._starts[buffer] = self._used[scope]
            self._used[scope] += math.ceil(math.prod(shape) / memory.tile)
            if self._used[scope] > memory.size:
                refuse(
                    subject,
                    f"with it {scope} needs {self._used[scope]} tiles, and has {memory.size}: "
                    "compute it at an inner loop",
                )
        return self._starts[buffer]

    def tile(self, buffer: tirx.Buffer, position: Any, scope: str) -> Any:
        """Returns the on-chip index of the tile that starts at this offset in the buffer."""
        if buffer.scope() != scope:
            refuse(repr(buffer.name), f"this instruction needs it in {scope}: use set_scope")
        return simplified(
            self._start(buffer) + in_tiles(repr(buffer.name), position, MEMORIES[scope].tile)
        )
