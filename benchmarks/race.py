"""Races Tenloom against its peers, checks every result, and prints the ratios.

Each side runs in its own process. The sides take short turns, and those that are waiting are
stopped, so that no library's spinning threads slow another's.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from chart import draw
from narrow import ONLY_READING
from workloads import ON_NUMPY, Workload, all_workloads

HERE = Path(__file__).parent
TURN_SECONDS = 0.06
# These variables would restrict NumPy's BLAS to an older kernel than the CPU allows.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

# With these settings, malloc reuses a freed output's memory for the next call, with no page faults.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
# Speedups are capped at these values in a group's mean.
CAPS = {"library": 2, "memory": 2}
REFERENCE_ONLY = "apache-tvm"


class Side(contextlib.AbstractContextManager["Side"]):
    """One competitor's worker process, which is stopped except while it answers a request."""

    def __init__(self, python: str, script: str = "worker.py", *arguments: str) -> None:
        self._process = subprocess.Popen(
            [python, HERE / script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, **request: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            sys.exit(f"a worker failed on {request}")
        self._process.send_signal(signal.SIGSTOP)
        return json.loads(answer)

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()


def check(workload: Workload, sides: dict[str, Side]) -> None:
    expected = workload.reference()
    with tempfile.TemporaryDirectory() as folder:
        for name in sides.keys() - {ONLY_READING}:
            sides[name].ask(save=f"{folder}/result.npy")
            result = np.load(f"{folder}/result.npy")
            relative = 0 if result.dtype.kind == "i" else 100 * np.finfo(result.dtype).eps
            if workload.operator and workload.operator.dtype == "bfloat16":
                relative = 2**-7
            tolerance = (10 if name == REFERENCE_ONLY else 1) * relative * np.abs(expected).max()
            np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=name)


def take_turns(sides: dict[str, Side], rounds: int, seconds: float) -> dict[str, list[float]]:
    """The seconds for one call, by side and round."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    order = list(sides)
    for _ in range(rounds):
        for name in order:
            # A side whose one call outlasts a turn is too far behind to need many samples.
            is_slow = len(times[name]) > 1 and min(times[name]) > seconds
            times[name].append(min(times[name]) if is_slow else sides[name].ask(time=seconds))
        order.reverse()
    return times


def race(workload: Workload, sides: dict[str, Side], rounds: int) -> dict[str, list[float]]:
    for name, side in sides.items():
        side.ask(prepare=workload.name, side=name)
    times = take_turns(sides, rounds, TURN_SECONDS)
    check(workload, sides)
    return times


def speedup(times: dict[str, list[float]], side: str, over: str) -> float:
    """The median of the rounds' ratios, so that a slow spell of the machine affects both sides."""
    return statistics.median(b / a for a, b in zip(times[side], times[over], strict=True))


def report(workload: Workload, times: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    peers = sorted(
        (name for name in times if not name.startswith("tenloom")), key=medians.__getitem__
    )
    print(workload.name)
    for name, seconds in medians.items():
        line = f"  {name:<18}{seconds * 1e6:>12.2f} us"
        if workload.flops:
            line += f"{workload.flops / seconds / 1e9:>8.0f} GFLOP/s"
        if name.startswith("tenloom"):
            others = [peers[0], "tenloom"] if name != "tenloom" and "tenloom" in times else peers
            line += "   " + ", ".join(
                f"{speedup(times, name, over):.2f}x {over}" for over in others
            )
        print(line, flush=True)
    if workload.is_a_sum:
        rounds = zip(*times.values(), strict=True)
        share = statistics.median(both / sum(alone) for both, *alone in rounds)
        print(f"  in turn they take {share:.2f}x the sum of their times alone", flush=True)


def lead(times: dict[str, list[float]]) -> float:
    """Tenloom's speedup over the fastest peer.

    NumPy is compared with Tenloom's run on NumPy's arrays, if there is one.
    """
    peers = times.keys() - {"tenloom", ON_NUMPY, REFERENCE_ONLY}
    opponents = {"numpy": ON_NUMPY} if ON_NUMPY in times else {}
    return min(speedup(times, opponents.get(peer, "tenloom"), peer) for peer in peers)


def summarize(leads: dict[str, dict[str, float]]) -> None:
    for group, ratios in leads.items():
        mean = statistics.geometric_mean(min(r, CAPS.get(group, r)) for r in ratios.values())
        worst = min(ratios, key=ratios.__getitem__)
        print(f"{group}: geometric mean {mean:.2f}x, least {ratios[worst]:.2f}x ({worst})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="?", default="", help="a pattern for names, or a group: also 'random'"
    )
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--tvm-python", help="an interpreter that has Apache TVM and PyTorch")
    parser.add_argument("--without", action="append", default=[], help="leave this side out")
    parser.add_argument("--chart", type=Path, help="draw the leads into this SVG file")
    arguments = parser.parse_args()
    absent = {*arguments.without, *([] if arguments.tvm_python else [REFERENCE_ONLY])}
    os.environ.update(ALLOCATOR)
    leads: dict[str, dict[str, float]] = {}
    for variable in HANDICAPS:
        os.environ.pop(variable, None)
    with contextlib.ExitStack() as stack:
        processes: dict[str, Side] = {}
        for workload in all_workloads():
            is_named = workload.group != "random" and re.search(arguments.only, workload.name)
            if not is_named and arguments.only != (workload.group or None):
                continue
            names = [name for name in workload.sides if name not in absent]
            for name in set(names) - processes.keys():
                python = arguments.tvm_python if name == "apache-tvm" else sys.executable
                processes[name] = stack.enter_context(Side(python))
            sides = {name: processes[name] for name in names}
            times = race(workload, sides, arguments.rounds)
            report(workload, times)
            if workload.operator:
                leads.setdefault(workload.group, {})[workload.name] = lead(times)
                print(f"  compiled in {sides['tenloom'].ask(compile=workload.name):.2f} s")
    summarize(leads)
    if arguments.chart:
        arguments.chart.write_text(draw(leads))


if __name__ == "__main__":
    main()
