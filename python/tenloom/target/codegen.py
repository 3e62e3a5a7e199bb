"""Facts about the code generator."""

from typing import Any

from tenloom import _core, _spellings
from tenloom.target import Target

__all__ = ["llvm_version_major", "target_has_features"]


def llvm_version_major(allow_none: bool = False) -> int:
    return _core.llvm_version()


def target_has_features(cpu_features: str | list[str], target: Target | None = None) -> bool:
    wanted = {cpu_features} if isinstance(cpu_features, str) else set(cpu_features)
    return wanted <= Target(target or Target.current() or "llvm").cpu_features


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
