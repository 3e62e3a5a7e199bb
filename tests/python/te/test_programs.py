"""Shapes, scalars and graphs of stages."""

import numpy as np
import pytest
from helpers.support import DTYPES, assert_close, assert_same, build, elementwise, random, run

from tenloom import te


def test_rank_zero_tensors():
    ones, factor = te.placeholder((10,)), te.placeholder(())
    k = te.reduce_axis((0, 10))
    total = te.compute((), lambda: te.sum(ones[k] * factor(), axis=k))
    doubled = te.compute((), lambda: total[()] * factor)
    two = np.array(2, "float32")
    assert run(build(ones, factor, total, doubled), [np.ones(10, "f"), two], two, two) == [20, 40]


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalar_parameters(dtype):
    value = random(2, dtype, seed=3)[1]
    scalar = te.var("s", dtype)
    expected = np.full(5, value)
    kernel = build(scalar, te.compute((5,), lambda i: scalar))
    for given in (value, value.item()):
        assert_same(run(kernel, [given], expected), expected)


def test_a_scalar_as_a_stride_and_as_a_divisor():
    n, step = te.var("n"), te.var("step")
    a = te.placeholder((n,))
    out = te.compute((te.ceildiv(n, step),), lambda i: a[i * step])
    kernel = build(a, step, out)
    x = random(24)
    assert_same(run(kernel, [x, 10], x[:3]), x[::10])
    with pytest.raises(ValueError, match="n = 24"):
        run(kernel, [x, 10], x[:2])


def test_one_kernel_serves_every_size():
    n, m = te.var("n"), te.var("m", "int64")
    a = te.placeholder((n + 2, 2 * m))
    out = te.compute((n * m,), lambda f: a[f // m + 2, f % m * 2] / n.astype("float32"))
    kernel = build(a, out)
    for rows, columns in [(0, 3), (3, 0), (1, 1), (17, 33)]:
        x = random((rows + 2, 2 * columns))
        expected = x[2:, ::2].ravel() / np.float32(rows)
        assert_same(run(kernel, [x], expected), expected)


def test_tuple_results_and_unused_parameters():
    a, unused = te.placeholder((7, 3)), te.placeholder((2,))
    low, high, sign = te.compute(a.shape, lambda i, j: (a[i][j] - 1, a(i, j) + 1, a[i, j] < 0))
    assert low.op == high.op
    x = random((7, 3))
    results = run(build(a, unused, sign, high), [x, x[0, :2]], x < 0, x)
    assert_same(results[0], x < 0)
    assert_same(results[1], x + 1)


def test_if_then_else_evaluates_only_its_side():
    x, positions = random(40), np.array([3, -1, 39, 40, 2**30] * 7, "int32")
    a, p = te.placeholder((40,)), te.placeholder((35,), "int32")
    gathered = te.compute(
        (35,), lambda i: te.if_then_else(te.all(p[i] >= 0, p[i] < 40), a[p[i]], 7)
    )
    shared = te.compute((5, 35), lambda i, j: te.if_then_else(j < 3 - i, a[i + 37], 0))
    results = run(build(a, p, gathered, shared), [x, positions], x[:35], np.empty((5, 35), "f"))
    assert_same(results[0], np.array([x[3], 7, x[39], 7, 7] * 7, "f"))
    i, j = np.indices((5, 35))
    assert_same(results[1], np.where(j < 3 - i, x[np.minimum(i + 37, 39)], 0))


def test_more_than_2_to_the_31_elements():
    side = 46341
    x = np.zeros((side, side), "uint8")
    x[-1, -1] = 42
    n = te.var("n")
    for shape, index, view in [
        ((side, side), (side - 1, side - 1), x),
        ((n,), (n - 1,), x.ravel()),
    ]:
        a = te.placeholder(shape, "uint8")
        out = np.zeros(1, "uint8")
        build(a, te.compute((1,), lambda i, a=a, index=index: a[index]))(view, out)
        assert out[0] == 42
    a = te.placeholder((side, side), "uint8")
    column = np.zeros(side, "uint8")
    build(a, te.compute((side,), lambda i: a[i, side - 1]))(x, column)
    assert_same(column, x[:, -1])


def test_a_long_chain_of_stages():
    first = last = te.placeholder((4, 4))
    for _ in range(681):
        last = te.compute((4, 4), lambda i, j, before=last: before[i, j] + 1)
    x = np.arange(16, dtype="float32").reshape(4, 4)
    assert_same(run(build(first, last), [x], x), x + 681)


@pytest.mark.parametrize("shift", [0, 1])
def test_stages_that_read_their_predecessor_twice_do_not_explode(shift):
    first = last = te.placeholder((20,), "uint32")
    x = expected = random(20, "uint32")
    for _ in range(40):
        last = te.compute((20,), lambda i, t=last: t[i] * 3 + t[(i + shift) % 20])
        expected = expected * 3 + np.roll(expected, -shift)
    assert_same(run(build(first, last), [x], x), expected)


def test_an_expression_that_shares_its_parts_does_not_explode():
    def iterate(x, choose):
        y = x
        for _ in range(60):
            y = choose(y % 2 == 0, y // 2, y * 3 + 1) ^ x
        return y

    x = random(33, "int32")
    assert_same(elementwise(lambda v: iterate(v, te.if_then_else), x), iterate(x, np.where))


def test_an_expression_of_many_terms():
    a = te.placeholder((3, 2000))
    out = te.compute((3,), lambda i: sum(a[i, k] for k in range(2000)))
    x = random((3, 2000))
    assert_close(run(build(a, out), [x], x[:, 0]), x.sum(1), epsilons=200)


def test_names_are_only_names():
    names = ['a"b\n', "größe", "for", "", "exp", "tenloom_library", "a b"]
    tensors = [te.placeholder((3,), name=name) for name in names]
    out = te.compute((3,), lambda i: te.exp(sum(t[i] for t in tensors)), name='"""')
    compile(te.create_prim_func([*tensors, out]).script(), "script", "exec")
    x = random(3)
    assert_close(run(build(*tensors, out), [x] * len(names), x), np.exp(x * len(names)))


def test_what_a_tensor_tells_about_itself():
    n = te.var("n")
    a = te.placeholder((n, 4), "float64", name="A")
    k = te.reduce_axis((1, 4), name="k")
    b = te.compute((n, 8 / 4), lambda row, *rest: te.sum(a[row, k], axis=k), name="B", tag="t")
    assert (b.name, b.op.tag, b.ndim, np.dtype(b.dtype)) == ("B", "t", 2, np.float64)
    assert b.shape == [n, 2]
    assert [axis.var.name for axis in b.op.axis] == ["row", "i1"]
    assert b.op.reduce_axis[0].same_as(k)
    assert (int(k.dom.min), k.dom.extent.value) == (1, 3)
    assert b.op.input_tensors == [a]
    assert {b: 1}[b.op.output(0)] == 1
