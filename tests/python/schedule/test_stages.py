"""The stage schedule, scans and the statement builder."""

import numpy as np
import pytest
from helpers.support import assert_close, assert_round_trips, assert_same, matmul, random, run

import tenloom
from tenloom import te
from tenloom.error import ScheduleError


def built(s, params):
    assert_round_trips(tenloom.lower(s, params))
    return tenloom.build(s, params, "llvm")


def test_no_step_means_the_automatic_scheduler():
    params = matmul(32, 32, 32)
    assert "T.vectorized" in built(te.create_schedule(params[2].op), params).inspect_source(
        "script"
    )


def test_an_output_that_is_attached_is_also_computed_whole():
    a = te.placeholder((101, 101))
    k = te.reduce_axis((0, 101))
    b = te.compute((101,), lambda i: te.sum(a[i, k], k))
    c = te.compute((101,), lambda i: b[i])
    s = te.create_schedule(c.op)
    s[b].compute_at(s[c], s[c].split(c.op.axis[0], 100)[1])
    x = random((101, 101))
    for result in run(built(s, [a, b, c]), [x], x[0], x[0]):
        assert_close(result, x.sum(1))


def test_rfactor_of_an_rfactor():
    a = te.placeholder((129,))
    k = te.reduce_axis((0, 129))
    total = te.compute((), lambda: te.sum(a[k], k))
    s = te.create_schedule(total.op)
    partial = s.rfactor(total, s[total].split(k, 8)[1])
    s.rfactor(partial, s[partial].split(partial.op.reduce_axis[0], 2)[1])
    assert run(built(s, [a, total]), [np.arange(129, dtype="float32")], np.float32(0)) == 8256


def test_a_vector_that_wraps_around():
    a = te.placeholder((64,), "int32")
    b = te.compute((16, 4), lambda x, lane: a[(4 * x + 3 + lane) % 64])
    s = te.create_schedule(b.op)
    s[b].vectorize(b.op.axis[1])
    assert run(built(s, [a, b]), [np.arange(64, dtype="int32")], np.empty((16, 4), "int32"))[
        15
    ].tolist() == [63, 0, 1, 2]


def test_a_wrapped_integer_stays_wrapped_when_inlined_into_a_subscript():
    table = te.placeholder((7,))
    hashed = te.compute((50,), lambda i: i * 1103515245 + 12345)
    picked = te.compute((50,), lambda i: table[hashed[i] % 7])
    x, expected = random(7), np.arange(50, dtype="int32") * np.int32(1103515245) + np.int32(12345)
    s = te.create_schedule(picked.op)
    for step in (s[hashed].compute_inline, s[hashed].compute_root):
        step()
        assert_same(run(built(s, [table, picked]), [x], x[expected % 7]), x[expected % 7])


def test_a_long_chain_is_inlined():
    a = last = te.placeholder((4, 4))
    for _ in range(681):
        last = te.compute((4, 4), lambda i, j, x=last: x[i, j] + 1)
    s = te.create_schedule(last.op)
    for stage in s.stages[1:-1]:
        stage.compute_inline()
    x = np.zeros((4, 4), "float32")
    assert_same(run(tenloom.build(s, [a, last]), [x], x), x + 681)


@pytest.mark.parametrize("depth", [0, 5])
def test_a_split_reduction_of_any_depth_starts_from_zero(depth):
    a, b, c = matmul(4, 4, te.var("depth"))
    s = te.create_schedule(c.op)
    outer, inner = s[c].split(c.op.reduce_axis[0], 4)
    s[c].reorder(outer, *c.op.axis, inner)
    s[s.cache_read(a, "local", [c])].compute_at(s[c], outer)
    x, y = random((4, depth)), random((depth, 4))
    assert_close(run(built(s, [a, b, c]), [x, y], x @ y), x @ y)


def test_caches_threads_pragmas_and_prefetches():
    a, b, c = matmul(24, 20, 9)
    s = te.create_schedule(c.op)
    local = s.cache_write(c, "local")
    shared = s.cache_read(b, "shared", [local])
    blocks, rows = s[c].split(c.op.axis[0], nparts=3)
    virtual, columns = s[c].split(c.op.axis[1], nparts=2)
    s[c].reorder(blocks, virtual, rows, columns)
    for axis, tag in [(blocks, "blockIdx.x"), (virtual, "vthread"), (rows, "threadIdx.x")]:
        s[c].bind(axis, te.thread_axis(tag))
    s[local].compute_at(s[c], rows)
    s[shared].compute_at(s[c], virtual)
    s[c].pragma(blocks, "auto_unroll_max_step", 16)
    s[c].prefetch(a, rows, 1)
    kernel = built(s, [a, b, c])
    x, y = random((24, 9)), random((9, 20))
    assert_close(run(kernel, [x, y], x @ y), x @ y)
    assert 'B_shared = T.alloc_buffer((9, 10), "float32", scope="shared")' in kernel.inspect_source(
        "script"
    )
    assert "llvm.prefetch" in kernel.inspect_source("ll")


