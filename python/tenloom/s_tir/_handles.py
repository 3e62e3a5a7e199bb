"""The handles by which a user names the blocks and loops of a schedule."""

from __future__ import annotations

from dataclasses import dataclass

from tenloom.tirx import Var


@dataclass(frozen=True, eq=False)
class SBlockRV:
    """A block of a schedule."""

    _function: str
    _place: str

    def __repr__(self) -> str:
        return f"block {self._place!r}"


@dataclass(frozen=True, eq=False)
class LoopRV:
    """A loop of a schedule."""

    _function: str
    _place: Var

    def __repr__(self) -> str:
        return f"loop {self._place.name!r}"
