"""Gathers and scatters that many channels share, against NumPy and PyTorch."""

import numpy as np
import pytest
import torch
from helpers.support import TARGETS, assert_close, build, random, run

import tenloom
from tenloom import te, topi

SAYS = "looks up by data"
both = pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
CHANNELS, PIXELS, TAPS, POINTS = 19, 23, 5, 41


def operands(symbolic):
    channels, points = (te.var("c"), te.var("n")) if symbolic else (CHANNELS, POINTS)
    return channels, points, te.placeholder((TAPS, points), "int32", "places")


def places(low=0, high=PIXELS):
    return np.random.default_rng(0).integers(low, high, (TAPS, POINTS), "int32")


def gather(symbolic):
    channels, points, at = operands(symbolic)
    x, scale = te.placeholder((2, channels, PIXELS)), te.placeholder((channels,))
    k = te.reduce_axis((0, TAPS))
    y = te.compute((2, channels, points), lambda b, c, i: te.sum(x[b, c, at[k, i]] * scale[c], k))
    return x, scale, at, y


@both
@pytest.mark.parametrize("is_read_again", [False, True])
def test_a_gather(symbolic, is_read_again):
    *inputs, y = gather(symbolic)
    x, scale, at = random((2, CHANNELS, PIXELS)), random(CHANNELS), places()
    expected = x[:, :, at].sum(2) * scale[:, None]
    for target in TARGETS[:2]:
        kernel = build(*inputs, y + 1 if is_read_again else y, target=target)
        assert_close(run(kernel, [x, scale, at], expected), expected + is_read_again)
        assert SAYS in kernel.explain()


def test_a_bad_subscript_still_raises():
    x, y = random((2, CHANNELS, PIXELS)), np.empty((2, CHANNELS, POINTS), "float32")
    with pytest.raises(IndexError):
        build(*gather(False))(x, random(CHANNELS), places(0, PIXELS + 1), y)


@both
def test_a_scatter(symbolic):
    channels, points, at = operands(symbolic)
    x = te.placeholder((channels, points))
    k, i = te.reduce_axis((0, TAPS)), te.reduce_axis((0, points))
    y = te.compute((channels, PIXELS), lambda c, p: te.sum(x[c, i], [k, i], where=at[k, i] == p))
    values, at_values = random((CHANNELS, POINTS)), places(-2, PIXELS + 2)
    expected = values @ (at_values[..., None] == np.arange(PIXELS)).sum(0).astype("float32")
    assert_close(run(build(x, at, y), [values, at_values], expected), expected)


def test_a_gather_of_each_element_once_is_not_worth_the_copies():
    x, at = te.placeholder((32, 64)), te.placeholder((64,), "int32")
    assert SAYS not in build(x, at, topi.take(x, at, 1)).explain()


def test_grid_sampling_and_its_gradients():
    inputs = [torch.from_numpy(random(shape)) for shape in [(2, 20, 9, 7), (2, 6, 11, 2)]]
    inputs = [(1.2 * x).requires_grad_() for x in inputs]
    ours = tenloom.jit(
        lambda x, grid: topi.image.grid_sample(x, topi.transpose(grid, [0, 3, 1, 2]))
    )
    results = ours(*inputs), torch.nn.functional.grid_sample(*inputs, align_corners=True)
    head = torch.from_numpy(random(results[0].shape, seed=1))
    actual, expected = ([y, *torch.autograd.grad(y, inputs, head)] for y in results)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
