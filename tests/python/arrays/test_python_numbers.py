"""Python's own numbers, where only the kernel has their values, against Python."""

import math

import numpy as np
import pytest
from helpers.notation import check

import tenloom

OPERATIONS = [
    (lambda v: 1 / v, 0.0),
    (lambda v: 7.0 // v, 0.0),
    (lambda v: 7 % v, 0.0),
    (lambda v: 7 // int(v), 0.5),
    (lambda v: 7 % int(v), 0.5),
    (lambda v: 7 / int(v), 0.5),
    (lambda v: v**0.5, -4.0),
    (lambda v: v**-1.0, 0.0),
    (lambda v: 10.0**v, 400.0),
    (lambda v: 1 << int(v), -1.0),
    (lambda v: math.sqrt(v), -1.0),
    (lambda v: math.log(v), 0.0),
    (lambda v: math.exp(v), 1000.0),
    (lambda v: math.sin(v), math.inf),
    (lambda v: int(v), math.nan),
    (lambda v: math.floor(v), math.inf),
    (lambda v: round(v), 1e30),
]


@pytest.mark.parametrize(("operation", "bad"), OPERATIONS)
def test_an_operation_gives_pythons_answer_or_raises(operation, bad):
    def total(x):
        result = 0.0
        for v in x:
            result += operation(float(v))
        return result

    x, jitted = np.linspace(1, 5, 12), tenloom.jit(total)
    check(total, x, jitted=jitted)
    x[7] = bad
    with pytest.raises(ValueError, match="of Python's"):
        jitted(x)


def test_what_is_not_finite_already_passes():
    def passed(x):
        return math.sqrt(x[0]), math.exp(x[1]), float(x[1]) ** 2, 1 / float(x[1]), 1 / x[2]

    check(passed, np.array([math.nan, math.inf, 0]))


def in_a_branch(x):
    total = 0.0
    for v in x:
        if v != 0:
            total += 1 / float(v)
    return total


def after_and(x):
    count = 0
    for v in x:
        if v != 0 and 1 / float(v) > 0.3:
            count += 1
    return count


def after_continue(x):
    total = 0.0
    for v in x:
        if v <= 0:
            continue
        total += math.log(v)
    return total


def after_break(x):
    i, v = 0, 1.0
    while 1 / v > 0.01:
        v = float(x[i])
        if v == 0:
            break
        i += 1
    return i


def after_return(x):
    v = float(x.min())
    if v == 0:
        return 0.0
    return 1 / v


@pytest.mark.parametrize(
    "function", [in_a_branch, after_and, after_continue, after_break, after_return]
)
def test_what_python_does_not_reach_does_not_raise(function):
    check(function, np.arange(12.0)[::-1].copy())


def test_the_least_of_an_infinity_and_an_integer_is_the_integer():
    check(lambda x: (min(math.inf, x.min()), max(x[0], -np.inf)), np.arange(3) + 2**60 + 1)


def test_an_integer_that_a_float_would_round_raises():
    def least(x):
        best = math.inf
        for v in x:
            best = min(best, v)
        return best

    assert tenloom.jit(least)(np.arange(12) + 5) == 5
    with pytest.raises(ValueError, match="cannot hold it"):
        tenloom.jit(least)(np.arange(12) + 2**60 + 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:1] / x.size**4,
        lambda x: x[:1] * (6 / (len(x) * len(x) * (len(x) ** 2 - 1))) * 1e20,
        lambda x: tenloom.te.compute((1,), lambda i: x[i] / x.shape[0] ** 2 / x.shape[0] ** 2),
    ],
)
def test_a_product_of_sizes_that_vary_does_not_wrap(function):
    jitted = tenloom.jit(function)
    for n in (5, 6, 7, 8):
        jitted(np.ones(n))
    x = np.ones(100_000)
    np.testing.assert_allclose(jitted(x), tenloom.jit(function)(x))
    assert np.isclose(jitted(x), [1e-20, 6], atol=0).any()


def test_a_size_that_varies_is_not_divided_by_zero():
    jitted = tenloom.jit(lambda x: x * (1 / (len(x) - 9)))
    for n in (5, 6, 7, 8):
        jitted(np.ones(n))
    with pytest.raises(ZeroDivisionError):
        jitted(np.ones(9))
