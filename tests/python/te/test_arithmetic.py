"""What the operators mean, on every dtype and at the edges of its range."""

import itertools
import operator

import ml_dtypes
import numpy as np
import pytest
from helpers.support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    TARGETS,
    assert_same,
    build,
    elementwise,
    random,
    run,
)

from tenloom import te, tirx

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 7, 8, 63, 64) if n >= limits.min]
        return np.array([*small, limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    limits = ml_dtypes.finfo(dtype)
    positive = [
        0,
        0.5,
        1,
        1.5,
        2.5,
        3,
        0.1,
        np.inf,
        limits.max,
        limits.tiny,
        limits.smallest_subnormal,
    ]
    return np.array([*positive, *(-float(x) for x in positive), np.nan], dtype)


def pairs(dtype):
    a, b = np.meshgrid(edge_values(dtype), edge_values(dtype))
    return (np.concatenate([x.ravel(), random(101, dtype, seed)]) for seed, x in enumerate((a, b)))


def check_all(cases, inputs, target):
    """One kernel for all the cases, each a formula with its reference."""
    tensors = [te.placeholder(x.shape, x.dtype) for x in inputs]
    outputs = [
        te.compute(inputs[0].shape, lambda i, f=formula: f(*(t[i] for t in tensors)))
        for formula, _ in cases
    ]
    expected = [reference(*inputs) for _, reference in cases]
    results = run(build(*tensors, *outputs, target=target), inputs, *expected)
    for result, values in zip(results, expected, strict=True):
        assert_same(result, values)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_binary_operators_match_numpy(dtype, target):
    shared = ["add", "mul", "eq", "ne", "lt", "le", "gt", "ge"]
    if dtype != "bool":
        shared += (
            ["sub", "truediv"]
            if dtype in FLOATS
            else ["sub", "floordiv", "mod", "lshift", "rshift"]
        )
    if dtype not in FLOATS:
        shared += ["and_", "or_", "xor"]
    cases = [(getattr(operator, name),) * 2 for name in shared]
    check_all([*cases, (te.min, np.minimum), (te.max, np.maximum)], list(pairs(dtype)), target)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_rounds_as_asked(dtype):
    def exact(function):
        def reference(a, b):
            values = [function(int(x), int(y)) if y else 0 for x, y in zip(a, b, strict=True)]
            return np.array([v % 2**64 for v in values], "uint64").astype(dtype)

        return reference

    def toward_zero(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    cases = [
        (te.truncdiv, exact(toward_zero)),
        (te.truncmod, exact(lambda x, y: x - y * toward_zero(x, y))),
        (te.ceildiv, exact(lambda x, y: -(-x // y))),
    ]
    check_all(cases, list(pairs(dtype)), "llvm")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_constant_divisors(dtype):
    divisors = [d for d in (1, 2, 3, 8, 100, -1, -4, -7) if d >= np.iinfo(dtype).min]
    cases = [
        (lambda x, d=d, f=f: f(x, te.const(d, dtype)), lambda x, d=d, f=f: f(x, np.array(d, dtype)))
        for d in divisors
        for f in (operator.floordiv, operator.mod)
    ]
    check_all(cases, [next(pairs(dtype))], "llvm")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_unary_operators_match_numpy(dtype, target):
    cases = [(operator.neg,) * 2, (abs,) * 2]
    if dtype in FLOATS:
        cases += [
            (getattr(te, n), getattr(np, n))
            for n in ("floor", "ceil", "trunc", "isnan", "isinf", "isfinite")
        ]
        cases += [(te.round, np.rint), (te.sqrt, np.sqrt)]
    else:
        bits = f"u{np.dtype(dtype).itemsize}"
        cases += [
            (operator.invert,) * 2,
            (te.popcount, lambda x: np.bitwise_count(x.view(bits)).astype(dtype)),
        ]
    check_all(cases, [next(pairs(dtype))], target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("source", DTYPES)
def test_casts_match_numpy(source, target):
    values = next(pairs(source))
    for destinations, x in [(["bool", *FLOATS], values), (INTEGERS, values)]:
        if source in FLOATS and destinations is INTEGERS:
            x = np.abs(random(50, source)) * np.array(120, source)  # Out of range is undefined.
        check_all([(lambda v, d=d: v.astype(d),) * 2 for d in destinations], [x], target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_every_half_converts_and_every_tie_rounds_to_even(half, target):
    every = np.arange(2**16, dtype="uint16").view(half)
    wide = every.astype("float32")
    assert_same(elementwise(lambda x: x.astype("float32"), every, target=target), wide)
    ties = (wide[:-1].astype("float64") + wide[1:]) / 2
    near = np.concatenate(
        [np.nextafter(ties.astype("float32"), np.float32(to)) for to in (-np.inf, np.inf)]
    )
    singles = np.concatenate([wide, ties.astype("float32"), near])
    assert_same(elementwise(lambda x: x.astype(half), singles, target=target), singles.astype(half))


@pytest.mark.parametrize(("half", "step"), [("float16", 2.0**-10), ("bfloat16", 2.0**-7)])
def test_a_double_rounds_to_a_half_once(half, step):
    around_a_tie = 1 + step / 2 + np.array([-(2.0**-40), 0, 2.0**-40])
    assert_same(
        elementwise(lambda x: x.astype(half), around_a_tie), np.array([1, 1, 1 + step], half)
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_constants_are_exact(dtype):
    values = edge_values(dtype)
    out = te.compute((), lambda: [te.const(float(v), dtype) for v in values])
    assert_same(np.array(run(build(*out), [], *map(np.asarray, values))), values)


@pytest.mark.parametrize("dtype", FLOATS)
def test_copysign_and_nextafter(dtype):
    check_all(
        [(te.copysign, np.copysign), (te.nextafter, np.nextafter)], list(pairs(dtype)), "llvm"
    )


def test_nothing_is_simplified_away_that_nan_would_survive():
    x = np.array([np.inf, np.nan, 1], "float32")
    for formula in (lambda v: v * 0, lambda v: v - v):
        assert_same(elementwise(formula, x), np.array([np.nan, np.nan, 0], "float32"))


def test_reinterpret_keeps_the_bits():
    x = random(20)
    assert_same(elementwise(lambda v: te.reinterpret("uint32", v), x), x.view("uint32"))


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("int8", "int8", "int8"),
        ("int8", 1, "int32"),
        ("int32", 2**40, "int64"),
        ("int32", "uint32", "uint32"),
        ("int64", "uint32", "int64"),
        ("bool", "int8", "int8"),
        ("int64", "float16", "float16"),
        ("float16", 2.0, "float32"),
        ("float16", 2, "float16"),
        ("float16", "bfloat16", "float32"),
        ("float32", "float64", "float64"),
        ("float32", np.sqrt(2), "float32"),
    ],
)
def test_promotion(left, right, result):
    a, b = (te.var("x", x) if isinstance(x, str) else x for x in (left, right))
    assert (a * b).dtype == (b * a).dtype == result


def test_a_literal_beside_a_double_keeps_its_precision():
    x = random(9, "float64")
    assert_same(elementwise(lambda v: te.max(v * 0.1, 0.01), x), np.maximum(x * 0.1, 0.01))


def test_constants_fold_as_the_kernel_computes():
    operators = [operator.add, operator.sub, operator.mul, te.min, te.max, operator.lt]
    for dtype in ("int8", "uint64", "float16", "float32"):
        a, b = (x[:300] for x in pairs(dtype))
        for f in operators:
            folded = [f(tirx.const(x), tirx.const(y)).value for x, y in zip(a, b, strict=True)]
            computed = elementwise(f, a, b)
            assert_same(np.array(folded, computed.dtype), computed)


def test_integer_data_wraps_whether_or_not_it_is_inlined():
    n = 50
    table = te.placeholder((7,))
    hashed = te.compute((n,), lambda i: i * 1103515245 + 12345)
    out = te.compute((n,), lambda i: table[hashed[i] % 7])
    values = random(7)
    expected = values[(np.arange(n, dtype="int32") * np.int32(1103515245) + np.int32(12345)) % 7]
    for schedule in (True, False):
        assert_same(run(build(table, out, schedule=schedule), [values], expected), expected)


def test_remainders_of_axes_as_data():
    out = te.compute((16, 4), lambda x, lane: (4 * x + 3 + lane) % 64)
    assert run(build(out), [], np.empty((16, 4), "int32"))[15].tolist() == [63, 0, 1, 2]
    wide = te.compute((te.const(4, "int64"),), lambda n: (320 * n + 255) % 256)
    small = te.compute((te.const(4, "int64"),), lambda n: (320 * n + 255) % 256 < 200)
    values, tests = run(build(wide, small), [], np.empty(4, "int64"), np.empty(4, bool))
    assert values.tolist() == [255, 63, 127, 191]
    assert tests.tolist() == [False, True, True, True]


def test_logic():
    a, b, c = (
        np.array(column) for column in zip(*itertools.product([False, True], repeat=3), strict=True)
    )
    cases = [
        (te.all, lambda *x: np.all(x, 0)),
        (te.any, lambda *x: np.any(x, 0)),
        (lambda x, y, z: ~x,) * 2,
    ]
    check_all([*cases, (tirx.Select, np.where)], [a, b, c], "llvm")
