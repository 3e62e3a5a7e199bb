"""The online softmax, against the plain one in float64."""

import math

import numpy as np
import pytest
import torch
from helpers.devices import ON_CUDA, on_device, on_gpus
from helpers.support import assert_close, random, run

import tenloom
from tenloom import te, topi


def attention(q, k, v, mask, softmax=topi.nn.softmax):
    """Each head of the keys serves a group of the queries'."""
    d, j = te.reduce_axis((0, q.shape[-1])), te.reduce_axis((0, k.shape[1]))
    scores = te.compute(
        (*q.shape[:-1], k.shape[1]), lambda h, g, i, t: te.sum(q[h, g, i, d] * k[h, t, d], axis=d)
    )
    shares = softmax(te.compute(scores.shape, lambda *i: scores(*i) + mask(*i[2:])))
    return te.compute(
        (*q.shape[:-1], v.shape[2]),
        lambda h, g, i, e: te.sum(shares[h, g, i, j] * v[h, j, e], axis=j),
    )


def inputs_for(rows, keys, depth, width, dtype="float32"):
    shapes = (2, 2, rows, depth), (2, keys, depth), (2, keys, width)
    causal = np.where(np.tri(rows, keys, keys - rows), 0, -np.inf).astype(dtype)
    return [*(random(shape, dtype, seed) for seed, shape in enumerate(shapes)), causal]


def reference(q, k, v, mask):
    q, k, v, mask = (torch.tensor(x.astype("float64")) for x in (q, k, v, mask))
    return ((q @ k[:, None].mT + mask).softmax(-1) @ v[:, None]).numpy()


def check(inputs, wanted, target, formula=attention, symbolic=(), epsilons=32):
    sizes = {n: te.var(f"n{n}") for n in symbolic}
    tensors = [te.placeholder([sizes.get(n, n) for n in x.shape], x.dtype.name) for x in inputs]
    module = tenloom.compile(te.create_prim_func([*tensors, formula(*tensors)]), target)
    got = run(on_device(module, target), inputs, wanted.astype(inputs[0].dtype))
    assert_close(got, wanted, epsilons)
    return module.explain()


@on_gpus
@pytest.mark.parametrize("symbolic", [(), (21, 75)])
def test_odd_sizes(symbolic, target):
    inputs = inputs_for(21, 75, 20, 13)
    assert "online softmax" in check(inputs, reference(*inputs), target, symbolic=symbolic)


@ON_CUDA
@pytest.mark.parametrize(
    ("dtype", "sizes"), [("float16", (40, 150, 64, 64)), ("bfloat16", (19, 70, 24, 41))]
)
def test_tensor_cores(dtype, sizes):
    inputs = inputs_for(*sizes, dtype)
    assert "keys, by mma.sync" in check(inputs, reference(*inputs), "cuda", epsilons=2)


def forgiving_softmax(x):
    """A row that is all masked gives zeros, as in PyTorch's attention."""
    top = topi.where(topi.equal(largest := topi.max(x, 3, True), -math.inf), 0.0, largest)
    powers = topi.exp(x - top)
    return powers / topi.maximum(topi.sum(powers, 3, True), 1.0)


@on_gpus
@pytest.mark.parametrize("softmax", [topi.nn.softmax, forgiving_softmax])
def test_rows_that_are_masked_huge_or_not_finite(softmax, target):
    *_, mask = inputs = inputs_for(16, 140, 16, 16)
    mask[0], mask[1, :100], mask[2, 90], mask[3, 5], mask[4, 70] = (
        -np.inf,
        -np.inf,
        1e30,
        np.nan,
        np.inf,
    )
    wanted = reference(*inputs)
    if softmax is forgiving_softmax:
        wanted[:, :, 0] = 0
    assert "online softmax" in check(inputs, wanted, target, lambda *x: attention(*x, softmax))


BANDS = {
    "causal": lambda i, j: j <= i + 30,
    "window": lambda i, j: (j <= i) & (j > i - 70),
    "later keys": lambda i, j: j >= 2 * i,
}


@on_gpus
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("band", BANDS.values(), ids=BANDS)
def test_masked_tiles_are_skipped_unless_a_value_is_not_finite(band, dtype, target):
    def formula(q, k, v, _):
        def softmax(x):
            def masked(h, g, i, j):
                return te.if_then_else(band(i, j), x[h, g, i, j], te.const(-math.inf, x.dtype))

            return topi.nn.softmax(te.compute(x.shape, masked))

        return attention(q, k, v, lambda i, j: te.const(0, dtype), softmax)

    q, k, v, _ = inputs = inputs_for(256, 300, 16, 16, dtype)
    mask = np.where(band(*np.indices((256, 300))), 0, -np.inf)
    small = f"{target} -multi_processor_count=1"
    assert "are skipped" in check(inputs, reference(q, k, v, mask), small, formula, epsilons=64)
    v[0, 0, 1] = v[1, -1, 2] = np.inf
    check(inputs, reference(q, k, v, mask), small, formula, epsilons=64)


@on_gpus
def test_a_total_of_something_else_is_no_softmax(target):
    def lopsided(x):
        top = topi.max(x, 3, True)
        return topi.exp(x - top) / topi.sum(topi.exp(x + x - top), 3, True)

    q, k, v, mask = inputs = inputs_for(16, 24, 16, 16)
    x = q @ k[:, None].swapaxes(2, 3) + mask
    top = x.max(3, keepdims=True)
    wanted = np.exp(x - top) / np.exp(2 * x - top).sum(3, keepdims=True) @ v[:, None]
    assert "online" not in check(inputs, wanted, target, lambda *x: attention(*x, lopsided))


@on_gpus
def test_scores_that_only_a_condition_keeps_in_bounds(target):
    def with_padding(x):
        def later(h, g, i, j):
            return te.if_then_else(j >= 12, x[h, g, i, j - 12], -math.inf)

        return topi.nn.softmax(te.compute(x.shape, later))

    q, k, v, mask = inputs = inputs_for(16, 40, 16, 16)
    wanted = reference(q, k[:, :-12], v[:, 12:], mask[:, :-12])
    check(inputs, wanted, target, lambda *x: attention(*x, with_padding))


@on_gpus
def test_no_keys_give_zeros(target):
    inputs = inputs_for(16, 0, 21, 16, "float16")
    assert "online softmax" in check(inputs, np.zeros((2, 2, 16, 16)), target, symbolic=[0])
