"""Operators and scalar functions on whole tensors."""

import numpy as np
import pytest
import torch
from helpers.support import assert_same

import tenloom
from tenloom import te, topi

X = np.float32([[0, -1.5, np.inf], [np.nan, 2, 0]])
N = np.int32([[7, -7, 0], [1, 2, 3]])


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        (lambda x, n: x == 0, lambda x, n: x == 0),
        (lambda x, n: 0 != n, lambda x, n: n != 0),  # noqa: SIM300
        (lambda x, n: topi.where(n == 0, x, 1.0), lambda x, n: np.where(n == 0, x, 1)),
        (lambda x, n: (n > 0) @ topi.transpose(n < 0), lambda x, n: (n > 0) @ (n < 0).T),
        (lambda x, n: x.equal(n), lambda x, n: x == n),
        (lambda x, n: te.isnan(x), lambda x, n: np.isnan(x)),
        (lambda x, n: te.isinf(x), lambda x, n: np.isinf(x)),
        (lambda x, n: te.isfinite(x), lambda x, n: np.isfinite(x)),
        (lambda x, n: te.bitwise_not(n), lambda x, n: ~n),
        (lambda x, n: te.ceildiv(n, 2), lambda x, n: -(-n // 2)),
        (lambda x, n: te.ldexp(x, n), np.ldexp),
        (lambda x, n: te.cast(n, "int8"), lambda x, n: n.astype("int8")),
        (lambda x, n: te.reinterpret("float32", n), lambda x, n: n.view("float32")),
        (lambda x, n: te.all(x >= 0, n > 0), lambda x, n: (x >= 0) & (n > 0)),
        (lambda x, n: te.any(x > 0, n < 0), lambda x, n: (x > 0) | (n < 0)),
        (lambda x, n: (n * 65536) ** 2.0, lambda x, n: (n * 65536) ** 2.0),
    ],
)
def test_as_in_numpy(formula, reference):
    assert_same(tenloom.jit(formula)(X, N), reference(X, N))


def test_two_tensors_are_equal_if_they_are_the_same_one():
    a, b = te.placeholder((2,)), te.placeholder((2,))
    assert (a == a.op.output(0), a == b, a != b, a == "a") == (True, False, True, False)


def test_python_cannot_branch_on_a_tensor():
    with pytest.raises(ValueError, match="no truth value"):
        tenloom.jit(lambda x: x if x > 0 else -x)(X)


def test_l2_normalize_does_not_overflow_in_float16():
    x = np.float16([[300, 400]])
    assert_same(tenloom.jit(topi.nn.l2_normalize)(x, 1e-6, 1), np.float16([[0.6, 0.8]]))


def test_padding_on_one_side():
    assert_same(tenloom.jit(lambda n: topi.nn.pad(n, 1, 0))(N), np.pad(N, (1, 0)))


def test_a_slice_of_a_very_long_axis():
    x = te.placeholder((2**33,), "int8")
    assert topi.strided_slice(x, [2**32], [2**32 + 5]).shape[0] == 5


@pytest.mark.parametrize("rearrange", [topi.nn.depth_to_space, topi.nn.space_to_depth])
def test_blocks_must_divide(rearrange):
    with pytest.raises(ValueError, match="a multiple of"):
        rearrange(te.placeholder((1, 6, 3, 4)), 2)


def test_under_jit_two_tensors_compare_their_elements():
    count = tenloom.jit(
        lambda a, b: (topi.sum(a == b), topi.where(a != b, a, -1), topi.mean(a > 0))
    )
    matches, others, share = count(N, np.abs(N))
    assert (matches, share) == (5, 4 / 6)
    assert_same(others, np.where(N < 0, N, -1))


def test_under_jit_sizes_are_as_pythons_integers():
    pairs = tenloom.jit(lambda x: (x / (x.shape[0] * (x.shape[0] - 1)), x * (1 / x.shape[0])))
    for n in (50000, 60000, 70000, 80000):  # From the third on, the size is a variable.
        shares, parts = pairs(np.ones(n, "float32"))
        assert shares.dtype == parts.dtype == "float32"
        np.testing.assert_allclose([shares[0], parts[0]], [1 / (n * (n - 1)), 1 / n], rtol=1e-6)


def test_a_dtype_equals_other_libraries_names_for_it():
    dtype = te.placeholder((2,)).dtype
    assert [dtype == other for other in (np.float32, torch.float32, np.int8, None)] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: te.compute(x.shape, lambda i, j: x[i, j] if i == j else 0.0), "if_then_else"),
        (lambda x: te.compute(x.shape, lambda i, j: 1 if x[i, j] != 0 else 0), "if_then_else"),
        (lambda x: te.sum(x, 1), "topi.sum"),
        (lambda x: te.max(x, axis=1), "topi has"),
        (lambda x: te.where(x > 0, x, 0), "topi.where"),
    ],
)
def test_a_habit_from_numpy_gets_advice(formula, message):
    with pytest.raises(tenloom.error.Error, match=message):
        tenloom.jit(formula)(X)
