"""Loads and stores with `predicate`."""

import numpy as np
import pytest
from helpers.support import assert_round_trips, fenced

import tenloom
from tenloom.script import tirx as T


def test_a_scalar_predicate():
    @T.prim_func
    def odd(A: T.Buffer((6,), "int32"), B: T.Buffer((8,), "int32")):
        for i in T.vectorized(8):
            B.vstore([i], A.vload([i], predicate=i < 6) + 10, predicate=i % 2 == 1)

    out = np.full(8, -1, "int32")
    tenloom.compile(odd)(fenced(np.arange(6, dtype="int32")), out)
    assert out.tolist() == [-1, 11, -1, 13, -1, 15, -1, 10]


def test_only_the_lanes_that_are_on_are_checked():
    @T.prim_func
    def tail(A: T.Buffer((6,), "int32"), B: T.Buffer((6,), "int32"), n: T.int32):
        for i in range(2):
            on = T.Ramp(i * 4, 1, 4) < n
            B.vstore([i * 4], A.vload([i * 4], "int32x4", predicate=on) + 1, predicate=on)

    kernel, (x, out) = tenloom.compile(tail), map(fenced, np.ones((2, 6), "int32"))
    kernel(x, out, 6)
    assert out.tolist() == [2] * 6
    with pytest.raises(IndexError, match="index 6"):
        kernel(x, out, 7)


def test_a_store_that_looks_like_a_step_stays_a_store():
    @T.prim_func
    def less(A: T.Buffer((4,), "int32"), C: T.Buffer((1,), "int32")):
        for k in range(4):
            with T.sblock("less"):
                vk = T.axis.reduce(4, k)
                T.buffer_store(C, C[0] - A[vk], [0])

    assert_round_trips(less)


def test_a_transposed_argument_of_a_kernel_that_reads_vectors():
    @T.prim_func
    def copy(A: T.Buffer((4, 4), "int32"), B: T.Buffer((4, 4), "int32")):
        for i in range(4):
            B[i, 0:4] = A[i, 0:4]

    kernel, (x, out) = tenloom.compile(copy), np.arange(32, dtype="int32").reshape(2, 4, 4)
    for _ in range(3):
        kernel(x.T, out)
        assert (out == x.T).all()
