"""Layouts such as "NCHW" and "HWIO", and the geometry of windows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.topi._shapes import Extent, for_each_axis, get_const_tuple, is_known, shape_of


class Layout:
    """Permutes between a tensor's own order of axes and the canonical one, such as NCHW: the two
    `named` axes, and then the spatial ones. `shape` is in the canonical order."""

    def __init__(self, user: str, text: str, tensor: te.Tensor, named: str = "NC") -> None:
        shape = shape_of(tensor)
        self._canonical = named + "DHW"[max(5 - len(shape), 0) :]
        if sorted(text) != sorted(self._canonical) or len(text) != len(shape):
            raise error.ValueError(
                f"{user}: {tensor.name!r} has shape {shape}, which does not fit the layout {text!r}"
            )
        self._text = text
        self.shape = self.to_canonical(shape)
        self.spatial_axes = [text.index(letter) for letter in self._canonical[2:]]

    def to_canonical(self, items: Sequence[Any]) -> list[Any]:
        return [items[self._text.index(letter)] for letter in self._canonical]

    def from_canonical(self, *items: Any) -> list[Any]:
        return [items[self._canonical.index(letter)] for letter in self._text]


def dilated_extents(user: str, window: Sequence[Extent], dilation: Any) -> list[Extent]:
    """Returns the extent that a dilated window covers along each axis."""
    return [
        (n - 1) * gap + 1
        for n, gap in zip(window, positive(user, dilation, len(window)), strict=True)
    ]


def positive(user: str, value: Any, count: int) -> tuple[Extent, ...]:
    values = for_each_axis(user, value, count)
    if any(isinstance(n, int) and n <= 0 for n in values):
        raise error.ValueError(
            f"{user}: a window, a stride or a dilation must be positive, got {value}"
        )
    return values


def padding_of(
    user: str, padding: Any, spans: Sequence[Extent]
) -> tuple[list[Extent], list[Extent]]:
    """Returns the padding before and after each axis. `padding` is "SAME", "VALID", one number, one
    for each axis, or all the leading amounts followed by all the trailing ones."""
    count = len(spans)
    if isinstance(padding, str):
        if padding not in ("SAME", "VALID"):
            raise error.ValueError(
                f"{user}: expected the padding 'SAME', 'VALID' or numbers, got {padding!r}"
            )
        totals = [n - 1 if padding == "SAME" else 0 for n in spans]
        return [n - n // 2 for n in totals], [n // 2 for n in totals]
    if isinstance(padding, Iterable) and len(sides := get_const_tuple(padding)) == 2 * count:
        return list(sides[:count]), list(sides[count:])
    both = list(for_each_axis(user, padding, count))
    return both, both


def windows_in(user: str, padded: Extent, span: Extent, stride: Extent) -> Extent:
    """Returns how many positions a window has along a padded axis."""
    (count,) = get_const_tuple([(padded - span) // stride + 1])
    if is_known(count <= 0):
        raise error.ValueError(f"{user}: a window of {span} does not fit in {padded}")
    return count


def get_pad_tuple(padding: Any, kernel: Sequence[Extent]) -> tuple[Extent, ...]:
    """The padding before each axis, and then that after each."""
    before, after = padding_of("get_pad_tuple", padding, kernel)
    return (*before, *after)


get_pad_tuple1d = get_pad_tuple3d = get_pad_tuple
