"""How fast an operator could be on this machine, by kernels that do nothing else."""

import math
import time
from typing import Any

import numpy as np
from operators import Operator

CHAINS = 12  # Of multiply-adds: enough to hide their latency, and few enough for any register file.
STEPS = 100_000
TASKS = 64


def _best_seconds(kernel: Any, *arguments: Any) -> float:
    timer = kernel.time_evaluator(kernel.entry_name, number=1, repeat=15, min_repeat_ms=5)
    return float(timer(*arguments).median)


def _peak_flops(dtype: str) -> float:
    import tenloom
    from tenloom.script import tirx as T

    features = tenloom.target.Target("llvm").cpu_features
    lanes = (64 if "avx512f" in features else 32 if "avx" in features else 16) // np.dtype(
        dtype
    ).itemsize

    @T.prim_func
    def multiply_add(X: T.Buffer((TASKS, CHAINS, lanes), dtype)) -> None:
        for task in T.parallel(TASKS):
            sums = T.alloc_buffer((CHAINS, lanes), dtype, scope="local")
            for chain in T.unroll(CHAINS):
                sums[chain, :] = X[task, chain, :]
            for _ in range(STEPS // TASKS):
                for chain in T.unroll(CHAINS):
                    sums[chain, :] = sums[chain, :] * 0.5 + 1.0
            for chain in T.unroll(CHAINS):
                X[task, chain, :] = sums[chain, :]

    seconds = _best_seconds(tenloom.compile(multiply_add), np.ones((TASKS, CHAINS, lanes), dtype))
    return 2 * (STEPS // TASKS * TASKS) * CHAINS * lanes / seconds


def _streaming_seconds(read: int, written: int) -> float:
    """To read so many floats and write so many, each once and in order."""
    from workloads import aligned

    import tenloom
    from tenloom import te

    width = 1024
    rows = math.ceil(written / width)
    passes = max(round(read / width / rows), 1)
    x = te.placeholder((passes, rows, width))
    k = te.reduce_axis((0, passes))
    total = te.compute((rows, width), lambda i, j: te.sum(x[k, i, j], axis=k))
    kernel = tenloom.compile(te.create_prim_func([x, total]))
    return _best_seconds(
        kernel, aligned((passes, rows, width), "float32", 0), aligned((rows, width), "float32", 0)
    )


def limits_of(operator: Operator) -> dict[str, Any]:
    import tenloom

    start = time.perf_counter()
    function = operator.function(tenloom.te)
    tenloom.compile(function)
    compile_seconds = time.perf_counter() - start
    *read, written = (math.prod(map(int, p.shape)) * p.dtype.itemsize // 4 for p in function.params)
    limits = {"memory bandwidth": _streaming_seconds(sum(read), written)}
    if operator.flops:
        limits["FMA peak"] = operator.flops / _peak_flops(operator.dtype)
    limit = max(limits, key=limits.__getitem__)
    return {"limit": limit, "least_seconds": limits[limit], "compile_seconds": compile_seconds}
