"""Races whole networks at batch 1, as `race.py` does kernels, and reports their loading costs."""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile

import numpy as np
from model_costs import needs_of
from model_sides import SIDES, SYMBOLIC
from networks import NETWORKS, Network
from race import ALLOCATOR, HERE, Side, speedup, take_turns

TURN_SECONDS = 0.4
TOLERANCE = 1e-3  # Relative to the range of PyTorch's output.


def errors_of(sides: dict[str, Side]) -> dict[str, float]:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, side in sides.items():
            side.ask(save=f"{folder}/result.npy")
            results[name] = np.load(f"{folder}/result.npy")
    wanted = results["torch"]
    errors = {name: np.abs(got - wanted).max() / np.ptp(wanted) for name, got in results.items()}
    assert all(error < TOLERANCE for error in errors.values()), errors
    return errors


def race(network: Network, absent: list[str], rounds: int) -> float:
    """Gives Tenloom's speedup over the fastest peer."""
    names = [
        name for name in SIDES if name not in absent and (name != SYMBOLIC or network.torch_name)
    ]
    with contextlib.ExitStack() as stack:
        sides = {
            name: stack.enter_context(Side(sys.executable, "model_sides.py")) for name in names
        }
        for name, side in sides.items():
            side.ask(prepare=network.name, side=name)
        times, errors = take_turns(sides, rounds, TURN_SECONDS), errors_of(sides)
    peers = [name for name in names if not name.startswith("tenloom")]
    leads = {name: min(speedup(times, name, peer) for peer in peers) for name in names}
    for name in names:
        lead = "" if name in peers else f"   {leads[name]:.2f}x the fastest peer"
        time = statistics.median(times[name]) * 1e3
        print(f"  {name:<21}{time:8.2f} ms   error {errors[name]:.0e}{lead}", flush=True)
    return leads["tenloom"]


def report_costs(network: Network) -> None:
    weights, live = needs_of(network)
    for fixes_shapes in ["yes", ""] if network.torch_name else ["yes"]:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, HERE / "model_costs.py", network.name, fixes_shapes]
            settings = {k: v for k, v in os.environ.items() if k not in ALLOCATOR} | {
                "TENLOOM_CACHE": cache
            }
            (cold, first), (cached, second) = (
                json.loads(subprocess.check_output(command, env=settings)) for _ in range(2)
            )
        memory, kind = max(first, second), "" if fixes_shapes else "symbolic: "
        print(
            f"  {kind}compiles in {cold:.2f} s, or {cached:.2f} s cached; "
            f"runs in {memory / 2**20:.0f} MiB, which is {(memory - live) / weights:.2f}x "
            f"{weights / 2**20:.0f} of weights, plus {live / 2**20:.1f} of live tensors"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for names")
    parser.add_argument("--rounds", type=int, default=11, help="zero gives only the costs")
    optional = [name for name in SIDES if name not in ("tenloom", "torch")]
    parser.add_argument(
        "--without", action="append", default=[], choices=optional, help="leave this side out"
    )
    arguments = parser.parse_args()
    os.environ.update(ALLOCATOR)
    leads = []
    for network in NETWORKS:
        if re.search(arguments.only, network.name):
            print(network.name, flush=True)
            report_costs(network)
            if arguments.rounds:
                leads.append(race(network, arguments.without, arguments.rounds))
    if leads:
        mean = statistics.geometric_mean(leads)
        print(f"models: geometric mean {mean:.2f}x, least {min(leads):.2f}x")


if __name__ == "__main__":
    main()
