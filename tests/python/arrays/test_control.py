"""Python's own loops and branches, on arrays and on numbers that only the kernel has."""

import math

import numpy as np
import pytest
import torch
from helpers.notation import check
from helpers.support import random

import tenloom
from tenloom import error

X = random((12, 5), "float64")


def rebinding(x, n):
    for i in range(n):
        x = np.cos(x) + i
    return x, i


def in_place(x, n):
    inner = x[1:]
    for i in range(1, 2 * n, 2):
        inner += x[:-1] / i
        x[0, i % 5] = 0
    return inner


def swapping(x, n):
    a, b, c = x, x.copy(), np.zeros_like(x)
    for _ in range(n):
        c[1:] = 0.5 * (a[1:] + b[:-1])
        a, b, c = b, c, a
    a[0] = 7
    return a, b


def written_after_a_jump(x, n):
    last = x[0] * 2
    for i in range(n):
        last = x[i % 12] + last / 2
        last[0] = i
        if x[i % 12, 1] > 0:
            continue
        last[1] = 7
        if i > 3 and x[i % 12, 2] > 0:
            break
        last[2:] = -1
    return last


def with_numbers(x, n):
    t, total, count = 0.0, 0, 0
    for _ in range(n):
        t += 0.1
        total += math.sin(t) * x.sum()
        count += 2
    return t, total, count


def growing(x, n):
    total = 0
    for i in range(n):
        total = total + x.astype("float32")[i % 12]
    return total


def nested(x, n):
    for step in range(n):
        for i in range(1, len(x)):
            x[i] += x[i - 1, ::-1] / (2 + step)
        if step % 3 == 0:
            x *= 0.5


def converging(x, n):
    for turn in range(50 * n):  # noqa: B007
        before = x.copy()
        x[1:-1] = (x[2:] + x[:-2]) / 2
        if np.abs(x - before).max() < 1e-3:
            break
    return turn


def until(x, n):
    change, turns = np.inf, 0
    while change > 1e-6 and not turns >= 3 * n:
        after = np.cos(x)
        change, x = np.linalg.norm(after - x), after
        turns += 1
    return x, turns


def skipping(x, n):
    best, place = -1.0, -1
    for i in range(n):
        if x[i % 12, 0] < 0:
            continue
        if x[i % 12, 1] > best:
            best, place = x[i % 12, 1], i
        else:
            x[i % 12] = 0
    return best, place


def forever(x, n):
    y = x.copy()
    while True:
        y *= 1.5
        if y.max() > n or y.min() < -n:
            y[0] = 0
            break
        y[1] -= 1
    return y


def by_time(x, n):
    t = 0
    while t < n:
        x = x * 0.9 + t
        t += 0.75
    return x


def tuples(x, n):
    def advance(state):
        parts = []
        parts.append(state[0] + state[1])
        return parts[0] / 2, state[0] * 1j

    state = x + 0j, x * 1j
    for _ in range(n):
        state = advance(state)
    return state


def newton(x, n):
    guess = np.ones_like(x)
    for _ in range(n):
        guess -= (guess * guess - abs(x)) / (2 * guess)
        if np.abs(guess * guess - abs(x)).max() < 1e-9:
            return guess, True
    return -guess, False


def compacting(x, n):
    kept, count = np.zeros(60), 0
    for i in range(n):
        value = x[i % 12, i % 5]
        if 0.1 < value < 0.8:
            kept[count % 60] = value if value > 0.5 else 0
            count += 1
    return kept, count > 3 or n > 20


ROLLED = [rebinding, in_place, with_numbers, nested, converging, until, skipping, forever, by_time]


@pytest.mark.parametrize(
    "function", [*ROLLED, swapping, growing, tuples, newton, compacting, written_after_a_jump]
)
def test_a_loop_compiles_once_however_long_it_runs(function):
    jitted = tenloom.jit(function)
    for count in [3, 11, 12, 13, 14, 15, 40]:
        check(function, X, count, jitted=jitted)
    short, long = (tenloom.jit(function).explain(X.copy(), n) for n in (60, 6000))
    assert len(long) < 1.1 * len(short)


@pytest.mark.parametrize("function", ROLLED)
def test_a_count_becomes_a_variable(function):
    traces = []
    jitted = tenloom.jit(lambda x, n: (traces.append(None), function(x, n))[1])
    for count in range(11, 19):
        jitted(X.copy(), count)
    assert len(traces) == 4


def collecting(x):
    frames = []
    for i in range(12):
        x = x + 1
        if i % 5 == 0:
            frames.append(x)
    return frames


