"""Proves Tenloom on this machine's GPU, with no network and no LLVM.

Run it with a Python that has PyTorch and pytest. It installs Tenloom in an environment of its own,
which sees that Python's packages, and leaves a log of each part and a summary in a folder.
"""

import argparse
import concurrent.futures
import importlib.util
import os
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from collections.abc import Callable
from pathlib import Path

KIT = Path(__file__).resolve().parent
ENVIRONMENT = KIT / "environment"
PYTHON = str(ENVIRONMENT / "bin" / "python")
PYTEST = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
LIMIT_SECONDS = 460

Command = list[str]


class CannotRunError(Exception):
    """A part lacks something that it needs."""


def install() -> None:
    """Unpacks Tenloom's wheel, and those of the packages that this Python lacks."""
    venv.create(ENVIRONMENT, clear=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(ENVIRONMENT)}))
    (packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
    for wheel in (KIT / "wheels").glob("*.whl"):
        name = wheel.name.partition("-")[0]
        if name == "tenloom" or not importlib.util.find_spec(name):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(packages)
    # Tenloom looks for NVIDIA's wheels beside itself.
    if nvidia := importlib.util.find_spec("nvidia"):
        (packages / "nvidia").symlink_to(next(iter(nvidia.submodule_search_locations or [])))


def tests(options: argparse.Namespace) -> list[Command]:
    files = [
        str(path)
        for path in sorted(KIT.glob("tests/python/**/test_*.py"))
        if "from helpers.devices import" in path.read_text()
    ]
    workers = ["-n", str(options.jobs), "--dist", "worksteal"]
    return [[*PYTEST, *workers, "-m", options.target, "-rsf", *files]]


def acceptance(options: argparse.Namespace) -> list[Command]:
    if not options.acceptance:
        raise CannotRunError("no --acceptance was given")
    return [[*PYTEST, "-rsf", "--rootdir", str(options.acceptance), str(options.acceptance)]]


def fuzzer(options: argparse.Namespace) -> list[Command]:
    limits = ["--seconds", str(options.fuzz_seconds), "--first", str(options.first_seed)]
    return [[PYTHON, "-m", "fuzz", "compiler", "--gpu", options.target, "--folder", ".", *limits]]


def sanitizer(options: argparse.Namespace) -> list[Command]:
    program = shutil.which("compute-sanitizer")
    if not program or options.target != "cuda":
        raise CannotRunError("it needs CUDA and compute-sanitizer")
    kernels = [PYTHON, "tests/python/gpu/sample.py", "cuda"]
    return [
        [program, "--error-exitcode", "1", "--tool", tool, *kernels]
        for tool in ("memcheck", "racecheck", "synccheck")
    ]


def race(options: argparse.Namespace) -> list[Command]:
    if options.target != "cuda":
        raise CannotRunError("the race is written for CUDA")
    return [[PYTHON, "benchmarks/gpu.py"]]


PARTS: dict[str, Callable[[argparse.Namespace], list[Command]]] = {
    part.__name__: part for part in (tests, acceptance, fuzzer, sanitizer, race)
}


def outcome_of(command: Command) -> tuple[bool, str]:
    """Whether it succeeded within the limit, and what it printed."""
    variables = {"PYTHONPATH": "tests/python", "PYTHONUNBUFFERED": "1", "TENLOOM_CACHE": "off"}
    process = subprocess.Popen(
        command,
        cwd=KIT,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    try:
        output = process.communicate(timeout=LIMIT_SECONDS)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        output = f"{process.communicate()[0]}\nStopped after {LIMIT_SECONDS} s\n"
    return process.returncode == 0, output


def run_part(name: str, options: argparse.Namespace) -> str:
    """Writes the part's log, and gives its line of the summary."""
    start = time.monotonic()
    try:
        commands = PARTS[name](options)
    except CannotRunError as reason:
        return f"not run  {name}: {reason}"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        successes, outputs = zip(*pool.map(outcome_of, commands), strict=True)
    log = "\n".join(outputs)
    (options.results / f"{name}.log").write_text(log)
    verdict = "passed" if all(successes) else "FAILED"
    last_line = log.strip().rpartition("\n")[2]
    return f"{verdict:9}{name}, in {time.monotonic() - start:.0f} s: {last_line}"


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--acceptance", type=os.path.abspath, help="a folder of TVM's programs")
    parser.add_argument("--target", choices=["cuda", "rocm", "opencl"], default="cuda")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 12))
    parser.add_argument("--fuzz-seconds", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    install()
    naming = f"import tenloom; print(tenloom.device({options.target!r}).device_name)"
    has_device, name = outcome_of([PYTHON, "-c", naming])
    if not has_device:
        return name
    options.results.mkdir(parents=True, exist_ok=True)
    checks = [part for part in options.parts if part != "race"]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        lines = list(pool.map(lambda part: run_part(part, options), checks))
    # The race has the device to itself.
    lines += [run_part("race", options)] if "race" in options.parts else []
    summary = "\n".join([name.strip(), *lines, ""])
    (options.results / "summary.txt").write_text(summary)
    print(summary, end="")
    return any(line.startswith("FAILED") for line in lines)


if __name__ == "__main__":
    sys.exit(main())
