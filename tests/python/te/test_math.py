import math

import numpy as np
import pytest
from helpers.support import assert_close, assert_same, elementwise, random

from tenloom import te

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 89, -100, 3e22, 3e-12, 1e-40]
REFERENCES = {
    **{
        name: getattr(np, name)
        for name in [
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "sqrt",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
        ]
    },
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    "exp10": lambda x: np.power(x.dtype.type(10), x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": lambda x: np.array([math.erf(v) for v in x]),
}


def samples(dtype, seed=0):
    scales = np.repeat([1e-6, 1, 10, 200], 100)
    return np.concatenate([SPECIAL, random(400, "float64", seed) * scales]).astype(dtype)


def assert_within_4_ulp(actual, exact):
    rounded = exact.astype(actual.dtype)
    finite = np.isfinite(rounded)
    assert_same(actual[~finite], rounded[~finite])
    assert (np.abs(actual - exact)[finite] <= 4 * np.spacing(np.abs(rounded[finite]))).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", REFERENCES)
def test_function_of_one_argument(name, dtype):
    x = samples(dtype)
    assert_within_4_ulp(
        elementwise(getattr(te, name), x), REFERENCES[name](x.astype(np.longdouble))
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["power", "fmod", "atan2", "hypot"])
def test_function_of_two_arguments(name, dtype):
    x, y = samples(dtype), np.roll(samples(dtype, 1), 3)
    exact = getattr(np, name)(x.astype(np.longdouble), y.astype(np.longdouble))
    assert_within_4_ulp(elementwise(getattr(te, name), x, y), exact)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ldexp(dtype):
    x = samples(dtype)
    exponents = np.random.default_rng(0).integers(-1200, 1200, len(x), "int32")
    assert_same(elementwise(te.ldexp, x, exponents), np.ldexp(x, exponents))


def test_an_integer_argument_counts_as_float32():
    x = np.arange(9, dtype="int32")
    assert_close(elementwise(te.exp, x), np.exp(x))
    assert_same(elementwise(te.floor, x), x)


def test_python_powers():
    x = np.abs(random(9))
    assert_close(elementwise(lambda v: v**2 + v**0.5 + 2**v, x), x**2 + x**0.5 + 2**x)
