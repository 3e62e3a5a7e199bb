"""Loops whose channels take their steps apart, and sums over time, against NumPy."""

import re
import types

import numpy as np
import pytest
import torch
from helpers.support import assert_close, build, random, run

import tenloom
from tenloom import te, topi

both = pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
shapes = pytest.mark.parametrize("shape", [(9, 3, 150, 5), (4, 1, 7, 3), (1, 2, 40, 16)])

# Each takes a row of the state and one of the input, and which axes it leaves apart.
CELLS = {
    "own": (lambda s, x, b, d, n, size: s(b, d, n) * 0.5 + x(b, d, n), True),
    "along the last": (lambda s, x, b, d, n, size: s(b, d, size[3] - 1 - n) - x(b, d, n), True),
    "along the first": (lambda s, x, b, d, n, size: s(size[1] - 1 - b, d, n) - x(b, d, n), False),
    "along the second": (lambda s, x, b, d, n, size: s(b, (d + 1) % size[2], n) - x(b, d, n), None),
}


@both
@shapes
@pytest.mark.parametrize("kind", CELLS)
def test_a_scan(kind, shape, symbolic):
    cell, is_in_pieces = CELLS[kind]
    size = [te.var(name) for name in "tbdn"] if symbolic else shape
    x, state = te.placeholder(size), te.placeholder(size)
    doubled = te.compute(size, lambda t, *i: state(t - 1, *i) * 2)
    step = te.compute(
        size, lambda t, *i: cell(lambda *j: doubled(t, *j), lambda *j: x(t, *j), *i, size)
    )
    kernel = build(x, te.scan(te.compute([1, *size[1:]], x), step, state))
    values = random(shape)
    expected, grid = values.copy(), np.indices(shape[1:])
    for t in range(1, shape[0]):
        rows = (lambda *j, row=row: row[j] for row in (expected[t - 1] * 2, values[t]))
        expected[t] = cell(*rows, *grid, shape)
    assert_close(run(kernel, [values], expected), expected)
    if symbolic and is_in_pieces is not None:
        assert ("takes its steps alone" in kernel.explain()) == is_in_pieces


@both
@pytest.mark.parametrize(("rows", "width"), [(96, 16), (131, 12), (700, 3)])
def test_a_sum_over_time_of_short_rows(rows, width, symbolic):
    steps, count = (te.var("t"), te.var("d")) if symbolic else (150, rows)
    x, scale = te.placeholder((steps, count, width)), te.placeholder((steps, count))
    t = te.reduce_axis((0, steps))
    y = te.compute((count, width), lambda d, n: te.sum(x[t, d, n] * scale[t, d], t))
    values = random((150, rows, width)), random((150, rows))
    expected = np.einsum("tdn,td->dn", *(v.astype("float64") for v in values))
    assert_close(run(build(x, scale, y), values, expected.astype("float32")), expected)


def test_dear_terms_that_two_gradients_share_are_worked_out_once():
    def kernel_matrix(x, y):
        return te.compute((5, 7), lambda i, j: te.exp(-x[i] * y[j]) * 3)

    inputs = [torch.from_numpy(random(n, "float64")).requires_grad_() for n in (5, 7)]
    assert torch.autograd.gradcheck(tenloom.jit(kernel_matrix), inputs)
    assert torch.autograd.gradgradcheck(tenloom.jit(kernel_matrix), inputs)
    x, y, head = te.placeholder((5,)), te.placeholder((7,)), te.placeholder((5, 7))
    gradients = te.gradient(kernel_matrix(x, y), [x, y], head)
    assert te.create_prim_func([x, y, head, *gradients]).script().count("T.exp(") == 1


def decaying(x):
    state = te.placeholder(x.shape)
    step = te.compute(x.shape, lambda t, *i: state(t - 1, *i) * 0.5 + x(t, *i))
    return te.scan(te.compute([1, *x.shape[1:]], x), step, state)


# Each takes the states, the input, and either topi or NumPy. Then whether a stage joins the pieces.
READERS = {
    "within a piece": (lambda s, x, np: [np.sum(s * x, 3)], True),
    "across the cut axis": (lambda s, x, np: [np.sum(s, 2), np.max(s, (0, 2))], True),
    "across the first axis": (lambda s, x, np: [np.sum(s, (0, 1))], True),
    "with the states kept": (lambda s, x, np: [s, np.sum(s, (1, 2, 3))], True),
    "with a later operand": (lambda s, x, np: [np.sum(s * np.max(x, 1, keepdims=True), 3)], True),
    "after their own total": (lambda s, x, np: [s - np.max(s, 2, keepdims=True)], True),
    "turned": (lambda s, x, np: [np.transpose(s, (2, 0, 3, 1))], True),
    "in two pieces": (lambda s, x, np: [s * np.flip(s, 2)], False),
}


@both
@pytest.mark.parametrize("shape", [(9, 3, 500, 5), (1, 2, 256, 16)])
@pytest.mark.parametrize("kind", READERS)
def test_the_readers_of_a_scan(kind, shape, symbolic):
    read, joins = READERS[kind]
    x = te.placeholder([te.var(name) for name in "tbd"] + [shape[3]] if symbolic else shape)
    kernel = build(x, *read(decaying(x), x, topi))
    values = random(shape)
    states = values.astype("float64")
    for t in range(1, shape[0]):
        states[t] += states[t - 1] * 0.5
    expected = read(states, values, np)
    results = [np.empty(each.shape, "float32") for each in expected]
    kernel(values, *results)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5 * np.abs(wanted).max())
    if symbolic:
        assert ("and then runs" in kernel.explain()) == joins


def test_a_threads_own_states_are_no_more_than_all_of_them():
    x = te.placeholder([*map(te.var, "tbd"), 4])
    kernel = build(x, topi.sum(decaying(x), 3))
    (size,) = re.findall(r"scan: (.*) bytes for each thread", kernel.explain())
    sizes = {"t": 1000, "b": 1, "d": 2, "T": types.SimpleNamespace(min=min, max=max)}
    assert eval(size, sizes) <= 1000 * 2 * 4 * 4
