"""Functions that name devices, and check whether they exist."""

import operator
import sys
from typing import Any

from tenloom import _core, error
from tenloom._core import Device
from tenloom._spellings import with_old_members
from tenloom.target import GPU_KINDS, Target, TargetLike


def device(kind: str | int | Device, index: int | None = None) -> Device:
    """The device with a name such as "cpu", "cuda:1" or "llvm", or with a DLPack code."""
    if isinstance(kind, Device):
        return kind if index is None else Device(kind.dlpack_device_type(), index)
    if isinstance(kind, str):
        return Device._parse(kind, index or 0)
    return Device(operator.index(kind), index or 0)


def cpu(index: int = 0) -> Device:
    return device("cpu", index)


def cuda(index: int = 0) -> Device:
    return device("cuda", index)


def rocm(index: int = 0) -> Device:
    return device("rocm", index)


def opencl(index: int = 0) -> Device:
    return device("opencl", index)


def name_of_foreign(place: Any) -> str:
    """Tenloom's name for the `device` of any library's tensor, or "cpu" if it is no GPU."""
    kind = getattr(place, "type", None)
    # PyTorch's build for ROCm calls AMD's GPUs "cuda".
    if kind == "cuda" and type(place).__module__ == "torch" and sys.modules["torch"].version.hip:
        kind = "rocm"
    return f"{kind}:{place.index or 0}" if kind in GPU_KINDS else "cpu"


def device_from_target(target: TargetLike, index: int | None = None) -> Device:
    """The device that runs the code of a target."""
    return device(Target(target).kind.name, index)


def enabled(target: str) -> bool:
    """Whether this machine can run the code of a kind of target."""
    kind = target.split()[0] if target.strip() else target
    try:
        return kind != "rpc" and device(kind).exist
    except error.ValueError:
        raise error.ValueError(f"enabled: there is no kind of target {kind!r}") from None


_core.register("device", device)
with_old_members(Device)
