"""Kernels for a GPU, bound by hand and automatic. Each gives a function, inputs and the result."""

import numpy as np

import tenloom
from helpers.devices import on_device
from helpers.support import assert_close, random, run
from tenloom import s_tir, te, topi

BX, BY, TX, TY = map(te.thread_axis, ["blockIdx.x", "blockIdx.y", "threadIdx.x", "threadIdx.y"])
KERNELS = {}


def kernel(function):
    KERNELS[function.__name__] = function
    return function


def lowered(s, *params):
    return tenloom.lower(s, params)["main"]


def product(m, n, depth):
    A, B = te.placeholder((m, depth), name="A"), te.placeholder((depth, n), name="B")
    k = te.reduce_axis((0, depth), "k")
    C = te.compute((m, n), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), "C")
    a, b = random((m, depth)), random((depth, n), seed=1)
    return (A, B, C), [a, b], a @ b


@kernel
def shared_matmul_by_stages(m=70, n=64, depth=50):
    (A, B, C), inputs, wanted = product(m, n, depth)
    s = te.create_schedule(C.op)
    shared = [s.cache_read(x, "shared", [C]) for x in (A, B)]
    local = s.cache_write(C, "local")
    by, bx, i, j = s[C].tile(*C.op.axis, 32, 32)
    (ty, i), (tx, j) = s[C].split(i, nparts=8), s[C].split(j, nparts=8)
    s[C].reorder(by, bx, ty, tx, i, j)
    for loop, thread in [(by, BY), (bx, BX), (ty, TY), (tx, TX)]:
        s[C].bind(loop, thread)
    s[local].compute_at(s[C], tx)
    slab, step = s[local].split(s[local].op.reduce_axis[0], 8)
    s[local].reorder(slab, step, *s[local].op.axis)
    for cache in shared:
        s[cache].compute_at(s[local], slab)
        rest, lane = s[cache].split(s[cache].fuse(*s[cache].op.axis), 2)
        rest, tx = s[cache].split(rest, 8)
        _, ty = s[cache].split(rest, 8)
        s[cache].bind(ty, TY)
        s[cache].bind(tx, TX)
        s[cache].vectorize(lane)
    return lowered(s, A, B, C), inputs, wanted


@kernel
def shared_matmul_by_blocks():
    params, inputs, wanted = product(64, 96, 40)
    s = s_tir.Schedule(te.create_prim_func(params))
    block = s.get_sblock("C")
    local = s.cache_write(block, 0, "local")
    i, j, k = s.get_loops(block)
    (by, v, ty, i), (bx, tx, j) = s.split(i, [None, 2, 8, 2]), s.split(j, [None, 8, 4])
    slab, step = s.split(k, [None, 8])
    s.reorder(by, bx, v, ty, tx, slab, step, i, j)
    s.reverse_compute_at(local, tx)
    for loop, tag in [
        (by, "blockIdx.y"),
        (bx, "blockIdx.x"),
        (v, "vthread.x"),
        (ty, "threadIdx.y"),
        (tx, "threadIdx.x"),
    ]:
        s.bind(loop, tag)
    for operand in (0, 1):
        cache = s.cache_read(block, operand, "shared")
        s.compute_at(cache, slab)
        _, ty, tx = s.split(s.fuse(*s.get_loops(cache)[-2:]), [None, 8, 8])
        s.bind(ty, "threadIdx.y")
        s.bind(tx, "threadIdx.x")
    s.decompose_reduction(block, slab)
    return s.mod["main"], inputs, wanted


def row_sums():
    A = te.placeholder((te.var("n"), te.var("m")), name="A")
    k = te.reduce_axis((0, A.shape[1]), "k")
    B = te.compute(A.shape[:1], lambda i: te.sum(A[i, k], axis=k), "B")
    return A, B, te.create_schedule(B.op), random((45, 333))


@kernel
def reduction_through_rfactor():
    A, B, s, a = row_sums()
    parts = s.rfactor(B, s[B].split(B.op.reduce_axis[0], 16)[1])
    block, row = s[B].split(s[B].op.axis[0], 8)
    s[B].bind(block, BX)
    s[B].bind(row, TY)
    s[B].bind(s[B].op.reduce_axis[0], TX)
    s[parts].compute_at(s[B], s[B].op.reduce_axis[0])
    s[B].set_store_predicate(TX.var.equal(0))
    return lowered(s, A, B), [a], a.sum(1)


