"""A seeded slice of PyTorch's OpInfo database. `python -m opinfo` runs all of it."""

import random

import pytest
import torch
from opinfo.judge import judge
from opinfo.samples import OPERATORS, VARIANTS

from tenloom._models.aten.call import CONVERTERS

# One for each family of converters, which take turns at the variants.
COMPILED = [
    *("add", "addmm", "amax", "argmax", "baddbmm", "cat", "clamp", "cumsum", "gather", "pow"),
    *("remainder", "slice", "softmax", "var_mean", "where", "__getitem__"),
    *(f"nn.functional.{name}" for name in ("avg_pool2d", "conv1d", "conv_transpose1d")),
    *(f"nn.functional.{name}" for name in ("group_norm", "layer_norm", "max_pool2d")),
    *(f"nn.functional.{name}" for name in ("interpolate.bilinear", "pad.reflect")),
]
OTHERS = random.Random(0).sample(sorted(set(OPERATORS) - set(COMPILED)), 24)


@pytest.mark.parametrize("name", COMPILED)
def test_a_compiled_operator(name):
    others = [variant for variant in VARIANTS if variant != "float32"]
    for variant in ("float32", *random.Random(name).sample(others, 2)):
        verdict = judge(name, variant, 4)
        assert verdict.failures == []
        assert verdict.compiles or variant != "float32"


@pytest.mark.parametrize("name", OTHERS)
def test_any_operator(name):
    assert judge(name, "float32", 4).failures == []


@pytest.mark.parametrize(
    "wrong",
    [
        lambda call, x: call.map(lambda v: abs(v) * 1.001, x),
        lambda call, x: call.map(lambda v: abs(v) + (v - v), x),
        lambda call, x: {}["a fault"],
    ],
    ids=["a little off", "spreads NaN", "raises"],
)
def test_the_judge_finds_a_wrong_converter(wrong, monkeypatch):
    monkeypatch.setitem(CONVERTERS, "abs", wrong)
    assert judge("abs", "float32").failures
    torch.compiler.reset()