def shrinking(x):
    for i in range(11):
        x = x[1:] * [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11][i]
    return x


def triangular(x):
    for i in range(11):
        x[i + 1 :] -= x[i] * x[:i, 0].sum() / 9


def large_integers(x):
    power = 1
    for _ in range(50):
        power *= 3
        x = x * 0.3
    return x * float(power)


def counted_for_a_shape(x):
    rows = 0
    for _ in range(10):
        x = x * 2
        rows += 1
    return [x[i] for i in range(rows)]


def returning(x):
    for i in range(20):
        x = x + 1
        if i == 13:
            return x
    return x * 0


def sharing(x):
    y = x
    for _ in range(15):
        y += 1
        y = y * 2
    return y


def looking_up(x):
    for i in range(12):
        x = x * 2 if i in {3, 7} else x + 1
    for i in range(12):
        x = x + {"w3": 5}.get(f"w{i}", 0)
    for i in range(12):
        x = x + isinstance(i, int)
    is_even = True
    for _ in range(12):
        x, is_even = x * (1.5 if is_even is True else 1), not is_even
    return x


def factorials(x):
    total, divisor = 0 * x, 1
    for k in range(1, 30):
        divisor *= k
        total += x**k / divisor + x / (1 << 3 * k)
    return total


def with_an_iterator(x):
    numbers = iter(range(100))
    for _ in range(12):
        x = x + sum(n for _, n in zip(range(2), numbers, strict=False))
    return x


def over_rows(x):
    total = np.zeros(())
    alias = total
    for row in x:
        total += row.max()
        row -= total
    return alias, max(x.astype("uint8")[0, 0] * 0, 200) + 100


def pivoting(x):
    for k in range(5):
        best = k + np.abs(x[k:, k]).argmax()
        x[[k, best]] = x[[best, k]]
    for k in range(12):
        for j in range(k + 1, 12):
            x[j] -= x[k] / 9


def normalised(x):
    norm = np.linalg.norm(x)
    if norm > 9:
        x[0], sign = 0, 1
    elif norm > 1:
        y = x / norm
        x -= y
        sign = -0.5
    else:
        sign = 0
    return sign * x


@pytest.mark.parametrize(
    "function",
    [
        collecting,
        shrinking,
        triangular,
        large_integers,
        counted_for_a_shape,
        returning,
        sharing,
        normalised,
        looking_up,
        factorials,
        with_an_iterator,
        over_rows,
        pivoting,
    ],
)
def test_python_keeps_its_meaning(function):
    jitted = tenloom.jit(function)
    for scale in (0.01, 1, 9):
        check(function, X * scale, jitted=jitted)


def after_a_branch(x):
    best = 3
    if x[0] > 100:
        best = x[0]
    return np.array([int(y) for y in (best + 200, best - 120, -best, ~best, (best + 1) * 50 // 2)])


def after_a_choice(x):
    best = max(100, x[0])
    return np.array([int(best + 200 - 1), int(int(best) + 200)])


def in_a_first_turn(x):
    last, out = 0, np.zeros(len(x), "int64")
    for i in range(len(x)):
        out[i] = int(last - 1)
        last = x[i]
    return out, last


def in_a_loop_on_data(x):
    last, i, total = 0, 0, 0
    while x[i] > 100 and i < 11:
        total += int(last - 130)
        last, i = x[i], i + 1
    return np.array([total, int(last + 200)])


def in_some_turns(x):
    best, out = 0, np.zeros(len(x), "int64")
    for i in range(len(x)):
        if x[i] > 100:
            best = x[i]
        out[i] = int(best * 2 - 1)
    return out


def beside_data(x):
    total = 0
    for i in range(len(x)):
        if x[i] > 100:
            total += x[i]
    return x - total


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "function",
    [
        after_a_branch,
        after_a_choice,
        in_a_first_turn,
        in_a_loop_on_data,
        in_some_turns,
        beside_data,
    ],
)
def test_only_a_narrow_scalar_wraps(function):
    jitted = tenloom.jit(function)
    for first in (0, 110, 255):
        x = np.uint8([first, 140, 7, 0, 200, *range(7)])
        check(function, x, jitted=jitted)


def test_an_int_must_fit_the_scalar_that_it_meets():
    scaled = tenloom.jit(lambda x: max(100, x[0]) * 1000)
    assert scaled(np.uint8([5])) == 100_000
    with pytest.raises(ValueError, match="out of bounds for the uint8"):
        scaled(np.uint8([105]))
    assert scaled(torch.tensor([105], dtype=torch.uint8)) == 105 * 1000 % 256


@pytest.mark.parametrize(
    "use",
    [
        lambda v, x: np.full(3, v) + 200,
        lambda v, x: np.array([v, v]) * 3,
        lambda v, x: np.where(x > 1, v, 0) + 200,
        lambda v, x: x.astype("int8") + v,
        lambda v, x: (x > 1) * v + 200,
        lambda v, x: np.append(x.astype("int8"), v),
        lambda v, x: (x % 2).astype("int8") ** v,
        lambda v, x: np.power(v, (x % 2).astype("int8")),
    ],
)
def test_an_array_whose_dtype_would_follow_the_data_raises(use):
    def function(x):
        return use(max(100, x[0]), x)

    jitted = tenloom.jit(function)
    check(function, np.uint8([5, 60]), jitted=jitted)
    with pytest.raises(ValueError, match="an int or a uint8"):
        jitted(np.uint8([105, 60]))


def has_its_dtype(x):
    return x.astype(max(100, x[0]).dtype) * 3


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.ones_like(max(100, x[0]), shape=3) * 200,
        lambda x: x.astype(np.result_type(max(100, x[0]))) * 3,
        has_its_dtype,
    ],
)
def test_a_dtype_that_would_follow_the_data_is_refused(function):
    with pytest.raises(TypeError, match="an int or a uint8"):
        tenloom.jit(function)(np.uint8([105, 60]))


