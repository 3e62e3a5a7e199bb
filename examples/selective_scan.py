"""Trains a selective state-space layer to recall the last marked token of a sequence."""

from typing import Any

import torch

import tenloom
from tenloom import te

STEPS, LENGTH, BATCH, CHANNELS, WIDTH, TOKENS = 300, 32, 16, 32, 4, 8


@tenloom.jit
def selective_scan(
    x: te.Tensor, step: te.Tensor, rate: te.Tensor, into: te.Tensor, out: te.Tensor
) -> Any:
    length, batch, channels = x.shape
    state = te.placeholder((length + 1, batch, channels, rate.shape[1]), x.dtype)

    def update(t: Any, b: Any, d: Any, n: Any) -> Any:
        dt = step[t - 1, b, d]
        kept = te.exp(-dt * rate[d, n]) * state[t - 1, b, d, n]
        return kept + dt * x[t - 1, b, d] * into[t - 1, b, n]

    first = te.compute((1, *state.shape[1:]), lambda *_: 0.0)
    states = te.scan(first, te.compute(state.shape, update), state)
    n = te.reduce_axis((0, rate.shape[1]))
    return te.compute(x.shape, lambda t, b, d: te.sum(states[t + 1, b, d, n] * out[t, b, n], n))


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(2 * TOKENS, 2 * CHANNELS + 2 * WIDTH)
        self.rate = torch.nn.Parameter(torch.rand(CHANNELS, WIDTH))
        self.classify = torch.nn.Linear(CHANNELS, TOKENS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x, step, into, out = self.embed(tokens).split([CHANNELS, CHANNELS, WIDTH, WIDTH], -1)
        step = torch.nn.functional.softplus(step - 2)
        return self.classify(selective_scan(x, step, self.rate.exp(), into, out + 1))


def sequences() -> tuple[torch.Tensor, torch.Tensor]:
    """With the last marked token so far, at each place."""
    values, is_marked = torch.randint(TOKENS, (LENGTH, BATCH)), torch.rand(LENGTH, BATCH) < 0.15
    is_marked[0] = True
    last = (torch.arange(LENGTH)[:, None] * is_marked).cummax(0).values
    return values + TOKENS * is_marked, values.gather(0, last)


if __name__ == "__main__":
    torch.manual_seed(0)
    network = Network()
    optimizer = torch.optim.Adam(network.parameters(), 0.05)
    for number in range(STEPS):
        tokens, wanted = sequences()
        logits = network(tokens)
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), wanted.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if number % 50 == 0:
            print(f"step {number}: loss {loss.item():.3f}")
    share = (logits.argmax(-1) == wanted).float().mean()
    print(f"It recalls {share:.0%} of the tokens")
    assert share > 0.9