def test_bounds_are_those_inside_the_parent():
    a = te.placeholder((34,))
    b = te.compute((34,), lambda i: a[i])
    c = te.compute((32,), lambda i: b[i] + b[i + 2])
    s = te.create_schedule(c.op)
    outer, inner = s[c].split(c.op.axis[0], 8)
    s[b].compute_at(s[c], outer)
    pairs, _ = s[b].split(b.op.axis[0], 2)
    bounds = te.schedule.InferBound(s.normalize())
    assert [bounds[axis].extent.value for axis in (outer, inner, b.op.axis[0], pairs)] == [
        4,
        8,
        10,
        5,
    ]
    assert tenloom.ir.structural_equal(bounds[b.op.axis[0]].min, outer * 8)


@pytest.mark.parametrize(
    ("steps", "shape"),
    [
        (lambda stage, i, j: stage.split(i, 4), (1, 10)),
        (lambda stage, i, j: stage.split(stage.split(i, 4)[1], nparts=3), (1, 10)),
        (lambda stage, i, j: stage.reorder(*reversed(stage.split(i, 4))), (1, 10)),
        (lambda stage, i, j: stage.tile(i, j, 4, 5), (1, 5)),
        (lambda stage, i, j: stage.fuse(i, j), (1, 1)),
        (lambda stage, i, j: stage.split(stage.fuse(i, j), 7), (1, 1)),
        (lambda stage, i, j: stage.fuse(i, stage.split(j, 5)[0]), (1, 5)),
    ],
)
def test_a_stage_stays_at_the_innermost_loop_that_comes_of_its_own(steps, shape):
    a = te.placeholder((6, 10))
    b = te.compute(a.shape, lambda i, j: a[i, j] * 2, "B")
    c = te.compute(a.shape, lambda i, j: b[i, j] + 1, "C")
    s = te.create_schedule(c.op)
    s[b].compute_at(s[c], c.op.axis[0])
    steps(s[c], *c.op.axis)
    kernel, x = built(s, [a, c]), random((6, 10))
    assert_same(run(kernel, [x], x), x * 2 + 1)
    assert f"B = T.alloc_buffer({shape}" in kernel.inspect_source("script")


@pytest.mark.parametrize(
    "step",
    [
        lambda s, c, outer, inner: s.cache_write(c, "local"),
        lambda s, c, outer, inner: s.rfactor(c, outer),
        lambda s, c, outer, inner: s.rfactor(c, inner, -1),
    ],
)
def test_a_stage_follows_the_loop_of_a_reduction_to_a_new_stage(step):
    a, b, c = matmul(4, 5, 7)
    s = te.create_schedule(c.op)
    s[s.cache_read(a, "local", [c])].compute_at(s[c], c.op.reduce_axis[0])
    step(s, c, *s[c].split(c.op.reduce_axis[0], 3))
    kernel, x, y = built(s, [a, b, c]), random((4, 7)), random((7, 5))
    assert_close(run(kernel, [x, y], x @ y), x @ y)
    assert "A_local = T.alloc_buffer((1, 1)" in kernel.inspect_source("script")


def test_a_reducer_whose_ties_depend_on_order():
    argmax = te.comm_reducer(
        lambda x, y: (te.if_then_else(x[1] >= y[1], x[0], y[0]), te.max(x[1], y[1])),
        lambda *dtypes: (-1, te.min_value(dtypes[1])),
    )
    a, k = te.placeholder((11,)), te.reduce_axis((0, 11))
    where, _ = te.compute((), lambda: argmax((k, a[k]), k))
    s = te.create_schedule(where.op)
    outer, inner = s[where].split(k, 4)
    for step in (lambda: s.rfactor(where, inner), lambda: s[where].reorder(inner, outer)):
        with pytest.raises(ScheduleError, match="order"):
            step()
    s.rfactor(where, outer)
    assert (
        run(built(s, [a, where]), [np.float32([0, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0])], np.int32(0)) == 3
    )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            lambda s, a, c, i, j, k: s[c].vectorize(k),
            "vectorize: .* loop 'k' of stage 'C' .* rfactor",
        ),
        (lambda s, a, c, i, j, k: s[c].split(i, 0), "split: loop 'i' of stage 'C' .* positive"),
        (lambda s, a, c, i, j, k: s[c].split(i), "either a factor or nparts"),
        (
            lambda s, a, c, i, j, k: [s[c].split(i, 2), s[c].parallel(i)],
            r"choose among \(i_outer, i_inner, j, k\)",
        ),
        (lambda s, a, c, i, j, k: s[c].fuse(i, k), "not directly inside"),
        (lambda s, a, c, i, j, k: s[c].reorder(i, i), "listed twice"),
        (lambda s, a, c, i, j, k: s[c].compute_inline(), "is an output"),
        (lambda s, a, c, i, j, k: s[c].compute_at(s[c], i), "does not need stage 'C'"),
        (lambda s, a, c, i, j, k: s[a].compute_inline(), "is no compute"),
        (lambda s, a, c, i, j, k: s.rfactor(c, i), "must be a reduction loop"),
        (lambda s, a, c, i, j, k: s.cache_read(c, "local", [c]), "does not read 'C'"),
        (lambda s, a, c, i, j, k: s[te.placeholder(1, name="Z")], "'Z' is no stage"),
    ],
)
def test_an_illegal_step_is_refused_at_once(step, message):
    a, _, c = matmul(4, 4, 4)
    with pytest.raises(ScheduleError, match=message):
        step(te.create_schedule(c.op), a, c, *c.op.axis, *c.op.reduce_axis)


