"""Runs PyTorch's OpInfo database through the backend, and reports what differs from eager mode.

Every operator runs in float32, and those that Tenloom compiles run in the other variants too. Each
verdict is a line of the log, from which a later run can resume.
"""

import argparse
import dataclasses
import faulthandler
import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import sys
import time
from pathlib import Path

import torch

from opinfo.judge import Verdict, judge
from opinfo.samples import OPERATORS, VARIANTS

PATIENCE_SECONDS = 1800
# Operators for one process.
SHARE = 40


def recorded(log):
    """The latest record of each operator in each variant."""
    records = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
    return {(record["name"], record["variant"]): record for record in records}


def record(log, name, variant, verdict, seconds=0):
    fields = {"name": name, "variant": variant, "seconds": round(seconds, 2)}
    with log.open("a") as file:
        file.write(json.dumps(fields | dataclasses.asdict(verdict)) + "\n")


def work(names, variant, options, position):
    faulthandler.enable()
    for position.value, name in enumerate(names):
        faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
        start = time.process_time()
        verdict = judge(name, variant, options.most)
        record(options.log, name, variant, verdict, time.process_time() - start)


def run(names, variant, options):
    """Judges the operators in child processes, so that a crash is only one more failure."""
    context, running = multiprocessing.get_context("fork"), {}
    waiting = [names[first : first + SHARE] for first in range(0, len(names), SHARE)]
    while waiting or running:
        while waiting and len(running) < options.jobs:
            share, position = waiting.pop(0), context.RawValue("i")
            process = context.Process(target=work, args=(share, variant, options, position))
            process.start()
            running[process.sentinel] = process, share, position
        for sentinel in multiprocessing.connection.wait(list(running)):
            process, share, position = running.pop(sentinel)
            process.join()
            if process.exitcode != 0:
                name, *rest = share[position.value :]
                failure = f"the process ended with the status {process.exitcode}"
                record(options.log, name, variant, Verdict(compiles=True, failures=[failure]))
                waiting += [rest] if rest else []


def report(records):
    for each in records:
        for failure in each["failures"]:
            print(f"{each['name']} {each['variant']}: {failure}")
    print(f"{'':10}{'operators':>10}{'samples':>10}{'PyTorch':>10}{'failures':>10}{'seconds':>10}")
    for variant in VARIANTS:
        own = [each for each in records if each["variant"] == variant and each["samples"]]
        samples, pytorchs, seconds = (
            sum(each[key] for each in own) for key in ("samples", "pytorchs", "seconds")
        )
        failures = sum(len(each["failures"]) for each in records if each["variant"] == variant)
        print(f"{variant:10}{len(own):10}{samples:10}{pytorchs:10}{failures:10}{seconds:10.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="operators, by default all")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--most", type=int, help="samples of an operator in each variant")
    parser.add_argument("--shard", default="1/1", help="2/3 is the second of three parts")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--log", type=Path, default=Path("build/opinfo.jsonl"))
    parser.add_argument("--resume", action="store_true", help="skip what the log has as passed")
    options = parser.parse_args()
    if unknown := set(options.names) - set(OPERATORS):
        parser.error(f"there is no operator {min(unknown)!r}")
    part, parts = map(int, options.shard.split("/"))
    names = (options.names or list(OPERATORS))[part - 1 :: parts]
    options.log.parent.mkdir(parents=True, exist_ok=True)
    if not options.resume:
        options.log.write_text("")

    # The processes inherit all that the first compilation imports, and no threads.
    torch.set_num_threads(1)
    for variant in VARIANTS.keys() - {"gradients"}:  # Autograd refuses to run after a fork.
        judge("add", variant, 2)
    gc.freeze()
    for variant in options.variants:
        known = recorded(options.log)
        due = [
            name
            for name in names
            if known.get((name, variant), {"failures": True})["failures"]
            and (variant == "float32" or known.get((name, "float32"), {}).get("compiles", True))
        ]
        run(due, variant, options)
    records = [
        each
        for (name, variant), each in recorded(options.log).items()
        if name in names and variant in options.variants
    ]
    report(records)
    idle = set(options.variants) - {each["variant"] for each in records if each["samples"]}
    return any(each["failures"] for each in records) or bool(idle and not options.names)


if __name__ == "__main__":
    sys.exit(main())
