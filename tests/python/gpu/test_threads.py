"""How the threads of a script share memory, and where they wait for each other."""

import re

import numpy as np
import pytest
from helpers.bound_schedules import BX, TX, lowered
from helpers.devices import on_device, on_gpus
from helpers.support import assert_same, random, run

import tenloom
from tenloom import te, tirx
from tenloom.script import tirx as T

Row = T.Buffer((32,), "int32")
X = random(32, "int32") % 100


@T.prim_func
def scan_through_a_name(A: Row, B: Row):
    t = T.launch_thread("threadIdx.x", 32)
    S = T.decl_buffer((32,), "int32", scope="shared")
    S[t] = A[t]
    for i in range(5):
        earlier = T.if_then_else(t >= (1 << i), S[t - (1 << i)], 0)
        S[t] = S[t] + earlier
    B[t] = S[t]


@T.prim_func
def rotation_in_place(A: Row, B: Row):
    t = T.launch_thread("threadIdx.x", 32)
    S = T.decl_buffer((32,), "int32", scope="shared")
    S[t] = A[t]
    for _ in range(3):
        S[t] = S[(t + 1) % 32]
    B[t] = S[t]


@T.prim_func
def tree_with_a_counter(A: Row, B: Row):
    t = T.launch_thread("threadIdx.x", 32)
    S = T.decl_buffer((32,), "int32", scope="shared")
    half = T.decl_buffer((1,), "int32", scope="local")
    S[t] = A[t]
    half[0] = 16
    while half[0] > 0:
        if t < half[0]:
            S[t] = S[t] + S[t + half[0]]
        half[0] = half[0] // 2
    B[t] = S[0]


@T.prim_func
def barrier_for_global_memory(A: Row, B: Row):
    t = T.launch_thread("threadIdx.x", 32)
    B[t] = A[t]
    T.tvm_storage_sync("shared")
    other = B[31 - t]
    T.tvm_storage_sync("shared")
    B[t] = other


@T.prim_func
def shared_by_each_launch(A: Row, B: Row):
    S = T.alloc_buffer((8,), "int32", scope="shared")
    for half in range(2):
        for b in T.thread_binding(2, "blockIdx.x"):
            for t in T.thread_binding(8, "threadIdx.x"):
                S[t] = A[half * 16 + b * 8 + t]
                B[half * 16 + b * 8 + t] = S[7 - t]


@T.prim_func
def register_across_loops(A: Row, B: Row):
    for b in T.thread_binding(2, "blockIdx.x"):
        own = T.decl_buffer((1,), "int32", scope="local")
        for t in T.thread_binding(16, "threadIdx.x"):
            own[0] = A[b * 16 + t]
        for t in T.thread_binding(16, "threadIdx.x"):
            B[b * 16 + t] = own[0]


@T.prim_func
def unbound_with_a_scope(A: Row, B: Row):
    S = T.alloc_buffer((32,), "int32", scope="shared")
    for i in range(32):
        S[i] = A[i]
    for i in range(16):
        S[i] = 0
        B[i] = S[i + 16]
        B[i + 16] = S[i]


CASES = {
    scan_through_a_name: X.cumsum(),
    rotation_in_place: np.roll(X, -3),
    tree_with_a_counter: np.full(32, X.sum()),
    barrier_for_global_memory: X[::-1],
    shared_by_each_launch: X.reshape(4, 8)[:, ::-1].ravel(),
    register_across_loops: X,
    unbound_with_a_scope: np.concatenate([X[16:], np.zeros(16)]),
}


def check(function, inputs, wanted, target):
    assert_same(run(on_device(tenloom.compile(function, target), target), inputs, wanted), wanted)


@on_gpus
@pytest.mark.parametrize("function", CASES)
def test_script(function, target):
    check(function, [X], CASES[function].astype("int32"), target)


@on_gpus
@pytest.mark.parametrize("shift", [0, 1])
def test_a_parallel_loop_gets_threads_only_if_it_is_independent(shift, target):
    @T.prim_func
    def main(A: T.Buffer((33,), "int32")):
        for i in T.parallel(32):
            A[i + shift] = A[i] + 1

    module, values = tenloom.compile(main, target), np.zeros(33, "int32")
    on_device(module, target)(values)
    assert values.tolist() == (list(range(33)) if shift else [1] * 32 + [0])
    # A device that runs its threads in turn would hide a race.
    threads = re.findall(r"thread_binding\((\d+)", module.explain())
    assert max(map(int, threads)) == (1 if shift else 32)


def test_a_cpu_has_no_barrier():
    with pytest.raises(ValueError, match="tvm_storage_sync is for a GPU"):
        tenloom.compile(barrier_for_global_memory)


@on_gpus
def test_a_shared_result_inside_a_thread(target):
    A, k = te.placeholder((5, 100)), te.reduce_axis((0, 100))
    top = te.compute((5,), lambda i: te.max(A[i, k], axis=k))
    B = te.compute(A.shape, lambda i, j: A[i, j] - top[i])
    s = te.create_schedule(B.op)
    thread = s[B].split(B.op.axis[1], nparts=32)[0]
    s[B].bind(B.op.axis[0], BX)
    s[B].bind(thread, TX)
    s[top].bind(s[top].split(k, nparts=32)[0], TX)
    s[top].compute_at(s[B], thread)
    s[top].set_scope("shared")
    a = random((5, 100))
    check(lowered(s, A, B), [a], a - a.max(1, keepdims=True), target)


@on_gpus
def test_a_bound_reduction_keeps_an_order_that_matters(target):
    first_largest = te.comm_reducer(
        lambda x, y: tuple(tirx.Select(x[1] >= y[1], a, b) for a, b in zip(x, y, strict=True)),
        lambda index, value: (tirx.const(-1, index), te.min_value(value)),
    )
    A, k = te.placeholder((2, 32)), te.reduce_axis((0, 32))
    where, top = te.compute((2,), lambda i: first_largest((k.astype("int32"), A[i, k]), axis=k))
    s = te.create_schedule(top.op)
    s[top].bind(top.op.axis[0], BX)
    s[top].bind(k, TX)
    a = np.zeros((2, 32), "float32")
    a[:, [1, 16]] = 1
    check(lowered(s, A, where), [a], np.int32([1, 1]), target)
