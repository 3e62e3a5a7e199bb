"""The edges of maps: a row's last vector, a stencil's border, padding and periodic subscripts."""

import numpy as np
import pytest
from helpers.notation import check
from helpers.support import TARGETS, assert_same, build, random, run

import tenloom
from tenloom import te


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_a_row_of_any_length_is_written_whole_and_no_further(dtype, target):
    def kernel_for(length):
        x = te.placeholder((3, length + 2), dtype)
        return build(x, te.compute((3, length), lambda i, j: x[i, j] + x[i, j + 2]), target=target)

    any_length = kernel_for(te.size_var("n"))
    for length in (1, 3, 7, 20, 33, 63, 250, 70001):
        data = random((3, length + 2), dtype)
        expected = data[:, :-2] + data[:, 2:]
        assert_same(run(kernel_for(length), [data], expected), expected)
        assert_same(run(any_length, [data], expected), expected)


@pytest.mark.parametrize("length", [7, 63, 250])
def test_a_row_that_is_updated_in_place_is_updated_once(length):
    def add(x, y):
        x += y[:, 1:]

    check(add, random((5, length), "uint8"), random((5, length + 1), "uint8", 1))
    x = te.placeholder((length,), "uint8")
    kernel = build(x, te.compute(x.shape, lambda i: x[i] + te.const(1, "uint8")))
    data = random(length, "uint8")
    expected = data.copy()
    for _ in range(20):  # An output that keeps being the input gets a kernel that works in place.
        kernel(data, data)
        expected += 1
    assert_same(data, expected)


def laplacian(v):
    p = np.pad(v, 1)
    return 4 * v - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]


@pytest.mark.parametrize("shape", [(1, 300), (2, 257), (41, 301), (40, 20)])
@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_a_padded_stencil_gives_what_numpy_does(shape, dtype):
    check(laplacian, random(shape, dtype))
    check(lambda v: (q := laplacian(v), (q * v).sum()), random(shape, dtype))


def test_long_rows_are_padded_without_a_copy():
    assert "No scratch memory" in tenloom.jit(laplacian).explain(random((400, 400), "float64"))


@pytest.mark.parametrize("shape", [(3, 5, 40), (20, 19, 67)])
def test_a_stencil_in_three_dimensions_keeps_its_border(shape):
    def smooth(u):
        around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, 1:-1, :-2]
        u[1:-1, 1:-1, 1:-1] += around

    check(smooth, random(shape, "float64"))


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@pytest.mark.parametrize("width", [31, 250])
def test_each_plane_may_be_rolled_its_own_way(dtype, width):
    def streamed(f):
        shifts = [(0, 0), (1, 1), (-1, 0), (2, -1)]
        return np.stack([np.roll(f[i], shift, (0, 1)) for i, shift in enumerate(shifts)])

    check(streamed, random((4, 18, width), dtype))
