"""The pytest plugin, which gives tests their `target` and `dev`.

Name it in `conftest.py`: `pytest_plugins = ["tenloom.testing.plugin"]`.
"""

from __future__ import annotations

import collections
from typing import Any

import pytest

from tenloom import runtime
from tenloom.testing._fixtures import JOINT_CASES
from tenloom.testing._targets import target_cases

__all__: list[str] = ["dev"]


def _parametrized(metafunc: Any) -> set[str]:
    listed = [
        mark.args[0] if mark.args else mark.kwargs["argnames"]
        for mark in metafunc.definition.iter_markers("parametrize")
    ]
    return {
        name.strip()
        for names in listed
        for name in (names.split(",") if isinstance(names, str) else names)
    }


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU")


def pytest_generate_tests(metafunc: Any) -> None:
    given = _parametrized(metafunc)
    definitions = metafunc._arg2fixturedefs
    if "target" in metafunc.fixturenames and "target" not in given | definitions.keys():
        metafunc.parametrize("target", target_cases(metafunc.function))
    groups: dict[int, dict[str, Any]] = collections.defaultdict(dict)
    for name, found in definitions.items():
        function = getattr(found[-1].func, "__func__", found[-1].func)
        if name not in given and (joint := JOINT_CASES.get(function)):
            groups[joint.group][name] = joint
    for members in groups.values():
        joints = list(members.values())
        cases = list(zip(*(each.values for each in joints), strict=True))
        metafunc.parametrize(list(members), cases, indirect=True, ids=joints[0].ids)


def _device(target: Any) -> runtime.Device:
    return runtime.device_from_target(target)


dev = pytest.fixture(_device, name="dev")
