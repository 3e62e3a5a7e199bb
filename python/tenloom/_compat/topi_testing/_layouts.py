"""The references work with the batch first and the channels second."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def _usual(layout: str) -> str:
    return "NC" + "".join(letter for letter in "DHW" if letter in layout)


def as_channels_first(data: Array, layout: str) -> Array:
    return data.transpose([layout.index(letter) for letter in _usual(layout)])


def from_channels_first(data: Array, layout: str) -> Array:
    return data.transpose([_usual(layout).index(letter) for letter in layout])
