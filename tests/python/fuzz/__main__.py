"""`python -m fuzz COUNT [FIRST_SEED]` runs cases on all cores, and reports what was accepted.

FUZZ_GPU names a target such as "opencl" in place of the CPU.
"""

import collections
import concurrent.futures
import faulthandler
import os
import sys
import traceback

from fuzz.cases import check_case

BATCH = 100
PATIENCE_SECONDS = 40


def check_batch(seeds):
    tally = collections.Counter()
    failed = []
    faulthandler.enable()
    for seed in seeds:
        faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
        try:
            check_case(seed, tally, os.environ.get("FUZZ_GPU"))
        except Exception:
            failed.append(seed)
            print(f"Seed {seed} failed:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
    faulthandler.cancel_dump_traceback_later()
    return tally, failed


def report(tally):
    for door, kind in sorted({key[:2] for key in tally}):
        accepted, tried = (
            tally[door, kind, True],
            tally[door, kind, True] + tally[door, kind, False],
        )
        print(f"{door:12}{kind:24}{accepted:8} of {tried:7}{accepted / tried:7.0%}")
    accepted = sum(count for key, count in tally.items() if key[2])
    print(f"{accepted} of {tally.total()} steps were accepted: {accepted / tally.total():.0%}")


def main(count, first=0):
    batches = [
        range(start, min(start + BATCH, first + count))
        for start in range(first, first + count, BATCH)
    ]
    tally = collections.Counter()
    failed = []
    with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        results = workers.map(check_batch, batches)
        for batch in batches:
            try:
                own_tally, own_failed = next(results)
            except concurrent.futures.BrokenExecutor:
                sys.exit(f"A case crashed or hung, at or soon after seed {batch[0]}")
            tally += own_tally
            failed += own_failed
    report(tally)
    print(f"{len(failed)} of {count} cases failed", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
