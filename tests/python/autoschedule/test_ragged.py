"""Reductions whose ranges depend on other loops or on data."""

import random

import numpy as np
import pytest
import torch
from helpers.devices import GPUS
from helpers.support import assert_same, build, run

import tenloom
from tenloom import te

SIDE = 24


@tenloom.jit
def sparse_product(starts, columns, values, dense):
    def formula(i, j):
        k = te.reduce_axis((starts[i], starts[i + 1]))
        return te.sum(values[k] * dense[columns[k], j], axis=k)

    return te.compute((starts.shape[0] - 1, dense.shape[1]), formula)


def test_a_sparse_product_of_any_width():
    torch.manual_seed(0)
    matrix = torch.randn(30, 20) * (torch.rand(30, 20) < 0.1)
    rows, columns = matrix.nonzero().T
    starts = torch.searchsorted(rows.contiguous(), torch.arange(31))
    for width in (5, 150, 1, 33, 64):
        dense = torch.randn(20, width, requires_grad=True)
        results = sparse_product(starts, columns, matrix[rows, columns], dense), matrix @ dense
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), dense) for y in results))


def random_reduction(rng, x, lengths, outputs):
    steps = []
    for _ in range(rng.randint(1, 3)):
        i = rng.choice(outputs)
        ranges = [
            (0, 3),
            (0, SIDE),
            (0, i + 1),
            (i, SIDE),
            (0, i % 3 + 1),
            (0, lengths[0, i]),
            (te.max(lengths[1, i], 0), lengths[2, i]),
            (i // 2, te.min(i + 2, SIDE)),
        ]
        steps.append(te.reduce_axis(rng.choice(ranges)))
    axes = [*outputs, *steps]

    def condition():
        i, k, other = rng.choice(outputs), rng.choice(steps), rng.choice(axes)
        return rng.choice([lengths[k, other] == i, k == i, i == 0, k <= i, k > i, i == k + other])

    value = x[tuple(rng.choices(axes, k=3))]
    if rng.random() < 0.5:
        value *= x[tuple(rng.choices(axes, k=3))]
    where = te.all(True, *(condition() for _ in range(rng.choice([0, 1, 1, 2]))))
    return rng.choice([te.sum, te.sum, te.max])(value, axis=steps, where=where, init=0.0)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("target", ["llvm", *GPUS])
def test_random_ranges_as_they_are_written(seed, target):
    rng, data = random.Random(seed), np.random.default_rng(seed)
    shape = rng.choices([1, 2, 5, 17, SIDE], k=rng.randint(1, 3))
    x, lengths = te.placeholder((SIDE,) * 3), te.placeholder((SIDE, SIDE), "int32")
    totals = te.compute(shape, lambda *i: random_reduction(rng, x, lengths, i))
    out = totals * 2 + 1 if rng.random() < 0.4 else totals
    inputs = [
        data.integers(-3, 4, (SIDE,) * 3).astype("float32"),
        data.integers(-1, SIDE + 1, (SIDE, SIDE), "int32"),
    ]
    expected = run(build(x, lengths, out, schedule=False), inputs, np.empty(shape, "float32"))
    assert_same(run(build(x, lengths, out, target=target), inputs, expected), expected)
