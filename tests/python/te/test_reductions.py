import numpy as np
import pytest
from helpers.support import assert_close, assert_same, build, matmul, random, run

import tenloom
from tenloom import te

both_ways = pytest.mark.parametrize("schedule", [True, False])


def total(shape, axis, dtype="float32"):
    a = te.placeholder(shape, dtype)
    k = te.reduce_axis((0, shape[axis]))
    kept = shape[:axis] + shape[axis + 1 :]
    return a, te.compute(kept, lambda *i: te.sum(a[(*i[:axis], k, *i[axis:])], axis=k))


@pytest.mark.parametrize("size", [2**25, te.var("n")], ids=["static", "symbolic"])
def test_a_long_sum_is_accurate(size):
    kernel = build(*total((size,), 0))
    out = np.empty((), "float32")
    kernel(np.ones(2**25, "float32"), out)
    assert out == 33554432
    kernel(np.full(2**25, 0.1, "float32"), out)
    assert abs(out / (2**25 * np.float64(np.float32(0.1))) - 1) < 3e-6


@pytest.mark.parametrize(("shape", "axis"), [((2**21, 3), 0), ((40, 2**17), 1), ((2**17, 40), 0)])
def test_long_sums_along_any_axis_are_accurate(shape, axis):
    x = np.full(shape, 0.1, "float32")
    expected = x.sum(axis, "float64")
    np.testing.assert_allclose(
        run(build(*total(shape, axis)), [x], expected.astype("f")), expected, 4e-6
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_accumulate_in_float32(dtype):
    ones = np.ones((5, 4096), dtype)
    assert (run(build(*total((5, 4096), 1, dtype)), [ones], ones[:, 0]) == 4096).all()
    product = run(build(*matmul(5, 5, 4096, dtype)), [ones, ones.T.copy()], ones[:, :5])
    assert (product == 4096).all()


@pytest.mark.parametrize(
    "define",
    [lambda: total((10**6,), 0), lambda: total((3000, 70), 0), lambda: matmul(70, 200, 1500)],
)
def test_results_do_not_depend_on_the_number_of_threads(define):
    *inputs, out = define()
    arrays = [random([int(n) for n in t.shape], seed=seed) for seed, t in enumerate(inputs)]
    results = []
    try:
        for threads in (1, 2, 7):
            tenloom.set_num_threads(threads)
            results.append(
                run(build(*inputs, out), arrays, np.empty([int(n) for n in out.shape], "f"))
            )
    finally:
        tenloom.set_num_threads(0)
    for result in results[1:]:
        assert_same(result, results[0])


@both_ways
@pytest.mark.parametrize("depth", [0, te.var("k")], ids=["static", "symbolic"])
def test_an_empty_reduction_gives_its_identity(depth, schedule):
    inputs = [np.empty((4, 0), "f"), np.empty((0, 4), "f")]
    zeros = np.zeros((4, 4), "f")
    assert_same(run(build(*matmul(4, 4, depth), schedule=schedule), inputs, zeros), zeros)
    a = te.placeholder((4, depth))
    k = te.reduce_axis((0, depth))
    highest = te.compute((4,), lambda i: te.max(a[i, k], axis=k))
    assert (run(build(a, highest, schedule=schedule), inputs[:1], zeros[0]) == -np.inf).all()


@both_ways
def test_max_passes_nan_on_and_starts_from_minus_infinity(schedule):
    x = np.full((101, 100), -np.inf, "float32")
    x[np.arange(100), np.arange(100)] = np.nan
    a = te.placeholder(x.shape)
    k = te.reduce_axis((0, 100))
    out = te.compute((101,), lambda i: te.max(a[i, k], axis=k))
    assert_same(run(build(a, out, schedule=schedule), [x], x[:, 0]), x.max(1))


@both_ways
def test_where_init_and_a_range_that_starts_late(schedule):
    a, start = te.placeholder((9, 40)), te.placeholder((9,))
    k = te.reduce_axis((3, 45))
    out = te.compute(
        (9,), lambda i: te.sum(a[i, k], axis=k, where=te.all(k < 40, k % 2 == 0), init=start[i])
    )
    x, s = random((9, 40)), random(9, seed=1)
    assert_close(run(build(a, start, out, schedule=schedule), [x, s], s), s + x[:, 4::2].sum(1))


argmax = te.comm_reducer(
    lambda x, y: (te.if_then_else(x[1] >= y[1], x[0], y[0]), te.max(x[1], y[1])),
    lambda index, value: (te.const(-1, index), te.min_value(value)),
)


@both_ways
def test_argmax_gives_the_first_of_equals(schedule):
    x = np.random.default_rng(0).integers(0, 5, (37, 300)).astype("float32")
    a = te.placeholder(x.shape)
    k = te.reduce_axis((0, 300))
    position, value = te.compute((37,), lambda i: argmax((k, a[i, k]), axis=k))
    expected = x.argmax(1).astype("int32"), x.max(1)
    results = run(build(a, position, value, schedule=schedule), [x], *expected)
    assert_same(results[0], expected[0])
    assert_same(results[1], expected[1])


def test_a_tuple_reduction_over_a_contraction():
    x, y = np.rint(random((21, 900)) * 3), np.rint(random((900, 37), seed=1) * 3)
    a, b = te.placeholder(x.shape), te.placeholder(y.shape)
    k = te.reduce_axis((0, 900))
    position = te.compute((21, 37), lambda i, j: argmax((k, a[i, k] + b[k, j]), axis=k)[0])
    expected = (x[:, :, None] + y).argmax(1).astype("int32")
    assert_same(run(build(a, b, position), [x, y], expected), expected)


def test_a_combiner_that_is_not_associative_sees_its_values_in_order():
    horner = te.comm_reducer(lambda x, y: x * 3 + y, lambda dtype: 1)
    x = random((5, 7, 11), "uint32")
    a = te.placeholder(x.shape, "uint32")
    r, s = te.reduce_axis((0, 11)), te.reduce_axis((0, 7))
    out = te.compute((5,), lambda i: horner(a[i, s, r], axis=[r, s], where=r != s))
    expected = np.ones(5, "uint32")
    for i, j in np.ndindex(11, 7):
        expected = expected * 3 + x[:, j, i] if i != j else expected
    assert_same(run(build(a, out), [x], expected), expected)


def test_a_product_by_comm_reducer():
    product = te.comm_reducer(lambda x, y: x * y, lambda dtype: te.const(1, dtype))
    x = random((3, 500), "int64") | 1
    a = te.placeholder(x.shape, "int64")
    k = te.reduce_axis((0, 500))
    out = te.compute((3,), lambda i: product(a[i, k], axis=k))
    assert_same(run(build(a, out), [x], x[:, 0]), x.prod(1))


@both_ways
def test_reductions_inside_a_larger_expression(schedule):
    x, b = random((12, 30)), random(12, seed=1)
    a, bias = te.placeholder(x.shape), te.placeholder(b.shape)
    k, r = te.reduce_axis((0, 30)), te.reduce_axis((2, 12))
    softmax = te.compute(
        x.shape, lambda i, j: te.exp(a[i, j]) / te.sum(te.exp(a[i, k]), axis=k) + bias[i]
    )
    nested = te.compute((), lambda: te.sum(te.max(a[r, k], axis=k), axis=r))
    guarded = te.compute((12,), lambda i: te.if_then_else(i < 11, te.sum(a[i + 1, k], axis=k), -1))
    expected = (
        np.exp(x) / np.exp(x).sum(1, keepdims=True) + b[:, None],
        np.asarray(x[2:].max(1).sum()),
        np.append(x[1:].sum(1), np.float32(-1)),
    )
    results = run(build(a, bias, softmax, nested, guarded, schedule=schedule), [x, b], *expected)
    for result, values in zip(results, expected, strict=True):
        assert_close(result, values)


@both_ways
def test_ranges_that_depend_on_an_axis_or_on_data(schedule):
    x, offsets = random(50), np.array([0, 7, 7, 30, 50], "int32")
    a, starts = te.placeholder((50,)), te.placeholder((5,), "int32")

    def segment(begin, end):
        k = te.reduce_axis((begin, end))
        return te.sum(a[k], axis=k)

    running = te.compute((50,), lambda i: segment(0, i + 1))
    segments = te.compute((4,), lambda i: segment(starts[i], starts[i + 1]))
    kernel = build(a, starts, running, segments, schedule=schedule)
    results = run(kernel, [x, offsets], x, x[:4])
    assert_close(results[0], x.cumsum())
    assert_close(results[1], [part.sum() for part in np.split(x, offsets[1:-1])])
    with pytest.raises(IndexError, match="index 50 is out of bounds"):
        run(kernel, [x, offsets + 1], x, x[:4])


def test_long_sums_over_any_ranges_are_accurate():
    n, m = te.var("n"), te.var("m")
    a, count = te.placeholder((n, m)), te.placeholder((), "int32")
    r, s, k = te.reduce_axis((0, n)), te.reduce_axis((0, m - 1)), te.reduce_axis((0, count()))
    sums = (
        te.compute((), lambda: te.sum(a[r, s], axis=[r, s])),
        te.compute((), lambda: te.sum(a[0, k], axis=k)),
    )
    x, like = np.full((2, 4_000_001), 0.1, "float32"), np.empty((), "float32")
    results = run(build(a, count, *sums), [x, np.array(4_000_000, "int32")], like, like)
    np.testing.assert_allclose(results, [800_000, 400_000], 5e-6)


def test_a_size_of_zero_divides_nothing():
    n = te.var("n")
    a, b = te.placeholder((n, 4)), te.placeholder((4,))
    k, r, s = te.reduce_axis((0, 4)), te.reduce_axis((0, n)), te.reduce_axis((0, 64 // n))
    product = te.compute((), lambda: te.sum(a[r, k] * b[k], axis=[k, r]))
    count = te.compute((99,), lambda i: te.sum(1, axis=[r, s]))
    kernel = build(a, b, product, count)
    for rows, points in [(0, 0), (5, 60)]:
        inputs = [np.ones((rows, 4), "f"), np.ones(4, "f")]
        results = run(kernel, inputs, np.empty((), "f"), np.empty(99, "int32"))
        assert (results[0], set(results[1])) == (4 * rows, {points})


def test_a_guard_covers_the_range_of_a_nested_reduction():
    a, starts = te.placeholder((9,)), te.placeholder((4,), "int32")

    def segment(i):
        k = te.reduce_axis((starts[i], starts[i + 1]))
        return te.if_then_else(i < 3, te.sum(a[k], axis=k), -1)

    kernel = build(a, starts, te.compute((4,), segment))
    assert run(kernel, [np.ones(9, "f"), np.int32([0, 2, 2, 9])], np.empty(4, "f")).tolist() == [
        2,
        0,
        7,
        -1,
    ]
