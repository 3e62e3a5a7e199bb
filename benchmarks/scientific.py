"""Races NumPy programs under `jit` against NumPy itself, and against versions written for `jax.jit`
and for Numba. With `--serve`, it is a worker for that race."""

import argparse
import contextlib
import functools
import importlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy_programs import inputs
from race import ALLOCATOR, HANDICAPS, Side, lead, take_turns
from worker import serve

PROGRAMS = {program.__name__: program for program in inputs()}
SIDES = ("numpy", "tenloom", "jax", "numba")


def _call(name: str, side: str) -> Callable[[], Any]:
    program = PROGRAMS[name]
    arguments = inputs()[program]()
    if side == "tenloom":
        program = importlib.import_module("tenloom").jit(program)
    elif side != "numpy":
        program = getattr(importlib.import_module(f"{side}_programs"), name)
    if side != "jax":
        return functools.partial(program, *arguments)
    jax = importlib.import_module("jax")
    on_device = [jax.device_put(x) if isinstance(x, np.ndarray) else x for x in arguments]
    return lambda: jax.block_until_ready(program(*on_device))


def _entry(name: str, side: str) -> tuple[Callable[[], Any], Callable[[], Any]]:
    call = _call(name, side)
    return call, lambda: np.asarray(call(), "float64")


def _seconds_to_compile(name: str) -> float:
    """The time of the first call minus that of the second, in a process that has no cache."""
    call, clock = _call(name, "tenloom"), []
    for _ in range(2):
        clock.append(time.perf_counter())
        call()
    return 2 * clock[1] - clock[0] - time.perf_counter()


def race(name: str, sides: dict[str, Side], rounds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--compile", name]
        cold = subprocess.check_output(command, env=os.environ | {"TENLOOM_CACHE": folder})
        for side, worker in sides.items():
            worker.ask(prepare=name, side=side)
            worker.ask(save=f"{folder}/{side}.npy")
        wanted = np.load(f"{folder}/numpy.npy")
        for side in sides:
            error = np.abs(np.load(f"{folder}/{side}.npy") - wanted) / np.ptp(wanted)
            # A fused multiply-add rounds differently, so a few chaotic orbits may end a step later.
            assert np.mean(~(error <= 1e-7)) <= 1e-4, f"{side} is wrong by {error.max()}"
    times = take_turns(sides, rounds, 0.25)
    each = "  ".join(f"{side} {statistics.median(t) * 1e3:8.2f} ms" for side, t in times.items())
    print(f"{name:<20}{each}  lead {lead(times):.2f}x  compiled in {float(cold):.2f} s", flush=True)
    return lead(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for names")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--serve", action="store_true")
    parser.add_argument("--compile", choices=PROGRAMS, help="only print how long that takes")
    arguments = parser.parse_args()
    if arguments.compile:
        print(_seconds_to_compile(arguments.compile))
        return
    if arguments.serve:
        serve(
            SimpleNamespace(name=name, sides={s: functools.partial(_entry, name, s) for s in SIDES})
            for name in PROGRAMS
        )
        return
    os.environ.update(ALLOCATOR)
    for variable in HANDICAPS:
        os.environ.pop(variable, None)
    with contextlib.ExitStack() as stack:
        sides = {s: stack.enter_context(Side(sys.executable, __file__, "--serve")) for s in SIDES}
        names = [name for name in PROGRAMS if re.search(arguments.only, name)]
        leads = [race(name, sides, arguments.rounds) for name in names]
    print(f"geometric mean {statistics.geometric_mean(leads):.2f}x, least {min(leads):.2f}x")


if __name__ == "__main__":
    main()
