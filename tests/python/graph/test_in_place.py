"""Outputs that are inputs too, and writes to parts."""

import random

import numpy as np
import pytest
import torch

import tenloom
from tenloom import te, topi

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype("float32")


def adam(p, m, v, g):
    m[...] = 0.9 * m + 0.1 * g
    v[...] = 0.99 * v + 0.01 * g * g
    p -= 0.1 * m / (v**0.5 + 1e-8)


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_an_optimizer_step_is_one_pass(convert):
    step, wanted = tenloom.jit(adam), [abs(floats(1000)) for _ in range(4)]
    got = list(map(convert, wanted))
    for _ in range(3):
        assert step(*got) is None
        adam(*wanted)
    np.testing.assert_allclose(np.array([np.asarray(x) for x in got]), wanted, rtol=1e-5, atol=1e-6)
    explanation = step.explain(*got)
    assert explanation.count(" is a map") == 1
    assert "No scratch memory" in explanation


def test_a_row_is_written_without_a_copy_of_the_rest():
    @tenloom.jit
    def remember(cache, position, row):
        cache[position] = row * 2
        return topi.sum(cache, 1)

    cache, wanted = np.zeros((50, 20), "float32"), np.zeros((50, 20), "float32")
    for position in (0, 1, 5, 6, 7, -2, np.array(9)):
        wanted[position] = (row := floats(20)) * 2
        np.testing.assert_allclose(remember(cache, position, row), wanted.sum(1), atol=1e-5)
        np.testing.assert_array_equal(cache, wanted)
    assert "T.grid(50, 20)" not in remember.explain(cache, 8, row)
    assert "4000 bytes" not in remember.explain(cache, 8, row)
    for position in (50, np.array(-51)):
        with pytest.raises(IndexError):
            remember(cache, position, row)
    np.testing.assert_array_equal(cache, wanted)


def test_what_was_read_before_a_write_keeps_its_values():
    @tenloom.jit
    def swap(a, b):
        old = a + 0
        a[...] = topi.flip(b, 0)
        b[1:] = topi.strided_slice(old, [0], [-1])
        return old

    a, b = np.arange(100), -np.arange(100)
    assert swap(a, b).tolist() == list(range(100))
    assert a.tolist() == list(range(-99, 1))
    assert b.tolist() == [0, *range(99)]


@pytest.mark.parametrize("seed", range(12))
def test_random_assignments_follow_numpy(seed):
    def program(library, x, y):
        choose = random.Random(seed)
        both, kept = [x, y], []
        for _ in range(6):
            target, source = choose.choice(both), choose.choice(both)
            value = choose.choice(
                [source + 1, library.flip(source, 0) * 2, library.transpose(source) - target]
            )
            kept.append(value)
            match choose.randrange(4):
                case 0:
                    target[...] = value
                case 1:
                    target[choose.randrange(-20, 20)] = library.sum(value, 0)
                case 2:
                    target[choose.randrange(9) :: choose.choice([-2, 1, 3])] = library.max(value, 1)
                case 3:
                    target += value
        return choose.choice(kept)

    wanted = [rng.integers(9, size=(20, 20)) for _ in range(2)]
    got = [x.copy() for x in wanted]
    result = tenloom.jit(lambda x, y: program(topi, x, y))(*got)
    np.testing.assert_array_equal([result, *got], [program(np, *wanted), *wanted])


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        (lambda x: x * 2 + 1, lambda x: x * 2 + 1),
        (topi.transpose, np.transpose),
        (lambda x: x @ x + x, lambda x: x @ x + x),
        (lambda x: x - topi.max(x, 0), lambda x: x - x.max(0)),
    ],
)
def test_a_kernel_whose_output_keeps_being_its_input(formula, reference):
    a = te.placeholder((40, 40), "int32")
    kernel = tenloom.compile(te.create_prim_func([a, formula(a)]))
    x = rng.integers(5, size=(40, 40), dtype="int32")
    for _ in range(4):
        wanted = reference(x.copy())
        kernel(x, x)
        np.testing.assert_array_equal(x, wanted)


def test_writes_reach_views_and_autograd():
    @tenloom.jit
    def scale(x, factor):
        x *= factor

    base = np.ones((4, 6), "float32")
    scale(base[::2, 1::2], np.float32([1, 2, 3]))
    assert base[2].tolist() == [1, 1, 1, 2, 1, 3]
    leaf, factor = (torch.tensor([2.0, 3.0], requires_grad=True) for _ in range(2))
    scale(changed := leaf * 5, factor)
    changed.sum().backward()
    assert (leaf.grad.tolist(), factor.grad.tolist()) == ([10, 15], [10, 15])


