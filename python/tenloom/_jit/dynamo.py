"""What `torch.compile` puts in its graph for a jitted function, and then traces to the operator."""

from __future__ import annotations

from typing import Any

import torch

from tenloom._jit import for_torch
from tenloom._jit.function import by_serial

for_torch.registered_operator()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(serial: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return by_serial[serial](*args, **kwargs)
