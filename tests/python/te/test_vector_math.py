import itertools
import math
import re

import numpy as np
import pytest
from accuracy import FUNCTIONS, kernel_of, worst_error
from helpers.support import TARGETS, assert_same, elementwise

from tenloom import te

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EDGES = [0.0, -0.0, 1, -1, 8, 710.4, -710.5, 5e-324, 2e18, 1e308, -1e308, np.inf, -np.inf, np.nan]


def ulps(actual, exact):
    return (np.abs(actual - exact) / np.spacing(np.abs(exact.astype(actual.dtype)))).max()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_sample_of_all_floats_is_within_4_ulp(name):
    worst = worst_error(
        name, [np.arange(0, 1 << 32, 4099, dtype="int64").astype("uint32")], TARGETS
    )
    assert (worst > 0.4).all()
    assert (worst <= 4).all()


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in ("sin", "cos", "tan")])
def test_no_library_is_called(name):
    assert "lanewise" not in kernel_of(name).inspect_source("ll")


@pytest.mark.parametrize("target", TARGETS)
def test_doubles(target):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-745, 709, 100_000), rng.uniform(-1, 1, 100_000)])
    assert ulps(elementwise(te.exp, x, target=target), np.exp(x.astype(np.longdouble))) <= 2
    x = np.exp(x)
    assert ulps(elementwise(te.log, x, target=target), np.log(x.astype(np.longdouble))) <= 2


@pytest.mark.parametrize("target", TARGETS)
def test_powers(target):
    rng = np.random.default_rng(0)
    x, y = np.float32([np.exp(rng.uniform(-8, 8, 100_000)), rng.uniform(-10, 10, 100_000)])
    assert ulps(elementwise(te.power, x, y, target=target), x.astype("float64") ** y) <= 1
    edges = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.25, -0.25, 2**25, 1e38, np.inf, -np.inf, np.nan]
    x, y = np.float32(
        list(itertools.product(edges, [e for e in edges if abs(e) != 0.25] + [0.5]))
    ).T.copy()
    actual, expected = (
        elementwise(te.power, x, y, target=target),
        (x.astype("float64") ** y).astype("float32"),
    )
    assert_same(actual, expected)
    assert_same(np.signbit(actual)[expected == 0], np.signbit(expected)[expected == 0])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", [n for n in FUNCTIONS if n not in ("erf", "sigmoid")])
def test_more_doubles(name, target):
    rng = np.random.default_rng(0)
    x = np.exp(rng.uniform(-40, 7.1, 100_000)) * rng.choice([-1, 1], 100_000)
    x = np.concatenate([x, 1 + x / 1300, rng.uniform(-1, 1, 100_000), EDGES])
    actual = elementwise(getattr(te, name), x, target=target)
    exact = getattr(np, re.sub("^a", "arc", name))(x.astype(np.longdouble))
    is_usual = np.isfinite(exact.astype("float64")) & (x != 0)
    assert ulps(actual[is_usual], exact[is_usual]) <= 4
    assert_same(actual[~is_usual], exact[~is_usual].astype("float64"))
    assert_same(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("target", TARGETS)
def test_erf_of_doubles(target):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-7, 7, 50_000), np.exp(rng.uniform(-40, 1, 20_000)), EDGES])
    actual, expected = elementwise(te.erf, x, target=target), np.vectorize(math.erf)(x)
    assert ulps(actual[:-1], expected[:-1]) <= 3
    assert_same(np.signbit(actual[:-1]), np.signbit(expected[:-1]))
    assert np.isnan(actual[-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("exponent", [-4, -2, -1.5, -0.5, 0.5, 2.5, 3, 4])
def test_small_powers_are_products(exponent, dtype):
    # Up to where the result is the least subnormal number.
    reach = -np.log(np.finfo(dtype).smallest_subnormal * 4) / max(abs(exponent), 1.5)
    usual = np.exp(np.random.default_rng(0).uniform(-0.8, 1, 10_000) * reach * -np.sign(exponent))
    x = np.concatenate([usual, [0.0, -0.0, -1, np.inf, -np.inf, np.nan]]).astype(dtype)
    actual = elementwise(lambda v: te.power(v, te.const(exponent, dtype)), x)
    exact = np.power(x.astype(np.longdouble), np.full(x.shape, exponent, np.longdouble))
    assert ulps(actual[:-6], exact[:-6]) <= 4
    assert_same(actual[-6:], exact[-6:].astype(dtype))
    assert_same(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_doubles_next_to_multiples_of_a_right_angle(name, target):
    x = (np.arange(340_000) * np.arctan2(np.longdouble(1), 0)).astype("float64")[1:]
    exact = getattr(np, name)(x.astype(np.longdouble))
    assert ulps(elementwise(getattr(te, name), x, target=target), exact) <= 4


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("dtype", "most"), [("float32", 38), ("float64", 308)])
def test_powers_of_ten_have_whole_logarithms(dtype, most, target):
    exponents = np.arange(1 - most, most + 1)
    x = np.array([float(f"1e{n}") for n in exponents], dtype)
    assert_same(elementwise(te.log10, x, target=target), exponents.astype(dtype))


def test_hypot_at_the_edges():
    edges = [0.0, -3, 4, 1e-44, 2e38, np.inf, -np.inf, np.nan]
    x, y = np.float32(list(itertools.product(edges, edges))).T.copy()
    assert_same(elementwise(te.hypot, x, y), np.hypot(x, y))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_angles(dtype, target):
    y, x = np.random.default_rng(0).standard_cauchy((2, 200_000)).astype(dtype)
    exact = np.arctan2(y.astype(np.longdouble), x)
    assert ulps(elementwise(te.atan2, y, x, target=target), exact) <= 4
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]
    y, x = np.array(list(itertools.product(edges, edges)), dtype).T.copy()
    actual, expected = elementwise(te.atan2, y, x, target=target), np.arctan2(y, x)
    np.testing.assert_allclose(actual, expected, rtol=3e-7)
    assert_same(np.signbit(actual)[expected == 0], np.signbit(expected)[expected == 0])
