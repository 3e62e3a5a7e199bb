"""Races ResNet-18 through Relax against `from_onnx`, and against Apache TVM's default pipeline."""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile

import torch
from models import TURN_SECONDS, errors_of
from networks import NETWORKS
from race import ALLOCATOR, REFERENCE_ONLY, Side, speedup, take_turns
from relax_sides import CONSTANTS, WAYS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--tvm-python", help="the Python of an environment with apache-tvm")
    arguments = parser.parse_args()
    os.environ.update(ALLOCATOR)
    network = NETWORKS[0]
    with contextlib.ExitStack() as stack:
        file = f"{stack.enter_context(tempfile.TemporaryDirectory())}/program.pt2"
        inputs = tuple(map(torch.from_numpy, network.inputs()))
        torch.export.save(torch.export.export(network.with_torch(), inputs), file)
        sides = {}
        for name in ("tenloom", "torch"):
            sides[name] = stack.enter_context(Side(sys.executable, "model_sides.py"))
            sides[name].ask(prepare=network.name, side=name)
        through_relax = {way: (sys.executable, way) for way in WAYS}
        if arguments.tvm_python:
            through_relax[REFERENCE_ONLY] = arguments.tvm_python, CONSTANTS
        for name, (python, way) in through_relax.items():
            sides[name] = stack.enter_context(Side(python, "relax_sides.py", file))
            sides[name].ask(prepare=file, side=way)
        times, errors = take_turns(sides, arguments.rounds, TURN_SECONDS), errors_of(sides)
    print(network.name)
    for name, seconds in times.items():
        line = f"  {name:<22}{statistics.median(seconds) * 1e3:9.2f} ms   error {errors[name]:.0e}"
        if name in WAYS:
            line += f"   {speedup(times, name, 'tenloom'):.2f}x from_onnx"
            if arguments.tvm_python:
                line += f", {speedup(times, name, REFERENCE_ONLY):.0f}x {REFERENCE_ONLY}"
        print(line)


if __name__ == "__main__":
    main()
