"""The result of `time_evaluator`."""

from collections.abc import Sequence

import numpy as np


class BenchmarkResult:
    """Seconds for each call, over several measurements."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean = float(np.mean(results))
        self.median = float(np.median(results))
        self.min = min(results)
        self.max = max(results)
        self.std = float(np.std(results))

    def __repr__(self) -> str:
        names = ("mean", "median", "max", "min", "std")
        heading = "".join(f"{name + ' (ms)':>13}" for name in names)
        values = "".join(f"{getattr(self, name) * 1e3:13.4f}" for name in names)
        return f"Execution time summary:\n{heading}\n{values}"
