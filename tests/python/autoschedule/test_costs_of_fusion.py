"""Fusion is a choice between costs, and either side of it gives the same numbers."""

import re

import numpy as np
import pytest
import torch
from helpers.support import random

import tenloom
from tenloom import te, topi

TARGET = "llvm -mcpu=x86-64"


def softmax_of_a_product(rows, depth, columns):
    x, w = te.placeholder((rows, depth)), te.placeholder((depth, columns))
    return te.create_prim_func([x, w, topi.nn.softmax(topi.matmul(x, w))])


def test_a_product_shares_tiles_only_where_packing_again_costs_less_than_memory():
    shallow = tenloom.compile(softmax_of_a_product(16384, 16, 512), TARGET).explain()
    fused = re.search(r"T_matmul.* are fused.* about (\d+) cycles, against (\d+) apart", shallow)
    assert int(fused[1]) < int(fused[2])
    deep = tenloom.compile(softmax_of_a_product(128, 2048, 512), TARGET).explain()
    apart = re.search(r"T_matmul.* do not share tiles.* (\d+) cycles, against (\d+) in tiles", deep)
    assert int(apart[1]) < int(apart[2])


@pytest.mark.parametrize(("percent", "is_fused"), [(1, True), (6400, False)])
def test_tuning_can_take_either_side(percent, is_fused):
    func = softmax_of_a_product(301, 37, 203).with_attr(
        "tenloom.tuning", {"fusion_cycles": percent}
    )
    kernel, x, w = tenloom.compile(func), random((301, 37)), random((37, 203), seed=1)
    kernel(x, w, out := np.empty((301, 203), "float32"))
    assert ("are fused" in kernel.explain()) == is_fused
    np.testing.assert_allclose(out, torch.tensor(x.astype("d") @ w).softmax(1), atol=1e-6)


def test_a_ragged_tile_is_costed_at_its_height():
    x, w = te.placeholder((128, 768)), te.placeholder((768, 50257))
    logits = topi.reshape(topi.matmul(x, w), (1, 128, 50257))
    kernel = tenloom.compile(te.create_prim_func([x, w, logits]), "llvm -mcpu=x86-64-v3")
    assert "T_matmul is a contraction" in kernel.explain()


@pytest.mark.parametrize("rows", [301, None])
def test_a_map_that_is_kept_shares_the_tiles_of_its_sum(rows):
    x = te.placeholder((rows or te.var("n"), 900), "float64")
    squares = te.compute(x.shape, lambda i, j: x[i, j] * x[i, j] - j, "squares")
    func = te.create_prim_func([x, squares, topi.sum(squares)])
    kernel = tenloom.compile(func.with_attr("tenloom.tuning", {"fusion_cycles": 1}))
    assert re.search(r"squares, \w+ are fused", kernel.explain())
    values = random((301, 900), "float64")
    kernel(values, kept := np.empty_like(values), total := np.empty((), "float64"))
    np.testing.assert_allclose(kept, values**2 - np.arange(900), atol=1e-12)
    np.testing.assert_allclose(total, kept.sum())


def test_an_update_in_place_is_made_once_in_the_tiles_of_its_sum():
    def descend(r, q):
        total = 0.0
        for _ in range(11):
            r -= 0.25 * q
            total += np.sum(r * r) + np.sum(r[1:] * r[:-1])
        return total

    r, q = random((403, 600), "float64"), random((403, 600), "float64", seed=1)
    expected = r.copy()
    np.testing.assert_allclose(tenloom.jit(descend)(r, q), descend(expected, q))
    np.testing.assert_allclose(r, expected, atol=1e-12)
