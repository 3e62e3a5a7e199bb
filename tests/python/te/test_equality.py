"""Outside `jit`, `==` tells variables and tensors apart as in TVM, but never decides a formula."""

# ruff: noqa: SIM300

import operator

import numpy as np
import pytest
from helpers.support import assert_same, build, random, run

import tenloom
from tenloom import error, te, topi

M, N = te.var("m"), te.var("n")
A, B, S = te.placeholder((3, 3), name="A"), te.placeholder((3, 3), name="B"), te.placeholder(())
K = te.reduce_axis((0, 3))
ROWS = {0, 1}


@pytest.mark.parametrize(
    "condition",
    [
        lambda i, j: i == j,
        lambda i, j: i != j,
        lambda i, j: i % 2 == 0,
        lambda i, j: i == N - 1,
        lambda i, j: K == 0,
        lambda i, j: N == 1,
        lambda i, j: 1 != N,
        lambda i, j: N == 1 and M == 1,
        lambda i, j: (i, j) == (0, 0),
        lambda i, j: any(i == other for other in [j]),
        lambda i, j: operator.eq(i, j),
        lambda i, j: i.equal(j),
        lambda i, j: i in (0, 1),
        lambda i, j: i in {0, 1},
        lambda i, j: i in ROWS,
        lambda i, j: {0: True, 1: False}.get(i),
        lambda i, j: any(i not in rows for rows in [{0: 1}]),
        lambda i, j: i in (j,),
        lambda i, j: i not in [j, K],
        lambda i, j: i in {j},
        lambda i, j: len({i, j}) == 1,
        lambda i, j: i in (j - 1, j + 1),
        lambda i, j: A[i, j] == 0,
        lambda i, j: A[i, j] != A[i, j],
        lambda i, j: S == 0,
        lambda i, j: te.placeholder(()) == S,
    ],
)
def test_a_formula_cannot_branch_on_an_equation(condition):
    with pytest.raises(error.Error, match="if_then_else"):
        te.compute((3, 3), lambda i, j: 1.0 if condition(i, j) else 0.0)


def test_nor_can_a_combiner_a_loop_or_code_before_a_formula():
    with pytest.raises(error.ValueError, match="no truth value"):
        te.comm_reducer(lambda x, y: y if x == 0 else x, lambda _: 0)(A[0, K], axis=K)
    builder = tenloom.tirx.ir_builder.create()
    with pytest.raises(error.ValueError, match="no truth value"), builder.for_range(0, 3) as i:
        bool(i == 0)
    with pytest.raises(error.ValueError, match="no truth value"):
        bool(A[0, 0] == 0)


def test_variables_are_still_told_apart():
    def element(i, j):
        axes = [i, j, K]
        assert (axes.index(j), j in axes, N in axes, {i: 0, j: 1}[j]) == (1, True, False, 1)
        assert ([0, i].index(i), j in set(axes[:1])) == (1, False)
        return A[i, j]

    copy = te.compute((3, 3), element)
    i, j = copy.op.axis
    assert [bool(i == j), bool(i != j), bool(i == copy.op.axis[0])] == [False, True, True]
    x = random((3, 3))
    assert_same(run(build(A, copy), [x], x), x)


def test_a_formula_may_broadcast_by_asking_whether_a_size_is_one():
    source = te.placeholder((M, N))

    def element(i, j):
        k = te.reduce_axis((0, 2))
        return te.sum(source[0 if M == 1 else i, j if N != 1 else 0] * (k + 1), axis=k)

    kernel = build(source, te.compute((M, N), element))
    for shape in [(1, 1), (1, 3), (2, 3)]:
        x = np.arange(np.prod(shape), dtype="float32").reshape(shape) + 1
        assert_same(run(kernel, [x], x), 3 * x)
    with pytest.raises(error.ValueError, match="no truth value"):
        te.compute((3, 3), lambda i, j: A[i, 0 if N == 1 else j])


def test_tensors_are_still_told_apart():
    tensors = [A, S, te.placeholder((2,)), te.placeholder(()), B]
    for position, tensor in enumerate(tensors):
        twin = tensor.op.output(0)
        assert tensors.index(twin) == {t: i for i, t in enumerate(tensors)}[twin] == position
        assert [t for t in tensors if t == twin] == [tensor]
        assert len([t for t in tensors if t != twin]) == 4
        assert twin not in tensors[:position]


def test_whole_tensors_compare_their_elements():
    a, b = random((3, 3)), random((3, 3), seed=1)
    b[0] = a[0]
    kernel = build(A, B, topi.where(A == B, A, -A), (A != B) * A, topi.where(A == A, A, -A))
    results = run(kernel, [a, b], a, a, a)
    for actual, expected in zip(results, [np.where(a == b, a, -a), (a != b) * a, a], strict=True):
        assert_same(actual, expected)
    with pytest.raises(error.ValueError, match="3 and 2 do not match"):
        topi.where(A == te.placeholder((2,)), A, -A)


@pytest.mark.parametrize(
    "test",
    [lambda m, n: n % 2 == 0, lambda m, n: n % 2 == 1, lambda m, n: m != n, lambda m, n: n == 4],
)
def test_a_formula_cannot_branch_on_a_symbolic_size(test):
    m, n = te.var("m"), te.var("n")
    with pytest.raises(ValueError, match="no truth value"):
        te.compute((m, n), lambda i, j: 1.0 if test(m, n) else 0.0)
