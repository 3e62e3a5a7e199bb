"""`tvm.nd`: the old names for making runtime tensors and devices."""

from typing import Any

from tenloom import _spellings, runtime
from tenloom.runtime import Device, cpu, cuda, device, from_dlpack
from tenloom.runtime import Tensor as NDArray

__all__ = ["NDArray", "array", "cpu", "cuda", "device", "empty", "from_dlpack"]


def array(
    arr: Any,
    device: Device | None = None,
    mem_scope: str | None = None,
    *,
    ctx: Device | None = None,
) -> NDArray:
    return runtime.tensor(arr, device or ctx, mem_scope)


def empty(
    shape: Any,
    dtype: Any = "float32",
    device: Device | None = None,
    mem_scope: str | None = None,
    *,
    ctx: Device | None = None,
) -> NDArray:
    return runtime.empty(shape, dtype, device or ctx, mem_scope)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
