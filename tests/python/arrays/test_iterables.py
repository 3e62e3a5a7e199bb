"""Loops over `enumerate`, `zip` and their kin compile once, and do what Python's do."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.special
import torch
from helpers.notation import check
from helpers.support import random

import tenloom


def enumerated(x, y):
    for i, value in enumerate(x, start=3):
        y[i % len(y)] += value * i


def zipped(x, y):
    total = 0.0
    for a, (i, b), k in zip(x, enumerate(y[::-1]), range(5, 10**6, 3), strict=False):
        total = total / 2 + a * b + i - k
    return total


def backwards(x, y):
    for i in reversed(range(1, len(x), 2)):
        x[i - 1] += x[i] / 2
    for value in reversed(y):
        x[0] = x[0] / 2 + value


def sees_its_own_writes(x, y):
    for i, value in enumerate(x[:-1]):
        x[i + 1] += value / 2


def stops_on_data(x, y):
    found = -1
    for i, value in enumerate(x):
        if value > 1:
            found = i
            break
    return found


def counted_by_data(x, y):
    total = 0.0
    for i, j in np.ndindex((x > 0).sum(), 2):
        total += x[i] * y[j]
    return total


def list_changed_after_a_jump(x, y):
    totals = [0.0, 0.0]
    for value in x:
        totals = [totals[0] + value, totals[1]]
        if value > 0:
            continue
        totals[1] = totals[1] + 1
    return totals[0], totals[1]


@tenloom.jit
def halved(x):
    return x / 2


def calls_a_jitted_function(x, y):
    for _ in enumerate(x):
        if y[0] > -9:
            y[...] = halved(y) + 1


def warping(x, y):
    costs = np.full((len(x) + 1, len(y) + 1), np.inf)
    costs[0, 0] = 0
    for i, j in itertools.product(range(1, len(x) + 1), range(1, len(y) + 1)):
        step = min(costs[i - 1, j], costs[i, j - 1], costs[i - 1, j - 1])
        costs[i, j] = abs(x[i - 1] - y[j - 1]) + step
    return costs


def banded(x, y):
    for i in range(len(x)):
        for j in range(max(1, i - 20), min(len(y), i + 20)):
            y[j] = y[j - 1] / 2 + x[i]


def over_points(x, y):
    table = np.outer(x, y)
    for i, j in np.ndindex(table.shape):
        table[i, j] += table[i - 1, j - 1] / 2
    for (i, j), value in np.ndenumerate(table):
        x[i] += value * j
    return table


ROLLED = [enumerated, zipped, backwards, sees_its_own_writes, stops_on_data]
ROLLED += [warping, banded, over_points, counted_by_data, list_changed_after_a_jump]
ROLLED += [calls_a_jitted_function]


@pytest.mark.parametrize("program", ROLLED)
def test_a_counted_loop_compiles_once(program):
    jitted = tenloom.jit(program)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for sizes in [(1100, 1050), (31, 45), (3, 2), (17, 12)]:
            x, y = (random((n,), "float64", seed=n) for n in sizes)
            check(program, x, y, jitted=jitted)
    assert len(jitted.explain(x, y).splitlines()) < 100


def test_lists_and_impostors_are_iterated_as_they_are():
    weights = [1.0, 2.0]

    def product(*parts):
        return [list(part) for part in parts]

    def program(x):
        for i, (weight, row) in enumerate(zip(weights, x, strict=False)):
            row *= weight + i
        for positions in product(range(2), reversed(range(3))):
            x[positions[0]] += 1
        for a, b in itertools.product(x[:, 0], repeat=2):
            x[0, 0] += a * b

    jitted = tenloom.jit(program)
    for weights[1] in (2.0, 5.0):
        check(program, random((3, 2), "float64"), jitted=jitted)


@pytest.mark.parametrize("rows", [3, 12])
def test_pytorch_reverses_a_copy(rows):
    def program(x):
        total = x[0] * 0
        for row in reversed(x):
            row += 1
            x[0] += 1
            total += row
        reversed(x)[0] = 0
        return total

    ours, theirs = torch.ones(rows, 2), torch.ones(rows, 2)
    torch.testing.assert_close((tenloom.jit(program)(ours), ours), (program(theirs), theirs))


def test_a_strict_zip_of_different_lengths():
    @tenloom.jit
    def program(x, y):
        for a, b in zip(x, y, strict=True):
            x[0] += a * b

    with pytest.raises(ValueError, match="shorter"):
        program(np.ones(12), np.ones(11))


def over_a_list(x):
    for i in list(range(1100)):
        x[i % 40] += 1


def with_a_list_inside(x):
    seen = []
    for i in range(40):
        for j in range(40):
            seen.append(x[i] * x[:j])
    return seen[-1]


def comprehension(x):
    return np.array([[a * b for b in x] for a in x])


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (over_a_list, "neither a range nor an array"),
        (with_a_list_inside, "changes a list"),
        (comprehension, "comprehension"),
    ],
)
def test_many_unrolled_iterations_give_a_warning(program, reason):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match=f"{reason}.*test_iterables.py, line"):
            tenloom.jit(program)(np.ones(40))


def test_map_calls_a_function_as_the_trace_does():
    def program(x, y):
        a, b = map(np.array, (x, y))
        a[0] = b[1]
        return scipy.special.expit(a) + scipy.special.erf(b)

    check(program, random((5,), "float64"), random((5,), "float64", seed=1))
