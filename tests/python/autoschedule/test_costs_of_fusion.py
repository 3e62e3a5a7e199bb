"""Fusion is a choice between costs, and either side of it gives the same numbers."""

import re

import numpy as np
import pytest
import torch
from support import random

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
