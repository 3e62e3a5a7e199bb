"""Past a limit the refusal is quick and clear. Each case has a process, under caps on its memory
and its processor time."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from helpers.support import assert_close, build, random, run, run_python

import tenloom
from tenloom import te

pytestmark = pytest.mark.unsanitized

PRELUDE = """
import functools, os, resource, threading
import numpy as np
import tenloom
from tenloom import te
from tenloom.script import from_source

def cap(megabytes):
    used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))

def build(*tensors, **options):
    return tenloom.compile(te.create_prim_func(tensors), **options)

def nested(step, first, count):
    return functools.reduce(step, range(count), first)

def tree(x, first, count):
    half = count // 2
    return tree(x, first, half) + tree(x, first + half, count - half) if half else x * (first + 0.5)

def unrolled(count, formula):
    x = te.placeholder((count,))
    y = te.compute((count,), lambda i: formula(x[i]))
    s = te.create_schedule(y.op)
    s[y].unroll(y.op.axis[0])
    return tenloom.build(s, [x, y])

def outcome(work):
    try:
        work()
    except (tenloom.error.Error, MemoryError) as error:
        return f"{type(error).__name__}: {error}"
    return "done"

A, n = te.placeholder((64,)), te.var("n")
"""

REFUSALS = {
    "te.placeholder((1,) * 65)": "at most 64 dimensions",
    "nested(lambda x, _: x + A[0], A[0], 10**6)": "at most 2500 levels",
    "build(A, te.compute((64,), lambda i: tree(A[i], 0, 60000)))": "at most 100000 operations",
    "build(n, te.compute((nested(lambda x, _: x * x, n, 60),), lambda i: i))": "more than 4000",
    "unrolled(10**9, abs)": "2000000 nodes",
    "unrolled(8000, te.exp)": "at most 100000 operations",
    "build(te.compute((), lambda: te.sum(1, [te.reduce_axis((0, 2)) for _ in range(2000)])))": (
        "at most 256 deep"
    ),
    "tenloom.ir.load_json('[' * 10**6 + ']' * 10**6)": "expected an object",
    "from_source('x = ' + '+'.join('1' * 10**5))": "Python cannot parse",
    "tenloom.runtime.empty((2**20, 2**20))": "MemoryError",
    "tenloom.jit(lambda x: te.compute((2**20, 2**20), lambda i, j: x[0]))(np.ones(3))": "Memory",
    "tenloom.jit(lambda x: np.split(x, 10**7))(np.ones(10**7))": "limit of 100,000",
    "tenloom.jit(lambda x: max(x))(np.ones(10**7))": "limit of 100,000",
    "tenloom.jit(np.bincount)(np.array([10**13]))": "negative or too large",
}


def under_caps(program):
    caps = "cap(2000)\nresource.setrlimit(resource.RLIMIT_CPU, (60, 60))\n"
    return run_python(PRELUDE + caps + textwrap.dedent(program))


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal(case):
    assert REFUSALS[case] in under_caps(f"print(outcome(lambda: {case}))")


def test_a_small_stack_is_not_overrun():
    program = """
        deep = te.compute((64,), lambda i: nested(lambda x, k: x * 1.5 + k, A[i], 1200))
        function = te.create_prim_func([A, deep])
        threading.stack_size(256 << 10)
        for work in (function.script, lambda: build(A, deep), lambda: tenloom.compile(function)):
            thread = threading.Thread(target=lambda: print(outcome(work)))
            thread.start()
            thread.join()
    """
    printing, converting, compiling = under_caps(program).splitlines()
    assert all("this thread's stack" in line for line in (printing, converting))
    assert compiling == "done"


def test_a_kernel_works_again_after_its_scratch_memory_ran_out():
    program = """
        temporary = te.compute((n, 1024), lambda i, j: A[j % 64] + i)
        last = te.compute((), lambda: temporary[n - 1, 1])
        kernel, x, out = build(A, n, last, schedule=False), np.ones(64, "f"), np.empty((), "f")
        cap(100)
        print(outcome(lambda: kernel(x, 2**20, out)))
        kernel(x, 5, out)
        print(out)
    """
    refusal, value = under_caps(program).splitlines()
    assert refusal.startswith("MemoryError")
    assert value == "5.0"


@pytest.mark.parametrize("megabytes", [10, 36, 40, 48, 56, 64])
def test_the_compiler_runs_out_of_memory(megabytes):
    program = f"""
        step = lambda x, k: te.compute((64,), lambda i: x[i] + x[te.max(i - 1, 0)] * k)
        function = te.create_prim_func([A, nested(step, A, 1500)])
        cap({megabytes})
        print(outcome(lambda: tenloom.compile(function)))
        cap(2000)
        print(outcome(lambda: build(A, A + 1)))
    """
    starved, fed = under_caps(program).splitlines()
    assert starved.startswith("MemoryError")
    assert fed == "done"


LONG_WORK = {
    "in LLVM": "build(A, te.compute((64,), lambda i: tree(A[i], 0, 8000)))",
    "in the passes": "tenloom.compile(chain)",
    "in tuning": "tenloom.tune(product, 1000, progress=False)",
}


@pytest.mark.parametrize("where", LONG_WORK)
def test_ctrl_c_stops_long_work(where, tmp_path):
    """Had the work gone on to its end, it would have left its code in the cache."""
    program = f"""
        import glob, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        step = lambda x, k: te.compute((64,), lambda i: x[i] + x[te.max(i - 1, 0)] * k)
        chain = te.create_prim_func([A, nested(step, A, 20000)])
        k, B = te.reduce_axis((0, 2000)), te.placeholder((2000, 2000))
        C = te.compute(B.shape, lambda i, j: te.sum(B[i, k] * B[k, j], k))
        product = te.create_prim_func([B, C])
        if {where != "in LLVM"}:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {LONG_WORK[where]}
        except KeyboardInterrupt:
            sizes = map(os.path.getsize, glob.glob("kernels/*"))
            print(sum(size > 10**5 for size in sizes), outcome(lambda: build(A, A + 1)))
            raise SystemExit(3)
    """
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    settings = os.environ | {"TENLOOM_CACHE": str(tmp_path), "TENLOOM_DEBUG": "verify,time"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=settings, cwd=tmp_path, **pipes) as child:
        # The step after this one is LLVM's back end, which takes seconds.
        if where == "in LLVM" and any("llvm_optimize" in line for line in child.stderr):
            child.send_signal(signal.SIGINT)
        printed, log = child.communicate(timeout=120)
    assert (printed, child.returncode) == ("0 done\n", 3), log


@pytest.mark.parametrize("rows", [7, te.var("rows")], ids=["fixed", "symbolic"])
def test_a_chain_of_a_thousand_stages(rows):
    x = y = te.placeholder((rows, 20), "float64")
    expected = given = random((7, 20), "float64")
    for _ in range(1000):
        y = te.compute(x.shape, lambda i, j, y=y: y[i, j] - y[rows - 1 - i, 19 - j] / 1024)
        expected = expected - expected[::-1, ::-1] / 1024
    assert_close(run(build(x, y), [given], expected), expected, 1000)


def test_thousands_of_temporaries_of_one_symbolic_size():
    lines = [f"t{i} = T.alloc_buffer((n + 1,), 'int32')" for i in range(2600)]
    lines += [f"t{i}[0] = {i}" for i in range(2600)]
    lines += [f"out[{i}] = t{i}[0]" for i in range(2600)]
    head = "@T.prim_func\ndef f(n: T.int32, out: T.Buffer((2600,), 'int32')):"
    out = np.empty(2600, "int32")
    tenloom.compile(tenloom.script.from_source("\n    ".join([head, *lines])))(3, out)
    assert out.tolist() == list(range(2600))


def test_an_extent_that_repeats_its_parts():
    size = n = te.var("n")
    expected = 5000
    for _ in range(8):
        size, expected = (size + size % 3) // 2, (expected + expected % 3) // 2
    out = np.empty(expected, "int32")
    build(n, te.compute((size,), lambda i: i))(5000, out)
    assert out.tolist() == list(range(expected))
