"""Operators whose forward and backward passes are benchmarked together."""

from importlib import import_module
from typing import Any

from operators import Operator


def _topi() -> Any:
    return import_module("tenloom").topi


def library_softmax(rows: int, n: int) -> Operator:
    """The softmax from `topi`, which sends no gradient through its maximum."""
    return Operator(
        f"topi's softmax {rows}x{n}",
        [(rows, n)],
        lambda te, x: _topi().nn.softmax(x),
        lambda torch, x: torch.softmax(x, -1),
    )


def group_norm(images: int, channels: int, side: int, groups: int) -> Operator:
    return Operator(
        f"group norm {images}x{channels}x{side}x{side} in {groups}",
        [(images, channels, side, side), (channels,), (channels,)],
        lambda te, x, scale, shift: _topi().nn.group_norm(x, scale, shift, groups, 1, [2, 3]),
        lambda torch, x, scale, shift: torch.nn.functional.group_norm(x, groups, scale, shift),
    )


def grid_sample(images: int, channels: int, side: int) -> Operator:
    return Operator(
        f"bilinear grid sampling {images}x{channels}x{side}x{side}",
        [(images, channels, side, side), (images, side, side, 2)],
        lambda te, x, grid: _topi().image.grid_sample(x, _topi().transpose(grid, [0, 3, 1, 2])),
        lambda torch, x, grid: torch.nn.functional.grid_sample(x, grid, align_corners=True),
    )


def selective_scan(length: int, batch: int, channels: int, width: int) -> Operator:
    """Mamba's recurrence. The steps and the rates are squares, so that the state decays."""

    def formula(te: Any, x: Any, step: Any, rate: Any, into: Any, out: Any) -> Any:
        state = te.placeholder((length + 1, batch, channels, width), x.dtype)

        def update(t: Any, b: Any, d: Any, n: Any) -> Any:
            dt = step[t - 1, b, d] * step[t - 1, b, d]
            decay = te.exp(-dt * rate[d, n] * rate[d, n])
            return decay * state[t - 1, b, d, n] + dt * x[t - 1, b, d] * into[t - 1, b, n]

        first = te.compute((1, batch, channels, width), lambda *_: te.const(0, x.dtype))
        states = te.scan(first, te.compute(state.shape, update), state)
        n = te.reduce_axis((0, width))
        return te.compute(x.shape, lambda t, b, d: te.sum(states[t + 1, b, d, n] * out[t, b, n], n))

    def with_torch(torch: Any, x: Any, step: Any, rate: Any, into: Any, out: Any) -> Any:
        state, results, rates = 0, [], -rate * rate
        for value, dt, b, c in zip(*(v.unbind() for v in (x, step * step, into, out)), strict=True):
            state = torch.exp(dt[..., None] * rates) * state + (dt * value)[..., None] * b[:, None]
            results.append((state * c[:, None]).sum(-1))
        return torch.stack(results)

    wide, narrow = (length, batch, channels), (length, batch, width)
    return Operator(
        f"selective scan {length}x{batch}x{channels}x{width}",
        [wide, wide, (channels, width), narrow, narrow],
        formula,
        with_torch,
    )
