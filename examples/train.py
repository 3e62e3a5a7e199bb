"""Trains a network with an L1-distance layer, once with Tenloom and once in plain PyTorch."""

import time
from collections.abc import Callable

import torch

import tenloom
from tenloom import te

Distance = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
STEPS, BATCH, FEATURES, WIDTH, PROTOTYPES, CLASSES = 60, 512, 16, 64, 256, 10


@tenloom.jit
def l1_distance(x: te.Tensor, y: te.Tensor) -> te.Tensor:
    k = te.reduce_axis((0, x.shape[1]))
    return te.compute(
        (x.shape[0], y.shape[0]), lambda i, j: te.sum(te.abs(x[i, k] - y[j, k]), axis=k)
    )


class Network(torch.nn.Module):
    """Classifies a point by its distances from learnt prototypes."""

    def __init__(self, distance: Distance) -> None:
        super().__init__()
        self.distance = distance
        self.embed = torch.nn.Linear(FEATURES, WIDTH)
        self.prototypes = torch.nn.Parameter(torch.randn(PROTOTYPES, WIDTH))
        self.classify = torch.nn.Sequential(
            torch.nn.LayerNorm(PROTOTYPES), torch.nn.Linear(PROTOTYPES, CLASSES)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.classify(self.distance(self.embed(x), self.prototypes))


def train(name: str, distance: Distance) -> torch.Tensor:
    torch.manual_seed(0)
    centres, network = torch.randn(CLASSES, FEATURES), Network(distance)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
    losses, seconds = [], []
    for _ in range(STEPS):
        labels = torch.randint(CLASSES, (BATCH,))
        points = centres[labels] + torch.randn(BATCH, FEATURES)
        start = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(network(points), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    curve = " ".join(f"{loss:.4f}" for loss in losses[::10])
    print(f"{name:>8}: loss {curve}, {sorted(seconds)[STEPS // 2] * 1e3:.1f} ms a step")
    return torch.tensor(losses)


if __name__ == "__main__":
    ours = train("Tenloom", l1_distance)
    theirs = train("PyTorch", lambda x, y: torch.cdist(x, y, p=1))
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=0)
    print(f"The losses agree, within {(ours - theirs).abs().max():.0e} at every step")
