"""Conditions that are linear in the axes become ranges."""

import math

import numpy as np
import pytest
from helpers.support import TARGETS, assert_close, build, random, run

from tenloom import te, topi

SKIPS = "keeps to the columns"


def attention(queries, keys, ahead, hides=False, behind=None):
    q, k, v = (te.placeholder((2, n, 24)) for n in (queries, keys, keys))
    d, j = te.reduce_axis((0, 24)), te.reduce_axis((0, keys))
    scores = te.compute((2, queries, keys), lambda h, i, j: te.sum(q[h, i, d] * k[h, j, d], d))

    def masked(h, i, j):
        hidden, seen = [j > i + ahead], [j <= i + ahead]
        if behind is not None:
            hidden, seen = [*hidden, j < i - behind], [*seen, j >= i - behind]
        if hides:
            return te.if_then_else(te.any(*hidden), -math.inf, scores[h, i, j])
        return te.if_then_else(te.all(*seen), scores[h, i, j], -math.inf)

    weights = topi.nn.softmax(te.compute(scores.shape, masked))
    return q, k, v, te.compute(q.shape, lambda h, i, c: te.sum(weights[h, i, j] * v[h, j, c], j))


def reference(q, k, v, ahead, behind=math.inf):
    distance = np.arange(k.shape[1]) - np.arange(q.shape[1])[:, None]
    is_seen = (distance <= ahead) & (distance >= -behind)
    with np.errstate(invalid="ignore"):
        scores = np.where(is_seen, np.einsum("hid,hjd->hij", q.astype("float64"), k), -np.inf)
        powers = np.exp(scores - scores.max(2, keepdims=True))
        return np.einsum("hij,hjd->hid", powers / powers.sum(2, keepdims=True), v)


@pytest.mark.parametrize(
    ("queries", "keys", "ahead", "hides"),
    [(700, 700, 0, False), (512, 901, 389, True), (600, 530, -200, False)],
)
def test_causal_attention_skips_what_is_masked(queries, keys, ahead, hides):
    kernel = build(*attention(queries, keys, ahead, hides))
    assert SKIPS in kernel.explain()
    q, k, v = (random((2, n, 24), seed=n + i) for i, n in enumerate((queries, keys, keys)))
    assert_close(run(kernel, [q, k, v], q), reference(q, k, v, ahead))
    # The formula reads a masked value, and not a masked key.
    q[0, 300, 0], k[1, -1, 0], v[0, -1, 3] = np.nan, np.inf, np.inf
    assert_close(run(kernel, [q, k, v], q), reference(q, k, v, ahead))


@pytest.mark.parametrize(
    ("queries", "keys", "ahead", "behind", "hides"),
    [(700, 700, 0, 100, False), (900, 530, 33, 17, True), (600, 801, 900, -5, False)],
)
def test_a_sliding_window_skips_both_sides(queries, keys, ahead, behind, hides):
    kernel = build(*attention(queries, keys, ahead, hides, behind))
    assert "first_column" in kernel.explain()
    q, k, v = (random((2, n, 24), seed=n + i) for i, n in enumerate((queries, keys, keys)))
    assert_close(run(kernel, [q, k, v], q), reference(q, k, v, ahead, behind))
    q[0, 300, 0], k[1, 0, 0], v[0, 0, 3] = np.nan, np.inf, np.inf
    assert_close(run(kernel, [q, k, v], q), reference(q, k, v, ahead, behind))


def test_causal_attention_of_any_length():
    n = te.var("n")
    kernel = build(*attention(n, n, 0))
    for length in (1, 17, 333):
        q, k, v = (random((2, length, 24), seed=i) for i in range(3))
        assert_close(run(kernel, [q, k, v], q), reference(q, k, v, 0))


@pytest.mark.parametrize("is_lower", [True, False])
@pytest.mark.parametrize("spelling", ["where", "zeros"])
def test_a_triangular_product_skips_its_zeros(spelling, is_lower):
    A, B, k = te.placeholder((500, 450)), te.placeholder((450, 70)), te.reduce_axis((0, 450))

    def element(i, j):
        is_kept = k <= i if is_lower else k > i
        if spelling == "where":
            return te.sum(A[i, k] * B[k, j], k, where=is_kept)
        return te.sum(te.if_then_else(is_kept, A[i, k], 0.0) * B[k, j], k)

    kernel = build(A, B, te.compute((500, 70), element))
    assert SKIPS in kernel.explain()
    a, b = random((500, 450)), random((450, 70), seed=1)
    mask = np.tri(500, 450, dtype=bool) == is_lower
    for odd in (0, np.inf):
        a[~mask], b[200, 3] = odd, odd
        with np.errstate(invalid="ignore"):
            terms = np.where(mask, a, 0)[:, :, None].astype("float64") * b
        expected = terms.sum(1, where=mask[:, :, None] | (spelling == "zeros"))
        assert_close(run(kernel, [a, b], expected.astype("float32")), expected)


def test_masked_columns_that_are_results_are_written():
    x = te.placeholder((400, 400))
    weights = topi.nn.softmax(
        te.compute(x.shape, lambda i, j: te.if_then_else(j <= i, x[i, j], -math.inf))
    )
    powers = np.tril(np.exp(data := random((400, 400))))
    assert_close(run(build(x, weights), [data], data), powers / powers.sum(1, keepdims=True))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("names_the_border", [False, True])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_stencil_keeps_its_border(names_the_border, is_symbolic, target):
    rows, n = (te.var("rows"), te.var("n")) if is_symbolic else (9, 131)
    u = te.placeholder((rows, n), "float64")

    def point(i, j):
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        if names_the_border:
            return te.if_then_else(
                te.any(i == 0, i == rows - 1, j == 0, j == n - 1), u[i, j], around
            )
        return te.if_then_else(te.all(i > 0, i < rows - 1, j > 0, j < n - 1), around, u[i, j])

    kernel = build(u, te.compute(u.shape, point), target=target)
    for shape in [(9, 131), (1, 1), (3, 16), (4, 17)] if is_symbolic else [(9, 131)]:
        data = random(shape, "float64")
        expected = data.copy()
        expected[1:-1, 1:-1] = data[:-2, 1:-1] + data[2:, 1:-1] + data[1:-1, :-2] + data[1:-1, 2:]
        assert_close(run(kernel, [data], data), expected)


@pytest.mark.parametrize("widths", [(200, 56, 301), (1, 700, 15, 16, 17, 130)])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_concatenation_loads_only_the_piece_that_it_is_in(widths, is_symbolic):
    parts = [te.placeholder((3, te.var("n") if is_symbolic else n)) for n in widths]
    data = [random((3, n), seed=n) for n in widths]
    expected = np.concatenate(data, 1)
    assert_close(run(build(*parts, topi.concatenate(parts, 1)), data, expected), expected)
