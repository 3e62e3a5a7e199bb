"""Vector values in a GPU's kernel."""

import numpy as np
import pytest
from helpers.devices import on_device, on_gpus
from helpers.support import random

import tenloom
from tenloom import te
from tenloom.script import tirx as T


@T.prim_func
def add_runs(A: T.Buffer((512,)), C: T.Buffer((128,), "float32x4")):
    for b in T.thread_binding(4, "blockIdx.x"):
        for t in T.thread_binding(32, "threadIdx.x"):
            run = A[T.Ramp(b * 128 + t * 4, 1, 4)]
            C[b * 32 + t] = T.max(C[b * 32 + t], run) + run


@T.prim_func
def turn_rows(A: T.Buffer((32, 4), "int32"), last: T.Buffer((32,), "int32")):
    for t in T.thread_binding(32, "threadIdx.x"):
        last[t] = T.Shuffle([A[t, 0:4]], [3])
        A[t, 0:4] = T.Shuffle([A[t, 0:4], T.Ramp(t, 2, 4)], [3, 0, 1, 6])


@T.prim_func
def clear_above_first(A: T.Buffer((32, 4), "int32")):
    for t in T.thread_binding(32, "threadIdx.x"):
        A.vstore([t, 0], T.Broadcast(-9, 4), predicate=A[t, 0:4] >= T.Broadcast(A[t, 0], 4))


@on_gpus
def test_loads_and_stores_of_vectors(target):
    a, c = random(512), random((128, 4)) / 2
    wanted = np.maximum(c, a.reshape(128, 4)) + a.reshape(128, 4)
    on_device(tenloom.compile(add_runs, target), target)(a, c)
    np.testing.assert_array_equal(c, wanted)


@on_gpus
def test_a_vector_is_read_before_it_is_written(target):
    x = np.random.default_rng(0).integers(0, 9, (32, 4), "int32")
    on_device(tenloom.compile(turn_rows, target), target)(a := x.copy(), last := 0 * x[:, 0])
    np.testing.assert_array_equal(a, np.c_[x[:, [3, 0, 1]], np.arange(32) + 4])
    np.testing.assert_array_equal(last, x[:, 3])
    on_device(tenloom.compile(clear_above_first, target), target)(a := x.copy())
    np.testing.assert_array_equal(a, np.where(x >= x[:, :1], -9, x))


@on_gpus
def test_a_formula_of_vectors_needs_no_schedule(target):
    a = te.placeholder((100,), "float32x2")
    b = te.compute((100,), lambda i: te.exp(a[i]) * a[99 - i])
    kernel = tenloom.compile(te.create_prim_func([a, b]), target)
    on_device(kernel, target)(x := random((100, 2)), out := np.empty((100, 2), "float32"))
    np.testing.assert_allclose(out, np.exp(x) * x[::-1], 1e-5)


@pytest.mark.opencl
def test_a_sum_of_vectors_is_refused():
    a, k = te.placeholder((8, 100), "float32x2"), te.reduce_axis((0, 100))
    sums = te.compute((8,), lambda i: te.sum(a[i, k], axis=k))
    with pytest.raises(ValueError, match="lane by lane"):
        tenloom.compile(te.create_prim_func([a, sums]), "opencl")
