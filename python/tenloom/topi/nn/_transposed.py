"""Transposed convolutions, as one plain convolution for each phase of the stride.

for i: for k: out[2 * i + k] += x[i] * w[k]
    ->   for p in 2: for j: for r: phases[p, j] += x[j - r] * w[p + 2 * r]
         for o: out[o] = phases[o % 2, o // 2]
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tenloom import te
from tenloom.tirx._reduction import plain_sum
from tenloom.topi import reduction
from tenloom.topi._layout import Layout, dilated_extents, padding_of, positive
from tenloom.topi._shapes import (
    Extent,
    common_extent,
    equal_const_int,
    for_each_axis,
    get_const_int,
    larger,
    product_dtype,
)
from tenloom.topi.broadcast import elementwise, logical_or, where
from tenloom.topi.nn._convolution import per_group
from tenloom.topi.nn._padding import pad_spatially

__all__ = [
    "conv1d_transpose_ncw",
    "conv2d_transpose_nchw",
    "conv3d_transpose_ncdhw",
    "group_conv1d_transpose_ncw",
    "group_conv2d_transpose_nchw",
    "group_conv3d_transpose_ncdhw",
]


class _Run(NamedTuple):
    """Consecutive phases of one axis that have equally many taps."""

    first: Extent
    phases: Extent
    taps: Extent


class _Axis:
    """One spatial axis. Pixel `i` and tap `k` contribute to output `i * step + k * gap`. Taps that
    are a `period` apart reach the same outputs, from pixels that are a `shift` apart. They form a
    phase, which is a plain convolution, and is numbered by its first tap."""

    def __init__(self, pixels: Extent, window: Extent, step: int, gap: int) -> None:
        self.pixels, self.window, self.step, self.gap = pixels, window, step, gap
        self._common = math.gcd(step, gap)
        self.period, self.shift = step // self._common, gap // self._common
        self.most_taps = (window + self.period - 1) // self.period
        self.margin = larger((self.most_taps - 1) * self.shift, 0)
        # With a symbolic window it is unknown which phases have one tap fewer, so those get a zero.
        self.has_zero_taps = self.period > 1 and not isinstance(window, int)

    def runs(self) -> list[_Run]:
        if self.has_zero_taps:
            return [_Run(0, self.period, self.most_taps)]
        taps, longer = self.window // self.period, self.window % self.period
        runs = [_Run(0, longer, taps + 1), _Run(longer, self.period - longer, taps)]
        return [r for r in runs if not (equal_const_int(r.phases, 0) or equal_const_int(r.taps, 0))]

    def locate(self, position: Any) -> tuple[Any, Any, Any]:
        """Returns an output's phase, its index in that phase, and whether any tap reaches it."""
        phase = position // self._common * pow(self.shift, -1, self.period) % self.period
        place = position // self.step - phase * self.gap // self.step
        is_reached = te.all(
            position % self._common == 0,
            phase < self.window,
            place >= 0,
            place < self.pixels + self.margin,
        )
        return phase, place, is_reached


