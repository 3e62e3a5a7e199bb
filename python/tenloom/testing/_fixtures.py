"""Parameters of tests, as pytest's fixtures."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class JointCases(NamedTuple):
    """The values of one fixture from `parameters`. The plugin varies each group together."""

    group: int
    values: list[Any]
    ids: Sequence[str] | None


JOINT_CASES: dict[Callable[..., Any], JointCases] = {}
_groups = itertools.count()


def parameter(
    *values: Any, ids: Sequence[str] | None = None, by_dict: Mapping[str, Any] | None = None
) -> Any:
    """`size = parameter(1, 2)` runs each test that takes `size` with each value."""
    import pytest

    if by_dict is not None:
        values, ids = tuple(by_dict.values()), list(by_dict)

    def value(*_instance: Any, request: Any) -> Any:
        return request.param

    return pytest.fixture(params=values, ids=ids, scope="session")(value)


def parameters(*value_sets: Sequence[Any], ids: Sequence[str] | None = None) -> list[Any]:
    """`a, b = parameters((1, 2), (3, 4))` gives fixtures that vary together."""
    import pytest

    group = next(_groups)

    def fixture_for(values: Sequence[Any]) -> Any:
        def value(*_instance: Any, request: Any) -> Any:
            if not hasattr(request, "param"):
                pytest.fail('testing.parameters needs pytest_plugins = ["tenloom.testing.plugin"]')
            return request.param

        JOINT_CASES[value] = JointCases(group, list(values), ids)
        return pytest.fixture(value)

    return [fixture_for(values) for values in zip(*value_sets, strict=True)]


def fixture(func: Any = None, *, cache_return_value: bool = False) -> Any:
    """A fixture that is computed anew for each test."""
    import pytest

    return fixture if func is None else pytest.fixture(func)
