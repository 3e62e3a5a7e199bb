"""The memory that each side of a race takes for one call, beyond what it holds between calls."""

import ctypes
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

from workloads import all_workloads

# So that freed memory goes back to the system.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**16)}


def resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def peak_of(name: str, side: str) -> int:
    prepare = next(w for w in all_workloads() if w.name == name).sides[side]
    calls = []

    def warm_up() -> None:
        calls.append(prepare()[0])
        calls[0]()

    # The thread that compiles takes its scratch memory with it.
    first = threading.Thread(target=warm_up)
    first.start()
    first.join()
    while Path(f"/proc/self/task/{first.native_id}").exists():
        time.sleep(0.01)
    time.sleep(0.2)  # For its OpenMP team.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    calls[0]()
    return resident_bytes("VmHWM") - before


def main() -> None:
    for workload in all_workloads():
        if workload.group != "training":
            continue
        print(f"{workload.name}: peak memory, with the results")
        for side in workload.sides:
            command = [sys.executable, __file__, workload.name, side]
            peak = int(subprocess.check_output(command, env=os.environ | ALLOCATOR))
            print(f"  {side:<18}{peak / 2**20:>9.1f} MiB", flush=True)


if __name__ == "__main__":
    print(peak_of(*sys.argv[1:])) if sys.argv[1:] else main()