def test_a_narrow_array_that_may_be_an_int_is_refused():
    with pytest.raises((TypeError, NotImplementedError), match="an int or an array of uint8"):
        tenloom.jit(after_a_branch)(torch.ones(3, dtype=torch.uint8))


class Model:
    def __init__(self):
        self.__rate, self.calls = 0.5, 0

    def decayed(self, x):
        for _ in range(20):
            x = x * self.__rate
        return x

    def __call__(self, x):
        for _ in range(20):
            self.calls += 1
        return self.decayed(x)


def test_a_method_and_its_effects():
    model = Model()
    assert (tenloom.jit(model)(X) == X / 2**20).all()
    assert model.calls == 20


def prints(x):
    while x.sum() > 0:
        print(x)
        x = x - 1
    return x


def raises(x):
    if x.sum() > 0:
        raise KeyError
    return x


def never_entered(x):
    y = x
    while y.max() > 9:
        y = y / 2
    y -= 1


def reshapes(x):
    while x.sum() > 0:
        x = x[1:]
    return x


def either_array(x):
    y = x
    if x.sum() > 0:
        y = x * 2
    y[0] = 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (prints, r"(?s)calls print.*print\(x\)"),
        (raises, "(?s)raises an exception.*raise KeyError"),
        (never_entered, "only the data decides which array 'y' is"),
        (reshapes, r"'x' is float64\(12, 5\) one way"),
        (either_array, "only the data decides which array 'y' is"),
    ],
)
def test_what_no_kernel_can_do_is_refused(function, message):
    with pytest.raises(error.NotImplementedError, match=message):
        tenloom.jit(function)(X.copy())


def test_an_integer_beyond_64_bits_raises():
    def series(x):
        for k in range(1, 100_000):
            x = x + 1 / k**4
        return x

    with pytest.raises(ValueError, match="outgrows 64 bits"):
        tenloom.jit(series)(X)


def test_a_mistake_after_a_long_loop_is_reported_at_once():
    traces = []

    def spectrum(x):
        traces.append(None)
        for _ in range(10**6):
            x = np.cos(x)
        return np.fft.fft(x)

    with pytest.raises(NotImplementedError, match="fft"):
        tenloom.jit(spectrum)(X)
    assert len(traces) == 1


def test_a_write_in_a_branch_copies_nothing():
    def threshold(x):
        for i in range(12):
            if x[i, 0] > 0:
                x[i, 0] = 1

    check(threshold, X)
    assert "_copy" not in tenloom.jit(threshold).explain(X.copy())


def test_a_pointwise_loop_stops_only_where_nothing_changes():
    def escape(c, n):
        z, counts = np.zeros_like(c), np.zeros(c.shape, "int32")
        for _ in range(n):
            inside = abs(z) < 2
            z[inside] = z[inside] ** 2 + c[inside]
            counts += inside
        return counts, z

    c = np.linspace(-1, 3, 203).reshape(1, -1) * [[1], [0.5], [0.1]]
    check(escape, c, 40)
    assert "until it settles" in tenloom.jit(escape).explain(c, 40)
