"""Chains of stages that run a tile of rows at a time, against PyTorch."""

import math
import re

import numpy as np
import pytest
import torch
from helpers.support import TARGETS, assert_close, assert_same, build, random, run

import tenloom
from tenloom import te, topi
from tenloom.script import tirx as T


def over_last(reducer, shape, value):
    k = te.reduce_axis((0, shape[-1]))
    return te.compute(shape[:-1], lambda *i: reducer(value(*i, k), axis=k))


def softmax(x):
    largest = over_last(te.max, x.shape, x)
    powers = te.compute(x.shape, lambda *i: te.exp(x(*i) - largest(*i[:-1])))
    total = over_last(te.sum, x.shape, powers)
    return te.compute(x.shape, lambda *i: powers(*i) / total(*i[:-1]))


def channel_softmax(x):
    return topi.nn.softmax(x, axis=1)


def layer_norm(x):
    n = x.shape[-1]
    total = over_last(te.sum, x.shape, x)
    centred = te.compute(x.shape, lambda *i: x(*i) - total(*i[:-1]) / n)
    squares = over_last(te.sum, x.shape, lambda *i: centred(*i) * centred(*i))
    return te.compute(x.shape, lambda *i: centred(*i) * te.rsqrt(squares(*i[:-1]) / n + 1e-5))


def attention(q, k, v):
    (heads, rows, width), length = q.shape, k.shape[1]
    shape = (heads, rows, length, width)
    weights = softmax(over_last(te.sum, shape, lambda h, i, j, d: q[h, i, d] * k[h, j, d]))
    shape = (heads, rows, v.shape[2], length)
    return over_last(te.sum, shape, lambda h, i, d, j: weights[h, i, j] * v[h, j, d])


def nearest(x, y):
    shape = (x.shape[0], *y.shape)
    distances = over_last(te.sum, shape, lambda i, j, k: te.abs(x[i, k] - y[j, k]))
    return over_last(te.min, distances.shape, distances)


def energy(x, y):
    shape = (x.shape[0], *y.shape)
    products = over_last(te.sum, shape, lambda i, j, k: x[i, k] * y[j, k])
    i, j = (te.reduce_axis((0, n)) for n in products.shape)
    return te.compute((), lambda: te.sum(products[i, j] * products[i, j], [i, j]))


def blur(x):
    rows, n = x.shape
    across = te.compute((rows, n - 2), lambda i, j: x[i, j] + x[i, j + 1] + x[i, j + 2])
    return te.compute((rows - 2, n - 2), lambda i, j: sum(across[i + r, j] for r in range(3)))


def pooled(x):
    channels, h, w = x.shape

    def pad(c, i, j):
        return te.if_then_else(te.all(i > 0, i <= h, j > 0, j <= w), x[c, i - 1, j - 1], -math.inf)

    padded = te.compute((channels, h + 2, w + 2), pad)
    r, s = te.reduce_axis((0, 3)), te.reduce_axis((0, 3))
    shape = (channels, (h + 1) // 2, (w + 1) // 2)
    return te.compute(shape, lambda c, i, j: te.max(padded[c, 2 * i + r, 2 * j + s], [r, s]))


REFERENCES = {
    softmax: lambda x: x.softmax(-1),
    channel_softmax: lambda x: x.softmax(1),
    layer_norm: lambda x: torch.layer_norm(x, x.shape[-1:]),
    attention: lambda q, k, v: (q @ k.mT).softmax(-1) @ v,
    nearest: lambda x, y: torch.cdist(x, y, 1).amin(1),
    energy: lambda x, y: (x @ y.T).square().sum(),
    blur: lambda x: torch.nn.functional.avg_pool2d(x[None], 3, 1)[0] * 9,
    pooled: lambda x: torch.max_pool2d(x, 3, 2, 1),
}
LARGE = [
    (softmax, [(3, 701, 333)]),
    (channel_softmax, [(1, 21, 203, 131)]),
    (channel_softmax, [(2, 4, 301, 257)]),
    (layer_norm, [(2003, 301)]),
    (attention, [(3, 601, 24), (3, 500, 24), (3, 500, 40)]),
    (nearest, [(3001, 20), (700, 20)]),
    (energy, [(3001, 20), (700, 20)]),
    (blur, [(1500, 1001)]),
    (pooled, [(50, 121, 130)]),
]
SMALL = [
    *((softmax, [(rows, n)]) for rows, n in [(1, 1), (1, 5000), (1001, 3), (999, 10), (5, 17)]),
    *((layer_norm, [(777, n)]) for n in (5, 8, 16, 24)),
    (attention, [(1, 5, 3), (1, 7, 3), (1, 7, 2)]),
    (attention, [(9, 1, 32), (9, 300, 32), (9, 300, 32)]),
    (blur, [(3, 3)]),
    (blur, [(2000, 7)]),
    (pooled, [(70, 7, 7)]),
]


def name_of(value):
    return getattr(value, "__name__", None) or str(value)


def checked(formula, shapes, target="llvm", symbolic=False):
    sizes = {n: te.var(f"n{n}") if symbolic else n for shape in shapes for n in shape}
    inputs = [te.placeholder([sizes[n] for n in shape]) for shape in shapes]
    kernel = build(*inputs, formula(*inputs), target=target)
    arrays = [random(shape, seed=i) for i, shape in enumerate(shapes)]
    expected = REFERENCES[formula](*(torch.from_numpy(x).double() for x in arrays)).numpy()
    assert_close(run(kernel, arrays, expected.astype("float32")), expected)
    return kernel


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("formula", "shapes"), LARGE, ids=name_of)
def test_no_temporary_is_of_full_size(formula, shapes, target):
    scratch = re.findall(r"^  \S+: (\d+) KiB(.*)", checked(formula, shapes, target).explain(), re.M)
    assert all(
        int(size) < (1500 if is_for_each_thread else 20) for size, is_for_each_thread in scratch
    )


