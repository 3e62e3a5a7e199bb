import collections
import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.jitted import counted, l1_distance, plain_l1_distance
from helpers.support import DTYPES, assert_close, assert_same, random

import tenloom
from tenloom import error, te, topi

X, Y = random((5, 4)), random((6, 4), seed=1)


def twice(function, *args, **kwargs):
    """The second call takes the extension's way."""
    function(*args, **kwargs)
    return function(*args, **kwargs)


def test_the_result_is_of_the_callers_type():
    result = twice(l1_distance, X, Y)
    assert type(result) is np.ndarray
    assert_close(result, plain_l1_distance(X, Y))
    own = twice(l1_distance, tenloom.runtime.tensor(X), Y)
    assert isinstance(own, tenloom.runtime.Tensor)
    assert_same(own.numpy(), result)
    assert "cycles, against" in l1_distance.explain(X, Y)
    assert l1_distance.__name__ == "l1_distance"


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_dtype_and_layout(dtype):
    x = random((6, 8), dtype)[::-1, ::2]
    assert_same(twice(tenloom.jit(topi.transpose), x), x.T)


def test_whole_tensor_arithmetic():
    def formula(math, x, y):
        return (
            math.tanh(abs(x) ** 1.5 @ y)
            - math.exp(+x @ y) ** 2 / 3
            + 2.0 ** -(y @ x @ y @ x @ y @ (x @ y)) @ (y @ x) @ y
        )

    x, y = random((4, 4)), random((4, 4), seed=1) / 2
    assert_close(tenloom.jit(lambda *a: formula(te, *a))(x, y), formula(np, x, y))
    mixed = tenloom.jit(
        lambda x, v: te.if_then_else(~(x > 0), te.max(x, -0.5), x @ v + v @ x + v @ v)
    )
    assert_close(mixed(x, y[0]), np.where(x <= 0, x.clip(-0.5), x @ y[0] + y[0] @ x + y[0] @ y[0]))


def test_structures_keywords_and_results():
    Pair = collections.namedtuple("Pair", "low high")

    @tenloom.jit
    def function(pair, *more, scale=2, mode="sum", table=None):
        total = getattr(topi, mode)(pair.low * scale + sum(more, table["bias"]))
        return {"total": total / 2, "same": [pair.high, pair.high], "pair": Pair(total, 7)}

    for mode, scale in [("sum", 2), ("max", 2), ("max", -1.5), ("sum", np.float32(2))]:
        result = twice(function, Pair(X, Y), X, X, table={"bias": X[0]}, mode=mode, scale=scale)
        assert_close(result["total"], getattr(np, mode)(X * (scale + 2) + X[0]) / 2)
        assert result["pair"].high == 7
        for copy in result["same"]:
            assert_same(copy, Y)
        assert not np.shares_memory(*result["same"])


def test_a_method_and_a_jitted_function_inside_another():
    class Layer:
        def __init__(self, shift):
            self.shift = shift

        @tenloom.jit
        def apply(self, x):
            return l1_distance(x, x + self.shift)

    for shift in (1, 2, 3):
        assert_close(twice(Layer(shift).apply, X), plain_l1_distance(X, X + shift))


def test_equal_values_of_other_types_are_other_calls():
    function = tenloom.jit(lambda x, c: te.copysign(1.0, c) * x if isinstance(c, float) else x + c)
    x = np.arange(3, dtype="int32")
    for c, expected in [(0, x), (0.0, 1.0 * x), (-0.0, -1.0 * x), (True, x + 1)]:
        assert_same(twice(function, x, c), expected)


def test_a_size_that_keeps_changing_becomes_a_variable():
    function, traces = counted(lambda x, y: topi.nn.softmax(x * y / math.sqrt(x.shape[1]), 0))
    for rows in [*range(2, 200), 1, 0, 300]:
        x = random((rows, 4), seed=rows)
        powers = np.exp(x * x / 2)
        assert_close(twice(function, x, x), powers / powers.sum(0))
    assert len(traces) == 6
    with pytest.raises(error.ValueError, match=r"shapes \(5, 4\) \(6, 4\)"):
        function(X, Y)


def test_a_size_whose_value_is_needed_does_not_hold_back_the_others():
    function, traces = counted(lambda x: x / math.sqrt(x.shape[1]))
    for rows in range(2, 200):
        if rows == 20:
            traces.clear()
        x = random((rows, 2 + rows % 3))
        assert_close(function(x), x / math.sqrt(x.shape[1]))
    assert not traces