def test_a_consumer_outside_the_loop_is_refused_in_lower():
    a = te.placeholder((4,))
    b = te.compute((4,), lambda i: a[i], "B")
    c, d = (te.compute((4,), lambda i: b[i], name) for name in "CD")
    s = te.create_schedule([c.op, d.op])
    s[b].compute_at(s[c], c.op.axis[0])
    with pytest.raises(
        ScheduleError, match="block 'D' reads block 'B' outside loop 'i' of block 'C'"
    ):
        tenloom.lower(s, [a, c, d])


@pytest.mark.parametrize("steps", [2, 9])
def test_a_scan_with_two_states_and_a_reduction_in_its_cell(steps):
    n = te.var("n")
    x, w = te.placeholder((n, 5)), te.placeholder((5, 5))
    first, second = te.placeholder((n, 5)), te.placeholder((n, 5))
    inits = [te.compute((2, 5), lambda t, i: x[t, i]), te.compute((2, 5), lambda t, i: 0.0)]
    k = te.reduce_axis((0, 5))
    mixed = te.compute((n, 5), lambda t, i: te.sum(first[t - 2, k] * w[k, i], k))
    updates = [
        te.compute((n, 5), lambda t, i: mixed[t, i] + x[t, i]),
        te.compute((n, 5), lambda t, i: second[t - 1, i] + first[t - 1, i]),
    ]
    results = te.scan(inits, updates, [first, second], [x])
    s = te.create_schedule(results[0].op)
    s[mixed].compute_at(s[updates[0]], s[updates[0]].split(updates[0].op.axis[1], 2)[0])
    s[s.cache_read(second, "local", [updates[1]])].set_scope("global")
    data, weights = random((steps, 5)), random((5, 5))
    expected = [data.copy(), np.zeros_like(data)]
    for t in range(2, steps):
        expected[0][t] += expected[0][t - 2] @ weights
        expected[1][t] = expected[1][t - 1] + expected[0][t - 1]
    for kernel in (
        built(s, [x, w, *results]),
        tenloom.compile(te.create_prim_func([x, w, *results])),
    ):
        for actual, wanted in zip(run(kernel, [data, weights], *expected), expected, strict=True):
            assert_close(actual, wanted)


def test_a_scan_cannot_read_its_future():
    state = te.placeholder((4,))
    result = te.scan(te.compute((1,), lambda _: 1.0), te.compute((4,), lambda t: state[t]), state)
    with pytest.raises(ValueError, match="not computed yet"):
        te.create_prim_func([result])
    with pytest.raises(ScheduleError, match="needs the one before"):
        te.create_schedule(result.op)[result].parallel(result.op.scan_axis)


def test_the_statement_builder_writes_an_extern_stage():
    n = te.var("n")
    a = te.placeholder((n, 3), "int32")

    def halvings(ins, outs):
        builder = tenloom.tir.ir_builder.create()
        source, target = map(builder.buffer_ptr, (ins[0], outs[0]))
        with builder.for_range(0, n * 3, kind="parallel") as i:
            value = builder.allocate("int32", (1,), scope="local")
            value[0], target[i] = source[i], 0
            with builder.if_scope(value[0] < 0):
                target[i] = -1
            with builder.else_scope(), builder.while_loop(value[0] > 0):
                value[0] //= 2
                target[i] += 1
        return builder.get()

    b = te.extern(a.shape, [a], halvings)
    x = np.int32([[0, 1, 7], [8, -3, 1000]])
    assert run(built(te.create_schedule(b.op), [a, b]), [x], x).tolist() == [[0, 1, 3], [4, -1, 10]]
