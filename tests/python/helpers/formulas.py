"""Seeded random programs, each built twice: in `te`, and with NumPy on whole arrays of indices.

Float inputs are small multiples of a quarter, so that most results are exact in any order of
summation and the comparison can be strict. A few are NaN, infinite or huge, which must change only
the results that read them.
"""

import random
from dataclasses import dataclass

import numpy as np
from fuzz.finding import Case, Reference
from fuzz.hazards import Both, random_range, with_specials
from fuzz.te_source import te_source

from helpers.support import DTYPES, FLOATS, INTEGERS, TARGETS
from tenloom import te

EXTENTS = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 64, 65, 100]
LONG_EXTENTS = [257, 800, 1100, 20000]
HUGE = -(2.0**100)


@dataclass
class Axis:
    index: Both
    extent: Both


class Program:
    most_points = 400_000
    # How likely a reduction is to have a condition, and each of its ranges to vary.
    raggedness = (0, 0.3, 0.6)

    def __init__(self, seed, dtype=None, symbolic=None):
        self.rng = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.dtype = dtype or self.rng.choice(
            [*DTYPES[1:], "float32", "float32", "float32", "float64"]
        )
        self.symbolic = self.rng.choice([0, 0, 0.5, 1]) if symbolic is None else symbolic
        self.hazards = random.Random(f"hazards {seed}")
        self.ragged = self.hazards.choice(self.raggedness)
        self.specials = self.hazards.choice([[], [np.nan, np.inf, -np.inf], [np.inf, HUGE], [HUGE]])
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
            values = with_specials(self.data, self.data.integers(-4, 5, extents) / 4, self.specials)
        else:
            values = self.data.integers(0, 256, extents)
        tensor = te.placeholder([n.formal for n in shape], dtype, name=f"in{len(self.inputs)}")
        self.inputs.append(Both(tensor, np.asarray(values).astype(dtype), values == HUGE))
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
        formal, at = (
            tensor.formal[tuple(i.formal for i in indices)],
            tuple(i.values for i in indices),
        )
        if not tensor.values.size:
            return Both(
                formal, np.zeros(np.broadcast_shapes(*map(np.shape, at)), tensor.values.dtype)
            )
        return Both(
            formal, tensor.values[at], np.broadcast_to(tensor.is_vague, tensor.values.shape)[at]
        )

    def padded_read(self, indices, shape):
        tensor = self.placeholder(shape, self.dtype)
        d = self.rng.randrange(len(indices))
        shift = self.rng.choice([-2, -1, 1, 20])
        moved, extent = Both(indices[d].formal + shift, indices[d].values + shift), shape[d]
        clipped = Both(moved.formal, np.clip(moved.values, 0, max(extent.values - 1, 0)))
        inner = self.element(tensor, [*indices[:d], clipped, *indices[d + 1 :]])
        inside = te.all(moved.formal >= 0, moved.formal < extent.formal)
        is_read = (moved.values >= 0) & (moved.values < extent.values)
        return Both(
            te.if_then_else(inside, inner.formal, te.const(1, self.dtype)),
            np.where(is_read, inner.values, 1).astype(self.dtype),
            is_read & inner.is_vague,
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
        return Both(
            formal(a.formal, b.formal),
            np.asarray(concrete(a.values, b.values)),
            a.is_vague | b.is_vague,
        )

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
        result = []

        def formula(*indices):
            axes = [
                Axis(Both(i, grid), n)
                for i, grid, n in zip(indices, grids[:rank], extents[:rank], strict=True)
            ]
            if count == rank:
                value = self.value(axes, 2)
            else:
                value = self.reduction(axes, grids[rank:], extents[rank:])
            result.append(value)
            return value.formal

        tensor = te.compute(
            [n.formal for n in extents[:rank]], formula, name=f"stage{len(self.stages)}"
        )
        shape = [n.values for n in extents[:rank]]
        points = (*shape, *[1] * (count - rank))
        values, is_vague = (
            np.broadcast_to(x, points).reshape(shape)
            for x in (result[0].values, result[0].is_vague)
        )
        return Both(tensor, values, is_vague)

    def table(self, shape, values):
        tensor = self.placeholder(shape, "int32")
        tensor.values = values
        return tensor.formal

    def condition(self, i, spatial, reduced):
        """A mask, or what makes a scatter or a running total along `i`."""
        k = self.hazards.choice(reduced)
        kind = self.hazards.choice(["mask", "mask", "scatter", "scatter", "before", "after"])
        if kind in ("before", "after"):
            a, b = (k.index, i.index) if kind == "before" else (i.index, k.index)
            return Both(a.formal <= b.formal, a.values <= b.values)
        along = self.hazards.choice(spatial + reduced) if kind == "mask" else k
        most = 2 if kind == "mask" else i.extent.values + 1
        values = self.data.integers(-1, most, along.extent.values, "int32")
        entry = self.element(Both(self.table([along.extent], values), values), [along.index])
        if kind == "mask":
            return Both(entry.formal >= 0, entry.values >= 0)
        return Both(entry.formal == i.index.formal, entry.values == i.index.values)

    def reduction(self, spatial, grids, extents):
        steps, reduced, included = [], [], True
        for grid, n in zip(grids, extents, strict=True):
            begin, end = Both(0, 0), n
            if self.hazards.random() < self.ragged:
                axes = [(axis.index, axis.extent) for axis in spatial]
                begin, end = random_range(self.hazards, n, axes, self.table)
            steps.append(te.reduce_axis((begin.formal, end.formal), name=f"k{len(steps)}"))
            reduced.append(Axis(Both(steps[-1].var, grid), n))
            included = included & (begin.values <= grid) & (grid < end.values)
        where, tied = None, self.hazards.choice(spatial or reduced)
        if self.hazards.random() < self.ragged:
            condition = self.condition(tied, spatial, reduced)
            where, included = condition.formal, included & condition.values
        # Outputs can share a pass over the terms if only their ranges or conditions differ.
        shares = self.hazards.random() < self.ragged
        term = self.summand([axis for axis in spatial if not (shares and axis is tied)], reduced)

        shape = [axis.extent.values for axis in spatial + reduced]
        values, is_vague = (np.broadcast_to(x, shape) for x in (term.values, term.is_vague))
        over = {"axis": tuple(range(-len(steps), 0)), "where": included, "keepdims": True}
        is_float = self.dtype in FLOATS
        values = values.astype("float64" if is_float else self.dtype)
        lowest, highest = (
            (-np.inf, np.inf) if is_float else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        )
        if self.rng.random() < 0.7:
            reducer, total = te.sum, values.sum(**over)
        elif self.rng.random() < 0.5:
            reducer, total = te.max, values.max(**over, initial=lowest)
        else:
            reducer, total = te.min, values.min(**over, initial=highest)
        formal = reducer(term.formal, axis=steps, where=where)
        return Both(formal, total.astype(self.dtype), is_vague.any(**over))


def check_seed(seed, target=None, folder=None):
    """A case that fails is saved in `folder`, and so is the latest, in case it crashes."""
    with np.errstate(all="ignore"):
        program = Program(seed)
    sizes = {value: size for value, size in program.sizes.items() if not isinstance(size, int)}
    params = [*sizes.values(), *(t.formal for t in program.inputs + program.outputs)]
    case = Case(
        f"Seed {seed} of the formulas.",
        lambda: f"{te_source(params, sizes.values())}\nreturn te.create_prim_func(params)",
        Reference(
            [*sizes, *(t.values for t in program.inputs)],
            [np.ma.array(t.values, mask=t.is_vague) for t in program.outputs],
            epsilons=0 if len(program.stages) == 1 else 128,
        ),
        target or TARGETS[seed % len(TARGETS)],
        # Without a schedule, a sum of halves accumulates in halves.
        schedule=seed % 10 != 0 or program.dtype in FLOATS[:2],
    )
    with case.reported(folder and f"{folder}/formulas_{seed}"):
        if folder:
            case.save(f"{folder}/formulas_latest")
        case.check(te.create_prim_func(params))