@pytest.mark.parametrize(("formula", "shapes"), LARGE, ids=name_of)
def test_symbolic_sizes_are_fused_too(formula, shapes):
    assert "are fused" in checked(formula, shapes, symbolic=True).explain()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("formula", "shapes"), SMALL, ids=name_of)
def test_short_rows_and_few_rows(formula, shapes, target):
    checked(formula, shapes, target)


def test_a_stage_that_is_also_an_output_is_computed_whole():
    x = te.placeholder((300, 200))
    total = over_last(te.sum, x.shape, x)
    shares = te.compute(x.shape, lambda i, j: x[i, j] - total[i])
    data = random((300, 200))
    sums, rest = run(build(x, total, shares), [data], data[:, 0], data)
    assert_close(sums, data.sum(1))
    assert_close(rest, data - data.sum(1, keepdims=True))


def test_blocks_in_script_are_fused():
    @T.prim_func
    def centre(X: T.Buffer((900, 300)), Y: T.Buffer((900, 300))):
        largest = T.alloc_buffer((900,))
        for i, k in T.grid(900, 300):
            with T.sblock("largest"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    largest[vi] = -1.0
                largest[vi] = T.max(largest[vi], X[vi, vk])
        for i, j in T.grid(900, 300):
            with T.sblock("Y"):
                vi, vj = T.axis.remap("SS", [i, j])
                Y[vi, vj] = X[vi, vj] - largest[vi]

    kernel, x = tenloom.compile(centre), random((900, 300))
    assert "largest, Y are fused" in kernel.explain()
    assert_same(run(kernel, [x], x), x - x.max(1, keepdims=True))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    "shape", [(64, 128), (37, 301), (3, 1000), (1000, 3), (1203, 1117)], ids=str
)
def test_a_transpose_goes_through_shuffles(shape, dtype, target):
    x = te.placeholder(shape, dtype)
    kernel = build(x, te.compute(shape[::-1], lambda i, j: x[j, i]), target=target)
    data = random(shape, dtype)
    assert_same(run(kernel, [data], data.T), data.T)
    assert "masked.gather" not in kernel.inspect_source("ll")
    assert "shufflevector" in kernel.inspect_source("ll")


def test_a_reduction_to_one_value_is_parallel():
    x = te.placeholder((3_000_001,))
    kernel, data = build(x, over_last(te.sum, x.shape, x)), random(3_000_001) + 1
    assert "%parallel_for" in kernel.inspect_source("ll")
    assert_close(run(kernel, [data], np.empty((), "float32")), data.sum(dtype="float64"), 4)


