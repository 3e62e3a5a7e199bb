"""`break` and `continue`, against the same loops in Python."""

import numpy as np
import pytest
import tvm
from helpers.relax_programs import only_here
from tvm.script import tirx as T


def skips_and_stops(A: T.Buffer((8,), "int32")):
    for i in range(8):
        if i == 1:
            continue
        if A[i] > 5:
            break
        A[i] = -i


def breaks_the_inner_loop(A: T.Buffer((8,), "int32")):
    for i in range(3):
        for j in range(2, 8, 2):
            if j > 2 * i + 1:
                if A[j] > 0:
                    break
                A[j] = 100
            A[j] = A[j] + 1
        A[i] = A[i] * 2


def never_reaches_the_end(A: T.Buffer((8,), "int32")):
    for i in range(2_000_000_000):
        if i == 8:
            break
        A[i] = A[i] + i


def jumps_in_a_while(A: T.Buffer((8,), "int32")):
    while A[A[0]] >= 0:
        A[0] = A[0] + 1
        if A[0] % 2 == 0:
            continue
        elif A[0] > 5:
            A[0] = 100
            break
        A[7] = A[7] + A[0]


def changes_its_own_bound(A: T.Buffer((8,), "int32")):
    for i in range(A[5]):
        A[5] = 0
        if A[i] < 0:
            break
        A[i] = 9


def breaks_out_of_a_sequence(A: T.Buffer((8,), "int32")):
    for i in [6, 2, 4, 1, 3]:
        if A[i] == 2:
            continue
        if A[i] == 1:
            break
        A[i] = 0
    A[7] = 70


def after(function, array):
    tensor = tvm.runtime.tensor(array)
    tvm.compile(function, "llvm")(tensor)
    return tensor.numpy().tolist()


@only_here
@pytest.mark.parametrize(
    "loops",
    [
        skips_and_stops,
        breaks_the_inner_loop,
        never_reaches_the_end,
        jumps_in_a_while,
        changes_its_own_bound,
        breaks_out_of_a_sequence,
    ],
)
def test_loops_mean_what_they_do_in_python(loops):
    function = T.prim_func(loops)
    loops(wanted := np.arange(8, dtype="int32"))
    assert after(function, np.arange(8, dtype="int32")) == wanted.tolist()
    tvm.ir.assert_structural_equal(tvm.script.from_source(function.script()), function)


def test_jumps_belong_to_the_last_loop_of_a_grid():
    @T.prim_func(s_tir=True)
    def lower_triangle(A: T.Buffer((3, 3), "int32")):
        for i, j in T.grid(3, 3):
            if j > i:
                break
            if i + j == 3:
                T.continue_loop()
            A[i, j] = 1

    assert after(lower_triangle, np.zeros((3, 3), "int32")) == [[1, 0, 0], [1, 1, 0], [1, 0, 1]]


@only_here
def test_a_parallel_loop_that_breaks_runs_in_turn():
    @T.prim_func
    def clear(A: T.Buffer((100_000,), "int32")):
        for i in T.parallel(100_000):
            if A[i] == 5:
                break
            A[i] = 0

    assert after(clear, np.arange(100_000, dtype="int32")) == [0] * 5 + list(range(5, 100_000))


@only_here
def test_jumps_with_nowhere_to_go_are_refused():
    def outside(A: T.Buffer((4,))):
        T.break_loop()

    def among_threads(A: T.Buffer((4,))):
        for i in T.thread_binding(4, "threadIdx.x"):
            if A[i] > 0:
                break

    for function, message in [(outside, "inside a loop"), (among_threads, "threads cannot")]:
        with pytest.raises(tvm.error.DiagnosticError, match=message):
            T.prim_func(function)
