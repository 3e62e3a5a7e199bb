"""Branches, loops and sizes that come from data, in one kernel and in a plan."""

import numpy as np
import pytest
import torch

import tenloom
from tenloom import te, topi
from tenloom.script import tirx as T

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype("float32")


@pytest.fixture(params=["kernel", "plan"])
def jit(request):
    """With a constant, a function is cut into kernels, and a plan joins them."""

    def decorate(function):
        def with_one(one, *args):
            results = function(*args)
            if isinstance(results, tuple):
                return tuple(x * one(0).astype(x.dtype) for x in results)
            return results * one(0).astype(results.dtype)

        jitted = tenloom.jit(with_one, constants=[0] if request.param == "plan" else [])
        return lambda *args: jitted(np.ones(1, "int32"), *args)

    return decorate


def test_only_the_side_that_is_taken_runs(jit):
    @jit
    def guarded(x, at):
        is_inside = te.all(topi.min(at)() >= 0, topi.max(at)() < x.shape[0])
        return te.cond(is_inside, lambda: topi.take(x, at, 0, mode="fast"), lambda: at * 0 + x(0))

    x = floats(5)
    assert guarded(x, np.int8([4, 1])).tolist() == x[[4, 1]].tolist()
    assert guarded(x, np.int8([4, 99])).tolist() == x[[0, 0]].tolist()


def test_the_sides_may_have_different_shapes(jit):
    @jit
    def total(x):
        part = te.cond(
            x(0) > 0, lambda: topi.concatenate([x, x]), lambda: topi.strided_slice(x, [1], [3])
        )
        return topi.sum(part)

    assert total(np.float32([1, 2, 3, 4])) == 20
    assert total(np.float32([-1, 2, 3, 4])) == 5


@pytest.mark.parametrize("count", [0, 1, 7])
def test_states_are_replaced_all_at_once(jit, count):
    @jit
    def fibonacci(a, b, n):
        return te.loop(n(), lambda i, a, b: (b, a + b), (a, b))

    a, b = np.arange(40), np.arange(40) * 3
    got = fibonacci(a, b, np.array(count))
    for _ in range(count):
        a, b = b, a + b
    np.testing.assert_array_equal(got, (a, b))


def test_a_state_may_be_read_at_other_points(jit):
    @jit
    def roll(x):
        return te.loop(5, lambda _, s: te.compute(s.shape, lambda i: s((i + 99) % 100)), x)

    x = floats(100)
    np.testing.assert_array_equal(roll(x), np.roll(x, 5))


@pytest.mark.parametrize("starts_at_zero", [True, False])
def test_a_scan_inside_a_loop(jit, starts_at_zero):
    def running_total(_, x):
        state = te.placeholder(x.shape, x.dtype)
        first = te.compute((1, 3), lambda t, j: te.const(0, x.dtype) if starts_at_zero else x[t, j])
        halved = te.compute(x.shape, lambda t, j: state[t - 1, j] / 2)
        return te.scan(first, te.compute(x.shape, lambda t, j: halved[t, j] + x[t, j]), state)

    x = floats(6, 3)
    wanted = x.copy()
    wanted[0] *= not starts_at_zero
    for _ in range(4):
        for t in range(1, 6):
            wanted[t] += wanted[t - 1] / 2
    got = jit(lambda x: te.loop(4, running_total, x))(x)
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_recurrence_with_weights():
    @tenloom.jit(constants="w")
    def run(x, w):
        def step(t, h, out):
            after = te.tanh(h @ w + te.compute(h.shape, lambda b, j: x(t, b, j)))
            return after, te.update(out, h.shape, lambda b, j: ((t, b, j), after(b, j)))

        return te.loop(x.shape[0], step, (topi.full(x.shape[1:], x.dtype, 0), x * 0))[1]

    w = floats(48, 48) / 8
    for steps in (3, 4, 9, 2):
        x, h, wanted = floats(steps, 5, 48), np.zeros((5, 48)), []
        for row in x:
            wanted.append(h := np.tanh(h @ w + row))
        np.testing.assert_allclose(run(x, w), wanted, atol=2e-5)


