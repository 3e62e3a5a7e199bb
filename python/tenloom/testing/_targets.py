"""Running a test on each target that works here, and skipping it where one does not."""

from __future__ import annotations

import inspect
import os
import struct
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import runtime
from tenloom.target import GPU_KINDS, Target, TargetLike

_Decorator = Callable[[Any], Any]


def device_enabled(target: TargetLike) -> bool:
    """Whether code for the target can be compiled and run on this machine."""
    kind = (
        target.split()[0]
        if isinstance(target, str) and "{" not in target
        else Target(target).kind.name
    )
    if kind in GPU_KINDS:
        return runtime.enabled(kind)
    return kind in ("llvm", "cpu", "c") and (kind == "cpu" or Target(target)._resolved().runs_here)


def _listed_targets() -> list[str]:
    names = os.environ.get("TVM_TEST_TARGETS", "").split(";")
    return [name.strip() for name in names if name.strip()] or ["llvm"]


def enabled_targets() -> list[tuple[str, runtime.Device]]:
    """Returns the targets in TVM_TEST_TARGETS, by default "llvm", that work on this machine, each
    with its device."""
    return [
        (name, runtime.device_from_target(name))
        for name in _listed_targets()
        if device_enabled(name)
    ]


def unchanged(test: Any) -> Any:
    return test


class Requirement:
    """A decorator that skips a test unless something holds."""

    def __init__(self, reason: str, holds: Callable[[], bool]) -> None:
        self._reason, self._holds = reason, holds

    def marks(self, support_required: str = "") -> list[Any]:
        import pytest

        return [pytest.mark.skipif(not self._holds(), reason=self._reason)]

    def __call__(self, test: Any = None, *, support_required: str = "") -> Any:
        return self if test is None else self.marks()[0](test)


def requires_target(kind: str) -> Requirement:
    return Requirement(f"needs the target {kind}", lambda: device_enabled(kind))


def skip_if_32bit(reason: str) -> Requirement:
    return Requirement(reason, lambda: struct.calcsize("P") > 4)


def target_cases(test: Any, targets: Sequence[Any] | None = None) -> list[Any]:
    import pytest

    excluded, failing = (
        getattr(test, name, ()) for name in ("_excluded_targets", "_failing_targets")
    )
    cases = []
    for target in _listed_targets() if targets is None else targets:
        kind = str(target).split()[0]
        marks = requires_target(target).marks()
        if kind in failing:
            marks.append(pytest.mark.xfail(reason=f"known to fail on {kind}"))
        if kind not in excluded:
            cases.append(pytest.param(target, marks=marks, id=str(target)))
    return cases


def parametrize_targets(*args: Any) -> Any:
    """Parametrizes a test's `target` and `dev` over the given targets. Without arguments it uses
    those in TVM_TEST_TARGETS."""
    import pytest

    def decorate(test: Any, targets: Sequence[Any] | None = args or None) -> Any:
        names = [
            name for name in ("target", "dev", "ctx") if name in inspect.signature(test).parameters
        ]
        cases = []
        for case in target_cases(test, targets):
            (target,) = case.values
            device = runtime.device_from_target(target) if device_enabled(target) else None
            cases.append(
                pytest.param(
                    *(target if name == "target" else device for name in names),
                    marks=case.marks,
                    id=case.id,
                )
            )
        return pytest.mark.parametrize(names, cases)(test)

    return decorate(args[0], None) if len(args) == 1 and inspect.isfunction(args[0]) else decorate


def _recording_targets(attribute: str) -> Callable[..., _Decorator]:
    """Returns a decorator factory that appends target kinds to this attribute of a test."""

    def with_targets(*kinds: str) -> _Decorator:
        def decorate(test: Any) -> Any:
            setattr(test, attribute, (*getattr(test, attribute, ()), *kinds))
            return test

        return decorate

    return with_targets


exclude_targets = _recording_targets("_excluded_targets")
known_failing_targets = _recording_targets("_failing_targets")
