"""Functions and constants that TVM has dropped, in terms of the current ones."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any

import tenloom
from tenloom import runtime, te
from tenloom.target import Target

float32, int32, int8, handle = "float32", "int32", "int8", "handle"

metal, vulkan, vpi, ext_dev, hexagon = (
    functools.partial(runtime.device, kind)
    for kind in ("metal", "vulkan", "vpi", "ext_dev", "hexagon")
)


def _target_of(kind: str) -> Callable[..., Target]:
    def target(model: str = "unknown", options: str | list[str] | None = None) -> Target:
        flags = [options] if isinstance(options, str) else list(options or ())
        return Target(" ".join([kind, f"-model={model}", *flags]))

    return target


cuda_target, rocm_target = _target_of("cuda"), _target_of("rocm")


current_target = Target.current


def create_target(target: Any) -> Target:
    return target if isinstance(target, Target) else Target(target)


def pool(data: te.Tensor, kernel: Any, stride: Any, padding: Any, *args: Any, **kwargs: Any) -> Any:
    return tenloom.topi.nn.pool2d(data, kernel, stride, 1, padding, *args, **kwargs)


class DataTypeCode(enum.IntEnum):
    """The values of a dtype's `type_code`, which are DLPack's."""

    INT = 0
    UINT = 1
    FLOAT = 2
    HANDLE = 3
    BFLOAT = 4
    BOOL = 6
