"""The block schedule: what each step makes, and how it refuses."""

import re

import numpy as np
import pytest
from helpers.support import assert_close, assert_round_trips, assert_same, matmul, random, run

import tenloom
from tenloom import ir, te
from tenloom.s_tir import Schedule, ScheduleError
from tenloom.script import tirx as T

X, W = random((20, 12)), random((12, 24), seed=1)


def layer():
    a, b, c = matmul(20, 24, 12)
    return Schedule(
        te.create_prim_func([a, b, te.compute(c.shape, lambda i, j: te.max(c[i, j], 0), "D")])
    )


def blur(n=30):
    a = te.placeholder((n + 2,), name="A")
    b = te.compute((n + 2,), lambda i: a[i] * 2, "B")
    return Schedule(te.create_prim_func([a, te.compute((n,), lambda i: b[i] + b[i + 2], "C")]))


def scheduled(s, inputs, expected):
    """Checks the result, and gives the script that went into lowering."""
    assert_round_trips(s.mod)
    kernel = tenloom.compile(s.mod)
    assert_close(run(kernel, inputs, expected), expected)
    return kernel.inspect_source("script")


def test_a_consumer_joins_the_tiles_of_a_reduction():
    s = layer()
    i, j, k = s.get_loops("C")
    outer, inner = s.split(j, [None, 7])
    s.reorder(outer, k, inner)
    s.reverse_compute_at("D", outer)
    init = s.decompose_reduction("C", k)
    s.vectorize(inner)
    s.parallel(i)
    assert [s.get(b).name_hint for b in s.get_child_blocks("root")] == ["C_init", "C_update", "D"]
    assert [s.get(loop).extent.value for loop in s.get_loops(init)] == [20, 4, 7]
    text = scheduled(s, [X, W], np.maximum(X @ W, 0))
    assert 'C = T.alloc_buffer((1, 7), "float32")' in text
    assert "T.parallel(20)" in text


@pytest.mark.parametrize("n", [30, te.var("n")])
def test_an_attached_producer_computes_just_the_overlapping_window(n):
    s = blur(n)
    outer, _ = s.split(s.get_loops("C")[0], [None, 8])
    s.compute_at("B", outer)
    s.parallel(outer)
    x = random(32)
    text = scheduled(s, [x], x[:-2] * 2 + x[2:] * 2)
    assert "T.alloc_buffer((10,)" in text
    assert "check_index" not in text


@pytest.mark.parametrize("n", [30, te.var("n")])
def test_a_split_that_does_not_divide_still_vectorizes(n):
    s = blur(n)
    s.compute_inline("B")
    s.vectorize(s.split(s.get_loops("C")[0], [None, 8])[1])
    x = random(32)
    scheduled(s, [x], x[:-2] * 2 + x[2:] * 2)
    code = tenloom.compile(s.mod).inspect_source("ll")
    assert re.search(r"store <8 x float>", code)
    assert not re.search(r"store float", code)


def test_an_attached_block_stays_inside_a_loop_that_is_fused_and_split():
    s = layer()
    i, j = s.get_loops("D")
    s.compute_at("C", j)
    loops = s.split(s.fuse(i, j), [None, 7])
    assert [s.get(x) for x in s.get_loops("C")[:2]] == [s.get(x) for x in loops]
    scheduled(s, [X, W], np.maximum(X @ W, 0))


def test_a_schedule_is_obeyed_as_written():
    s = layer()
    assert "T.vectorized" in tenloom.compile(s.mod).inspect_source("script")
    s.reorder(*reversed(s.get_loops("C")))
    text = scheduled(s, [X, W], np.maximum(X @ W, 0))
    assert "for k, j, i in T.grid(12, 24, 20)" in text
    assert "T.vectorized" not in text


