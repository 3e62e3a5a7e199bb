"""Under `jit`, dtypes and values follow the caller's library."""

import contextlib
import itertools
import math
import operator
import random as python_random
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers.support import DTYPES, assert_close, assert_same, random

import tenloom
from tenloom import error, te, topi


def to_numpy(x):
    if isinstance(x, torch.Tensor):
        return x.float().numpy().astype("bfloat16") if x.dtype == torch.bfloat16 else x.numpy()
    return np.asarray(x)


def to_torch(x):
    return (
        torch.tensor(x.astype("float32")).bfloat16() if x.dtype == "bfloat16" else torch.tensor(x)
    )


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


@dataclass
class Library:
    module: object
    array: object
    dtypes: list
    setting: object = contextlib.nullcontext


LIBRARIES = {
    # bfloat16 is no part of NumPy.
    "numpy": Library(np, np.asarray, [d for d in DTYPES if d != "bfloat16"]),
    "torch": Library(torch, to_torch, [d for d in DTYPES if d == "uint8" or d[0] != "u"]),
    "jax": Library(jnp, jnp.asarray, [d for d in DTYPES if "64" not in d]),
    "jax with 64 bits": Library(jnp, jnp.asarray, DTYPES, jax.enable_x64),
}


@pytest.fixture(params=LIBRARIES)
def library(request):
    with LIBRARIES[request.param].setting(), np.errstate(all="ignore"):
        yield LIBRARIES[request.param]


@pytest.fixture(params=["numpy", "torch", "jax with 64 bits"])
def array(request):
    with LIBRARIES[request.param].setting():
        yield LIBRARIES[request.param].array


def python(function):
    return lambda module, *operands: function(*operands)


def named(ours, theirs=None):
    return lambda m, *operands: getattr(m, ours if m is topi else theirs or ours)(*operands)


# Each takes `topi` or the library, and then its operands.
BINARY = {
    **{
        name: python(getattr(operator, name))
        for name in ["add", "sub", "mul", "truediv", "and_", "xor", "lt", "ge", "eq"]
    },
    **{name: named(name) for name in ["maximum", "minimum", "divide", "atan2"]},
    "where": lambda m, a, b: m.where(a > b, a, b),
}
UNARY = {
    **{name: python(getattr(operator, name)) for name in ["neg", "abs", "invert"]},
    **{name: named(name) for name in ["tanh", "sin", "sign", "sum", "max", "argmax", "mean"]},
    "prod": named("prod"),
    "cumsum": lambda m, x: m.cumsum(x, 0),
    "cumprod": lambda m, x: m.cumprod(x, 0),
    "square": lambda m, x: x**2,
    "cube": lambda m, x: x**3,
    "root": lambda m, x: abs(x) ** 0.5,
    "clip": lambda m, x: m.clip(x, 1, 5),
    "clip to floats": lambda m, x: m.clip(x, 0.5, 2.5),
    "dot": lambda m, x: x @ x,
}
NUMBERS = [True, 3, 0.1]