@kernel
def reduction_across_warps(threads=96):
    A, B, s, a = row_sums()
    s[B].bind(B.op.axis[0], BX)
    s[B].bind(s[B].split(B.op.reduce_axis[0], threads)[1], TX)
    return lowered(s, A, B), [a], a.sum(1)


@kernel
def reduction_across_an_odd_number():
    return reduction_across_warps(37)


@kernel
def softmax_by_blocks():
    A = te.placeholder((9, 200), name="A")
    s = s_tir.Schedule(te.create_prim_func([A, topi.nn.softmax(A)]))
    *earlier, last = s.get_child_blocks(s.get_sblock("root"))
    row = s.get_loops(last)[0]
    for block in reversed(earlier):
        s.compute_at(block, row)
    for block in [*earlier, last]:
        for loop in s.get_loops(block)[1:]:
            s.bind(s.split(loop, [None, 64])[1], "threadIdx.x")
    s.bind(row, "blockIdx.x")
    a = random((9, 200))
    return s.mod["main"], [a], np.exp(a) / np.exp(a).sum(1, keepdims=True)


def running_sum():
    X = te.placeholder((te.var("m"), te.var("n")), name="X")
    state = te.placeholder(X.shape)
    first = te.compute((1, X.shape[1]), lambda _, i: X[0, i])
    step = te.compute(X.shape, lambda t, i: state[t - 1, i] + X[t, i])
    return X, first, step, te.scan(first, step, state, [X]), random((10, 300))


@kernel
def scan():
    X, first, step, totals, x = running_sum()
    s = te.create_schedule(totals.op)
    for stage in (first, step):
        block, thread = s[stage].split(stage.op.axis[1], 128)
        s[stage].bind(block, BX)
        s[stage].bind(thread, TX)
    return lowered(s, X, totals), [x], x.cumsum(0)


@kernel
def automatic_scan():
    X, _, _, totals, x = running_sum()
    return lowered(te.create_schedule(totals.op), X, totals), [x], x.cumsum(0)


def automatic(name, formula, reference, *shapes, dtype="float32"):
    def case(symbolic):
        arrays = [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]
        sizes = {n: te.var(f"n{n}") if symbolic else n for shape in shapes for n in shape}
        inputs = [te.placeholder([sizes[n] for n in shape], dtype) for shape in shapes]
        result = formula(*inputs)
        return (
            te.create_prim_func([*inputs, result]),
            arrays,
            np.asarray(reference(*arrays), result.dtype),
        )

    KERNELS[name] = lambda: case(False)
    KERNELS[f"{name}_of_any_size"] = lambda: case(True)


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def min_plus(a, b):
    k = te.reduce_axis((0, a.shape[1]))
    return te.compute((a.shape[0], b.shape[0]), lambda i, j: te.min(a[i, k] + b[j, k], axis=k))


automatic("map", lambda x, y: topi.tanh(x) * y, lambda x, y: np.tanh(x) * y, (33, 100), (100,))
automatic("transpose", topi.transpose, np.transpose, (3, 45, 70), dtype="int16")
automatic("total", topi.sum, lambda x: x.sum(dtype=float), (150, 1000))
automatic("column_maxima", lambda x: topi.max(x, 0), lambda x: x.max(0), (700, 50), dtype="int64")
automatic("layer_norm", lambda x: topi.nn.layer_norm(x, None, None, 1), layer_norm, (7, 520))
automatic(
    "dense",
    lambda a, b: topi.nn.relu(a @ b),
    lambda a, b: np.maximum(a @ b, 0),
    (3, 67, 41),
    (41, 90),
)
automatic(
    "min_plus", min_plus, lambda a, b: (a[:, None] + b).min(2), (40, 24), (52, 24), dtype="float64"
)
automatic(
    "half_matmul",
    topi.matmul,
    lambda a, b: a.astype(float) @ b,
    (24, 32),
    (32, 40),
    dtype="float16",
)
automatic("cumsum", lambda x: topi.cumsum(x, 1), lambda x: x.cumsum(1), (5, 300))


def check(function, inputs, wanted, target):
    assert_close(
        run(on_device(tenloom.compile(function, target), target), inputs, wanted), wanted, 64
    )