class _Transposed:
    def __init__(
        self, name: str, data: te.Tensor, kernel: te.Tensor, layout: str, groups: int, dtype: Any
    ) -> None:
        self._name, self._data, self._kernel = name, data, kernel
        self._groups, self._dtype = groups, dtype
        self._layout = Layout(name, layout, data)
        images, inputs, *self.pixels = self._layout.shape
        weights = Layout(name, "IO" + layout[2:], kernel, "IO")
        channels, self._outputs_per_group, *self.window = weights.shape
        self._depth = per_group(common_extent(name, channels, inputs), groups)
        self._leading = [images, self._outputs_per_group * groups]

    def _product(
        self, data: te.Tensor, image: Any, out: Any, channel: Any, pixel: Any, tap: Any
    ) -> Any:
        if self._groups != 1:
            group, out = out // self._outputs_per_group, out % self._outputs_per_group
            channel = group * self._depth + channel
        is_tap = te.all(
            True, *(k < n for k, n in zip(tap, self.window, strict=True) if not isinstance(n, int))
        )
        weight = te.if_then_else(
            is_tap, self._kernel(channel, out, *tap).astype(self._dtype), te.const(0, self._dtype)
        )
        return data(image, channel, *pixel).astype(self._dtype) * weight

    def _phases(self, padded: te.Tensor, axes: Sequence[_Axis], runs: Sequence[_Run]) -> Any:
        firsts, counts, taps = zip(*runs, strict=True)
        channel, *tap_axes = (
            te.reduce_axis((0, n), f"r{d}") for d, n in enumerate([self._depth, *taps])
        )

        def element(image: Any, out: Any, *indices: Any) -> Any:
            # From the last tap to the first, so that the pixels are read in order.
            back = [n - 1 - r for n, r in zip(taps, tap_axes, strict=True)]
            phases, places = indices[: len(axes)], indices[len(axes) :]
            pixel = [i + x.margin - r * x.shift for x, i, r in zip(axes, places, back, strict=True)]
            tap = [
                first + phase + r * x.period
                for x, first, phase, r in zip(axes, firsts, phases, back, strict=True)
            ]
            return plain_sum(
                self._product(padded, image, out, channel, pixel, tap), [channel, *tap_axes]
            )

        shape = [*self._leading, *counts, *(x.pixels + x.margin for x in axes)]
        return te.compute(shape, element, f"{self._name}_phases")

    def by_phases(self, axes: Sequence[_Axis], before: Sequence[Extent], sizes: Any) -> Any:
        """Computes each phase and interleaves them. The input gets a margin of zeros, but none
        between its pixels."""
        margins = [x.margin for x in axes]
        padded = pad_spatially(self._data, self._layout, margins, margins)
        choices = list(itertools.product(*(x.runs() for x in axes)))
        stages = [self._phases(padded, axes, runs) for runs in choices]

        def element(image: Any, out: Any, *point: Any) -> Any:
            found = (x.locate(i + a) for x, i, a in zip(axes, point, before, strict=True))
            phases, places, are_reached = zip(*found, strict=True)
            value = te.const(0, self._dtype)
            for runs, stage in zip(choices, stages, strict=True):
                in_run = [phase - run.first for phase, run in zip(phases, runs, strict=True)]
                inside = (
                    te.all(i >= 0, i < run.phases) for i, run in zip(in_run, runs, strict=True)
                )
                value = te.if_then_else(
                    te.all(*are_reached, *inside), stage(image, out, *in_run, *places), value
                )
            return value

        return te.compute([*self._leading, *sizes], element, self._name, self._name)

    def directly(
        self, axes: Sequence[_Axis], before: Sequence[Extent], sizes: Any, is_needed: te.Tensor
    ) -> Any:
        """Sums each output term by term with no zero padding, which is slow. Unless `is_needed`
        holds, the reduction is empty."""
        channel = te.reduce_axis((0, is_needed().astype("int64") * self._depth), "rc")
        tap_axes = [te.reduce_axis((0, x.most_taps), f"r{d}") for d, x in enumerate(axes)]

        def element(image: Any, out: Any, *point: Any) -> Any:
            pixel, tap, tests = [], [], [channel < self._depth]
            for x, i, a, r in zip(axes, point, before, tap_axes, strict=True):
                phase, place, is_reached = x.locate(i + a)
                pixel.append(place - r * x.shift)
                tap.append(phase + r * x.period)
                tests += [is_reached, pixel[-1] >= 0, pixel[-1] < x.pixels, tap[-1] < x.window]
            term = self._product(self._data, image, out, channel, pixel, tap)
            zero = te.const(0, self._dtype)
            return plain_sum(te.if_then_else(te.all(*tests), term, zero), [channel, *tap_axes])

        return te.compute([*self._leading, *sizes], element, f"{self._name}_direct")


def _has_non_finite(x: te.Tensor) -> Any:
    return reduction.any(elementwise("is_spoilt", lambda value: ~te.isfinite(value), x))


def _transposed(layout: str) -> Callable[..., Any]:
    def function(
        data: te.Tensor,
        kernel: te.Tensor,
        strides: Any,
        padding: Any,
        out_dtype: Any = None,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Any:
        """The kernel has its input channels first, and then its output channels: "IO..."."""
        rank = len(layout) - 2
        name = f"conv{rank}d_transpose_{layout.lower()}"
        dtype = out_dtype or product_dtype(data, kernel)
        sums = _Transposed(name, data, kernel, layout, groups, dtype)
        steps, gaps = (
            [get_const_int(n) for n in positive(name, x, rank)] for x in (strides, dilation)
        )
        axes = list(map(_Axis, sums.pixels, sums.window, steps, gaps))
        spans = dilated_extents(name, sums.window, gaps)
        before, after = padding_of(name, padding, spans)
        extra = for_each_axis(name, output_padding, rank)
        sizes = [
            (x.pixels - 1) * x.step + span - a - b + more
            for x, span, a, b, more in zip(axes, spans, before, after, extra, strict=True)
        ]
        result = sums.by_phases(axes, before, sizes)
        # Margins and zero taps would turn an infinite or NaN factor into NaN in outputs that it
        # does not reach. A call with such a factor takes the direct sum.
        factors = []
        if any(not equal_const_int(x.margin, 0) for x in axes):
            factors.append(kernel)
        if any(x.has_zero_taps for x in axes):
            factors.append(data)
        flags = [_has_non_finite(x) for x in factors if x.dtype._is_float]
        if not flags:
            return result
        needs_direct = functools.reduce(logical_or, flags)
        return where(needs_direct, sums.directly(axes, before, sizes, needs_direct), result)

    return function


conv1d_transpose_ncw, conv2d_transpose_nchw, conv3d_transpose_ncdhw = map(
    _transposed, ["NCW", "NCHW", "NCDHW"]
)
group_conv1d_transpose_ncw = conv1d_transpose_ncw
group_conv2d_transpose_nchw = conv2d_transpose_nchw
group_conv3d_transpose_ncdhw = conv3d_transpose_ncdhw
