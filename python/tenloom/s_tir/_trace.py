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


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_mapped(item, change) for item in value)
    return change(value) if isinstance(value, LoopRV | SBlockRV) else value


def _handles_in(result: Any) -> list[LoopRV | SBlockRV]:
    found: list[LoopRV | SBlockRV] = []
    _mapped(result, found.append)
    return found


class _Name(str):
    __slots__ = ()
    __repr__ = str.__str__


@dataclass
class Trace:
    """It prints as Python that takes the same steps again."""

    insts: list[Instruction] = field(default_factory=list)

    def as_python(self) -> list[str]:
        names: dict[Any, _Name] = {}
        lines = []
        for step in self.insts:
            words = [repr(_mapped(value, names.get)) for value in step.variadic]
            words += [
                f"{key}={_mapped(value, names.get)!r}" for key, value in step.arguments.items()
            ]
            made = _handles_in(step.result)
            for handle in made:
                names[handle] = _Name(f"{'l' if isinstance(handle, LoopRV) else 'b'}{len(names)}")
            targets = ", ".join(names[handle] for handle in made) + (
                "," if len(made) == 1 and isinstance(step.result, list) else ""
            )
            lines.append(f"{targets}{' = ' if made else ''}sch.{step.name}({', '.join(words)})")
        return lines

    def apply_to_schedule(self, sch: Any, remove_postproc: bool = False) -> None:
        handles: dict[Any, Any] = {}
        for step in list(self.insts):
            arguments = {key: _mapped(value, handles.get) for key, value in step.arguments.items()}
            result = getattr(sch, step.name)(*_mapped(step.variadic, handles.get), **arguments)
            handles.update(zip(_handles_in(step.result), _handles_in(result), strict=False))

    def show(self, *args: Any, **style: Any) -> None:
        print(self)

    def __repr__(self) -> str:
        return "\n    ".join(["def apply_trace(sch):", *(self.as_python() or ["pass"])])
