"""Data in short groups, repeated elements and rows that data picks move as whole vectors."""

import re

import numpy as np
import pytest
from helpers.support import TARGETS, assert_same, build, random, run

from tenloom import te, topi


def check(inputs, formula, expected, target, symbolic=False):
    """With `symbolic`, the first axis of the first input is a variable, which `formula` gets."""
    first = te.var("n") if symbolic else inputs[0].shape[0]
    shapes = [(first, *inputs[0].shape[1:]), *(x.shape for x in inputs[1:])]
    tensors = [te.placeholder(shape, x.dtype) for shape, x in zip(shapes, inputs, strict=True)]
    kernel = build(*tensors, formula(first, *tensors), target=target)
    assert_same(run(kernel, inputs, expected), expected)
    return kernel.inspect_source("ll")


def assert_moves_whole_vectors(code):
    assert "shufflevector" in code
    assert not re.search("masked.(gather|scatter)|extractelement", code)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "bool"])
@pytest.mark.parametrize("members", [2, 3, 4])
@pytest.mark.parametrize("symbolic", [False, True])
def test_between_planes_and_groups(members, dtype, target, symbolic):
    groups = random((203, members), dtype)

    def to_planes(n, x):
        return te.compute((members, n), lambda c, i: x[i, c])

    def turned(n, x):
        return te.compute((n, members), lambda i, c: x[i, (c + 1) % members])

    for formula, expected in ((to_planes, groups.T), (turned, np.roll(groups, -1, 1))):
        code = check([groups], formula, np.ascontiguousarray(expected), target, symbolic)
        if dtype == "float32":
            assert_moves_whole_vectors(code)


@pytest.mark.parametrize("target", TARGETS)
def test_pairs_that_the_subscript_tells_apart(target):
    x, factors = random((5, 70), "int32"), random(35, "int32")

    def rotated(n, x, f):
        return te.compute(
            x.shape,
            lambda i, d: te.if_then_else(d % 2 == 0, 0 - x[i, d + 1], x[i, d - 1]) * f[d // 2],
        )

    expected = np.stack([-x[:, 1::2] * factors, x[:, ::2] * factors], -1).reshape(x.shape)
    assert_moves_whole_vectors(check([x, factors], rotated, expected, target))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("length", [256, 250])
def test_a_sum_over_packed_halves_of_bytes(target, length):
    packed = random((3, length // 2), "uint8")

    def total(n, q):
        k = te.reduce_axis((0, length))
        return te.compute((n,), lambda i: te.sum((q[i, k // 2] >> k % 2 * 4 & 15) * k, axis=k))

    halves = np.stack([packed & 15, packed >> 4], -1).reshape(3, -1)
    code = check([packed], total, np.int32(halves @ np.arange(length)), target)
    assert length != 256 or "masked.gather" not in code


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("width", [128, 37])
def test_rows_that_data_picks(target, width):
    table, picks = random((50, width), "int32"), random((6, 5), "uint8").astype("int64") % 50

    def bags(n, table, picks):
        k = te.reduce_axis((0, 5))
        return te.compute((6, width), lambda b, d: te.sum(table[picks[b, k], d], axis=k))

    code = check([table, picks], bags, table[picks].sum(1, dtype="int32"), target)
    assert "masked.gather" not in code


PIECEWISE = {
    "wrapped": lambda m, j: (j - 5) % 100,
    "repeated": lambda m, j: j // 30 + j % 30 * 2,
    "short repeats": lambda m, j: j // 8,
    "clamped": lambda m, j: m.minimum(m.maximum(j - 3, 0), 99),
    "reflected": lambda m, j: m.minimum(m.maximum(j - 19, 19 - j), 198 - (j - 19)),
    "backward": lambda m, j: (7 - 2 * j) % 97,
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", PIECEWISE)
def test_a_subscript_that_is_a_line_in_pieces(name, target):
    x, subscript = random((3, 100)), PIECEWISE[name]

    def formula(n, x):
        return te.compute((n, 200), lambda i, j: x[i, subscript(topi, j)])

    expected = np.ascontiguousarray(x[:, subscript(np, np.arange(200))])
    code = check([x], formula, expected, target, symbolic=True)
    assert name == "backward" or re.search(r"load <\d+ x float>|load float", code)


def test_a_reflection_past_the_edge_is_still_refused():
    x = te.placeholder((te.var("n"),))
    kernel = build(x, te.compute((64,), lambda j: x[te.max(j - 3, 3 - j)]))
    with pytest.raises(IndexError, match="index 60"):
        kernel(random(60), np.empty(64, "float32"))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("period", [5, 7, 24, 50])
def test_longer_groups_are_rows(period, target):
    a, b = random((3, 9), "int32"), random((2, period), "int32")

    def kronecker(n, a, b):
        return te.compute(
            (n * 2, 9 * period), lambda i, j: a[i // 2, j // period] * b[i % 2, j % period]
        )

    def tiled(n, b):
        return te.compute((n, 9 * period), lambda i, j: b[i, j % period])

    for code in (
        check([a, b], kronecker, np.kron(a, b), target),
        check([b], tiled, np.tile(b, 9), target, symbolic=True),
    ):
        assert "masked.gather" not in code
