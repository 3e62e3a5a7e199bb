"""One side of the race, in a process of its own. It answers each JSON line with another."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from workloads import all_workloads


def seconds_per_call(call: Callable[[], Any], duration: float) -> float:
    """The median over batches of calls, each long enough for the clock not to matter."""
    batch = 1
    samples: list[float] = []
    end = time.perf_counter() + duration
    while time.perf_counter() < end or not samples:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        elapsed = time.perf_counter() - start
        if elapsed < 2e-4:
            batch *= 2
        else:
            samples.append(elapsed / batch)
    return statistics.median(samples)


def seconds_to_compile(operator: Any) -> float:
    import tenloom

    function = operator.function(tenloom.te)
    start = time.perf_counter()
    tenloom.compile(function)
    return time.perf_counter() - start


def serve(known: Iterable[Any]) -> None:
    workloads = {workload.name: workload for workload in known}
    for line in sys.stdin:
        request = json.loads(line)
        if "prepare" in request:
            call, read_result = workloads[request["prepare"]].sides[request["side"]]()
            call()
            answer = None
        elif "compile" in request:
            answer = seconds_to_compile(workloads[request["compile"]].operator)
        elif "save" in request:
            np.save(request["save"], read_result())
            answer = None
        else:
            seconds_per_call(call, request["time"] / 4)
            answer = seconds_per_call(call, request["time"])
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve(all_workloads())
