"""What the importers' tables of operators have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

from tenloom import error

_Converter = TypeVar("_Converter", bound=Callable[..., Any])


class Converters(dict[str, Callable[..., Any]]):
    def register(self, names: str) -> Callable[[_Converter], _Converter]:
        def add(converter: _Converter) -> _Converter:
            self.update(dict.fromkeys(names.split(), converter))
            return converter

        return add


def refuse(what: str) -> Any:
    raise error.NotImplementedError(what)
