"""Slopes where a function has a kink, against those that the caller's library gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import tenloom

TIED = [[0.0, 1, 1, -1], [0, 0, 0, 0], [1, 1, 1, 1]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x[:, None] - x[None]).norm(dim=-1),
        lambda x: torch.linalg.vector_norm(x, 3, 1),
        lambda x: x.std(1),
        lambda x: torch.atan2(x, x * 2),
        lambda x: x.clamp(0, 1),
        lambda x: x.clamp(min=0) + x.clamp_max(1),
        lambda x: x.amax(1) + 3 * (x * 2).amin(1),
        lambda x: x.max(),
        lambda x: x.max(1).values,
    ],
)
def test_pytorch(function):
    x = torch.tensor(TIED, requires_grad=True)
    got, want = (torch.autograd.grad(f(x).sum(), x) for f in (tenloom.jit(function), function))
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize(
    "function", [lambda x: x.max(1), lambda x: x.min(), abs, lambda x: jnp.clip(x, 0, 1)]
)
def test_jax(function):
    def slope(f):
        return jax.grad(lambda x: f(x).sum())(jnp.array(TIED))

    np.testing.assert_allclose(slope(tenloom.jit(lambda x: function(x))), slope(function), 1e-6)
