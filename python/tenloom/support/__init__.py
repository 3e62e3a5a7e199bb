"""Tools that are also in `contrib`."""

from typing import Any

from tenloom import compat


def __getattr__(name: str) -> Any:
    return compat.old_name(__name__, name)
