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


def root_or_double(x, w):
    if x.min() > 0:
        return (x.sqrt() * w).log()
    return x * 2 if x.max() > 0 else (-x).sqrt() * w


def norm_if_positive(x, w):
    if x.min() > 0:
        return x.log().sum()
    return (x * w).sum()


def changed_on_one_side(x, w):
    y = x * w
    if y.min() > 0:
        y[1:] = y[1:].sqrt()
    return y


@pytest.mark.parametrize("function", [root_or_double, norm_if_positive, changed_on_one_side])
@pytest.mark.parametrize("values", [[-1.0, 4, 0], [1.0, 4, 9], [-1.0, -4, -9]])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_side_that_is_not_taken_has_no_slope(function, values, dtype):
    def gradients(f):
        inputs = [torch.tensor(x, dtype=dtype, requires_grad=True) for x in (values, [1.0, 2, 3])]
        return torch.autograd.grad(f(*inputs).sum(), inputs, materialize_grads=True)

    torch.testing.assert_close(gradients(tenloom.jit(function)), gradients(function))


def test_the_side_that_is_not_taken_has_no_slope_under_jax():
    @tenloom.jit
    def function(x):
        if x.min() > 0:
            return np.sqrt(x[0]) + np.log(x).sum()
        return x.sum() * 2

    assert jax.grad(function)(jnp.array([-1.0, 0])).tolist() == [2, 2]
    assert jax.grad(function)(jnp.array([1.0, 4])).tolist() == [1.5, 0.25]


def test_a_high_derivative_of_a_product_of_zeros_is_never_a_wrong_number():
    def mixed_derivative(values, order):
        x = torch.tensor(values, requires_grad=True)
        y = tenloom.jit(lambda a: a.prod())(x)
        for position in range(order):
            y = torch.autograd.grad(y, x, create_graph=True)[0][position]
        return y.item()

    assert [mixed_derivative([0.0, 0, 0, 5], order) for order in (1, 2)] == [0, 0]
    assert np.isnan(mixed_derivative([0.0, 0, 0, 5], 3))
    assert mixed_derivative([0.0, 0, 0, 0], 3) == 0
    assert mixed_derivative([0.0, 0, 3, 5], 3) == 5
