"""Loops whose channels take their steps apart, and sums over time, against NumPy."""

import numpy as np
import pytest
import torch
from support import assert_close, build, random, run

import tenloom
from tenloom import te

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
