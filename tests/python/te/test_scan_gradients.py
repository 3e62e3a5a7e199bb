"""Derivatives of recurrences, against finite differences and loops in PyTorch."""

import numpy as np
import pytest
import torch
from helpers.support import assert_close, build, random, run

import tenloom
from tenloom import error, te


def state_like(x):
    return te.placeholder(x.shape, x.dtype, "state")


def first_rows(x, count=1):
    return te.compute((count, *x.shape[1:]), x)


def decay(x, w):
    s = state_like(x)
    step = te.compute(x.shape, lambda t, i: te.sigmoid(w[0, i] * x[t, i]) * s[t - 1, i] + x[t, i])
    return te.scan(first_rows(x), step, s)


def dense_cell(x, w):
    s, k = state_like(x), te.reduce_axis((0, x.shape[1]))
    mixed = te.compute(x.shape, lambda t, i: te.sum(s[t - 1, k] * w[k, i], axis=k))
    step = te.compute(x.shape, lambda t, i: te.tanh(mixed[t, i] + x[t - 1, i]))
    return te.scan(first_rows(w), step, s)


def two_steps_back(x, w):
    s = state_like(x)
    wave = te.compute(x.shape, lambda t, i: te.sin(s[t, i]))
    step = te.compute(
        x.shape, lambda t, i: wave[t - 1, i] * w[1, i] - wave[t - 2, 2 - i] * x[t, i] + s[t - 2, 0]
    )
    return te.scan(first_rows(x, 2), step, s)


def two_states(x, w):
    """The second reads the first's new row, as an LSTM's output reads its cell."""
    c, h = state_like(x), state_like(x)
    cell = te.compute(x.shape, lambda t, i: c[t - 1, i] * te.sigmoid(h[t - 1, i]) + x[t, i])
    out = te.compute(x.shape, lambda t, i: te.tanh(cell[t, i]) * w[2, i])
    return te.scan([first_rows(x), first_rows(w)], [cell, out], [c, h])[1]


def no_first_row(x, w):
    s = state_like(x)
    step = te.compute(
        x.shape, lambda t, i: te.if_then_else(t > 0, s[t - 1, i] * w[0, i], 1) * x[t, i]
    )
    return te.scan(first_rows(x, 0), step, s)


def with_a_counter(x, w):
    s, n = state_like(x), te.placeholder(x.shape, "int32")
    count = te.compute(x.shape, lambda t, i: n[t - 1, i] + (x[t, i] > 0).astype("int32"))
    step = te.compute(x.shape, lambda t, i: s[t - 1, i] * w[1, i] + x[t, i] * n[t - 1, i])
    zeros = te.compute((1, x.shape[1]), lambda *_: te.const(0, "int32"))
    return te.scan([zeros, first_rows(x)], [count, step], [n, s])[1]


def related_inputs(x, w):
    y = te.compute(x.shape, lambda t, i: te.cos(x[t, i]))
    s = state_like(x)
    step = te.compute(x.shape, lambda t, i: s[t - 1, i] * y[t, i] + x[t, i] * w[0, 0])
    return decay(te.scan(first_rows(y), step, s), w)


SCANS = [
    *(decay, dense_cell, two_steps_back, two_states),
    *(no_first_row, with_a_counter, related_inputs),
]


def inputs(length=5):
    arrays = random((length, 3), "float64"), random((3, 3), "float64", 1)
    return [torch.tensor(x).requires_grad_() for x in arrays]


@pytest.mark.parametrize("formula", SCANS)
def test_against_finite_differences(formula):
    function = tenloom.jit(formula)
    assert torch.autograd.gradcheck(function, inputs(), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs(), fast_mode=True)


@pytest.mark.parametrize(
    ("formula", "length"), [(dense_cell, 1), (dense_cell, 2), (two_states, 2), (two_steps_back, 3)]
)
def test_with_fewer_steps_than_it_looks_back(formula, length):
    assert torch.autograd.gradcheck(tenloom.jit(formula), inputs(length), check_forward_ad=True)


@pytest.mark.parametrize("formula", SCANS)
def test_under_vmap(formula):
    function, (x, w) = tenloom.jit(formula), inputs()
    many = torch.stack([w, -w])
    wanted = torch.stack([function(x, one) for one in many])
    got = torch.vmap(function, (None, 0))(x, many)
    torch.testing.assert_close(got, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (got, wanted)))


def looped(x, w):
    rows = [w[0]]
    for row in x[:-1]:
        rows.append(torch.tanh(rows[-1] @ w + row))
    return torch.stack(rows)


@pytest.mark.parametrize("length", [1, 2, 9])
def test_a_jacobian_with_a_symbolic_length(length):
    x, w = te.placeholder((te.var("n"), 3), "float64"), te.placeholder((3, 3), "float64")
    kernel = build(x, w, *te.gradient(dense_cell(x, w), [x, w]))
    given = tuple(v.detach() for v in inputs(length))
    wanted = [v.numpy() for v in torch.autograd.functional.jacobian(looped, given)]
    for pair in zip(run(kernel, [v.numpy() for v in given], *wanted), wanted, strict=True):
        assert_close(*pair)


def test_a_long_scan_needs_no_table_of_pairs():
    def running(x):
        s = state_like(x)
        return te.scan(first_rows(x), te.compute(x.shape, lambda t: s[t - 1] + x[t]), s)

    x = torch.zeros(3_000_000, dtype=torch.float64, requires_grad=True)
    tenloom.jit(running)(x).sum().backward()
    np.testing.assert_array_equal(x.grad, np.arange(len(x), 0, -1))


def test_a_row_at_no_fixed_distance_is_refused():
    x = te.placeholder((8,))
    s = state_like(x)
    halves = te.scan(first_rows(x), te.compute(x.shape, lambda t: s[(t - 1) // 2] + x[t]), s)
    with pytest.raises(error.ValueError, match="not a fixed number of steps back"):
        te.gradient(halves, x)
