"""A wrong program gets an error that names the cause."""

import numpy as np
import pytest
from helpers.support import assert_same, build, random, run

import tenloom
from tenloom import te

A = te.placeholder((8,), name="A")
N = te.var("n")
K = te.reduce_axis((0, 8), name="k")


def over_a(formula):
    return build(A, te.compute((8,), formula, name="B"))


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: te.const(2) % 0, ValueError, "constant zero"),
        (lambda: N // 0, ValueError, "constant zero"),
        (lambda: N / 2, TypeError, "use `//`"),
        (lambda: N << 32, ValueError, "from 0 to 31"),
        (lambda: A[0] % 2, TypeError, "needs integers, got float32"),
        (lambda: te.power(N, N), TypeError, "expected floats"),
        (lambda: te.const(300, "uint8"), ValueError, "300 does not fit uint8"),
        (lambda: N + 2**64, ValueError, "does not fit"),
        (lambda: te.exp("x"), TypeError, "got str"),
        (lambda: N > 0 and N < 3, ValueError, "te.all"),
        (lambda: max(A[0], A[1]), ValueError, "te.max"),
        (lambda: te.if_then_else(A[0], 1, 2), TypeError, "bool condition"),
        (lambda: te.reinterpret("int8", A[0]), TypeError, "one size"),
        (lambda: A[0, 1], ValueError, "expected 1 indices, got 2"),
        (lambda: te.compute((4,), lambda i: A + 1), ValueError, "expected 1 indices, got 0"),
        (lambda: A[0.5], TypeError, "integer index"),
        (lambda: A[1:], TypeError, "one element"),
        (lambda: list(A), TypeError, "no rows to go through"),
        (lambda: te.placeholder((2, -1)), ValueError, "negative extent"),
        (lambda: te.placeholder((2**40, 2**40)), ValueError, "larger than"),
        (lambda: te.placeholder((1,) * 65), ValueError, "at most 64 dimensions"),
        (lambda: te.placeholder((2,), "float31"), ValueError, "unknown dtype 'float31'"),
        (lambda: te.placeholder((2,), "complex64"), TypeError, "got complex64"),
        (lambda: te.placeholder((A[0].astype("int32"),)), ValueError, "te.size_from"),
        (lambda: te.compute((2, 2), lambda i: i), ValueError, "function of 2 axes"),
        (lambda: te.compute((2,), lambda i: None), TypeError, "got NoneType"),
        (lambda: te.compute((2,), lambda i: ()), ValueError, "at least one"),
        (lambda: te.reduce_axis(5), TypeError, "a pair"),
        (lambda: te.sum(A[K], axis=[K, K]), ValueError, "'k' twice"),
        (lambda: te.sum(A[K], axis=[0]), TypeError, "reduce_axis"),
        (lambda: te.sum(A[K]), TypeError, "reduce_axis"),
        (lambda: te.sum(A[K], axis=K, init=A[K]), ValueError, "own axis 'k'"),
        (lambda: te.sum(A[K], axis=0), TypeError, "reduce_axis"),
        (lambda: te.sum((A[K], A[K]), axis=K), ValueError, "comm_reducer"),
        (lambda: over_a(lambda i: A[K]), ValueError, "'B' uses the variable 'k'"),
        (lambda: over_a(lambda i: A[i] * N), ValueError, "'B' uses the variable 'n'"),
        (lambda: build(te.compute((8,), lambda i: A[i])), ValueError, "'A' is read, but is not"),
        (lambda: build(A, A), ValueError, "'A' is listed twice"),
        (lambda: build(A, 3), TypeError, "got int"),
        (lambda: build(A, N + 1), TypeError, "tensors and variables"),
        (lambda: build(te.placeholder((N * N,))), ValueError, "'n' cannot be worked out"),
        (lambda: sum([N] * 3000), ValueError, "levels deep"),
        (lambda: tenloom.compile([A]), ValueError, "expected a PrimFunc"),
        (lambda: build(A, target="metal"), ValueError, "cannot compile for 'metal'"),
        (lambda: build(A, target="llvm -march=x86-64"), ValueError, "no option 'march'"),
        (lambda: build(A, target="llvm -mattr"), ValueError, "a list of names"),
        (lambda: build(A, target="llvm -mtriple=arm64-apple-darwin"), ValueError, "Linux"),
        (lambda: A > 0 and A < 3, ValueError, "te.all"),
        (
            lambda: build(A, target="llvm -mtriple=x86_64 -mcpu=z80"),
            ValueError,
            "unknown -mcpu 'z80'",
        ),
        (lambda: over_a(lambda i: A[i + 1]), IndexError, "from 1 to 8.*axis 0 of 'A'"),
        (lambda: over_a(lambda i: A[-1]), IndexError, "out of bounds"),
        (lambda: over_a(lambda i: te.sum(A[i + K], axis=K)), IndexError, "from 0 to 14"),
        (lambda: over_a(lambda i: A[i // 2 + 8]), IndexError, "never within"),
    ],
)
def test_mistake(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


def test_an_error_is_also_tenlooms_own():
    with pytest.raises(tenloom.error.Error):
        N // 0


def test_a_subscript_that_is_wrong_for_every_size_does_not_compile():
    a = te.placeholder((N,), name="A")
    with pytest.raises(IndexError, match="from 1 to n"):
        build(a, te.compute((N,), lambda i: a[i + 1]))


def test_a_subscript_that_depends_on_sizes_is_checked_at_the_call():
    m = te.var("m")
    a = te.placeholder((N,), name="A")
    kernel = build(a, te.compute((m,), lambda i: a[2 * i + 1], name="B"))
    assert "check_index" not in kernel.inspect_source("script")
    x = random(10)
    assert_same(run(kernel, [x], x[:5]), x[1::2])
    run(kernel, [x[:0]], x[:0])
    out = np.zeros(6, "float32")
    with pytest.raises(IndexError, match=r"axis 0 of 'A'.*n = 10, m = 6"):
        kernel(x, out)
    assert not out.any()


def test_a_temporary_cannot_have_an_impossible_size():
    temporary = te.compute((N - 2, N, N, N), lambda *i: i[0])
    kernel = build(N, te.compute((), lambda: te.if_then_else(N > 2, temporary[0, 0, 0, 0], 0)))
    with pytest.raises(ValueError, match="negative extent"):
        kernel(1, np.empty((), "int32"))
    with pytest.raises(MemoryError, match="too large"):
        kernel(2**30, np.empty((), "int32"))


@pytest.mark.parametrize("schedule", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
@pytest.mark.parametrize("position", [0, 150_000, 200_002])
def test_a_gather_is_checked_as_it_runs(position, dtype, schedule):
    positions = te.placeholder((200_003,), dtype)
    kernel = build(
        A, positions, te.compute(positions.shape, lambda i: A[positions[i]]), schedule=schedule
    )
    x, p = random(8), np.random.default_rng(0).integers(0, 8, 200_003).astype(dtype)
    assert_same(run(kernel, [x, p], x[p]), x[p])
    for wrong in (8, np.iinfo(dtype).max, np.iinfo(dtype).min or 9):
        p[position] = wrong
        with pytest.raises(IndexError, match=f"index {wrong} is out of bounds for axis 0 of 'A'"):
            kernel(x, p, np.empty(len(p), "float32"))


@pytest.mark.parametrize("value", [2**21, 2**30, -(2**31)])
def test_a_subscript_that_would_overflow_is_refused(value):
    step = te.var("step")
    for power in (step * step, step * step * step):
        kernel = build(A, step, te.compute((17,), lambda i, power=power: A[i * power]))
        with pytest.raises(IndexError, match="out of bounds"):
            kernel(random(8), value, np.empty(17, "float32"))