def test_a_parameter_changes_its_layout_and_gets_its_padding():
    s = blur()
    s.transform_layout("C", ("write", 0), lambda i: [i // 8, i % 8], pad_value=-1)
    s.transform_layout("B", "A", lambda i: [i % 2, i // 2])
    x = random(32)
    scheduled(
        s,
        [x.reshape(16, 2).T.copy()],
        np.append(x[:-2] * 2 + x[2:] * 2, np.float32([-1, -1])).reshape(4, 8),
    )


def test_reverse_inline_through_a_transpose_and_a_crop():
    a = te.placeholder((4, 6), name="A")
    b = te.compute((4, 6), lambda i, j: a[i, j] + 1, "B")
    s = Schedule(te.create_prim_func([a, te.compute((5, 4), lambda i, j: b[j, i + 1] * 2, "C")]))
    s.reverse_compute_inline("C")
    x = random((4, 6))
    assert "alloc_buffer" not in scheduled(s, [x], (x[:, 1:].T + 1) * 2)


def test_the_trace_prints_as_python_that_takes_the_same_steps():
    s = layer()
    i, j, k = s.get_loops(s.get_sblock("C"))
    s.rfactor(s.split(k, s.sample_perfect_tile(k, 2))[1], -1)
    s.annotate(s.fuse(i, j), "note", {"a": [1, 2.5]})
    s.transform_layout("D", "C", lambda i, j: [j, i])
    s.bind(s.get_loops("D")[0], "blockIdx.x")
    names = {"T": T}
    exec(str(s.trace), names)
    for replay in (names["apply_trace"], s.trace.apply_to_schedule):
        other = layer()
        replay(other)
        ir.assert_structural_equal(other.mod, s.mod)
    scheduled(s, [X, W], np.maximum(X @ W, 0))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s, i, j, k: s.parallel(k), "parallel: block 'C' reduces over loop 'k': rfactor"),
        (lambda s, i, j, k: s.vectorize(k), "vectorize: block 'C' reduces over loop 'k'"),
        (lambda s, i, j, k: s.bind(k, "blockIdx.x"), "bind: block 'C' reduces over loop 'k'"),
        (lambda s, i, j, k: s.bind(i, "warp"), "bind: expected blockIdx.x"),
        (
            lambda s, i, j, k: s.split(i, [3, 3]),
            "split: .* the 20 iterations of loop 'i' of block 'C': leave",
        ),
        (lambda s, i, j, k: s.split(i, [None, 0]), "split: the factor 0 for loop 'i' of block 'C'"),
        (lambda s, i, j, k: s.split(i, [None, None]), "at most one is None"),
        (lambda s, i, j, k: s.split(i, [None, te.var("n")]), "not known there"),
        (
            lambda s, i, j, k: s.fuse(i, k),
            "fuse: loop 'k' of block 'C' must be serial and directly inside",
        ),
        (
            lambda s, i, j, k: s.reorder(i, s.get_loops("D")[0]),
            "reorder: .* list loops of one nest",
        ),
        (lambda s, i, j, k: s.reverse_compute_at("C", k), "does not come after that place"),
        (lambda s, i, j, k: s.compute_at("D", i), "block 'D' writes the parameter 'D'"),
        (lambda s, i, j, k: s.compute_at("C", i), "block 'D' reads block 'C' outside loop 'i'"),
        (
            lambda s, i, j, k: s.compute_inline("C"),
            "compute_inline: block 'C' is not one assignment",
        ),
        (lambda s, i, j, k: s.reverse_compute_inline("D"), "block 'C' is not one assignment"),
        (lambda s, i, j, k: s.decompose_reduction("D", i), "block 'D' has no init"),
        (lambda s, i, j, k: s.rfactor(i, 0), "loop 'i' of block 'C' is not a reduction loop"),
        (lambda s, i, j, k: s.rfactor(k, 3), "factor_axis from -3 to 2"),
        (lambda s, i, j, k: s.cache_read("C", 2, "local"), r"choose among \['A', 'B'\]"),
        (
            lambda s, i, j, k: s.transform_layout("C", "C", lambda x, y: [x + y]),
            "a place of its own",
        ),
        (lambda s, i, j, k: s.get_sblock("E"), "choose among C, D"),
    ],
)
def test_an_illegal_step_says_why_and_changes_nothing(step, message):
    s = layer()
    before = s.mod
    with pytest.raises(ScheduleError, match=message):
        step(s, *s.get_loops("C"))
    ir.assert_structural_equal(s.mod, before)


def test_an_axis_that_only_claims_to_be_spatial():
    @T.prim_func
    def skew(A: T.Buffer((8, 8), "int32")):
        for i, j in T.grid(7, 7):
            with T.sblock("A"):
                vi, vj = T.axis.remap("SS", [i, j])
                A[vi + 1, vj] = A[vi, vj + 1] + 1

    s = Schedule(skew)
    i, j = s.get_loops("A")
    for step in (lambda: s.parallel(i), lambda: s.reorder(j, i)):
        with pytest.raises(ScheduleError, match="'A'"):
            step()


def test_inlining_stages_that_read_twice_does_not_explode():
    a = last = te.placeholder((4,), "int32")
    for n in range(40):
        last = te.compute((4,), lambda i, x=last: x[i] * x[i] + 1, f"s{n}")
    s = Schedule(te.create_prim_func([a, last]))
    expected = x = random(4, "int32")
    for n in range(40):
        expected = expected * expected + 1
        if n < 39:
            s.compute_inline(f"s{n}")
    assert_same(run(tenloom.compile(s.mod), [x], x), expected)


# What the fuzzer found.


def test_a_padded_block_keeps_its_guard_when_it_moves():
    s = blur(3)
    s.transform_block_layout("B", lambda i: [i // 2, i % 2])
    s.compute_at("B", s.split(s.get_loops("C")[0], [None, 3])[0])
    x = random(5)
    scheduled(s, [x], x[:-2] * 2 + x[2:] * 2)


def test_a_producer_that_is_never_needed():
    a = te.placeholder((4,))
    b = te.compute((4,), lambda i: a[i], "B")
    s = Schedule(
        te.create_prim_func(
            [a, te.compute((2,), lambda i: te.if_then_else(i > 5, b[i - 6], 1.0), "C")]
        )
    )
    s.compute_at("B", s.get_loops("C")[0], True)
    scheduled(s, [random(4)], np.ones(2, "float32"))


def test_a_gather_from_a_producer_of_symbolic_size():
    a, at = te.placeholder((te.var("n"),)), te.placeholder((3,), "int32")
    b = te.compute(a.shape, lambda i: a[i] * 2, "B")
    s = Schedule(te.create_prim_func([a, at, te.compute((3,), lambda i: b[at[i]], "C")]))
    s.compute_at("B", s.get_loops("C")[0])
    x = random(5)
    scheduled(s, [x, np.int32([4, 0, 2])], x[[4, 0, 2]] * 2)


def test_a_buffer_whose_shape_follows_a_loop_that_is_then_split():
    a = te.placeholder((6, 6))

    def lower_sum(i):
        k = te.reduce_axis((0, i + 1), "k")
        return te.sum(a[i, k], k)

    s = Schedule(te.create_prim_func([a, te.compute((6,), lower_sum, "B")]))
    i, k = s.get_loops("B")
    s.rfactor(k, -1)
    s.unroll(s.split(i, [None, 4])[1])
    x = random((6, 6))
    scheduled(s, [x], np.tril(x).sum(1))


def test_a_vector_of_one_active_lane_stored_to_a_local_buffer():
    s = blur(6)
    s.set_scope("B", 0, "local")
    s.vectorize(s.split(s.split(s.get_loops("B")[0], [None, 1])[1], [None, 8])[1])
    x = random(8)
    scheduled(s, [x], x[:-2] * 2 + x[2:] * 2)


def test_a_block_is_inlined_into_a_copy_that_also_reads_its_gaps():
    a = te.placeholder((2, 3))
    b = te.compute((2, 3), lambda i, j: a[i, j] * 2, "B")
    s = Schedule(te.create_prim_func([a, te.compute((2, 3), lambda i, j: b[i, j] + 1, "C")]))
    s.transform_layout("B", "B", lambda i, j: [i * 8 + j])
    s.cache_read("C", 0, "local")
    s.compute_inline("B")
    x = random((2, 3))
    scheduled(s, [x], x * 2 + 1)


def test_a_block_does_not_leave_the_binding_in_which_its_input_is_made():
    @T.prim_func
    def shifted(A: T.Buffer((2, 2)), C: T.Buffer((2, 2))):
        B = T.alloc_buffer((2, 2))
        for i in range(2):
            first = A[i, 0]
            for j in range(2):
                B[i, j] = A[i, j] + first
            for j in range(2):
                with T.sblock("C"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    C[vi, vj] = B[vi, vj]

    s = Schedule(shifted)
    with pytest.raises(ScheduleError, match="out of a condition, a binding"):
        s.compute_at(s.cache_read("C", 0, "local"), s.get_loops("C")[0])


def test_a_reduction_that_starts_again_keeps_its_loops_in_order():
    @T.prim_func
    def twice(A: T.Buffer(6), C: T.Buffer(1)):
        for _, k in T.grid(2, 6):
            with T.sblock("C"):
                vk = T.axis.reduce(6, k)
                with T.init():
                    C[0] = 0
                C[0] += A[vk]

    s = Schedule(twice)
    with pytest.raises(ScheduleError, match="may depend on the order"):
        s.reorder(*reversed(s.get_loops("C")))


def test_partial_sums_of_a_triangle_stay_in_their_loops():
    a = te.placeholder((6, 6), "int32")

    def prefix(i):
        k = te.reduce_axis((0, i + 1))
        return te.sum(a[i, k], k)

    s = Schedule(te.create_prim_func([a, te.compute((6,), prefix, "C")]))
    partial = s.rfactor(s.get_loops("C")[1], 0)
    with pytest.raises(ScheduleError, match="changes with the loops around it"):
        s.compute_at(partial, s.get_loops("C")[-1])
    x = random((6, 6), "int32") // 8
    scheduled(s, [x], np.tril(x).sum(1, dtype="int32"))


def test_an_init_waits_for_the_points_that_read_its_element():
    @T.prim_func
    def entangled(A: T.Buffer((4,), "int32")):
        for k, i in T.grid(2, 4):
            with T.sblock("A"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    A[vi] = 1
                A[vi] = A[vi] + A[3] + vk

    actual, expected = np.int32([5, 6, 7, 8]), [5, 6, 7, 8]
    tenloom.compile(entangled)(actual)
    for k, i in np.ndindex(2, 4):
        expected[i] = expected[i] if k else 1
        expected[i] += expected[3] + k
    assert actual.tolist() == expected
