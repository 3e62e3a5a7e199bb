"""Transposes to and from the layout of the references: the batch first, and then the channels."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def _channels_first(layout: str) -> str:
    return "NC" + "".join(letter for letter in "DHW" if letter in layout)


def as_channels_first(data: Array, layout: str) -> Array:
    return data.transpose([layout.index(letter) for letter in _channels_first(layout)])


def from_channels_first(data: Array, layout: str) -> Array:
    return data.transpose([_channels_first(layout).index(letter) for letter in layout])
