"""`R`: descriptions of the outputs that a BasePyModule allocates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

__all__ = ["Tensor"]


@dataclass
class Tensor:
    """Each extent is an int, or a variable or a string that stands for a symbolic size."""

    shape: Sequence[Any] | None = None
    dtype: str | None = None
    vdevice: Any = None
    ndim: int = -1

    def __post_init__(self) -> None:
        if self.shape is not None:
            self.ndim = len(self.shape)
