"""Models of 16-bit floats, and autocast, through the backend."""

import copy

import pytest
import torch
from helpers.small_networks import compiled
from torch import nn

from tenloom._models.aten import segment


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.SiLU(), nn.Flatten(2))
        self.norm, self.project = nn.LayerNorm(16), nn.Linear(16, 48)

    def forward(self, x):
        tokens = self.stem(x).transpose(1, 2)
        heads = self.project(self.norm(tokens))[:, None].chunk(3, -1)
        return tokens + nn.functional.scaled_dot_product_attention(*heads)[:, 0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocasts", [False, True])
def test_as_near_to_float32_as_eager_mode_is(dtype, autocasts):
    module, x = Layers().eval(), torch.randn(2, 3, 7, 7)
    exact = module(x)
    if not autocasts:
        module, x = copy.deepcopy(module).to(dtype), x.to(dtype)
    with torch.autocast("cpu", dtype, autocasts):
        ours, theirs = compiled(module)(x), module(x)
    assert ours.dtype == theirs.dtype == dtype
    assert (ours - exact).norm() < 1.2 * (theirs - exact).norm()


def test_autocast_weights_are_cast_once_until_they_change(monkeypatch):
    loaded, load = [], segment.model_of
    monkeypatch.setattr(segment, "model_of", lambda *a: loaded.append(load(*a)) or loaded[-1])
    layer, x = nn.Linear(64, 64), torch.randn(3, 64)
    fast = compiled(layer)
    for count in (1, 2):
        with torch.autocast("cpu", torch.bfloat16):
            for _ in range(3):
                torch.testing.assert_close(fast(x), layer(x))
        assert len(loaded) == count
        # Two bytes each, and the last panel may be padded.
        assert sum(weight.numpy().nbytes for _, weight in loaded[-1]._params()) < 3 * 65 * 64
        layer.weight.mul_(2)
