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


def random_stencil(rng, shape):
    """A function of NumPy's that reads an array of this shape across its edges, in several ways."""
    margin, (rows, columns) = int(rng.integers(1, 4)), shape
    mode = rng.choice(["constant", "constant", "edge", "wrap"])
    taps = rng.integers(0, 2 * margin + 1, (rng.integers(1, 5), 2)).tolist()
    shift, cut = rng.integers(-2, 3, 2).tolist(), int(rng.integers(0, rows + 1))
    ending = rng.integers(0, 5)

    def stencil(x):
        padded, total = np.pad(x, margin, mode=mode), np.roll(x, shift, (0, 1))
        for i, j in taps:
            total = total + padded[i : i + rows, j : j + columns]
        if ending == 0:
            return np.concatenate([total[:cut], x[cut:]])
        if ending == 1:
            x[1:-1, 2:-1] = total[1:-1, 2:-1]
        return (total, total.max(axis=1)) if ending == 2 else np.where(x > 0, total, x)

    return stencil


@pytest.mark.parametrize("seed", range(12))
def test_random_stencils(seed):
    rng = np.random.default_rng(seed)
    shape = int(rng.choice([3, 19, 70])), int(rng.choice([5, 45, 259, 1030]))
    dtype = rng.choice(["uint8", "int16", "int32", "float32", "float64"])
    check(random_stencil(rng, shape), random(shape, str(dtype)))