def values_of(dtype, seed, shape=(7,)):
    """Small, so that no float overflows. Narrow integers still wrap."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(rng.integers(0, 2, shape), dtype)
    return np.asarray(rng.uniform(1, 7, shape)).astype(dtype)


def attempted(function, *args):
    """None where a library refuses."""
    try:
        return function(*args)
    except (TypeError, RuntimeError, ValueError, OverflowError):
        return None


def test_the_dtype_of_operators_on_pairs(library):
    arrays = [library.array(values_of(d, 0, s)) for d in library.dtypes for s in [(2,), ()]]
    cases = [
        (name, i, j)
        for name in ["add", "truediv", "atan2"]
        for i, j in itertools.product(range(len(arrays) + len(NUMBERS)), repeat=2)
        if min(i, j) < len(arrays)
    ]
    # JAX takes long over each.
    cases = python_random.Random(0).sample(cases, 150 if library.module is jnp else 600)
    found = {}

    @tenloom.jit
    def trace(tensors):
        operands = [*tensors, *NUMBERS]
        for name, i, j in cases:
            found[name, i, j] = BINARY[name](topi, operands[i], operands[j]).dtype
        return tensors[0]

    def reference(name, i, j):
        operands = [*arrays, *NUMBERS]
        a, b = operands[i], operands[j]
        if library.module is jnp:  # Which would compile each.
            return jax.make_jaxpr(lambda: BINARY[name](jnp, a, b))().out_avals[0]
        return attempted(BINARY[name], library.module, a, b)

    trace(arrays)
    for case in cases:
        if (expected := reference(*case)) is not None:
            assert found[case] == name_of(expected.dtype), case


def random_formula(rng, leaves, depth):
    """Its text, and a function of a module and the arrays."""
    if depth == 0:
        i = rng.randrange(len(leaves))
        return leaves[i], lambda m, arrays: arrays[i]
    text, first = random_formula(rng, leaves, depth - 1)
    if rng.random() < 0.4:
        name = rng.choice(list(UNARY))
        return f"{name}({text})", lambda m, arrays: UNARY[name](m, first(m, arrays))
    number = rng.choice(NUMBERS[1:])
    other, second = (
        (number, lambda m, arrays: number) if rng.random() < 0.4 else random_formula(rng, leaves, 0)
    )
    if rng.random() < 0.5:
        (text, first), (other, second) = (other, second), (text, first)
    name = rng.choice(list(BINARY))
    return f"{name}({text}, {other})", lambda m, x: BINARY[name](m, first(m, x), second(m, x))


def assert_as_in_library(library, formulas, arrays):
    """Of those that the library takes. A 16-bit float has more bits here until it is stored."""
    expected = {text: attempted(f, library.module, arrays) for text, f in formulas.items()}
    texts = [text for text in formulas if expected[text] is not None]
    # Tenloom refuses, as NumPy does, some arithmetic on bools that the others take.
    results = tenloom.jit(
        lambda arrays: {
            text: result
            for text in texts
            if (result := attempted(formulas[text], topi, arrays)) is not None
        }
    )(arrays)
    assert len(results) > 0.85 * len(texts) > 0.3 * len(formulas)
    for text, result in results.items():
        actual, wanted = to_numpy(result), to_numpy(expected[text])
        assert actual.dtype == wanted.dtype, text
        if "float" not in actual.dtype.name:
            np.testing.assert_array_equal(actual, wanted, text)
            continue
        involved = text + actual.dtype.name
        # NumPy takes the sine of a byte in float16.
        is_rough = "float16" in involved or (
            library.module is np and ("int8" in text or "bool" in text)
        )
        tolerance = (
            0.03
            if is_rough
            else 1e-4
            if "32" in involved or "16" in text or library.module is not np
            else 1e-12
        )
        np.testing.assert_allclose(
            actual.astype("float64"), wanted.astype("float64"), tolerance, tolerance, err_msg=text
        )


def test_random_formulas(library):
    rng = python_random.Random(len(library.dtypes))
    arrays = [library.array(values_of(d, i)) for i, d in enumerate(library.dtypes)]
    formulas = dict(random_formula(rng, library.dtypes, rng.choice([1, 1, 2])) for _ in range(50))
    assert_as_in_library(library, formulas, arrays)


def test_totals_and_positions(library):
    dtypes = [d for d in ["bool", "int8", "uint8", "int32", "bfloat16"] if d in library.dtypes]
    arrays = [library.array(values_of(d, i)) for i, d in enumerate(dtypes)]
    formulas = {
        f"{name}({dtype})": lambda m, arrays, name=name, i=i: UNARY[name](m, arrays[i])
        for name in ["sum", "prod", "mean", "cumsum", "argmax", "dot"]
        for i, dtype in enumerate(dtypes)
    }
    assert_as_in_library(library, formulas, arrays)


def run(array, function, *arguments):
    given = (array(x) if isinstance(x, np.ndarray) else x for x in arguments)
    results = tenloom.jit(function)(*given)
    return list(map(to_numpy, results)) if isinstance(results, tuple) else to_numpy(results)


def test_a_narrow_sum_widens(array):
    def sums(x):
        k = te.reduce_axis((0, x.shape[0]))
        return topi.sum(x), te.compute((), lambda: te.sum(x[k], axis=k))

    assert run(array, sums, np.full(300, 200, "uint8")) == [60000, 60000]


def test_halves_are_worked_in_float32(array):
    def formulas(x, y):
        n = x.shape[0]
        return topi.sum(x) / n, topi.sum(x * 4) / n, topi.mean(x), te.sqrt(y * y), y * 1e5 / 1e6

    x, y = np.full(70_000, 0.5, "float16"), np.float16([300])
    for actual, expected in zip(
        run(array, formulas, x, y), [0.5, 2, 0.5, [300], [30]], strict=True
    ):
        assert_same(actual, np.float16(expected))


def test_halves_are_rounded_where_it_shows(array):
    def formulas(x):
        return x == 0.1, te.floor(x * 10), (x * 10).astype("int32"), x * 10 == 1

    assert run(array, formulas, np.float16([0.1])) == [1, 1, 1, 1]


def test_a_gradient_with_respect_to_a_stage_of_halves():
    def slope(x):
        middle = x * 3
        return te.gradient(middle * middle, middle, topi.full_like(x, 1))[0]

    assert_same(tenloom.jit(slope)(np.float16([1, 2])), np.float16([6, 12]))


def test_integers_compare_by_value(array):
    def formulas(u, big, s):
        return u > -1, u == -1, u < 2**40, big > s, big == s, s <= big, big != s, u > s

    u, big, s = np.uint32([1, 2**32 - 1]), np.uint64([1, 2**64 - 1]), np.int32([2, -1])
    for actual, expected in zip(run(array, formulas, u, big, s), formulas(u, big, s), strict=True):
        assert_same(actual, expected)


def test_numbers_axes_and_sizes_have_the_precision_of_the_data(array):
    def formulas(x, c):
        (n,) = x.shape
        k = te.reduce_axis((0, n))
        table = te.compute(x.shape, lambda i: te.sin(i / 7))
        return (
            te.compute(x.shape, lambda i: x[i] + i * 0.1),
            x / te.sqrt(n),
            te.compute(x.shape, lambda i: x[i] * te.if_then_else(x[i] > 0, 0.1, 0.2)),
            x * topi.where(x > 0, 0.1, 0.2),
            x * table,
            te.compute(x.shape, lambda i: x[i] * te.sum(k * 0.1, axis=k)),
            x * te.exp(c) * n**-0.5 + te.const(0.1),
        )

    def reference(x, c):
        n, i, chosen = len(x), np.arange(len(x)), np.where(x > 0, 0.1, 0.2)
        return (
            *(x + i * 0.1, x / math.sqrt(n), x * chosen, x * chosen, x * np.sin(i / 7)),
            *(x * i.sum() * 0.1, x * math.exp(c) * n**-0.5 + 0.1),
        )

    jitted = tenloom.jit(formulas)
    cases = [*(("float64", n) for n in range(5, 9)), ("float32", 5), ("bfloat16", 5)]
    for dtype, n in cases:  # The size and the number become variables on the way.
        x = random(n, dtype)
        wanted = reference(x.astype("float64"), n / 9)
        for actual, expected in zip(jitted(array(x), n / 9), wanted, strict=True):
            assert name_of(actual.dtype) == dtype
            assert_close(to_numpy(actual), expected, 4)


def test_arithmetic_on_axes_does_not_wrap(array):
    def formulas(x):
        return (
            te.compute(x.shape, lambda i: x[i] + i * i * i),
            te.compute(x.shape, lambda i: (i * i * i) % 7),
            te.compute(x.shape, lambda i: i**3 > 2**31),
            te.compute(x.shape, lambda i: (i > 5) + (i > 6) + (i << 33)),
        )

    i = np.arange(2000)
    expected = [i**3.0, i**3 % 7, i**3 > 2**31, 1 * (i > 5) + (i > 6) + (i << 33)]
    for actual, wanted in zip(run(array, formulas, np.zeros(2000)), expected, strict=True):
        assert_same(actual, wanted)


def test_a_number_leaves_an_array_its_dtype(array):
    u, x = np.uint8([0, 200]), random(2, "bfloat16")
    inverted, shifted, doubled = run(
        array, lambda u, x: (255 - u, te.compute(u.shape, lambda i: u[i] + i), 2.0 * x), u, x
    )
    assert_same(inverted, 255 - u)
    assert_same(shifted, np.uint8([0, 201]))
    assert_same(doubled, x + x)


def test_an_integer_that_does_not_fit_the_data():
    u, add = np.uint8([1]), tenloom.jit(lambda u, n: u + n)
    for n in (2, 3, 4, 255):
        assert_same(add(u, n), u + n)
    for n in (256, -1):
        with pytest.raises(OverflowError, match=f"{n} is out of bounds for uint8"):
            add(u, n)
        assert add(torch.tensor(u), n) == torch.tensor(u) + n
    with pytest.raises(error.OverflowError, match="out of bounds for uint8"):
        tenloom.jit(lambda u: te.compute(300, lambda i: u[0] + i))(u)
    with pytest.raises(error.OverflowError, match="out of bounds for uint8"):
        tenloom.jit(lambda u: u // 300)(torch.tensor(u))


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int64])
def test_a_scalar_of_numpys(library, kind):
    def formula(x, c):
        return x * c + kind(2)

    jitted, x = tenloom.jit(formula), library.array(random(3, "float16"))
    for c in map(kind, range(2, 6)):
        actual, expected = to_numpy(jitted(x, c)), to_numpy(formula(x, c))
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, atol=0.01)


def test_a_layer_gives_floats_for_integers():
    x = np.int32([-1, 0, 2])
    layers = tenloom.jit(
        lambda x: [topi.nn.softmax(x), topi.nn.leaky_relu(x, 0.1), topi.nn.rms_norm(x, None, 0, 0)]
    )
    expected = [np.exp(x) / np.exp(x).sum(), np.maximum(x, x * 0.1), x / np.sqrt(np.mean(x * x))]
    for actual, wanted in zip(layers(x), expected, strict=True):
        assert actual.dtype == "float64"
        assert_close(actual, wanted)


def test_a_layer_does_not_narrow_its_weights(array):
    def layers(x, w):
        image, window = (topi.reshape(v, (1, 1, 1, 1)) for v in (x, w))
        return (
            topi.nn.dense(x, w),
            topi.nn.dense(x, x * 0 + 1, topi.reshape(x * w - x, (1,))),
            topi.nn.batch_matmul(x, w),
            topi.nn.conv2d_nchw(image, window),
            topi.nn.depthwise_conv2d_nchw(image, window, 1, 0),
            topi.nn.conv2d_transpose_nchw(image, window, 1, 0),
        )

    for x, w in [(np.uint8([[200]]), np.float32([[0.5]])), (np.float32([[3]]), np.array([[0.1]]))]:
        for actual in run(array, layers, x, w):
            assert actual.dtype == w.dtype
            assert_close(actual.reshape(1, 1), x @ w)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_range_has_the_precision_of_the_data(array, dtype):
    x = np.zeros(3, dtype)
    assert_same(
        run(array, lambda x: x + topi.arange(0, 0.3, 0.1), x), np.array([0, 0.1, 0.2], dtype)
    )


def test_an_integer_of_any_size_beside_floats():
    scaled, x = tenloom.jit(lambda x, n: x / n**4), np.ones(2)
    for n in (2, 3, 4, 100_000):
        assert_same(scaled(x, n), x / n**4)


def test_floor_divide_agrees_with_the_remainder():
    a, b = np.float64([1, -1, 7, -7, 1, -1, 0]), np.float64([0.1, 0.1, -2, -2, 0, np.inf, 3])
    with np.errstate(divide="ignore"):
        assert_same(tenloom.jit(topi.floor_divide)(a, b), a // b)


def test_a_number_that_jax_traces_stays_weak():
    assert jax.jit(tenloom.jit(operator.mul))(jnp.ones(2, "bfloat16"), 2.0).dtype == "bfloat16"


def test_pytorchs_default_dtype():
    halved, x = tenloom.jit(lambda x: x / 2), torch.arange(3)
    try:
        for dtype in (torch.float32, torch.float32, torch.float64, torch.float32):
            torch.set_default_dtype(dtype)
            torch.testing.assert_close(halved(x), x / 2)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_a_scan_has_the_dtype_of_its_state(dtype):
    def running(x):
        state = te.placeholder(x.shape, x.dtype)
        update = te.compute(x.shape, lambda t: state[t - 1] * 2 + x[t])
        return te.scan(te.compute((1,), lambda t: 0), update, state)

    assert_same(tenloom.jit(running)(np.ones(4, dtype)), np.array([0, 1, 3, 7], dtype))


def test_a_function_of_c_still_takes_a_number_as_float32():
    def roots(x):
        return te.compute(x.shape, lambda i: tenloom.tirx.call_extern("float32", "cbrtf", i * 8.0))

    assert_same(tenloom.jit(roots)(np.ones(2)), np.float32([0, 2]))


def test_outside_jit_the_rules_are_tvms():
    u, h = te.placeholder((2,), "uint8"), te.placeholder((2,), "bfloat16")
    results = [255 - u, 2.0 * h, topi.sum(u), topi.argmax(h), topi.divide(u, u)]
    assert [x.dtype for x in results] == ["int32", "float32", "uint8", "int32", "uint8"]
