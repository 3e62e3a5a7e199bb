"""The record of a schedule's steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tenloom.s_tir._handles import LoopRV, SBlockRV


@dataclass(frozen=True)
class Instruction:
    name: str
    arguments: dict[str, Any]
    variadic: tuple[Any, ...]
    result: Any


def _map_handles(value: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to each handle in a value, through nested lists and tuples."""
    if isinstance(value, list | tuple):
        items = [_map_handles(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if isinstance(value, LoopRV | SBlockRV) else value


def _handles_in(result: Any) -> list[LoopRV | SBlockRV]:
    found: list[LoopRV | SBlockRV] = []
    _map_handles(result, found.append)
    return found


class _Name(str):
    """A variable name, whose `repr` has no quotes."""

    __slots__ = ()
    __repr__ = str.__str__


@dataclass
class Trace:
    """The steps that a schedule has taken. It prints as Python that replays them."""

    insts: list[Instruction] = field(default_factory=list)

    def as_python(self) -> list[str]:
        names: dict[Any, _Name] = {}
        lines = []
        for step in self.insts:
            words = [repr(_map_handles(value, names.get)) for value in step.variadic]
            words += [
                f"{key}={_map_handles(value, names.get)!r}" for key, value in step.arguments.items()
            ]
            made = _handles_in(step.result)
            for handle in made:
                prefix = "l" if isinstance(handle, LoopRV) else "b"
                names[handle] = _Name(f"{prefix}{len(names)}")
            targets = ", ".join(names[handle] for handle in made)
            if len(made) == 1 and isinstance(step.result, list):
                targets += ","  # The comma unpacks a list of one.
            call = f"sch.{step.name}({', '.join(words)})"
            lines.append(f"{targets} = {call}" if made else call)
        return lines

    def apply_to_schedule(self, sch: Any, remove_postproc: bool = False) -> None:
        handles: dict[Any, Any] = {}
        for step in list(self.insts):
            arguments = {key: _map_handles(x, handles.get) for key, x in step.arguments.items()}
            result = getattr(sch, step.name)(*_map_handles(step.variadic, handles.get), **arguments)
            handles.update(zip(_handles_in(step.result), _handles_in(result), strict=False))

    def show(self, *args: Any, **style: Any) -> None:
        print(self)

    def __repr__(self) -> str:
        return "\n    ".join(["def apply_trace(sch):", *(self.as_python() or ["pass"])])
