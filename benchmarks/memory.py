"""The memory that each side of a race takes for one call, beyond what it holds between calls."""

import ctypes
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from operators import attention, over_last
from workloads import all_workloads

# A low mmap threshold makes malloc return freed memory to the system.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**16)}


def resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def peak_of(prepare: Callable[[], Callable[[], object]]) -> int:
    """The bytes by which the resident size peaks above its start during one warmed-up call."""
    calls = []

    def warm_up() -> None:
        calls.append(prepare())
        calls[0]()

    # Warm up on another thread, whose scratch memory is freed when it exits. The measured call must
    # then allocate its own.
    first = threading.Thread(target=warm_up)
    first.start()
    first.join()
    while Path(f"/proc/self/task/{first.native_id}").exists():
        time.sleep(0.01)
    time.sleep(0.2)  # Wait for that thread's OpenMP team to exit too.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    calls[0]()
    return resident_bytes("VmHWM") - before


def _nearest_distances(te: Any, x: Any, y: Any) -> Any:
    count, depth = x.shape
    squares = over_last(
        te, te.sum, (count, count, depth), lambda i, j, k: (x[i, k] - y[j, k]) ** 2, "squares"
    )
    return over_last(te, te.min, squares.shape, squares, "nearest")


def _quadratic(name: str, count: int) -> Callable[[], object]:
    """A forward and backward call of a formula that has a `count` by `count` temporary."""
    import torch

    import tenloom

    operator = attention(1, count, 64)
    formula, shapes = (
        (operator.formula, operator.shapes)
        if name == "attention"
        else (_nearest_distances, [(count, 3)] * 2)
    )
    function = tenloom.jit(lambda *inputs: formula(tenloom.te, *inputs))
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    return lambda: torch.autograd.grad(function(*inputs).sum(), inputs)


def _call_for(name: str, side: str) -> Callable[[], object]:
    if side.isdigit():
        return _quadratic(name, int(side))
    return next(w for w in all_workloads() if w.name == name).sides[side]()[0]


def main() -> None:
    cases = {w.name: list(w.sides) for w in all_workloads() if w.group == "training"}
    cases |= {"nearest distances": ["12000", "120000"], "attention": ["8192", "81920"]}
    for name, sides in cases.items():
        print(f"{name}: peak memory, with the results")
        for side in sides:
            command = [sys.executable, __file__, name, side]
            peak = int(subprocess.check_output(command, env=os.environ | ALLOCATOR))
            print(f"  {side:<18}{peak / 2**20:>9.1f} MiB", flush=True)


if __name__ == "__main__":
    print(peak_of(lambda: _call_for(*sys.argv[1:]))) if sys.argv[1:] else main()
