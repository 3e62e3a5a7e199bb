"""Products whose tiles meet an edge: of rows, of packed panels, or of a block of depth."""

import numpy as np
import pytest
from helpers.support import TARGETS, assert_close, random, run

import tenloom
from tenloom import te


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    ("rows", "columns", "depth"), [(5003, 22, 30), (2101, 37, 100), (13, 83, 829), (20, 19, 128)]
)
def test_an_infinite_input_stays_in_its_row(rows, columns, depth, is_transposed, target):
    x, w = random((2, rows, depth)), random((columns, depth), seed=1)
    x[1, -1, -1] = np.inf
    given = x.transpose(0, 2, 1).copy() if is_transposed else x
    a, b = te.placeholder(given.shape, name="a"), te.placeholder(w.shape, name="b")
    k = te.reduce_axis((0, depth))
    c = te.compute(
        (2, rows, columns),
        lambda n, i, j: te.sum((a[n, k, i] if is_transposed else a[n, i, k]) * b[j, k], k),
    )
    kernel = tenloom.compile(te.create_prim_func([a, b, c]), target, constants=["b"])
    expected = np.einsum("nik,jk->nij", x.astype("float64"), w).astype("float32")
    assert_close(run(kernel, [given, w], expected), expected)
