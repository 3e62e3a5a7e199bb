"""Seeded random programs, each built twice: in `te`, and with NumPy on whole arrays of indices.

Float inputs are small multiples of a quarter, so that
most results are exact in any order of summation and the comparison can be strict.

Run this file with a count, and optionally a first seed, for a longer search than the tests make.
"""

import random
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from emulation import AARCH64, emulator
from support import DTYPES, FLOATS, INTEGERS, TARGETS, assert_close, build, run

from tenloom import te

EXTENTS = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 64, 65, 100]
LONG_EXTENTS = [257, 800, 1100, 20000]


@dataclass
class Both:
    """An expression or a tensor, with its values."""

    formal: Any
    values: Any


@dataclass
class Axis:
    index: Both
    extent: Both


class Program:
    most_points = 400_000

    def __init__(self, seed, dtype=None, symbolic=None):
        self.rng = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.dtype = dtype or self.rng.choice(
            [*DTYPES[1:], "float32", "float32", "float32", "float64"]
        )
        self.symbolic = self.rng.choice([0, 0, 0.5, 1]) if symbolic is None else symbolic
        self.sizes = {}
        self.inputs = []
        self.stages = []
        for _ in range(self.rng.choice([1, 1, 2, 3])):
            self.stages.append(self.stage())
        self.outputs = [s for s in self.stages[:-1] if self.rng.random() < 0.3] + self.stages[-1:]

    def extent(self, budget):
        pool = LONG_EXTENTS if self.rng.random() < 0.1 else EXTENTS
        value = (
            0
            if self.rng.random() < 0.02
            else self.rng.choice([1, *(n for n in pool if n <= budget)])
        )
        if value not in self.sizes:
            is_symbolic = self.rng.random() < self.symbolic
            self.sizes[value] = te.var(f"n{value}") if is_symbolic else value
        return Both(self.sizes[value], value)

    def placeholder(self, shape, dtype):
        extents = [n.values for n in shape]
        if dtype in FLOATS:
            values = (self.data.integers(-4, 5, extents) / 4).astype(dtype)
        else:
            values = self.data.integers(0, 256, extents).astype(dtype)
        tensor = te.placeholder([n.formal for n in shape], dtype, name=f"in{len(self.inputs)}")
        self.inputs.append(Both(tensor, np.asarray(values)))
        return self.inputs[-1]

    def subscript(self, axis, others):
        """An index that stays below the extent that comes with it."""
        i, n = axis.index, axis.extent
        kind = self.rng.choice(
            ["plain"] * 6 + ["reversed", "strided", "shifted", "divided", "window", "merged"]
        )
        if kind in ("window", "merged") and others:
            other = others.pop()
            j, m = other.index, other.extent
            step = m if kind == "merged" else Both(*[self.rng.choice([1, 1, 2])] * 2)
            index = Both(i.formal * step.formal + j.formal, i.values * step.values + j.values)
            return index, Both(n.formal * step.formal + m.formal, n.values * step.values + m.values)
        formulas = {
            "reversed": (lambda i, n: n - 1 - i, lambda n: n),
            "strided": (lambda i, n: i * 3, lambda n: n * 3),
            "shifted": (lambda i, n: i + 2, lambda n: n + 2),
            "divided": (lambda i, n: (i + 1) // 3, lambda n: n // 3 + 1),
        }
        index, extent = formulas.get(kind, (lambda i, n: i, lambda n: n))
        return (
            Both(index(i.formal, n.formal), index(i.values, n.values)),
            Both(extent(n.formal), extent(n.values)),
        )

    def read(self, axes):
        """A new input, over some of the axes."""
        axes = list(axes)
        if self.rng.random() < 0.4:
            self.rng.shuffle(axes)
        axes.reverse()
        indices, shape = [], []
        while axes:
            index, extent = self.subscript(axes.pop(), axes)
            indices.append(index)
            shape.append(extent)
        if indices and self.rng.random() < 0.15:
            return self.padded_read(indices, shape)
        if indices and shape[0].values > 0 and self.rng.random() < 0.08:
            table = self.placeholder(shape[:1], "int32")
            table.values = self.data.integers(0, shape[0].values, table.values.shape, "int32")
            indices[0] = self.element(table, indices[:1])
        return self.element(self.placeholder(shape, self.dtype), indices)

    @staticmethod
    def element(tensor, indices):
        values = tensor.values[tuple(i.values for i in indices)] if tensor.values.size else None
        if values is None:
            values = np.zeros(
                np.broadcast_shapes(*(np.shape(i.values) for i in indices)), tensor.values.dtype
            )
        return Both(tensor.formal[tuple(i.formal for i in indices)], values)

    def padded_read(self, indices, shape):
        tensor = self.placeholder(shape, self.dtype)
        d = self.rng.randrange(len(indices))
        shift = self.rng.choice([-2, -1, 1, 20])
        moved, extent = Both(indices[d].formal + shift, indices[d].values + shift), shape[d]
        clipped = Both(moved.formal, np.clip(moved.values, 0, max(extent.values - 1, 0)))
        inner = self.element(tensor, [*indices[:d], clipped, *indices[d + 1 :]])
        inside = te.all(moved.formal >= 0, moved.formal < extent.formal)
        return Both(
            te.if_then_else(inside, inner.formal, te.const(1, self.dtype)),
            np.where((moved.values >= 0) & (moved.values < extent.values), inner.values, 1).astype(
                self.dtype
            ),
        )

    def earlier_stage(self, axes):
        stage = self.rng.choice(self.stages)
        indices = []
        for extent in stage.values.shape:
            fitting = [a for a in axes if a.extent.values == extent]
            if fitting:
                indices.append(self.rng.choice(fitting).index)
                axes = [a for a in axes if a.index is not indices[-1]]
            elif extent > 0:
                indices.append(Both(*[extent // 2] * 2))
            else:
                return None
        return self.element(stage, indices)

    def value(self, axes, depth):
        if depth == 0 or self.rng.random() < 0.25:
            if self.stages and self.rng.random() < 0.6 and (earlier := self.earlier_stage(axes)):
                return earlier
            if axes and self.rng.random() < 0.08:
                i = self.rng.choice(axes).index
                return Both((i.formal % 4).astype(self.dtype), (i.values % 4).astype(self.dtype))
            return self.read([a for a in axes if self.rng.random() < 0.8])
        return self.combine(self.value(axes, depth - 1), self.value(axes, depth - 1))

    def combine(self, a, b):
        operators = [
            (lambda x, y: x + y,) * 2,
            (lambda x, y: x - y,) * 2,
            (lambda x, y: x * y,) * 2,
            (lambda x, y: x * y,) * 2,
            (te.min, np.minimum),
            (te.max, np.maximum),
            (lambda x, y: abs(x - y),) * 2,
            (lambda x, y: te.if_then_else(x < y, x + x, y), lambda x, y: np.where(x < y, x + x, y)),
        ]
        if self.dtype in INTEGERS:
            operators += [
                (lambda x, y: x // y,) * 2,
                (lambda x, y: x % y,) * 2,
                (lambda x, y: x ^ y,) * 2,
            ]
        formal, concrete = self.rng.choice(operators)
        return Both(formal(a.formal, b.formal), np.asarray(concrete(a.values, b.values)))

    def summand(self, spatial, reduced):
        if len(spatial) < 2 or self.rng.random() < 0.35:
            return self.value(spatial + reduced, 2)
        # A contraction: each spatial axis goes to the rows, the columns or both.
        sides = [0, 1] + [self.rng.choice([0, 1, 2]) for _ in spatial[2:]]
        self.rng.shuffle(sides)
        rows, columns = (
            [a for a, side in zip(spatial, sides, strict=True) if side != other] for other in (1, 0)
        )
        operands = (
            self.value(side + reduced, self.rng.choice([0, 0, 1])) for side in (rows, columns)
        )
        return self.combine(*operands)

    def stage(self):
        extents = []
        follows = self.stages and self.rng.random() < 0.6
        if follows:
            extents = [Both(self.sizes[n], n) for n in self.stages[-1].values.shape]
        rank = len(extents) if follows else self.rng.choice([0, 1, 2, 2, 2, 3, 3, 4])
        count = rank + self.rng.choice([0, 0, 1] if follows else [0, 1, 1, 1, 2, 3])
        while len(extents) < count:
            extents.append(
                self.extent(self.most_points / np.prod([max(n.values, 1) for n in extents]))
            )
        if not follows:
            self.rng.shuffle(extents)
        grids = np.indices([n.values for n in extents], sparse=True)
        steps = [te.reduce_axis((0, n.formal), name=f"k{d}") for d, n in enumerate(extents[rank:])]
        result = []

        def formula(*indices):
            axes = [
                Axis(Both(i, grid), n)
                for i, grid, n in zip([*indices, *steps], grids, extents, strict=True)
            ]
            value = self.summand(axes[:rank], axes[rank:]) if steps else self.value(axes, 2)
            values = np.broadcast_to(value.values, [n.values for n in extents])
            formal, values = (
                self.reduce(Both(value.formal, values), steps) if steps else (value.formal, values)
            )
            result.append(np.asarray(values))
            return formal

        tensor = te.compute(
            [n.formal for n in extents[:rank]], formula, name=f"stage{len(self.stages)}"
        )
        return Both(tensor, result[0])

    def reduce(self, value, steps):
        over = tuple(range(-len(steps), 0))
        is_float = self.dtype in FLOATS
        if self.rng.random() < 0.7:
            total = value.values.astype("float64" if is_float else self.dtype).sum(over)
            return te.sum(value.formal, axis=steps), np.asarray(total).astype(self.dtype)
        lowest, highest = (
            (-np.inf, np.inf) if is_float else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        )
        if self.rng.random() < 0.5:
            return te.max(value.formal, axis=steps), value.values.max(over, initial=lowest)
        return te.min(value.formal, axis=steps), value.values.min(over, initial=highest)

    def check(self, target, schedule):
        sizes = {value: size for value, size in self.sizes.items() if not isinstance(size, int)}
        params = [*sizes.values(), *(t.formal for t in self.inputs + self.outputs)]
        kernel = build(*params, target=target, schedule=schedule)
        if target == AARCH64:
            kernel = emulator().load(kernel)
        expected = [t.values for t in self.outputs]
        results = run(kernel, [*sizes, *(t.values for t in self.inputs)], *expected)
        for result, values in zip(
            results if len(expected) > 1 else [results], expected, strict=True
        ):
            assert_close(result, values, epsilons=0 if len(self.stages) == 1 else 128)


def check_seed(seed, target=None):
    with np.errstate(all="ignore"):
        program = Program(seed)
    # Without a schedule, a sum of halves accumulates in halves.
    schedule = seed % 10 != 0 or program.dtype in FLOATS[:2]
    program.check(target or TARGETS[seed % len(TARGETS)], schedule)


def search(check):
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    failures = 0
    for seed in range(first, first + int(sys.argv[1])):
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r:.300}", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(search(check_seed))
