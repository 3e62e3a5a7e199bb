"""`topi.generic` and its kin for each target. The operators are the generic ones, and every
`schedule_*` gives a schedule with no step in it, which the automatic scheduler takes over."""

import sys
from typing import Any

from tenloom import te, topi


def default_schedule(outs: Any, *args: Any, **kwargs: Any) -> te.Schedule:
    return te.create_schedule(
        [tensor.op for tensor in ([outs] if isinstance(outs, te.Tensor) else outs)]
    )


def AutoInlineInjective(sch: te.Schedule) -> None:
    """The automatic scheduler inlines by itself."""


def __getattr__(name: str) -> Any:
    if name in ("nn", "injective", "reduction", "extern"):
        return sys.modules[__name__]
    if name.startswith("schedule_"):
        return default_schedule
    for generic in (topi.nn, topi):
        if name in generic.__all__:
            return getattr(generic, name)
    raise AttributeError(f"Tenloom has no {name!r} for one target: use topi.nn")