def test_a_transposed_update_in_place():
    @T.prim_func
    def add(X: T.Buffer((40, 50)), Y: T.Buffer((50, 40)), Z: T.Buffer((40, 50))):
        for i, j in T.grid(40, 50):
            with T.sblock("Y"):
                vi, vj = T.axis.remap("SS", [i, j])
                Y[vj, vi] = Y[vj, vi] * 2 + X[vi, vj]
                Z[vi, vj] = Z[vi, vj] + 1

    x, y, z = random((40, 50)), random((50, 40), seed=1), random((40, 50), seed=2)
    expected = y * 2 + x.T, z + 1
    tenloom.compile(add)(x, y, z)
    assert_same(y, expected[0])
    assert_same(z, expected[1])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dividing_a_row_gives_the_ieee_quotient(dtype, target):
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, 3, 49, -7, 1e-30, 1e30, np.finfo(dtype).max]
    values = np.concatenate([special, np.arange(2, 200), random(790, dtype) * 1000]).astype(dtype)
    x, divisors = te.placeholder((1000,), dtype), te.placeholder((1000, 1), dtype)
    divisor = over_last(te.max, divisors.shape, divisors)
    out = te.compute((1000, 1000), lambda i, j: x[j] / divisor[i])
    func = te.create_prim_func([x, divisors, out])
    kernel = tenloom.compile(func.with_attr("tenloom.tuning", {"fusion_cycles": 1}), target)
    assert "are fused" in kernel.explain()
    with np.errstate(all="ignore"):
        expected = values / values[:, None]
    actual = run(kernel, [values, values[:, None]], expected)
    assert_same(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_matrix_times_a_vector_reads_several_streams(axis, symbolic, target):
    shape = (te.var("m"), te.var("n")) if symbolic else (1003, 2501)
    a, x = te.placeholder(shape), te.placeholder((shape[axis],))
    k = te.reduce_axis((0, shape[axis]))
    y = te.compute((shape[1 - axis],), lambda i: te.sum((a[i, k] if axis else a[k, i]) * x[k], k))
    kernel = build(a, x, y, target=target)
    assert "streams at once" in kernel.explain()
    for sizes in [(1003, 2501), *[(1, 1), (0, 5), (5, 0), (9, 17)] * symbolic]:
        matrix, vector = random(sizes), random(sizes[axis], seed=1)
        expected = matrix @ vector if axis else vector @ matrix
        assert_close(run(kernel, [matrix, vector], expected), expected)


@pytest.mark.parametrize("length", [1536, 5120])
def test_long_attention_has_scratch_for_its_tiles_alone(length):
    inputs = [te.placeholder((12, length, 64)) for _ in range(3)]
    scratch = re.findall(
        r"^  \S+: (\d+) KiB(.*)", build(*inputs, attention(*inputs)).explain(), re.M
    )
    assert {rest for _, rest in scratch} == {" for each thread"}
    assert max(int(size) for size, _ in scratch) <= length


def test_an_epilogue_also_covers_what_its_producer_leaves():
    @T.prim_func
    def half(A: T.Buffer((32, 32)), D: T.Buffer((64, 32)), E: T.Buffer((64, 32))):
        for i, j, k in T.grid(32, 32, 32):
            with T.sblock("D"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    D[vi, vj] = 0.0
                D[vi, vj] -= A[vi, vk] * A[vk, vj]
        for i, j in T.grid(64, 32):
            with T.sblock("E"):
                vi, vj = T.axis.remap("SS", [i, j])
                E[vi, vj] = D[vi, vj] + 1.0

    kernel = tenloom.compile(half)
    assert "D is a contraction" in kernel.explain()
    a, d, e = random((32, 32)), random((64, 32)), random((64, 32), seed=1)
    expected = np.concatenate([-a @ a, d[32:]]) + 1
    kernel(a, d, e)
    assert_close(e, expected)


def test_an_argmax_whose_values_are_unused_joins_its_contraction():
    def keep_least(old, new):
        return [te.if_then_else(old[1] <= new[1], a, b) for a, b in zip(old, new, strict=True)]

    x, y = te.placeholder((2000, 8), "int32"), te.placeholder((300, 8), "int32")
    distances = over_last(te.sum, (2000, 300, 8), lambda i, j, k: te.abs(x[i, k] - y[j, k]))
    argmin = te.comm_reducer(keep_least, lambda _, dtype: (-1, te.max_value(dtype)))
    j = te.reduce_axis((0, 300))
    kernel = build(x, y, te.compute((2000,), lambda i: argmin((j, distances[i, j]), j))[0])
    assert "are fused" in kernel.explain()
    a, b = random((2000, 8), "int32") % 100, random((300, 8), "int32", 1) % 100
    expected = np.abs(a[:, None] - b).sum(2).argmin(1).astype("int32")
    assert_same(run(kernel, [a, b], expected), expected)


def test_many_symbolic_axes():
    x = te.placeholder([te.var(f"n{d}") for d in range(8)])
    data = random((2, 1, 2, 1, 2, 3, 2, 5))
    assert_close(
        run(build(x, softmax(x)), [data], data), torch.from_numpy(data).softmax(-1).numpy()
    )


@pytest.mark.parametrize("rows", [64, 101, te.var("rows")], ids=str)
@pytest.mark.parametrize("shift", [0, 1], ids=["its own row", "the row before"])
def test_a_statistic_that_is_also_an_output_joins_the_tile(rows, shift):
    x, k = te.placeholder((rows, 300)), te.reduce_axis((0, 300))
    top = te.compute((rows,), lambda i: te.max(x[i, k], axis=k), "top")
    powers = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - top[i]), "powers")
    total = te.compute((rows,), lambda i: te.sum(powers[i, k], axis=k), "total")
    y = te.compute(x.shape, lambda i, j: powers[i, j] / total[te.max(i - shift, 0)], "y")
    kernel = build(x, y, top, total)
    assert ("top, powers, total, y are fused" in kernel.explain()) == (shift == 0)
    given = random((rows if isinstance(rows, int) else 77, 300))
    exps = np.exp(given - given.max(1, keepdims=True))
    sums = exps.sum(1)
    expected = exps / sums[np.maximum(np.arange(len(sums)) - shift, 0), None], given.max(1), sums
    for got, wanted in zip(run(kernel, [given], *expected), expected, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize(
    ("batch", "groups", "size"), [(1, 32, 20), (3, 131, 2), (te.var("n"), 8, 16)]
)
def test_channels_that_share_a_statistic_share_a_tile(batch, groups, size):
    x = te.placeholder((batch, groups * size, 300))
    c, k = te.reduce_axis((0, size)), te.reduce_axis((0, 300))
    top = te.compute((batch, groups), lambda n, g: te.max(x[n, g * size + c, k], [c, k]), "top")
    total = te.compute(top.shape, lambda n, g: te.sum(x[n, g * size + c, k], [c, k]), "total")
    y = te.compute(x.shape, lambda n, i, j: x[n, i, j] * top[n, i // size] - total[n, i // size])
    kernel = build(x, y, top)
    assert "top, total, compute are fused" in kernel.explain()
    given = random((batch if isinstance(batch, int) else 5, groups, size * 300))
    scaled = given * given.max(2, keepdims=True) - given.sum(2, keepdims=True, dtype="float64")
    expected = scaled.astype("float32").reshape(-1, groups * size, 300), given.max(2)
    results = run(kernel, [given.reshape(expected[0].shape)], *expected)
    for got, wanted in zip(results, expected, strict=True):
        assert_close(got, wanted)


def test_an_output_that_no_stage_of_its_tile_reads():
    x, k = te.placeholder((512, 300)), te.reduce_axis((0, 300))
    total = te.compute((512,), lambda i: te.sum(x[i, k], axis=k), "total")
    half, double = te.compute((512,), lambda i: (total[i] / 2, total[i] * 2), "both")
    y = te.compute(x.shape, lambda i, j: x[i, j] - half[i], "y")
    kernel, given = build(x, y, double), random((512, 300))
    assert "total, both, y are fused" in kernel.explain()
    expected = given - given.sum(1, keepdims=True) / 2, given.sum(1) * 2
    for got, wanted in zip(run(kernel, [given], *expected), expected, strict=True):
        assert_close(got, wanted)


def test_a_dear_element_that_is_read_three_times_is_computed_once():
    x = te.placeholder((5, 90))
    inner = te.compute(x.shape, lambda i, j: te.sin(x[i, j]))
    outer = te.compute(
        x.shape, lambda i, j: te.if_then_else(inner[i, j] > 0, inner[i, j], te.expm1(inner[i, j]))
    )
    kernel, sines = build(x, outer), np.sin(data := random((5, 90)))
    assert kernel.explain().count("T.sin(") == 1
    assert_close(run(kernel, [data], data), np.where(sines > 0, sines, np.expm1(sines)))


def test_the_sides_of_a_choice_share_the_loads_of_its_condition():
    def pooled(activation):
        x, k = te.placeholder((2430,)), te.reduce_axis((0, 3))
        return build(x, te.compute((810,), lambda i: te.max(activation(x[3 * i + k]), k)))

    kernel, data = pooled(lambda v: te.if_then_else(v > 0, v, te.expm1(v))), random((2430,))
    masks = [each.inspect_source("ll").count("masked.") for each in (kernel, pooled(te.expm1))]
    assert masks[0] == masks[1]
    expected = np.where(data > 0, data, np.expm1(data)).reshape(810, 3).max(1)
    assert_close(run(kernel, [data], expected), expected)
