"""Random subscripts, assignments and chains of functions, against NumPy."""

import collections
import os

import numpy as np
from fuzz.programs import check_program
from helpers.notation import check
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

seeded = settings(
    max_examples=int(os.environ.get("TENLOOM_EXAMPLES", 80)),
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # Each example compiles, so shrinking one would take minutes.
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
DTYPES = st.sampled_from(["bool", "uint8", "int16", "int32", "int64", "float32", "float64"])
SHAPES = hnp.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=5)


@st.composite
def arrays(draw, shape=SHAPES, dtype=DTYPES):
    """Of small whole numbers, which every dtype works on exactly."""
    extents = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    values = np.random.default_rng(draw(st.integers(0, 99))).integers(-3, 7, extents)
    return np.asarray(values).astype(draw(dtype))


@st.composite
def subscripts(draw, shape):
    points, items, d = draw(hnp.array_shapes(max_dims=2, max_side=3)), [], 0
    while d < len(shape) and draw(st.integers(0, 5)):
        kind, n = draw(st.sampled_from("iisssnaam.")), shape[d]
        if kind == "s":
            items.append(draw(st.slices(n)))
        elif kind == "i" and n:
            items.append(draw(st.integers(-n, n - 1)))
        elif kind == "a" and n:
            own = draw(st.sampled_from([points, points[-1:], ()]))
            items.append(draw(hnp.arrays("int64", own, elements=st.integers(-n, n - 1))))
        elif kind == "m":
            items.append(draw(arrays(shape[d : d + draw(st.integers(1, 2))])) > 2)
            d += items[-1].ndim - 1
        elif kind == "." and not any(item is ... for item in items):
            items.append(...)
            d = draw(st.integers(d, len(shape))) - 1
        else:
            items.append(None)
            d -= 1
        d += 1
    try:
        np.empty(shape)[tuple(items)]
    except IndexError:
        assume(False)
    return tuple(items)


def passed(items, as_arguments):
    """A function that rebuilds them, and the arrays among them that are to be its arguments."""
    places = [d for d, x in enumerate(items) if isinstance(x, np.ndarray) and as_arguments]
    return (
        lambda given: tuple(
            given[places.index(d)] if d in places else x for d, x in enumerate(items)
        ),
        [items[d] for d in places],
    )


@seeded
@given(arrays(), st.booleans(), st.data())
def test_reading(x, as_arguments, data):
    first = data.draw(subscripts(x.shape))
    second = data.draw(subscripts(np.shape(x[first])))
    items, given = passed(first, as_arguments)
    check(lambda x, given: (x[items(given)], x[items(given)][second]), x, given)


VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x[..., 1::2],
    lambda x: x.reshape(-1),
    lambda x: x[None, -1],
    lambda x: x.reshape(-1, 1, x.shape[0]).swapaxes(0, 2),
]


@seeded
@given(arrays(), st.sampled_from(VIEWS), st.sampled_from("=+@s"), st.booleans(), st.data())
def test_assignment(x, view, kind, as_arguments, data):
    target = data.draw(subscripts(view(x).shape))
    shape = np.shape(view(x)[target])
    value = data.draw(arrays(shape[data.draw(st.integers(0, len(shape))) :], st.just(x.dtype)))
    items, given = passed(target, as_arguments)

    def assign(x, value, given):
        before, y, where = x * 1, view(x), items(given)
        if kind == "=":
            y[where] = value
        elif kind == "+":
            y[where] += value
        elif kind == "@":
            np.add.at(y, where, value)
        else:
            y[where] = np.flip(y)[where].copy()
        return before, y, x.sum()

    check(assign, x, value, given)


STEPS = [
    *(lambda x, y, d, f=f: f(x) for f in [np.abs, np.negative, np.square, np.sign, np.ravel]),
    *(lambda x, y, d, f=f: f(x) for f in [np.transpose, np.logical_not, np.floor, np.unique]),
    *(lambda x, y, d, f=f: f(x, y) for f in [np.add, np.subtract, np.multiply, np.maximum]),
    *(lambda x, y, d, f=f: f(x, y) for f in [np.less, np.floor_divide, np.mod, np.bitwise_xor]),
    *(lambda x, y, d, f=f: f(x, axis=d) for f in [np.sum, np.max, np.argmin, np.any, np.cumsum]),
    *(lambda x, y, d, f=f: f(x, axis=d) for f in [np.sort, np.flip, np.diff, np.median]),
    lambda x, y, d: x * 2 - 1,
    lambda x, y, d: x / 4,
    lambda x, y, d: x[x > y],
    lambda x, y, d: x.astype(y.dtype) if x.dtype.kind != "f" else x,
    lambda x, y, d: x.min(d, keepdims=True) + x,
    lambda x, y, d: np.where(x > 1, x, y),
    lambda x, y, d: np.clip(x, y, 4),
    lambda x, y, d: np.roll(x, 2, d),
    lambda x, y, d: np.pad(x, 1, "edge"),
    lambda x, y, d: np.repeat(x, 2, d),
    lambda x, y, d: np.stack([x, x + y], d),
    lambda x, y, d: np.concatenate([x, x > y], d),
    lambda x, y, d: np.tensordot(x, x[::-1], ([d], [d])) if x.ndim < 3 else x,
    lambda x, y, d: np.take_along_axis(x, np.argsort(x, d, kind="stable"), d),
    lambda x, y, d: np.convolve(x.ravel(), np.atleast_1d(y)),
]
ENDS = [np.copy, np.mean, np.std, np.tanh, np.linalg.norm, np.gradient]


@seeded
@given(
    arrays(),
    st.lists(st.tuples(st.sampled_from(STEPS), st.sampled_from([0, -1])), min_size=1, max_size=5),
    st.sampled_from(ENDS),
    st.data(),
)
def test_chains(x, steps, end, data):
    y = data.draw(arrays(data.draw(st.sampled_from([(), (1,), x.shape[-1:]]))))

    def chain(x, y):
        for step, axis in steps:
            x = step(np.atleast_1d(x), y, axis)
        return x

    def whole(x, y):
        result = chain(x, y)
        return result, end(result)

    try:
        with np.errstate(all="ignore"):
            assume(np.size(chain(x, y)) > 0)
            whole(x, y)
    except (TypeError, ValueError, IndexError):
        assume(False)
    check(whole, x, y)


def test_programs_with_state_branches_and_loops():
    tally = collections.Counter()
    for seed in range(8):
        check_program(seed, tally)
    assert sum(count for (*_, is_accepted), count in tally.items() if is_accepted) > 5
