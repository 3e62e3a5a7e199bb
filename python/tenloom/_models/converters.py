"""The operator table and the refusals that the importers share."""

from collections.abc import Callable
from typing import Any, TypeVar

from tenloom import error

_Converter = TypeVar("_Converter", bound=Callable[..., Any])


class Converters(dict[str, Callable[..., Any]]):
    """Maps operator names to converters. `register` takes names separated by spaces."""

    def register(self, names: str) -> Callable[[_Converter], _Converter]:
        def add(converter: _Converter) -> _Converter:
            self.update(dict.fromkeys(names.split(), converter))
            return converter

        return add


def refuse(what: str) -> Any:
    raise error.NotImplementedError(what)


def with_reason(operator: str, cause: Exception) -> str:
    """An entry in a list of unsupported operators: the name, and the reason if there is one."""
    return f"{operator} ({cause})" if str(cause) else operator
