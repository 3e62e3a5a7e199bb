"""Reducers that declare how their partial results merge."""

import numpy as np
import pytest
from helpers.support import assert_close, assert_round_trips, random

import tenloom
from tenloom import ir, te


def joined_exponentials(x, y):
    top = te.max(x[0], y[0])
    return top, x[1] * te.exp(x[0] - top) + y[1] * te.exp(y[0] - top)


def welford_step(state, new):
    count, mean, squares = state
    moved = mean + (new[1] - mean) / (count + 1)
    return count + 1, moved, squares + (new[1] - mean) * (new[1] - moved)


def welford_merge(x, y):
    count, gap = x[0] + y[0], y[1] - x[1]
    share = y[0] / te.max(count, 1)
    return count, x[1] + gap * share, x[2] + y[2] + gap * gap * x[0] * share


def rows_of(shape, reducer, terms):
    A = te.placeholder(shape, name="A")
    k = te.reduce_axis((0, shape[1]))
    return te.create_prim_func([A, *te.compute(shape[:1], lambda i: reducer(terms(A[i, k]), k))])


def results_of(function, x, count):
    outputs = [np.empty(len(x), "float32") for _ in range(count)]
    tenloom.compile(function)(x, *outputs)
    return outputs


SHAPES = [(1, 300_001), (5, 1003), (70, 9), (3, 1)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_online_softmax(shape, is_symbolic):
    reducer = te.comm_reducer(
        joined_exponentials, lambda a, _: (te.min_value(a), 0), merge=joined_exponentials
    )
    declared = (te.var("n"), te.var("m")) if is_symbolic else shape
    x = random(shape) * 30
    top, total = results_of(rows_of(declared, reducer, lambda x: (x, 1.0)), x, 2)
    assert_close(top + np.log(total), np.logaddexp.reduce(x.astype("float64"), 1).astype("float32"))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_merge_that_is_not_the_step(shape):
    reducer = te.comm_reducer(welford_step, lambda *_: (0, 0, 0), merge=welford_merge)
    function = rows_of(shape, reducer, lambda x: (x, x, x))
    x = random(shape) + 3
    count, mean, squares = results_of(function, x, 3)
    assert (count == shape[1]).all()
    np.testing.assert_allclose(mean, x.mean(1, dtype="float64"), 1e-5)
    np.testing.assert_allclose(squares / count, x.var(1, dtype="float64"), 1e-4)
    assert_round_trips(function)
    assert ir.structural_equal(ir.load_json(ir.save_json(function)), function)


def test_only_a_merge_lets_lanes_share_one_result():
    def source(merge):
        reducer = te.comm_reducer(welford_step, lambda *_: (0, 0, 0), merge=merge)
        return tenloom.compile(rows_of((1, 4096), reducer, lambda x: (x, x, x))).explain()

    assert "T.vectorized" in source(welford_merge)
    assert "T.vectorized" not in source(None)
