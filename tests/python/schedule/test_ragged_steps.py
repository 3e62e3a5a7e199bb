"""Steps on reductions whose ranges come from data, or may be empty."""

import itertools

import numpy as np
import pytest
from helpers.support import assert_round_trips, assert_same, matmul, run

import tenloom
from tenloom import te
from tenloom.s_tir import Schedule, ScheduleError
from tenloom.script import tirx as T

STARTS = np.int32([0, 3, 3, 9, 7, 12])  # The second row is empty, and the fourth reversed.
X = np.arange(12 * 7, dtype="int32").reshape(12, 7)
SUMS = np.int32([X[a:b].sum(0) for a, b in itertools.pairwise(STARTS)])


def segments(from_zero=False):
    starts, x = te.placeholder((6,), "int32", "starts"), te.placeholder((12, 7), "int32", "X")

    def formula(i, j):
        k = te.reduce_axis((0, starts[i + 1]) if from_zero else (starts[i], starts[i + 1]), "k")
        return te.sum(x[k, j], k)

    return starts, x, te.compute((5, 7), formula, "C")


def check(function, from_zero=False):
    assert_round_trips(function)
    expected = np.int32([X[:end].sum(0) for end in STARTS[1:]]) if from_zero else SUMS
    kernel = tenloom.compile(function)
    assert_same(run(kernel, [STARTS, X], expected), expected)
    return kernel.inspect_source("script")


@pytest.mark.parametrize("from_zero", [False, True])
@pytest.mark.parametrize("attached", [False, True])
def test_a_stage_caches_the_bounds_of_its_reduction(from_zero, attached):
    starts, _, c = params = segments(from_zero)
    (i, j), (k,) = c.op.axis, c.op.reduce_axis
    s = te.create_schedule(c.op)
    outer, inner = s[c].split(k, 2)
    s[c].unroll(inner)
    cache = s.cache_read(starts, "local", [c])
    s[c].reorder(outer, inner, j)
    if attached:
        s[cache].compute_at(s[c], i)
    assert "starts" not in [tensor.name for tensor in s[c].op.input_tensors]
    assert "T.unroll(2)" in check(tenloom.lower(s, params), from_zero)


@pytest.mark.parametrize("from_zero", [False, True])
@pytest.mark.parametrize("attached", [False, True])
def test_a_block_caches_the_bounds_of_its_reduction(from_zero, attached):
    s = Schedule(te.create_prim_func(segments(from_zero)))
    cache = s.cache_read("C", "starts", "local")
    if attached:
        s.compute_at(cache, s.get_loops("C")[0])
    assert "starts[" not in str(s.get(s.get_loops("C")[2]))
    check(s.mod, from_zero)


def test_the_axis_of_a_reduction_outlives_its_caches():
    starts, x, c = params = segments()
    (k,) = c.op.reduce_axis
    s = te.create_schedule(c.op)
    s[s.cache_read(x, "local", [c])].compute_at(s[c], k)
    s.cache_read(starts, "local", [c])
    local = s.cache_write(c, "local")
    s[local].split(k, 4)
    text = check(tenloom.lower(s, params))
    assert text.index("k_inner") < text.index("X_local = ")


def test_the_loops_around_such_a_range_are_tiled():
    s = Schedule(te.create_prim_func(segments()))
    i, j, k = s.get_loops("C")
    rows, _ = s.split(i, [None, 4])
    vectors, lanes = s.split(j, [None, 4])
    s.reorder(vectors, k, lanes)
    s.vectorize(lanes)
    s.parallel(rows)
    assert "T.vectorized(4)" in check(s.mod)


@pytest.mark.parametrize("how", ["factor", "nparts"])
@pytest.mark.parametrize("factors", [False, True])
def test_such_a_range_is_split(how, factors):
    c = (params := segments())[-1]
    s = te.create_schedule(c.op)
    outer, inner = s[c].split(c.op.reduce_axis[0], **{how: 4})
    if factors:
        s.rfactor(c, inner if how == "factor" else outer)
    check(tenloom.lower(s, params))


def test_a_range_that_shrinks_to_nothing_is_split_into_parts():
    x = te.placeholder((12, 7), "int32")

    def suffix(i):
        k = te.reduce_axis((i, 7))
        return te.sum(x[i, k], k)

    c = te.compute((12,), suffix)
    s = te.create_schedule(c.op)
    s[c].split(c.op.reduce_axis[0], nparts=2)
    expected = np.triu(X).sum(1, dtype="int32")
    assert_same(run(tenloom.build(s, [x, c]), [X], expected), expected)


