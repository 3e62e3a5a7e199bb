"""Runs random cases until the time is up, and reports what was accepted and what failed."""

import argparse
import collections
import concurrent.futures
import faulthandler
import functools
import itertools
import os
import sys
import time
import traceback

from helpers import formulas

from fuzz.cases import check_case
from fuzz.programs import check_program
from fuzz.readers import MODEL_READERS, READERS, check_reader

PATIENCE_SECONDS = 120


def search(subject, options):
    if subject == "compiler":
        check = functools.partial(check_case, gpu=options.gpu, folder=options.folder)
    elif subject == "programs":
        check = functools.partial(check_program, folder=options.folder)
    elif subject == "formulas":

        def check(seed, tally):
            formulas.check_seed(seed, folder=options.folder)

    else:
        check = functools.partial(check_reader, subject)
    tally, failed = collections.Counter(), []
    deadline = time.monotonic() + options.seconds
    faulthandler.enable()
    # A file, so that the seed outlives a crash.
    with open(os.path.join(options.folder, f"{subject}.seed"), "w") as last:
        for seed in itertools.count(options.first):
            os.pwrite(last.fileno(), f"{seed}\n".encode(), 0)
            faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
            try:
                check(seed, tally)
            except Exception:
                failed.append(seed)
                print(f"{subject} {seed}: {traceback.format_exc()}", file=sys.stderr, flush=True)
            if time.monotonic() > deadline:
                break
    faulthandler.cancel_dump_traceback_later()
    for api, kind in sorted({key[:2] for key in tally}):
        accepted, refused = tally[api, kind, True], tally[api, kind, False]
        print(f"{api:12}{kind:24}{accepted:8} of {accepted + refused:8} accepted")
    print(f"{subject}: {len(failed)} of {seed + 1 - options.first} failed", *failed, flush=True)
    return bool(failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    subjects = ["compiler", "formulas", "programs", *READERS, *MODEL_READERS]
    parser.add_argument("subjects", nargs="+", choices=subjects)
    parser.add_argument("--seconds", type=float, default=600, help="for each subject")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--gpu", help="a target such as opencl, in place of the CPU")
    parser.add_argument(
        "--folder", default="build", help="for the latest seeds, and the programs that fail"
    )
    options = parser.parse_args()
    with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        try:
            return any([*workers.map(search, options.subjects, itertools.repeat(options))])
        except concurrent.futures.BrokenExecutor:
            return f"A case crashed or hung. See *.seed and *_latest.py in {options.folder}"


if __name__ == "__main__":
    sys.exit(main())
