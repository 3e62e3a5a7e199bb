"""Times what a user waits for before a first call, each in new processes."""

import os
import statistics
import subprocess
import sys
import tempfile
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


def median_seconds(code: str, cache: str) -> float:
    program = f"from time import perf_counter as clock\n{code}\nprint(clock() - start)"
    command = [sys.executable, "-c", program]
    environment = {**os.environ, "TENLOOM_CACHE": cache}
    return statistics.median(
        float(subprocess.check_output(command, cwd=Path(__file__).parent, env=environment))
        for _ in range(RUNS)
    )


def main() -> None:
    symbolic = COMPILE.format(size="tenloom.te.var(name)")
    with tempfile.TemporaryDirectory() as folder:
        for name, code, cache in [
            ("import tenloom, after NumPy", IMPORT, "off"),
            ("compile matmul 137", COMPILE.format(size=137), "off"),
            ("compile matmul 1024", COMPILE.format(size=1024), "off"),
            ("compile matmul, symbolic", symbolic, "off"),
            ("the same, from the cache", symbolic, folder),
        ]:
            print(f"{name:<32}{median_seconds(code, cache) * 1e3:>8.1f} ms", flush=True)


if __name__ == "__main__":
    main()
