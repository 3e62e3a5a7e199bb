"""Taps in the padding that are skipped, and data in short groups."""

import numpy as np
import pytest
import torch
from helpers.support import random
from torch.nn import functional

import tenloom
from tenloom import te, topi


@pytest.mark.parametrize("spoilt", [None, np.inf, np.nan])
@pytest.mark.parametrize("padding", [1, 2])
def test_taps_in_the_padding_are_skipped_unless_a_weight_is_not_finite(padding, spoilt):
    layer = tenloom.jit(lambda x, w: topi.nn.conv3d_ncdhw(x, w, 1, padding, 1, 1), constants="w")
    x, w = random((3, 16, 3, 4, 18)), random((32, 16, 3, 3, 3), seed=1)
    if spoilt:
        w[5, 2, 0, 0, 1] = spoilt
    padded = np.pad(x.astype("float64"), [(0, 0)] * 2 + [(padding, padding)] * 3)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3, 3), (2, 3, 4))
    with np.errstate(invalid="ignore"):
        expected = np.einsum("nczyxijk,ocijk->nozyx", windows, w.astype("float64"))
    np.testing.assert_allclose(layer(x, w), expected, atol=1e-4)


def test_explain_says_that_taps_are_skipped():
    x, w = te.placeholder((3, 16, 3, 4, 18)), te.placeholder((32, 16, 3, 3, 3), name="w")
    func = te.create_prim_func([x, w, topi.nn.conv3d_ncdhw(x, w, 1, 2, 1, 1)])
    assert "skips the taps" in tenloom.compile(func, constants=["w"]).explain()


@pytest.mark.parametrize("is_spoilt", [False, True])
@pytest.mark.parametrize(("stride", "width"), [(2, 19), (3, 12), (1, 9)])
def test_a_transposed_convolution_with_a_last_group_that_is_not_whole(stride, width, is_spoilt):
    x, w = random((2, 3, 5, width)), random((3, 2, 5, 5), seed=1)
    if is_spoilt:
        w[1, 1, 4, 0] = np.inf
    expected = np.zeros((2, 2, 4 * stride + 5, (width - 1) * stride + 5))
    for i, j in np.ndindex(5, 5):
        part = expected[:, :, i::stride, j::stride][:, :, :5, :width]
        part += np.einsum("ncyx,co->noyx", x.astype("float64"), w[:, :, i, j])
    layer = tenloom.jit(lambda x, w: topi.nn.conv2d_transpose_nchw(x, w, stride, 0) * 1)
    np.testing.assert_allclose(layer(x, w), expected, atol=1e-5)


@pytest.mark.parametrize(("groups", "members"), [(8, 8), (5, 3), (3, 20)])
def test_statistics_of_groups_that_lie_side_by_side(groups, members):
    x = te.placeholder((2, 70, groups * members))
    y = topi.nn.group_norm(x, None, None, groups, 2, [1])
    kernel, values = tenloom.compile(te.create_prim_func([x, y])), random((2, 70, groups * members))
    kernel(values, out := np.empty_like(values))
    assert "_members" in kernel.explain()
    expected = functional.group_norm(torch.tensor(values).double().mT, groups).mT
    np.testing.assert_allclose(out, expected, atol=1e-5)


def test_a_mask_looks_only_at_the_part_of_a_cache_that_is_read():
    q, cache = te.placeholder((512, 512)), te.placeholder((10**6, 32), name="cache")
    k = te.reduce_axis((0, 512))
    masked = te.compute(q.shape, lambda i, j: te.if_then_else(j <= i, q[i, j], 0.0))
    y = te.compute((512, 32), lambda i, j: te.sum(masked[i, k] * cache[k, j], axis=k))
    said = tenloom.compile(te.create_prim_func([q, cache, y])).explain()
    assert "cache_finite" in said
    assert said.count("1000000") == 1
