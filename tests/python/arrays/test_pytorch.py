"""PyTorch's notation, against PyTorch: results, changes and gradients."""

import numpy as np
import pytest
import torch
from helpers.notation import check
from torch.nn import functional as F

import tenloom

WEIGHT = torch.linspace(-1, 1, 18).reshape(3, 6)


def written(x, n):
    y = torch.zeros(4, 6)
    y[1:, ::2] = x[:-1, 1::2]
    y[0, 0] = x.sum()
    y[n[:, 0], 1] += x[:, 0].detach()
    y[x > 0] = x[x > 0].log()
    y.index_add_(0, n[:, 1], x)
    return y.mul_(2).clamp_(max=3)


def looped(x, n):
    for _ in range(15):
        x = torch.tanh(x + x.roll(1, 0))
        if x.sum() > 0:
            x = x - 0.1
    return x


def partly_constant(x, n):
    with torch.no_grad():
        scale = x * 2
    total = x.sum()
    alias = total
    for _ in range(12):
        total += 1
    return x * scale, alias


def scalars_under_two_names(x, n):
    total, wave = x.sum() * 2, torch.sin(-x[0, 0]) + 1
    history = [total, wave]
    total += 1
    for _ in range(12):
        wave += x[1, 1]
    return history


CASES = [
    scalars_under_two_names,
    partly_constant,
    written,
    looped,
    lambda x, n: (x.sum(dim=1, keepdim=True), x.mean(), x.var(0), torch.std(x, unbiased=False)),
    lambda x, n: (*x.max(1), x.min(), torch.max(x, -x), x.amax((0, 1)), n.argmax(dim=0), n.sum()),
    lambda x, n: (x.softmax(-1), F.log_softmax(x, dim=0), x.logsumexp(1), x.cumsum(0), x.norm()),
    lambda x, n: (F.relu(x), F.gelu(x), F.silu(x), torch.sigmoid(x), x.abs().rsqrt(), x.clamp(0)),
    lambda x, n: (
        x.view(2, -1),
        x.permute(1, 0),
        x.t().flatten(),
        x.unsqueeze(1).expand(-1, 2, -1),
    ),
    lambda x, n: (
        torch.cat([x, n], dim=1),
        torch.stack([x, x], -1),
        *x.chunk(4, 1),
        *x.split([1, 3]),
    ),
    lambda x, n: (x.gather(1, n), x.index_select(0, n[0]), x[n], x[1, 2], x[None][0, :, n[0]]),
    lambda x, n: (x @ WEIGHT.T, WEIGHT @ x.T, F.linear(x, WEIGHT), torch.einsum("ij,kj", x, x)),
    lambda x, n: (
        n / 2,
        n * 0.5 + x.double(),
        n.float(),
        x.to(torch.int32),
        torch.div(n, 2, rounding_mode="floor"),
    ),
    lambda x, n: (
        *x.sort(descending=True),
        *x.topk(2),
        x.masked_fill(n > 1, 0),
        x.flip(0),
        x.triu(),
    ),
    lambda x, n: (
        torch.where(x > 0, x, 0.0),
        torch.arange(x.size(1)) * x,
        torch.ones_like(n),
        x.new_zeros(2),
    ),
    lambda x, n: (
        F.pad(x, (1, 2)),
        F.layer_norm(x, [6]),
        x.unfold(1, 3, 2),
        x.repeat(2, 1),
        x[x > 0].mean(),
    ),
    lambda x, n: (
        torch.linalg.norm(x, dim=1),
        torch.add(x, n, alpha=2),
        x.diff(dim=0),
        (x * 1j + 1).abs(),
    ),
]


@pytest.mark.parametrize("function", CASES)
@pytest.mark.parametrize("differentiates", [False, True])
def test_functions(function, differentiates):
    generator = torch.manual_seed(0)
    x = torch.randn(4, 6, generator=generator).requires_grad_(differentiates)
    n = torch.stack([torch.randperm(4, generator=generator) for _ in range(6)], 1)
    got, want = tenloom.jit(function)(x, n), function(x, n)
    torch.testing.assert_close(got, want, check_stride=False)
    if differentiates:
        losses = [sum(y.sin().sum() for y in side if y.requires_grad) for side in (got, want)]
        torch.testing.assert_close(
            *(torch.autograd.grad(y, x) for y in losses), atol=1e-4, rtol=1e-4
        )


def test_the_last_of_equal_subscripts_gets_the_gradient():
    def scatter(base, values):
        y = base.clone()
        y[[1, 1, 3]] = values
        return y

    base, values = (torch.rand(n, dtype=torch.float64, requires_grad=True) for n in (20, 3))
    assert torch.autograd.gradcheck(tenloom.jit(scatter), (base, values), check_forward_ad=True)


def test_a_captured_parameter_gets_its_gradient():
    layer, x = torch.nn.Linear(6, 3), torch.randn(4, 6)
    jitted = tenloom.jit(lambda x: F.linear(x, layer.weight, layer.bias).square().sum())
    with torch.no_grad():
        torch.testing.assert_close(jitted(x), layer(x).square().sum())
    got, want = (torch.autograd.grad(y, layer.weight) for y in (jitted(x), layer(x).square().sum()))
    torch.testing.assert_close(got, want)


def test_under_torch_compile():
    jitted, x = tenloom.jit(lambda x: (x[1:] * WEIGHT).sum(dim=0)), torch.randn(4, 6)
    compiled = torch.compile(lambda x: jitted(x) + 1, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), (x[1:] * WEIGHT).sum(0) + 1)


def test_a_missing_function_is_named():
    with pytest.raises(NotImplementedError, match=r"(?s)torch.linalg.svd.*test_pytorch.py, line"):
        tenloom.jit(lambda x: torch.linalg.svd(x))(WEIGHT)


@pytest.mark.parametrize(("start", "length"), [(0, 0), (0, 4), (-2, 2), (-3, 1), (4, 0), (-1, 0)])
def test_narrow(start, length):
    check(lambda x: torch.narrow(x, 0, start, length) + 1, torch.arange(4.0))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.narrow(0, 3, 2), "do not fit"),
        (lambda x: torch.nn.functional.gelu(x, approximate="fast"), "none or tanh"),
        (lambda x: np.take(x, [9], mode="nearest"), "raise, wrap or clip"),
    ],
)
def test_an_argument_that_the_library_refuses(function, cause):
    with pytest.raises((IndexError, ValueError), match=cause):
        tenloom.jit(function)(torch.arange(4.0))
