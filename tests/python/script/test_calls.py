"""Calls between the functions of a module, each compared with NumPy."""

import pickle

import numpy as np
import pytest
from helpers.support import assert_close, assert_round_trips, assert_same, random

import tenloom
from tenloom import error, s_tir
from tenloom.script import from_source
from tenloom.script import ir as I
from tenloom.script import tirx as T


@I.ir_module
class Network:
    @T.prim_func
    def main(x: T.handle, W: T.Buffer((24, 24)), y: T.handle):
        n = T.int64()
        X = T.match_buffer(x, (n, 24))
        Y = T.match_buffer(y, (n, 24))
        H = T.alloc_buffer((n, 24))
        Network.layer(X, W, H, 0.1)
        Network.layer(H.data, W.data, Y.data, 0.5)

    @T.prim_func
    def layer(x: T.handle, w: T.handle, y: T.handle, slope: T.float32):
        rows, depth, columns = T.int64(), T.int64(), T.int64()
        X = T.match_buffer(x, (rows, depth))
        W = T.match_buffer(w, (depth, columns))
        Y = T.match_buffer(y, (rows, columns))
        S = T.alloc_buffer((rows, columns))
        for i, j, k in T.grid(rows, columns, depth):
            with T.sblock("S"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    S[vi, vj] = T.float32(0)
                S[vi, vj] = S[vi, vj] + X[vi, vk] * W[vk, vj]
        for i, j in T.grid(rows, columns):
            with T.sblock("Y"):
                vi, vj = T.axis.remap("SS", [i, j])
                Y[vi, vj] = Network.leaky(S[vi, vj], slope)

    @T.prim_func
    def leaky(x: T.float32, slope: T.float32) -> T.float32:
        if x > 0:
            return x
        return x * slope


def check_network(main):
    for rows in (0, 1, 37):
        x, w, y = random((rows, 24)), random((24, 24)), np.empty((rows, 24), "float32")
        main(x, w, y)
        hidden = np.maximum(x @ w, 0.1 * (x @ w))
        assert_close(y, np.maximum(hidden @ w, 0.5 * (hidden @ w)))


def test_a_callee_is_scheduled_with_its_caller():
    compiled = tenloom.compile(Network)
    check_network(compiled["main"])
    check_network(pickle.loads(pickle.dumps(compiled))["main"])
    assert "call_function" not in compiled.explain()
    assert compiled.explain().count("contraction") >= 3
    assert_round_trips(Network)


def test_a_scheduled_callee_is_obeyed():
    schedule = s_tir.Schedule(Network)
    schedule.work_on("layer")
    _, columns, _ = schedule.get_loops(schedule.get_sblock("S"))
    schedule.split(columns, [None, 7])
    compiled = tenloom.compile(schedule.mod)
    check_network(compiled["main"])
    assert "contraction" not in compiled.explain()


def module(main, *others):
    functions = [
        f"    @T.prim_func\n    {text.replace(';', chr(10) + ' ' * 8)}" for text in (main, *others)
    ]
    return from_source("@I.ir_module\nclass M:\n" + "\n".join(functions))


FILL = (
    "def fill(B: T.Buffer((2, 3)), x: T.float32):"
    ";for i, j in T.grid(2, 3):;  B[i, j] = x + i * 3 + j"
)


@pytest.mark.parametrize(
    ("argument", "place"),
    [
        ("A[1, 2:4, 1:4]", lambda a: a[1, 2:4, 1:4]),
        ("A[I[0], 0:2, 2:5]", lambda a: a[2, 0:2, 2:5]),
        ("A[0:2, 3, 1:4]", lambda a: a[0:2, 3, 1:4]),
        ("A[1:3, 0:3, 4]", lambda a: a[1:3, 0:3, 4]),
        ("T.decl_buffer((6, 10), data=A.data)[1:3, 5:8]", lambda a: a.reshape(6, 10)[1:3, 5:8]),
        ("T.match_buffer(A[1, :, :], (4, 5))[1:3, 0:3]", lambda a: a[1, 1:3, 0:3]),
        ("A.data", lambda a: a.reshape(-1)[:6]),
        ("A.access_ptr('rw', offset=18)", lambda a: a.reshape(-1)[18:24]),
    ],
)
def test_a_part_of_a_buffer(argument, place):
    main = f"def main(A: T.Buffer((3, 4, 5)), I: T.Buffer((1,), 'int32')):;M.fill({argument}, 7)"
    a, expected = np.zeros((2, 3, 4, 5), "float32")
    place(expected).flat = np.arange(7, 13)
    tenloom.compile(module(main, FILL))["main"](a, np.int32([2]))
    assert_same(a, expected)


@pytest.mark.parametrize("argument", ["V", "V.data"])
def test_sizes_come_from_a_view_and_not_from_its_buffer(argument):
    functions = module(
        f"def main(A: T.Buffer((2, 4))):;V = T.decl_buffer((4, 2), data=A.data);M.f({argument})",
        "def f(x: T.handle):;n, m = T.int64(), T.int64();X = T.match_buffer(x, (n, m))"
        ";for i in range(n):;  X[i, 0] = 1.0",
    )
    tenloom.compile(functions)["main"](a := np.zeros((2, 4), "float32"))
    assert a.ravel().tolist() == [1, 0] * 4


def test_a_constant_is_packed_for_the_callee_that_reads_it():
    compiled = tenloom.compile(Network, constants="W")
    check_network(compiled["main"])
    assert "W#0_packed" in compiled.explain()


def test_a_kernel_for_a_gpu_calls_a_function_that_reads():
    functions = module(
        "def main(A: T.Buffer((4,)), B: T.Buffer((4,))):"
        ";for i in T.thread_binding(4, 'threadIdx.x'):;  B[i] = M.mirrored(A, i)",
        "def mirrored(X: T.Buffer((4,)), i: T.int32) -> T.float32:;return X[3 - i]",
    )
    device = tenloom.opencl()
    a, b = (tenloom.runtime.tensor(np.float32([1, 2, 3, 4]), device) for _ in range(2))
    tenloom.compile(functions, "opencl")["main"](a, b)
    assert b.numpy().tolist() == [4, 3, 2, 1]


def test_a_parameter_may_have_the_name_of_its_class():
    class K:
        @T.prim_func
        def clear(K: T.Buffer((1,))):
            K[0] = 0.0

    tenloom.compile(K.clear)(a := np.ones(1, "float32"))
    assert a[0] == 0


def test_arguments_are_read_once_and_may_be_the_same():
    functions = module(
        "def main(A: T.Buffer((4,), 'int32')):;M.add(A, A, A[0])",
        "def add(X: T.Buffer((4,), 'int32'), Y: T.Buffer((4,), 'int32'), c: T.int32):"
        ";for i in range(4):;  Y[i] = X[3 - i] + c",
    )
    a = np.int32([1, 20, 300, 4000])
    tenloom.compile(functions)["main"](a)
    assert a.tolist() == [4001, 301, 302, 4002]


FIND = (
    "def find(A: T.Buffer((6,), 'int32'), x: T.int32) -> T.int32:"
    ";for i in range(6):;  if A[i] == x:;    return i;  A[i] = A[i] + 100;return -1"
)


def test_a_return_leaves_only_the_callee():
    main = (
        "def main(A: T.Buffer((6,), 'int32'), R: T.Buffer((2,), 'int64')):"
        ";R[0] = M.find(A, 3);last = M.find(A, 77);R[1] = last * 2"
    )
    a, found = np.arange(6, dtype="int32"), np.zeros(2, "int64")
    tenloom.compile(module(main, FIND))["main"](a, found)
    assert (a.tolist(), found.tolist()) == ([200, 201, 202, 103, 104, 105], [3, -2])


def test_a_callee_cannot_leave_its_region():
    functions = module(
        "def main(A: T.Buffer((8,)), k: T.int32):;M.put(A[2:4], k)",
        "def put(B: T.Buffer((2,)), k: T.int32):;B[k] = 1.0",
    )
    a = np.zeros(8, "float32")
    with pytest.raises(IndexError):
        tenloom.compile(functions)["main"](a, 2)
    assert not a.any()


def test_symbolic_shapes_are_checked_at_the_call():
    main = "def main(a: T.handle):;n = T.int64();A = T.match_buffer(a, (n, 3));M.fill(A, 0)"
    compiled = tenloom.compile(module(main, FILL))["main"]
    compiled(a := np.empty((2, 3), "float32"))
    assert a.ravel().tolist() == list(range(6))
    with pytest.raises(ValueError, match=r"call of 'fill': expected shape \(2, 3\) for 'B'"):
        compiled(np.empty((3, 3), "float32"))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("M.fill(A)", "expected 2 arguments, got 1"),
        ("M.fill(A, 1)", r"expected shape \(2, 3\) for 'B', got \(2, 2\)"),
        ("M.fill(A.data, 1)", "from element 0"),
        ("M.fill(A[0:2:2, :], 1)", "cannot have a step"),
        ("T.match_buffer(K[0:6:2], (6,))", "cannot have a step"),
        ("x = M.fill(A, 1)", "returns nothing"),
        ("M.fill(K, 1)", "expected a buffer of float32"),
        ("M.fill(A.access_ptr('r'), 1)", "may only be read"),
        ("M.find(K, 0.5)", "expected int32 for 'x'"),
        ("K[0] = 1 + M.find(K, 0)", "assign the result to a name first"),
        ("M.main(A, K)", "main -> main"),
        ("T.call_function('main', A, K)", "main -> main"),
        ("M.other(A)", "no function 'other'"),
        ("T.call_function('other', A)", "'main' calls 'other'"),
    ],
)
def test_refusals(statement, message):
    main = f"def main(A: T.Buffer((2, 2)), K: T.Buffer((6,), 'int32')):;{statement}"
    with pytest.raises((ValueError, error.DiagnosticError), match=message):
        tenloom.compile(module(main, FILL, FIND))


def test_calls_that_double_at_each_level_are_refused():
    levels = [f"def f{d}(A: T.Buffer((1,))):;M.f{d + 1}(A);M.f{d + 1}(A)" for d in range(40)]
    with pytest.raises(ValueError, match="put repeated calls in a loop"):
        tenloom.compile(module(*levels, "def f40(A: T.Buffer((1,))):;A[0] = A[0] + 1"))