def test_what_cannot_be_written_is_refused():
    step, x = tenloom.jit(adam), np.ones(4, "float32")
    with pytest.raises(ValueError, match="shares memory with"):
        step(x, x.copy(), x.copy(), x)
    frozen = x.copy()
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        step(frozen, x.copy(), x.copy(), x)
    with pytest.raises(TypeError, match=r"use te\.update"):
        te.placeholder((4,))[0] = 1


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_write_is_part_of_a_graph_of_pytorch(backend):
    @tenloom.jit
    def step(x, by):
        x[1:] = topi.strided_slice(x, [1], [4]) + by

    def twice(x, by):
        before = x.sum()
        assert step(x, by) is None
        step(x, by * 2)
        return x - before

    x = torch.arange(4.0)
    result = torch.compile(twice, backend=backend, fullgraph=True)(x, torch.ones(3))
    assert x.tolist() == [0, 4, 5, 6]
    assert result.tolist() == [-6, -2, -1, 0]


def write_an_element(x):
    x[0] = 100


def add_one(x):
    x += 1


@pytest.mark.parametrize("write", [write_an_element, add_one])
@pytest.mark.parametrize("is_argument", [True, False])
@pytest.mark.parametrize(
    "control",
    [
        lambda s, effect: te.cond(s[0] > 0, lambda: effect() or s, lambda: s),
        lambda s, effect: te.cond(s[0] > 0, lambda: s, lambda: effect() or s),
        lambda s, effect: te.loop(4, lambda i, s: effect() or s, s),
        lambda s, effect: te.while_loop(lambda s: s[0] > 0, lambda s: effect() or s, s),
        lambda s, effect: te.while_loop(lambda s: effect() or s[0] > 0, lambda s: s, s),
    ],
)
def test_a_body_cannot_change_what_comes_from_outside(control, is_argument, write):
    def function(a, s):
        outer = a if is_argument else a * 2
        return control(s, lambda: write(outer))

    with pytest.raises(ValueError, match="from outside it: return the new value"):
        tenloom.jit(function)(np.zeros(2), np.zeros(2))


def test_a_body_changes_its_own_tensors():
    def body(i, s):
        s[i] = 7
        chosen = te.cond(i > 0, lambda: s * 2, lambda: s)
        chosen[3] = i
        chosen += 1
        return chosen

    wanted = np.zeros(4)
    for i in range(3):
        wanted[i] = 7
        wanted *= 2 if i else 1
        wanted[3] = i
        wanted += 1
    x = np.zeros(4)
    np.testing.assert_array_equal(tenloom.jit(lambda x: te.loop(3, body, x))(x), wanted)
    assert not x.any()
    with pytest.raises(ValueError, match="a formula cannot change"):
        tenloom.jit(lambda a: te.compute((4,), lambda i: write_an_element(a) or i))(x)


def write_and_read(a, b):
    a += 1
    return b * 2


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_overlaps_are_refused_in_a_graph_of_pytorch(backend):
    torch._dynamo.reset()
    step, x = tenloom.jit(write_and_read), torch.zeros(4)
    with pytest.raises(Exception, match="shares memory with"):
        torch.compile(lambda a: step(a, a), backend=backend)(x)
    halves = torch.compile(lambda a: step(a[:2], a[2:]), backend=backend, fullgraph=True)
    assert (halves(x).tolist(), x.tolist()) == ([0, 0], [1, 1, 0, 0])
    compiled = torch.compile(lambda a, b: step(a, b), backend=backend, fullgraph=True)
    assert compiled(torch.zeros(3), torch.ones(3)).tolist() == [2, 2, 2]
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled(torch.zeros(3), torch.ones(3))
    with pytest.raises(Exception, match="shares memory with"):
        compiled(x[1:], x[:-1])


def test_a_write_under_vmap():
    step, a, b = tenloom.jit(write_and_read), torch.zeros(2, 4), torch.randn(2, 4)
    torch.testing.assert_close([torch.vmap(step)(a, b), a], [b * 2, torch.ones(2, 4)])
    with pytest.raises(ValueError, match="shares memory with"):
        torch.vmap(step)(a, a)


@pytest.mark.parametrize(
    "convert", [np.asarray, torch.from_numpy, tenloom.runtime.from_dlpack], ids=lambda f: f.__name__
)
def test_only_a_common_element_is_an_overlap(convert):
    step, x = tenloom.jit(write_and_read), np.zeros(6)
    step(convert(x[::2]), convert(x[1::2]))
    assert x.tolist() == [1, 0] * 3
    with pytest.raises(ValueError, match="shares memory with"):
        step(x[:3], convert(x[2:5]))


def test_a_map_joins_the_one_that_overwrites_its_input():
    def advance(x, p, r):
        x += 0.5 * p
        p[:] = r + 0.25 * p

    step, wanted = tenloom.jit(advance), [floats(1000) * n for n in (1, 2, 3)]
    got = [x.copy() for x in wanted]
    step(*got)
    advance(*wanted)
    np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6)
    assert step.explain(*got).count(" is a map") == 1
