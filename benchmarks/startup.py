"""Times what a user waits for before a first call, each in new processes."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

RUNS = 7

IMPORT = "import numpy; start = clock(); import tenloom"
COMPILE = """
import tenloom
from workloads import matmul_function
start = clock()
sizes = [{size} for name in "mnk"]
tenloom.compile(matmul_function(*sizes, "float32"))
"""


def median_seconds(code: str) -> float:
    program = f"from time import perf_counter as clock\n{code}\nprint(clock() - start)"
    command = [sys.executable, "-c", program]
    environment = {**os.environ, "TENLOOM_CACHE": "off"}
    return statistics.median(
        float(subprocess.check_output(command, cwd=Path(__file__).parent, env=environment))
        for _ in range(RUNS)
    )


def main() -> None:
    for name, code in {
        "import tenloom, after NumPy": IMPORT,
        "compile matmul 137": COMPILE.format(size=137),
        "compile matmul 1024": COMPILE.format(size=1024),
        "compile matmul, symbolic": COMPILE.format(size="tenloom.te.var(name)"),
    }.items():
        print(f"{name:<32}{median_seconds(code) * 1e3:>8.1f} ms", flush=True)


if __name__ == "__main__":
    main()
