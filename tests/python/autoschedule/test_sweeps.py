"""Scatters and running totals, against the loops as they are written and against NumPy."""

import numpy as np
import pytest
from helpers.support import TARGETS, assert_close, assert_same, build, random, run

import tenloom
from tenloom import te, topi

sizes = pytest.mark.parametrize(
    ("n", "m", "width"), [(7, 50, 1), (40, 9, 300), (5, 0, 3), (0, 4, 2)]
)
both = pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])


def check(formula, strategy, n, m, width, symbolic, dtype):
    rows, steps, columns = (te.var(x) for x in "nmw") if symbolic else (n, m, width)
    x, place = te.placeholder((steps, columns), dtype), te.placeholder((steps, columns), "int64")
    out = te.compute((rows, columns), lambda i, j: formula(x, place, i, j, rows, steps))
    inputs = [random((m, width), dtype), np.random.default_rng(0).integers(-2, n + 2, (m, width))]
    expected = run(build(x, place, out, schedule=False), inputs, np.empty((n, width), dtype))
    for target in TARGETS[:2]:
        kernel = build(x, place, out, target=target)
        assert_close(run(kernel, inputs, expected), expected)
    assert n * m == 0 or strategy in kernel.explain()


def over_steps(reducer, where, **options):
    def formula(x, place, i, j, n, m):
        k = te.reduce_axis((0, m))
        return reducer(x[k, j], axis=k, where=where(place, i, j, k), **options)

    return formula


def over_range(reducer, bounds):
    def formula(x, place, i, j, n, m):
        k = te.reduce_axis(bounds(i, n))
        return reducer(te.if_then_else(k < m, x[k, j], te.const(0, x.dtype)), axis=k)

    return formula


def over_ragged(length):
    def formula(x, place, i, j, n, m):
        k = te.reduce_axis((0, te.min(length(place, j, m), m)))
        return te.sum(x[k, j], axis=k, where=place[k, j] == i)

    return formula


def over_terms(term):
    def formula(x, place, i, j, n, m):
        k = te.reduce_axis((0, m))
        return te.sum(term(x[k, j], place[k, j], i, k), axis=k)

    return formula


def unless(condition, x):
    return te.if_then_else(condition, te.const(0, x.dtype), x)


# The first depends on the order of its terms.
alternating = te.comm_reducer(lambda total, x: x - total, lambda dtype: te.const(1, dtype))
widest = te.comm_reducer(lambda a, b: te.max(abs(a), abs(b)), lambda dtype: te.const(0, dtype))

SCATTERS = {
    "in order": over_steps(alternating, lambda place, i, j, k: place[k, j] == i),
    "rows": over_steps(te.sum, lambda place, i, j, k: place[k, 0] == i),
    "elements": over_steps(te.max, lambda place, i, j, k: i == place[k, j], init=0),
    "counted": over_terms(lambda x, place, i, k: (place == i).astype(x.dtype)),
    "inverted": over_terms(lambda x, place, i, k: unless(place != i, unless(x < 0, x))),
    "guarded": over_steps(te.sum, lambda place, i, j, k: te.all(k != 2, i == k * k % 11, i != 3)),
    "ragged": over_ragged(lambda place, j, m: j % 5 + 1),
    "ragged by data": over_ragged(
        lambda place, j, m: te.if_then_else(m > 0, place[0, j].astype("int32"), 0)
    ),
}
RUNNING = {
    "in order": over_steps(alternating, lambda place, i, j, k: k <= i),
    "commutative": over_steps(widest, lambda place, i, j, k: k >= i),
    "ahead": over_steps(te.sum, lambda place, i, j, k: k <= i + 2, init=3),
    "behind": over_steps(te.max, lambda place, i, j, k: te.all(k < i - 1, place[k, j] > 0)),
    "backward": over_steps(te.sum, lambda place, i, j, k: k > i - 3),
    "inverted": over_terms(lambda x, place, i, k: unless(k > i, x)),
    "inverted from": over_terms(lambda x, place, i, k: unless(k <= i, x)),
    "up to": over_range(te.sum, lambda i, n: (0, i)),
    "from": over_range(te.sum, lambda i, n: (i + 1, n)),
}


@both
@sizes
@pytest.mark.parametrize("name", SCATTERS)
def test_scatter(name, n, m, width, symbolic):
    check(SCATTERS[name], "is a scatter", n, m, width, symbolic, "int16" if n == 7 else "float32")


@both
@sizes
@pytest.mark.parametrize("name", RUNNING)
def test_running_total(name, n, m, width, symbolic):
    check(
        RUNNING[name], "is a running total", n, m, width, symbolic, "int16" if n == 7 else "float32"
    )


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_only_integers_that_a_mask_multiplies_are_left_out(dtype):
    x, place = te.placeholder(500, dtype), te.placeholder(500, "int64")
    k = te.reduce_axis((0, 500))
    out = te.compute(9, lambda i: te.sum(x[k] * (place[k] == i).astype(dtype), axis=k))
    kernel, inputs = build(x, place, out), [random(500, dtype), np.arange(500) % 11]
    assert ("is a scatter" in kernel.explain()) == (dtype == "int32")
    if dtype == "float32":
        inputs[0][3] = np.nan
    expected = (inputs[0] * (inputs[1] == np.arange(9)[:, None])).sum(1, dtype=dtype)
    assert_same(run(kernel, inputs, expected), expected)


def test_long_sweeps_stay_accurate():
    @tenloom.jit
    def totals(x, place):
        k = te.reduce_axis((0, x.shape[0]))
        return topi.cumsum(x), te.compute(2, lambda i: te.sum(x[k], axis=k, where=place[k] == i))

    x = np.full(1 << 22, 0.1, "float32")
    running, bins = totals(x, np.arange(x.size) % 2)
    assert_close(running, x.cumsum(dtype="float64"), 2)
    assert_same(bins, np.float32([0.1, 0.1]) * (1 << 21))


def test_a_reducer_that_minds_the_order_does_not_run_backward():
    formula = over_steps(alternating, lambda place, i, j, k: k >= i)
    check(formula, "runs as written", 7, 9, 3, False, "int16")
