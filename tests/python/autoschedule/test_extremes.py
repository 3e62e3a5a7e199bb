"""A contraction under min or max has quicker code for calls in which no term is NaN."""

import numpy as np
import pytest
from helpers.support import assert_same, build, random, run

from tenloom import te

TERMS = {
    "sum": lambda a, b: a + b,
    "product": lambda a, b: a * b,
    "distance": lambda a, b: abs(a - b),
}
ODD_VALUES = [
    (0, 0),
    (np.inf, np.inf),
    (-np.inf, -np.inf),
    (np.inf, -np.inf),
    (np.inf, 0),
    (1, np.nan),
]


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize(("name", "depth"), [("min", 300), ("max", 1100)])
def test_both_ways_agree_with_numpy(name, depth, term):
    A, B, k = te.placeholder((125, depth)), te.placeholder((depth, 70)), te.reduce_axis((0, depth))
    C = te.compute((125, 70), lambda i, j: getattr(te, name)(TERMS[term](A[i, k], B[k, j]), k))
    kernel = build(A, B, te.compute(C.shape, lambda i, j: C[i, j] * 2))
    assert "_finite" in kernel.explain()
    for first, second in ODD_VALUES:
        a, b = random((125, depth)), random((depth, 70), seed=1)
        a[7, 20], b[20, 66] = first, second
        with np.errstate(invalid="ignore"):
            expected = getattr(np, name)(TERMS[term](a[:, :, None], b), 1) * 2
        assert_same(run(kernel, [a, b], expected), expected)
