"""Tools that are also in `contrib`."""

from typing import Any

from tenloom import _spellings

__all__: list[str] = []


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
