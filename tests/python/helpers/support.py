"""What many tests need: building, running between guard bytes, and comparing."""

import ctypes
import mmap
import platform
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np

import tenloom
from helpers.devices import on_device
from tenloom import te

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]

GUARD = 256
FILLER = 0xA5


def _runs_here(target):
    return tenloom.target.Target(target).cpu_features <= tenloom.target.Target("llvm").cpu_features


# This CPU, and the older ones whose code it can run.
TARGETS = ["llvm"]
if platform.machine() == "x86_64":
    TARGETS += filter(_runs_here, ["llvm -mcpu=x86-64-v3", "llvm -mcpu=x86-64"])


def build(*params, target="llvm", schedule=True):
    kernel = tenloom.compile(te.create_prim_func(params), target, schedule=schedule)
    return on_device(kernel, target)


def random(shape, dtype="float32", seed=0):
    """Floats from -1 to 1, and integers over their whole range."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(rng.integers(0, 2, shape)).astype(bool)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    return np.asarray(rng.uniform(-1, 1, shape)).astype(dtype)


def normal(*shape):
    """Standard normal float32s, which are seeded by their shape."""
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def fenced(array, at_start=False):
    """A copy next to a guard page, so that reading past that end of it is fatal."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for fence in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    first = page if at_start else page + size - array.nbytes
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run(kernel, inputs, *outputs):
    """Calls `kernel` on the inputs and on outputs like the given arrays, and returns those.
    Nothing around an input may be read, and nothing around an output written."""
    memories = [np.full(2 * GUARD + like.nbytes, FILLER, np.uint8) for like in outputs]
    results = [
        memory[GUARD:-GUARD].view(like.dtype).reshape(like.shape)
        for memory, like in zip(memories, outputs, strict=True)
    ]
    for at_start in (True, False):
        kernel(*(fenced(x, at_start) if isinstance(x, np.ndarray) else x for x in inputs), *results)
    for memory in memories:
        assert (memory[:GUARD] == FILLER).all()
        assert (memory[-GUARD:] == FILLER).all()
    return results[0] if len(results) == 1 else results


def assert_same(actual, expected):
    """Asserts equal dtypes and equal values, with NaN equal to NaN."""
    assert actual.dtype == expected.dtype
    if actual.dtype.name in FLOATS:
        actual, expected = actual.astype("float64"), expected.astype("float64")
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_close(actual, expected, epsilons=32):
    """Asserts that each error is at most `epsilons` roundings of the largest expected value."""
    if actual.dtype.name not in FLOATS:
        return assert_same(actual, expected.astype(actual.dtype))
    expected = np.asarray(expected).astype("float64")
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    tolerance = min(epsilons * float(ml_dtypes.finfo(actual.dtype).eps), 0.03) * scale
    np.testing.assert_allclose(actual.astype("float64"), expected, 0, tolerance, strict=True)


def elementwise(formula, *inputs, target="llvm", schedule=True):
    """What `formula` makes of the elements of these vectors."""
    tensors = [te.placeholder(x.shape, x.dtype) for x in inputs]
    out = te.compute(inputs[0].shape, lambda i: formula(*(t[i] for t in tensors)))
    kernel = build(*tensors, out, target=target, schedule=schedule)
    return run(kernel, inputs, np.empty(inputs[0].shape, out.dtype))


def matmul(m, n, depth, dtype="float32"):
    a = te.placeholder((m, depth), dtype, name="A")
    b = te.placeholder((depth, n), dtype, name="B")
    k = te.reduce_axis((0, depth), name="k")
    return a, b, te.compute((m, n), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")


def run_command(*command, **options):
    """Runs a command without a shell, asserts that it succeeds, and returns what it prints."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_python(code, **options):
    """What a program prints in a new process, which must end well."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def assert_round_trips(code):
    tenloom.ir.assert_structural_equal(tenloom.script.from_source(code.script()), code)
