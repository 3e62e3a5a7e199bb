"""Convolutions and pools, whose windows overlap."""

import random as python_random

import numpy as np
import pytest
import torch
from helpers.support import TARGETS, assert_close, assert_same, build, random, run

from tenloom import te, topi


def check_convolution(image, filters, stride, gap, target, symbolic=False, epilogue=False):
    x, w = random(image), random(filters, seed=1)
    padding, groups = filters[-1] // 2 * gap, image[1] // filters[1]
    extents = (te.var("n"), image[1], te.var("h"), te.var("w")) if symbolic else image
    data, weights = te.placeholder(extents), te.placeholder(filters)
    result = topi.nn.conv(data, weights, stride, padding, gap, groups, "NCHW")
    kernel = build(data, weights, topi.nn.relu(result) if epilogue else result, target=target)
    expected = torch.nn.functional.conv2d(
        *(torch.from_numpy(a).double() for a in (x, w)), None, stride, padding, gap, groups
    )
    expected = (expected.relu() if epilogue else expected).float().numpy()
    assert_close(run(kernel, [x, w], expected), expected)
    return kernel.explain()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("height", "width", "taps", "stride"),
    [(14, 14, 7, 1), (7, 7, 3, 1), (19, 37, 5, 1), (2, 40, 3, 1), (45, 33, 3, 2)],
)
def test_rows_of_a_depthwise_convolution_share_loads(height, width, taps, stride, symbolic, target):
    notes = check_convolution(
        (2, 5, height, width), (5, 1, taps, taps), stride, 1, target, symbolic
    )
    assert "share their loads" in notes or (symbolic and target == TARGETS[-1])


def test_bytes_of_an_unknown_width_are_not_unrolled_where_no_instruction_masks_them():
    data = te.placeholder((1, 2, te.var("h"), te.var("w")), "int8")
    weights = te.placeholder((2, 1, 7, 7), "int8")
    sums = topi.nn.depthwise_conv2d_nchw(data, weights, 3, 3, 1)
    target = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3"
    assert "share their loads" not in build(data, weights, sums, target=target).explain()


@pytest.mark.parametrize("target", TARGETS)
def test_a_pool_of_overlapping_windows_passes_nan_on(target):
    x = random((1, 3, 23, 21))
    x[0, 1, 22, 20] = x[0, 2, 7, 8] = np.nan
    data = te.placeholder(x.shape)
    pooled = topi.nn.pool2d(data, (5, 5), (1, 1), (1, 1), (2, 2, 2, 2), "max")
    expected = torch.nn.functional.max_pool2d(torch.from_numpy(x), 5, 1, 2).numpy()
    assert_same(run(build(data, pooled, target=target), [x], expected), expected)


@pytest.mark.parametrize("seed", range(24))
def test_a_deep_convolution_at_random(seed):
    pick = python_random.Random(seed).choice
    taps, channels = pick([3, 3, 5, 7]), pick([3, 90, 130])
    check_convolution(
        (pick([1, 3]), channels, pick([1, 7, 12]), pick([5, 7, 12, 13, 30])),
        (pick([7, 16, 40, 70]), channels, taps, taps),
        pick([1, 1, 2]),
        pick([1, 1, 2]),
        TARGETS[seed % len(TARGETS)],
        symbolic=pick([False, False, True]),
        epilogue=pick([False, True]),
    )
