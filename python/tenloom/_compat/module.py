"""`tvm.module`: the old name of `runtime`, in which `load` is `load_module`."""

from typing import Any

from tenloom import runtime

load = runtime.load_module


def __getattr__(name: str) -> Any:
    return getattr(runtime, name)
