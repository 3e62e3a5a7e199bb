"""Random graphs of tensor expressions, each with the values that NumPy gives it.

A formula is written once, against `Symbolic` or `Concrete`. The data are small integers, so that
every order of a sum gives the same bits. Among floats, a few are NaN or infinite.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from fuzz.hazards import Both, random_range, with_specials
from tenloom import te

EXTENTS = [1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16]


@dataclass
class Value:
    tensor: te.Tensor
    array: np.ndarray


class Symbolic:
    minimum, maximum, where = te.min, te.max, staticmethod(te.if_then_else)

    @staticmethod
    def read(value, indices):
        return value.tensor(*indices)

    @staticmethod
    def extent(value, axis):
        return value.tensor.shape[axis]


class Concrete:
    minimum, maximum, where = np.minimum, np.maximum, staticmethod(np.where)

    @staticmethod
    def read(value, indices):
        # What lies outside is read only where a condition drops it.
        return value.array[
            tuple(np.clip(i, 0, n - 1) for i, n in zip(indices, value.array.shape, strict=True))
        ]

    @staticmethod
    def extent(value, axis):
        return value.array.shape[axis]


def _first_largest(x, y):
    keeps = x[1] >= y[1]
    return te.if_then_else(keeps, x[0], y[0]), te.if_then_else(keeps, x[1], y[1])


ARGMAX = te.comm_reducer(_first_largest, lambda *dtypes: (-1, te.min_value(dtypes[1])))
HORNER = te.comm_reducer(lambda x, y: x * 3 + y, lambda dtype: 1)


def _reduced(reducer, rows, included, labels):
    """What a reducer makes of the included elements along the last axis."""
    lowest = np.iinfo("int32").min if rows.dtype == "int32" else -np.inf
    if reducer is te.sum:
        return [rows.sum(-1, where=included)]
    if reducer is HORNER:
        total = np.ones(rows.shape[:-1], "int32")
        for k in range(rows.shape[-1]):
            total = np.where(included[..., k], total * 3 + rows[..., k], total)
        return [total]
    masked = np.where(included, rows, lowest)
    if reducer is te.max:
        return [masked.max(-1)]
    label = np.take_along_axis(labels, masked.argmax(-1)[..., None], -1)[..., 0]
    return [np.where(masked.max(-1) > lowest, label, -1), masked.max(-1)]


class Graph:
    def __init__(self, rng, scans):
        self.rng = rng
        self.dtype = rng.choice(["int32", "int32", "float64"])
        self.sizes = {}
        self.names = map("t{}".format, itertools.count())
        self.inputs = []
        self.values = []
        self.unread = []
        self.data = np.random.default_rng(rng.getrandbits(32))
        self.subscripts = self.source(self.shape())
        if self.dtype != "int32":
            shape = self.shape_of(self.subscripts)
            self.subscripts = self.input([e for e, _ in shape], self.small_numbers(shape))
        kinds = (
            [self.map] * 4
            + [self.reduction] * 3
            + [self.matmul, self.matmul, self.add, self.pair]
            + [self.scan] * scans
        )
        with np.errstate(all="ignore"):
            for _ in range(rng.randint(1, 4)):
                rng.choice(kinds)()
        computed = [v for v in self.values if not any(v is x for x in self.inputs)]
        self.outputs = [
            v for v in computed if any(v is x for x in self.unread) or rng.random() < 0.1
        ]
        self.params = [v.tensor for v in self.inputs + self.outputs]

    def shape(self, rank=None):
        """Pairs of an extent, perhaps symbolic, and its value."""
        pairs = []
        for _ in range(rank or self.rng.choice([1, 2, 2, 2, 3])):
            n = self.rng.choice(EXTENTS)
            pairs.append((self.sizes.get(n, n), n))
        return pairs

    def source(self, shape):
        if not self.inputs and self.rng.random() < 0.25:
            for _, n in shape[:2]:
                self.sizes.setdefault(n, te.var(f"n{n}"))
            shape = [(self.sizes.get(n, n), n) for _, n in shape]
        values = self.small_numbers(shape).astype(self.dtype)
        if self.dtype != "int32":
            values = with_specials(self.data, values, [np.nan, np.inf, -np.inf])
        return self.define(self.input([e for e, _ in shape], values))

    def small_numbers(self, shape):
        return self.data.integers(-4, 5, [n for _, n in shape], "int32")

    def input(self, shape, array):
        self.inputs.append(Value(te.placeholder(shape, array.dtype, next(self.names)), array))
        return self.inputs[-1]

    def table(self, shape, values):
        """A tensor with the bounds of a range. It is sometimes a stage, so that schedule steps can
        move it."""
        shape = [n.formal for n in shape]
        if self.rng.random() < 0.6:
            return self.input(shape, values).tensor
        given = self.input(shape, values + 1).tensor
        return te.compute(shape, lambda *x: given(*x) - 1, next(self.names))

    def define(self, value):
        self.values.append(value)
        self.unread.append(value)
        return value

    def take(self, value=None):
        value = value or self.rng.choice(self.values[-2:] * 3 + self.values)
        self.unread = [v for v in self.unread if v is not value]
        return value

    @staticmethod
    def shape_of(value):
        return list(zip(value.tensor.shape, value.array.shape, strict=True))

    def subscript(self, value, d, domain, free):
        """A function of the axes for dimension `d`, and whether it needs a guard."""
        rng = self.rng
        fitting = [
            a
            for a in free
            if domain[a][1] == value.array.shape[d] and domain[a][0] == value.tensor.shape[d]
        ]
        if fitting and rng.random() < 0.75:
            a = fitting[0] if rng.random() < 0.8 else rng.choice(fitting)
            free.remove(a)
            if rng.random() < 0.08:
                return lambda m, x: m.extent(value, d) - 1 - x[a], False
            return lambda m, x: x[a], False
        a, b = (rng.randrange(len(domain)) for _ in range(2))
        shift, scale = rng.randint(-2, 2), rng.randint(2, 3)
        other = self.subscripts
        raw = rng.choice(
            [
                lambda m, x: x[a] + shift,
                lambda m, x: x[a] + shift,
                lambda m, x: x[a] + x[b] + shift,
                lambda m, x: x[a] * scale + shift,
                lambda m, x: x[a] // scale,
                lambda m, x: x[a] * scale + x[b],
                lambda m, x: m.read(
                    other, [x[a] % m.extent(other, k) for k in range(other.array.ndim)]
                ),
            ]
        )
        edge = rng.choice(["pad", "pad", "clamp", "wrap"])
        if edge == "clamp":
            return lambda m, x: m.maximum(m.minimum(raw(m, x), m.extent(value, d) - 1), 0), False
        return (
            (raw, True) if edge == "pad" else (lambda m, x: raw(m, x) % m.extent(value, d), False)
        )

    def term(self, domain, value=None):
        value = self.take(value)
        free = list(range(len(domain)))
        parts = [self.subscript(value, d, domain, free) for d in range(value.array.ndim)]

        def read(m, x):
            indices = [index(m, x) for index, _ in parts]
            element = m.read(value, indices)
            for d, (_, is_padded) in enumerate(parts):
                if is_padded:
                    element = m.where(
                        (indices[d] >= 0) & (indices[d] < m.extent(value, d)), element, 1
                    )
            return element

        return read

    def formula(self, domain, first):
        a = self.term(domain, first)
        b = (
            self.term(domain, self.rng.choice([first, None]))
            if self.rng.random() < 0.5
            else lambda m, x: x[-1]
        )

        def small(m, value):
            return value % 11 if self.dtype == "int32" else m.maximum(m.minimum(value, 11), -11)

        return self.rng.choice(
            [
                lambda m, x: a(m, x) * 2 + b(m, x),
                lambda m, x: small(m, a(m, x) * b(m, x)),
                lambda m, x: m.maximum(a(m, x), b(m, x)) - 1,
            ]
        )

    @staticmethod
    def grid(domain):
        return np.meshgrid(*(np.arange(n, dtype="int32") for _, n in domain), indexing="ij")

    def evaluated(self, formula, domain):
        values = formula(Concrete, self.grid(domain))
        return np.broadcast_to(values, [n for _, n in domain]).astype(self.dtype)

    def compute(self, domain, body, *arrays, kind=""):
        self.define_all(te.compute([e for e, _ in domain], body, next(self.names) + kind), arrays)

    def define_all(self, made, arrays):
        for tensor, array in zip(made if len(arrays) > 1 else [made], arrays, strict=True):
            self.define(Value(tensor, np.asarray(array).astype(self.dtype)))

    def map(self):
        first = self.take()
        domain = (
            self.shape_of(first) if first.array.ndim and self.rng.random() < 0.75 else self.shape()
        )
        if self.rng.random() < 0.15:
            self.rng.shuffle(domain)
        formula = self.formula(domain, first)
        self.compute(domain, lambda *x: formula(Symbolic, x), self.evaluated(formula, domain))

    def pair(self):
        first = self.take()
        domain = self.shape_of(first) or self.shape()
        formulas = [self.formula(domain, first) for _ in range(2)]
        self.compute(
            domain,
            lambda *x: [f(Symbolic, x) for f in formulas],
            *(self.evaluated(f, domain) for f in formulas),
        )

    def add(self):
        a = self.take()
        b = self.take(self.source(self.shape_of(a)))
        self.compute(
            self.shape_of(a), lambda *x: a.tensor(*x) + b.tensor(*x), a.array + b.array, kind="_add"
        )

    def matmul(self):
        a = self.take()
        if a.array.ndim != 2:
            return self.compute(self.shape_of(a), lambda *x: -a.tensor(*x), -a.array)
        rows, depth = self.shape_of(a)
        b = self.take(self.source([depth, *self.shape(1)]))
        k = te.reduce_axis((0, depth[0]), "k")
        self.compute(
            [rows, self.shape_of(b)[1]],
            lambda i, j: te.sum(a.tensor[i, k] * b.tensor[k, j], k),
            (a.array[..., None] * b.array).sum(1),
            kind="_matmul",
        )

    def reduction(self):
        rng = self.rng
        first = self.take()
        domain = self.shape_of(first) or self.shape()
        if rng.random() < 0.3:
            domain.append((3, 3))
        kept = len(domain) - rng.choice([1, 1, 2][: len(domain) + 1])
        formula = self.formula(domain, first)
        start = rng.choice([0, 0, 0, 2])
        ragged = rng.choice([0, 0.5, 1])
        values = self.evaluated(formula, domain)
        has_where = rng.random() < 0.15
        grid = self.grid(domain)
        included = (grid[-1] + grid[0]) % 3 != 1 if has_where else np.ones(values.shape, bool)
        # The order of the steps decides what the last two make of a NaN.
        reducers = [te.sum] * 5 + [te.max] + [ARGMAX, HORNER] * (self.dtype == "int32")
        reducer = rng.choice(reducers)

        def body(*x):
            axes = [(Both(x[d], grid[d]), Both(*domain[d])) for d in range(kept)]
            steps, point = [], list(x)
            for d in range(kept, len(domain)):
                begin, end = Both(0, 0), Both(*domain[d])
                if rng.random() < ragged:
                    begin, end = random_range(rng, end, axes, self.table)
                included[...] &= (begin.values <= grid[d]) & (grid[d] < end.values)
                steps.append(te.reduce_axis((begin.formal + start, end.formal + start), f"k{d}"))
                point.append(steps[-1].var - start)
            value = formula(Symbolic, point)
            where = (point[-1] + point[0]) % 3 != 1 if has_where else None
            return reducer((point[-1], value) if reducer is ARGMAX else value, steps, where=where)

        made = te.compute([e for e, _ in domain[:kept]], body, next(self.names))
        rows = (x.reshape(*values.shape[:kept], -1) for x in (values, included, grid[-1]))
        self.define_all(made, _reduced(reducer, *rows))

    def scan(self):
        x = self.take()
        if x.array.ndim != 2:
            return self.compute(self.shape_of(x), lambda *i: x.tensor(*i) + 1, x.array + 1)
        shape = x.tensor.shape
        state = te.placeholder(shape, self.dtype, next(self.names))
        init = te.compute((1, shape[1]), lambda _, i: x.tensor[0, i], next(self.names))
        doubled = te.compute(shape, lambda t, i: state[t - 1, i] * 2, next(self.names))
        update = te.compute(
            shape, lambda t, i: doubled[t, te.max(i - 1, 0)] + x.tensor[t, i], next(self.names)
        )
        rows = x.array.copy()
        for t in range(1, len(rows)):
            rows[t] += rows[t - 1, np.maximum(np.arange(rows.shape[1]) - 1, 0)] * 2
        self.define(Value(te.scan(init, update, state, name=next(self.names)), rows))