def test_a_range_that_its_loop_changes_is_not_split():
    @T.prim_func
    def shrinking(A: T.Buffer(4, "int32")):
        for i in range(A[0]):
            with T.sblock("A"):
                vi = T.axis.spatial(4, i)
                A[vi] = 0

    s = Schedule(shrinking)
    with pytest.raises(ScheduleError, match="may change as the loop runs"):
        s.split(s.get_loops("A")[0], [None, 2])


def test_points_that_follow_the_steps_are_not_split():
    @T.prim_func
    def wedge(A: T.Buffer(4, "int32")):
        for k in range(4):
            for i in range(4 - k):
                with T.sblock("A"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    with T.init():
                        A[vi] = 0
                    A[vi] = A[vi] + vk

    s = Schedule(wedge)
    with pytest.raises(ScheduleError, match="changes with the steps"):
        s.split(s.get_loops("A")[1], [None, 3])


def test_the_tail_of_a_short_range_is_not_tested_for_rows_past_the_end():
    lengths, x = te.placeholder((5,), "int32"), te.placeholder((12, 7), "int32")

    def formula(i):
        k = te.reduce_axis((0, lengths[i] % 4))
        return te.sum(x[i, k], k)

    s = Schedule(te.create_prim_func([lengths, x, te.compute((5,), formula, "C")]))
    i, k = s.get_loops("C")
    s.split(k, [2, 2])
    s.split(i, [None, 4])
    expected = np.int32([X[i, : n % 4].sum() for i, n in enumerate(STARTS[1:])])
    assert_same(run(tenloom.compile(s.mod), [STARTS[1:], X], expected), expected)


def test_a_write_cache_is_emptied_under_such_a_range():
    s = Schedule(te.create_prim_func(segments()))
    cache = s.cache_write("C", 0, "local")
    _, j, k = s.get_loops("C")
    s.reorder(k, j)
    s.reverse_compute_at(cache, k)
    check(s.mod)


@pytest.mark.parametrize("depth", [0, 1, 6, 8])
@pytest.mark.parametrize("is_symbolic", [False, True])
@pytest.mark.parametrize("at", range(4))
def test_a_write_cache_and_its_reader_go_under_a_reduction(depth, is_symbolic, at):
    a, b, c = matmul(3, 5, te.var("depth") if is_symbolic else depth, "int32")
    s = Schedule(te.create_prim_func([a, b, te.compute(c.shape, lambda i, j: c[i, j] + 1, "D")]))
    cache = s.cache_write("C", 0, "local")
    i, j, k = s.get_loops("C")
    outer, inner = s.split(k, [None, 4])
    s.reorder(*(loops := [outer, i, inner, j]))
    s.reverse_compute_at(cache, loops[at])
    assert s.get(s.get_loops(cache)[at]).same_as(s.get(loops[at]))
    s.reverse_compute_at("D", loops[at])
    assert_round_trips(s.mod)
    x, y = X.T[:3, :depth].copy(), X[:depth, :5].copy()
    assert_same(run(tenloom.compile(s.mod), [x, y], x @ y), x @ y + 1)


@pytest.mark.parametrize("depth", [0, 6])
def test_such_a_reduction_is_then_decomposed_and_vectorized(depth):
    s = Schedule(te.create_prim_func(matmul(3, 5, te.var("depth"), "int32")))
    cache = s.cache_write("C", 0, "local")
    i, j, k = s.get_loops("C")
    s.reorder(k, j)
    s.reverse_compute_at(cache, k)
    s.decompose_reduction("C", k)
    s.vectorize(j)
    s.vectorize(s.get_loops(cache)[-1])
    s.parallel(i)
    x, y = X.T[:3, :depth].copy(), X[:depth, :5].copy()
    assert_same(run(tenloom.compile(s.mod), [x, y], x @ y), x @ y)


def test_a_consumer_cannot_follow_a_write_that_an_inner_loop_guards():
    @T.prim_func
    def main(A: T.Buffer((), "int32"), C: T.Buffer((), "int32")):
        B = T.alloc_buffer((), "int32")
        for f, i, j in T.grid(8, 3, 3):
            with T.sblock("B"):
                T.where(f + i * 24 + j * 8 < 1)
                B[()] = A[()]
        with T.sblock("C"):
            C[()] = B[()]

    schedule = Schedule(main)
    with pytest.raises(ScheduleError, match="an inner loop decides"):
        schedule.reverse_compute_at("C", schedule.get_loops("B")[1])