BRANCHES = {
    "less": lambda n: 2 if n < 9 else 3,
    "equal": lambda n: 2 if n == 9 else 3,
    "unequal": lambda n: 2 if n % 4 != 1 else 3,
    "truth": lambda n: 2 if n - 9 else 3,
    "member": lambda n: 2 if n in (8, 9) else 3,
    "key": lambda n: {9: 2}.get(n, 3),
    "builtin": lambda n: min(n, 9),
    "loop": lambda n: sum(range(n)),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_python_may_branch_on_a_variable(name):
    factor = BRANCHES[name]
    by_size = tenloom.jit(lambda x: x * factor(x.shape[0]))
    by_number = tenloom.jit(lambda x, n: x * factor(n))
    for n in range(2, 13):
        x = random(n)
        assert_same(twice(by_size, x), x * factor(n))
        assert_same(twice(by_number, X, n), X * factor(n))


NUMBERS = {
    "plain": lambda x, c, n: x * c + n,
    "python's arithmetic": lambda x, c, n: (
        x * (1 - c) / (1 - 0.9**n) + n / 7 - n // 3 % 2 + abs(-c) ** 0.5
    ),
    "types": lambda x, c, n: x + isinstance(c, float) + 2 * isinstance(n, int),
    "branch": lambda x, c, n: x * c if c > 1.5 else x - c,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_that_keeps_changing_becomes_a_variable(name, dtype):
    function, traces = counted(NUMBERS[name])
    x = random(5, dtype)
    for n in range(2, 40):
        assert_close(twice(function, x, n / 10, n), NUMBERS[name](x, n / 10, n), 8)
    assert len(traces) <= 6
    for c in (0.3, 7.1, 1e-3):
        assert_close(function(x, c, 39), NUMBERS[name](x, c, 39), 8)


def test_numbers_keep_pythons_meaning():
    function = tenloom.jit(lambda x, n, c: x + n * n * n + 1 / c)
    x = np.zeros(1)
    for n in (2, 3, 4, 5, 100_000):
        assert_close(function(x, n, n / 2), x + n**3 + 2 / n)
    with pytest.raises(ZeroDivisionError):
        function(x, 5, 0.0)


def test_axes_and_shapes_as_arguments():
    total, reshape = tenloom.jit(topi.sum), tenloom.jit(topi.reshape)
    x = random((2, 3, 4, 5, 6))
    for axis in range(-2, 5):
        assert_close(total(x, axis), x.sum(axis))
    for rows in (2, 3, 4, 5, 6, -1):
        shape = (rows, -1 if rows > 0 else 8)
        assert_same(reshape(x, shape), x.reshape(shape))


def test_endless_compiling_is_reported():
    function = tenloom.jit(lambda x, c: x * math.exp(c))
    with pytest.warns(UserWarning, match="compiled 64 times.*needs the value"):
        results = [function(X, c / 64) for c in range(70)]
    assert_close(results[-1], X * math.exp(69 / 64))


def test_mistakes():
    with pytest.raises(error.TypeError, match="expected a function"):
        tenloom.jit(3)
    with pytest.raises(error.TypeError, match=r"l1_distance: .* got set"):
        l1_distance(X, {1})
    with pytest.raises(TypeError, match="missing 1 required"):
        l1_distance(X)
    with pytest.raises(error.TypeError, match="as its result, got NoneType"):
        tenloom.jit(lambda x: None)(X)
    with pytest.raises(error.IndexError, match="axis 1 of 'y'"):
        l1_distance(X, Y[:, :3])
    with pytest.raises(error.TypeError, match="got Complex"):
        l1_distance(X, Y.astype("complex64"))


def test_threads_share_a_function():
    function = tenloom.jit(lambda x: topi.sum(x * x))
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda n: function(np.ones(n % 50)), range(1000)))
    assert totals == [n % 50 for n in range(1000)]


def test_nothing_is_kept_alive():
    function, x = tenloom.jit(lambda x: x + 1), random(4)
    references = [weakref.ref(x), weakref.ref(twice(function, x))]
    del x
    assert [reference() for reference in references] == [None, None]
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


def forgiving(x, n):
    try:
        return x * len(range(n))
    except Exception:
        return x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (forgiving, lambda n: n),
        (lambda x, n: x * float(1 << 8 * n), lambda n: 2.0 ** (8 * n)),
        (lambda x, n: x * ((1 << 8 * n) >> 8 * n), lambda n: 1),
    ],
)
def test_a_changing_number_means_what_it_does_in_python(function, expected):
    jitted = tenloom.jit(function)
    for n in range(2, 8):
        assert jitted(np.ones(1), n) == expected(n)


def test_an_operator_checks_a_changing_size_too():
    halves = tenloom.jit(lambda x: topi.split(x, 2))
    for n in (2, 4, 6, 8):
        halves(np.ones(n))
    with pytest.raises(error.ValueError, match="does not make 2 equal parts"):
        halves(np.ones(7))
