"""States an operator as a formula, and compares it and its gradients with PyTorch's own."""

import time
import timeit
from collections.abc import Callable

import torch

import tenloom
from tenloom import te


@tenloom.jit
def l1_distance(x: te.Tensor, y: te.Tensor) -> te.Tensor:
    k = te.reduce_axis((0, x.shape[1]))
    return te.compute(
        (x.shape[0], y.shape[0]), lambda i, j: te.sum(te.abs(x[i, k] - y[j, k]), axis=k)
    )


a, b = (torch.randn(1024, 64, requires_grad=True) for _ in range(2))


def step(distance: Callable[..., torch.Tensor]) -> list[torch.Tensor]:
    result = distance(a, b)
    return [result, *torch.autograd.grad(result.sum(), [a, b])]


def cdist(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.cdist(x, y, p=1)


expected = step(cdist)
start = time.perf_counter()
actual = step(l1_distance)
print(f"Compiled the L1 distance and its gradients in {time.perf_counter() - start:.2f} s")
torch.testing.assert_close(actual, expected)
print("The result and both gradients match torch.cdist")
for name, distance in [("Tenloom", l1_distance), ("torch.cdist", cdist)]:
    seconds = min(timeit.repeat(lambda f=distance: step(f), number=1, repeat=10))
    print(f"{name:>12}: {seconds * 1e3:5.1f} ms forward and backward, for 1024 x 1024 x 64")
