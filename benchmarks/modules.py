"""Races small PyTorch modules, drawn from a seed, through the backend against eager mode and
Inductor with `freezing`. With `--serve`, it is a worker for that race."""

import argparse
import contextlib
import functools
import math
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from race import ALLOCATOR, TURN_SECONDS, Side, lead, take_turns
from torch import nn
from torch.nn import functional
from worker import serve

SIDES = ("tenloom", "torch", "torch.compile")
# A call that takes fewer seconds than this mostly measures PyTorch's dispatch.
SHORTEST = 200e-6
MOST_OPERATIONS = 2e9
MOST_ELEMENTS = 4e6

Layer = tuple[str, Callable[[torch.Tensor], torch.Tensor]]


class Chain(nn.Module):
    def __init__(self, layers: list[Layer]) -> None:
        super().__init__()
        self.steps = [step for _, step in layers]
        self.owned = nn.ModuleList(step for step in self.steps if isinstance(step, nn.Module))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for step in self.steps:
            x = step(x)
        return x


def _size(rng: random.Random, low: int, high: int) -> int:
    """A random integer, distributed log-uniformly."""
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def _convolution(rng: random.Random, batch: int) -> tuple[Layer, list[int]]:
    rank, is_transposed = rng.choice([1, 2, 2, 2, 3]), rng.random() < 0.3
    groups = rng.choice([1, 1, 1, 2, 4, _size(rng, 8, 96)])
    widths = [groups * (1 if groups > 4 else _size(rng, 3, 128 // groups)) for _ in range(2)]
    window, stride, dilation = (
        rng.choice([1, 3, 3, 5]),
        rng.choice([1, 1, 2]),
        rng.choice([1, 1, 1, 2]),
    )
    kind = f"Conv{'Transpose' if is_transposed else ''}{rank}d"
    options = {"padding": rng.choice([0, window // 2]), "groups": groups, "dilation": dilation}
    layer = getattr(nn, kind)(*widths, window, stride, **options)
    sides = [_size(rng, 10, {1: 4000, 2: 128, 3: 32}[rank]) for _ in range(rank)]
    return (repr(layer), layer), [batch, widths[0], *sides]


def _norm(rng: random.Random, shape: list[int]) -> Layer:
    channels = shape[1]
    divisors = [n for n in range(1, 9) if channels % n == 0]
    choices = [nn.LayerNorm(shape[-1]), nn.RMSNorm(shape[-1])]
    if len(shape) > 2:
        rank = len(shape) - 2
        choices += [
            nn.GroupNorm(rng.choice(divisors), channels),
            getattr(nn, f"BatchNorm{rank}d")(channels),
            getattr(nn, f"InstanceNorm{rank}d")(channels),
        ]
    layer = rng.choice(choices)
    return type(layer).__name__, layer


def _first_layer(rng: random.Random) -> tuple[Layer, list[int]]:
    batch, kind = _size(rng, 1, 16), rng.random()
    if kind < 0.55:
        return _convolution(rng, batch)
    if kind < 0.85:
        layer = nn.Linear(_size(rng, 32, 2048), _size(rng, 32, 2048))
        return (repr(layer), layer), [batch, _size(rng, 1, 256), layer.in_features]
    shape = [batch, _size(rng, 8, 128), _size(rng, 16, 128), _size(rng, 16, 128)]
    return _norm(rng, shape), shape


def _next_layer(rng: random.Random, shape: list[int]) -> Layer:
    kind, axis = rng.random(), rng.choice([1, -1])
    if kind < 0.15 and min(shape[-1], math.prod(shape[2:])) > 3:
        return _norm(rng, shape)
    if kind < 0.3 and len(shape) > 2 and min(shape[2:]) > 3:
        name = f"{rng.choice(['max', 'avg'])}_pool{len(shape) - 2}d"
        return name, functools.partial(getattr(functional, name), kernel_size=rng.choice([2, 3]))
    if kind < 0.45:
        name = rng.choice(["sum", "mean", "amax", "logsumexp"])
        return f"{name}({axis})", lambda x: getattr(x, name)(axis, keepdim=True)
    if kind < 0.55:
        name = rng.choice(["softmax", "log_softmax"])
        return f"{name}({axis})", lambda x: getattr(x, name)(axis)
    if kind < 0.65:
        return rng.choice([("scale", lambda x: x * 0.7 + 0.1), ("clamp", lambda x: x.clamp(-1, 1))])
    name = rng.choice(
        [
            "relu",
            "gelu",
            "silu",
            "mish",
            "tanh",
            "sigmoid",
            "hardswish",
            "leaky_relu",
            "softplus",
            "elu",
        ]
    )
    return name, getattr(functional, name)


def _hand_picked() -> list[tuple[list[Any], list[int]]]:
    """Hard cases that random draws seldom produce, with the shapes of their inputs."""
    return [
        ([nn.ConvTranspose3d(32, 64, 3), nn.ReLU(), nn.GroupNorm(8, 64)], [2, 32, 8, 16, 16]),
        ([nn.ConvTranspose3d(16, 32, 3, 2), nn.ReLU(), nn.GroupNorm(8, 32)], [2, 16, 8, 16, 16]),
        ([nn.Conv2d(3, 16, 3), nn.Mish(), nn.Mish()], [16, 3, 64, 64]),
        ([nn.Conv2d(64, 128, 3), nn.Mish(), nn.Mish()], [2, 64, 48, 48]),
    ]


@functools.cache
def drawn(seed: int) -> tuple[str, Chain, list[int]]:
    """Draws a linear layer, a convolution or a norm, followed by two to five other operators.

    Gives a description, the module and the input's shape. A negative seed selects a hand-picked
    chain.
    """
    rng = random.Random(seed)
    torch.manual_seed(seed)
    if seed < 0:
        steps, shape = _hand_picked()[seed]
        return f"{shape} {steps}", Chain([("", step) for step in steps]).eval(), shape
    while True:
        first, shape = _first_layer(rng)
        if math.prod(shape) > MOST_ELEMENTS:
            continue
        x = Chain([first]).eval()(torch.zeros(shape))
        weight = getattr(first[1], "weight", None)
        depth = weight[0].numel() if weight is not None else 1
        if x.numel() <= MOST_ELEMENTS and 2 * x.numel() * depth <= MOST_OPERATIONS:
            break
    layers = [first]
    for _ in range(rng.randint(2, 5)):
        layers.append(_next_layer(rng, list(x.shape)))
        x = Chain(layers[-1:]).eval()(x)
    return f"{shape} " + ", ".join(name for name, _ in layers), Chain(layers).eval(), shape


def _prepared(seed: int, side: str) -> tuple[Callable[[], Any], Callable[[], Any]]:
    _, module, shape = drawn(seed)
    torch.compiler.reset()
    if side == "tenloom":
        module = torch.compile(module, backend="tenloom")
    elif side == "torch.compile":
        module = torch.compile(module, options={"freezing": True})
    call = functools.partial(module, torch.randn(shape, generator=torch.manual_seed(seed)))
    return call, lambda: call().numpy()


def race(seed: int, sides: dict[str, Side], rounds: int) -> tuple[float, float]:
    """Gives Tenloom's speedup over the faster peer, and that peer's seconds per call."""
    for name, side in sides.items():
        side.ask(prepare=str(seed), side=name)
    times = take_turns(sides, rounds, TURN_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        for name in SIDES[:2]:
            sides[name].ask(save=f"{folder}/{name}.npy")
        ours, theirs = (np.load(f"{folder}/{name}.npy") for name in SIDES[:2])
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    error = np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-3)
    shown = " ".join(f"{seconds * 1e6:.0f}" for seconds in medians.values())
    print(
        f"{seed}: {lead(times):.2f}x ({shown} us, error {error:.0e}) {drawn(seed)[0]}", flush=True
    )
    return lead(times), min(seconds for name, seconds in medians.items() if name != "tenloom")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="by default, --count from --first on")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--without", action="append", default=[], choices=SIDES[2:])
    parser.add_argument("--serve", action="store_true")
    arguments = parser.parse_args()
    draw = range(arguments.first, arguments.first + arguments.count)
    seeds = arguments.seeds or [*range(-len(_hand_picked()), 0), *draw]
    torch.set_grad_enabled(False)
    if arguments.serve:
        return serve(
            SimpleNamespace(
                name=str(n), sides={s: functools.partial(_prepared, n, s) for s in SIDES}
            )
            for n in seeds
        )
    os.environ.update(ALLOCATOR)
    with contextlib.ExitStack() as stack:
        worker = (sys.executable, "modules.py", "--serve", *map(str, seeds))
        sides = {s: stack.enter_context(Side(*worker)) for s in SIDES if s not in arguments.without}
        results = {seed: race(seed, sides, arguments.rounds) for seed in seeds}
    leads = sorted(x for seed, (x, seconds) in results.items() if seconds > SHORTEST and seed >= 0)
    if not leads:
        return None
    print(
        f"{len(leads)} of the draw take over {SHORTEST * 1e6:.0f} us: geometric mean "
        f"{statistics.geometric_mean(leads):.2f}x, least {leads[0]:.2f}x, "
        f"{sum(ratio < 0.9 for ratio in leads)} under 0.9x"
    )


if __name__ == "__main__":
    main()