def test_loops_and_branches_nest(jit):
    @jit
    def collatz(starts):
        def count(i, lengths):
            def step(n, length):
                return te.cond(n() % 2 == 0, lambda: n() // 2, lambda: 3 * n() + 1), length() + 1

            _, length = te.while_loop(lambda n, _: n() > 1, step, (starts(i), starts(i) * 0))
            return te.update(lengths, (), lambda: (i, length()))

        return te.loop(starts.shape[0], count, starts * 0)

    assert collatz(np.int64([1, 6, 27, 97])).tolist() == [0, 8, 111, 118]


def test_a_state_may_grow_inside_another_loop(jit):
    @jit
    def total(x):
        def outer(i, sums):
            grown = te.loop(i, lambda _, s: topi.concatenate([s, s + 1]), x)
            return te.update(sums, (), lambda: (i, topi.sum(grown)()))

        return te.loop(4, outer, topi.full([4], "int64", 0))

    x, wanted = np.int64([1, 2]), []
    for _ in range(4):
        wanted.append(x.sum())
        x = np.concatenate([x, x + 1])
    assert total(np.int64([1, 2])).tolist() == wanted


def test_a_size_from_data_is_checked(jit):
    @jit
    def head(x, n):
        return topi.sum(te.exp(te.compute([te.size_from(n(), "n")], lambda i: x(i))))

    x = floats(300)
    for n in (0, 1, 300):
        np.testing.assert_allclose(head(x, np.array(n)), np.exp(x[:n]).sum(), rtol=1e-5)
    with pytest.raises(ValueError, match="'n', which comes from a tensor's values, is negative"):
        head(x, np.array(-1))
    with pytest.raises(IndexError, match="out of bounds"):
        head(x, np.array(301))


def test_a_result_may_have_a_shape_from_data():
    positive = tenloom.jit(lambda x: (topi.take(x, topi.nonzero(x > 0), 0), x + 1))
    for n in (5, 1, 90, 1000, 0):
        x = floats(n)
        kept, more = positive(x)
        np.testing.assert_array_equal(kept, x[None, x > 0])
        np.testing.assert_array_equal(more, x + 1)


def test_the_function_prints_as_script_and_saves():
    x = te.placeholder((8,), "int32", "x")
    y = te.while_loop(lambda s: topi.max(s)() < 100, lambda s: s * 2, x)
    z = te.compute((), lambda: topi.sum(te.compute([te.size_from(x(0))], lambda i: y(i)))())
    x, z = tenloom.ir.load_json(tenloom.ir.save_json([x, z]))
    function = te.create_prim_func([x, z])
    for same in (function, tenloom.script.from_source(function.script())):
        out = np.zeros((), "int32")
        tenloom.compile(same)(np.arange(3, 11, dtype="int32"), out)
        assert out == (3 + 4 + 5) * 16


def test_mistakes_are_named():
    x = te.placeholder((4,), name="x")
    with pytest.raises(TypeError, match=r"dtypes \['float32'\], got \['int32'\]"):
        te.cond(x(0) > 0, lambda: x, lambda: x.astype("int32"))
    with pytest.raises(ValueError, match="1 axes one way and 2 the other"):
        te.loop(3, lambda i, s: topi.expand_dims(s, 0), x)
    with pytest.raises(ValueError, match="depends on data, so no caller could allocate it"):
        te.create_prim_func([x, topi.nonzero(x)])
    leaked = []
    y = te.loop(3, lambda i, s: leaked.append(s + 1) or leaked[0], x)
    with pytest.raises(ValueError, match="is used outside it"):
        te.create_prim_func([x, y + leaked[0]])


def test_what_a_loop_of_no_rounds_would_read_is_not_read_ahead_of_it():
    @T.prim_func
    def total(a: T.handle, out: T.Buffer((4096,), "float32")):
        n = T.int32()
        rows = T.match_buffer(a, (n, 4096), "float32")
        for _ in range(n):
            first = T.alloc_buffer((4096,), "float32")
            for i in range(4096):
                with T.sblock("first"):
                    v = T.axis.spatial(4096, i)
                    first[v] = T.exp(rows[0, v])
            for i in range(4096):
                with T.sblock("out"):
                    v = T.axis.spatial(4096, i)
                    out[v] = out[v] + first[v] * first[4095 - v]

    kernel, out = tenloom.compile(total), np.zeros(4096, "float32")
    kernel(torch.empty(0, 4096), out)  # Its data is a null pointer.
    kernel(torch.zeros(3, 4096), out)
    assert (out == 3).all()
