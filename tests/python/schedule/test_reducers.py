"""Which reducers of a user's may have their steps rearranged."""

import functools

import numpy as np
import pytest
from helpers.support import assert_close, random, run

import tenloom
from tenloom import te
from tenloom.error import ScheduleError

DECAY = te.var("decay", "float32")
WEIGHTS = te.placeholder((1,), name="weights")


def split_in_two(combine, identity, dtype="float32"):
    a, k = te.placeholder((12,), dtype), te.reduce_axis((0, 12))
    reducer = te.comm_reducer(combine, lambda dtype: te.const(identity, dtype))
    total = te.compute((), lambda: reducer(a[k], k))
    s = te.create_schedule(total.op)
    return s, a, total, s[total].split(k, 4)


@pytest.mark.parametrize(
    ("combine", "dtype"),
    [
        (lambda x, y: te.tanh(x) + y, "float32"),
        (lambda x, y: te.if_then_else(abs(x) >= abs(y), x, y), "float32"),
        (lambda x, y: te.if_then_else(abs(x) >= abs(y), x, y), "int32"),
        (lambda x, y: x * DECAY + y, "float32"),
        (lambda x, y: x * WEIGHTS[0] + y, "float32"),
        (lambda x, y: te.max(x + y, 0), "int32"),
        (lambda x, y: te.min(x + y, 127), "int32"),
        (lambda x, y: tenloom.tirx.call_extern("float32", "fdimf", y, x), "float32"),
    ],
)
def test_one_that_depends_on_order_keeps_it(combine, dtype):
    s, _, total, (outer, inner) = split_in_two(combine, 0, dtype)
    for step in (lambda: s.rfactor(total, inner), lambda: s[total].reorder(inner, outer)):
        with pytest.raises(ScheduleError, match="order"):
            step()


@pytest.mark.parametrize(
    ("combine", "identity", "reference"),
    [
        (lambda x, y: te.log(te.exp(x) + te.exp(y)), -np.inf, np.logaddexp),
        (lambda x, y: te.max(x, y) + te.log1p(te.exp(-abs(x - y))), -1e30, np.logaddexp),
        (lambda x, y: te.sqrt(x * x + y * y), 0, np.hypot),
        (lambda x, y: te.max(abs(x), abs(y)), 0, lambda x, y: max(abs(x), abs(y))),
        (lambda x, y: x + y - x * y, 0, lambda x, y: x + y - x * y),
    ],
)
def test_one_that_does_not_is_factored(combine, identity, reference):
    s, a, total, (_, inner) = split_in_two(combine, identity)
    s.rfactor(total, inner)
    x = random(12)
    expected = np.float32(functools.reduce(reference, x))
    assert_close(run(tenloom.build(s, [a, total]), [x], expected), expected)


def test_moments_are_merged_in_any_order():
    def merged(a, b):
        count, gap = a[0] + b[0], b[1] - a[1]
        share = b[0] / te.max(count, 1)
        return count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share

    welford = te.comm_reducer(merged, lambda *dtypes: (0.0, 0.0, 0.0))
    a, k = te.placeholder((12,)), te.reduce_axis((0, 12))
    *_, squares = te.compute((), lambda: welford((te.const(1.0), a[k], te.const(0.0)), k))
    s = te.create_schedule(squares.op)
    s.rfactor(squares, s[squares].split(k, 4)[1])
    x = random(12)
    assert_close(run(tenloom.build(s, [a, squares]), [x], x[0]), x.var() * 12)
