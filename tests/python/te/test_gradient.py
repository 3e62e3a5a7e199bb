import re

import numpy as np
import pytest
import torch
from helpers import gradients
from helpers.support import TARGETS, assert_close, assert_same, build, matmul, random, run

import tenloom
from tenloom import error, te, topi


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_gradcheck_of_random_formulas(first):
    assert sum(map(gradients.check_seed, range(first, first + 10))) >= 5


def derivative(function, *arrays):
    """Of the sum of its elements, by the first array."""

    def gradient(*inputs):
        output = function(*inputs)
        return te.gradient(output, inputs[0], topi.full_like(output, 1))[0]

    return tenloom.jit(gradient)(*arrays)


def test_without_a_head_it_is_the_jacobian():
    a, b, c = matmul(2, 3, 4)
    x, y = random((2, 4)), random((4, 3), seed=1)
    expected = torch.autograd.functional.jacobian(torch.matmul, (torch.tensor(x), torch.tensor(y)))
    actual = run(build(a, b, *te.gradient(c, [a, b])), [x, y], *(j.numpy() for j in expected))
    for got, wanted in zip(actual, expected, strict=True):
        assert_close(got, wanted.numpy())


def test_a_head_may_have_a_batch_and_an_input_may_be_a_stage():
    x, head = te.placeholder((4,)), te.placeholder((3, 4))
    middle = x + 1
    kernel = build(x, head, *te.gradient(middle * middle, middle, head))
    v, h = random(4), random((3, 4), seed=1)
    assert_close(run(kernel, [v, h], h), 2 * (v + 1) * h)


@pytest.mark.parametrize(
    "name", ["exp2", "exp10", "expm1", "log1p", "atan2", "hypot", "copysign", "pow", "fmod"]
)
def test_the_functions_that_topi_lacks(name):
    function = getattr(te, name)
    arrays = [random(9, "float64") + 1.5, random(9, "float64", 1)][: function.__code__.co_argcount]
    gradients.check_with_torch(lambda *x: (function(*x),), arrays)


KINKS = {
    "abs": (abs, [-1, 0, 2], [-1, 0, 1]),
    "relu": (topi.nn.relu, [-1, 0, 2], [0, 0, 1]),
    "clip": (lambda x: topi.clip(x, 0, 2), [0, 1, 2], [0, 1, 0]),
    "a tie with a number": (lambda x: te.max(x, 0), [-1, 0, 2], [0, 0.5, 1]),
    "kinks that cancel": (lambda x: te.min(x, 0) - te.log1p(te.exp(-abs(x))), [0], [0.5]),
    "a tie of variables": (lambda x: te.max(x, topi.flip(x, 0)), [1, 5, 1], [1, 1, 1]),
    "the first extreme": (topi.max, [1, 3, 3], [0, 1, 0]),
    "the first extreme of a formula": (lambda x: topi.min(abs(x)), [4, -3, 3], [0, -1, 0]),
    "an untaken side": (
        lambda x: te.compute(3, lambda i: te.if_then_else(x[i] > 0, te.sqrt(x[i]), 0)),
        [-1, 0, 4],
        [0, 0, 0.25],
    ),
    "a stop": (lambda x: x * te.stop_gradient(x), [1, 2, 3], [1, 2, 3]),
    "no dependence": (lambda x: topi.full_like(x, 2), [1, 2, 3], [0, 0, 0]),
}


@pytest.mark.parametrize("name", KINKS)
def test_where_finite_differences_cannot_tell(name):
    function, point, expected = KINKS[name]
    assert_same(derivative(function, np.float32(point)), np.float32(expected))


def log_sum(x):
    k = te.reduce_axis((0, 4))
    reducer = te.comm_reducer(lambda a, b: te.log(te.exp(a) + te.exp(b)), lambda _: -np.inf)
    return te.compute((), lambda: reducer(x[k], axis=k))


REFUSALS = {
    "an extern stage": lambda x: te.extern((4,), [x], lambda i, o: o[0].vstore([0], i[0][0])),
    "its combiner is none of": log_sum,
    "call_extern has no derivative": lambda x: te.compute(
        (4,), lambda i: tenloom.tirx.call_extern("float32", "cbrtf", x[i])
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_has_no_derivative_says_why(reason):
    x = te.placeholder((4,))
    with pytest.raises(error.ValueError, match=f"cannot differentiate '.*': {reason}"):
        te.gradient(REFUSALS[reason](x), x)
    assert te.gradient(te.stop_gradient(REFUSALS[reason](x)) * x, x)


def test_mistakes():
    x, n = te.placeholder((4,)), te.placeholder((4,), "int32", "n")
    with pytest.raises(error.TypeError, match="'n' is int32"):
        te.gradient(x * n, n)
    with pytest.raises(error.ValueError, match=re.escape("ends in (4,)")):
        te.gradient(x + 1, x, te.placeholder((5,)))
    with pytest.raises(error.TypeError, match="got float"):
        te.gradient(x + 1, [2.0])


# Each would take 10^12 steps if every element searched for the terms that read it.
LONG = 1_000_000
ORDER = np.random.default_rng(0).integers(0, LONG, LONG)
LINEAR = {
    "gather": (topi.take, lambda x, i: x[i]),
    "running sum": (lambda x, _: topi.cumsum(x), lambda x, _: x.cumsum(0)),
    "stride": (lambda x, _: topi.strided_slice(x, [1], [LONG], [3]), lambda x, _: x[1::3]),
    "reshape": (
        lambda x, _: topi.transpose(topi.reshape(x, (1000, -1))),
        lambda x, _: x.view(1000, -1).T,
    ),
    "not linear": (
        lambda x, _: te.compute((LONG,), lambda i: x[(i % 1000) * (i // 1000)]),
        lambda x, _: x[torch.arange(1000).outer(torch.arange(1000))],
    ),
    "pooling": (
        lambda x, _: topi.nn.pool1d(topi.reshape(x, (1, 1, -1)), 3, 2, 1, 1, "max"),
        lambda x, _: torch.max_pool1d(x[None], 3, 2, 1),
    ),
}


@pytest.mark.parametrize("name", LINEAR)
def test_the_work_is_of_the_order_of_the_forward_pass(name):
    function, reference = LINEAR[name]
    x = torch.tensor(random(LONG), requires_grad=True)
    reference(x, torch.tensor(ORDER)).sum().backward()
    assert_close(derivative(function, x.detach().numpy(), ORDER), x.grad.numpy())


def test_a_product_of_axes_as_a_subscript_makes_a_scatter():
    x = te.placeholder((LONG,))
    y = LINEAR["not linear"][0](x, None)
    assert "is a scatter" in build(x, *te.gradient(y, x, topi.full_like(y, 1))).explain()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("stride", [1, 2])
def test_the_gradients_of_a_convolution_are_contractions(stride, target):
    x, w = te.placeholder((2, 16, 18, 18)), te.placeholder((24, 16, 3, 3))
    y = topi.nn.conv2d_nchw(x, w, stride, 1)
    head = te.placeholder(y.shape)
    kernel = build(x, w, head, *te.gradient(y, [x, w], head), target=target)
    assert kernel.explain().count("is a contraction") == 2
    arrays = [random(tuple(map(int, t.shape)), seed=i) for i, t in enumerate([x, w, head])]
    a, b, h = (torch.tensor(v).double().requires_grad_() for v in arrays)
    torch.conv2d(a, b, None, stride, 1).backward(h)
    for got, wanted in zip(run(kernel, arrays, *arrays[:2]), (a, b), strict=True):
        assert_close(got, wanted.grad.numpy())


def over(reducer, bounds, term, where=None):
    def function(x):
        def element(i):
            k = te.reduce_axis(bounds(i, x.shape[0]))
            return reducer(term(x[k]), axis=k, where=where and where(i, k))

        return te.compute(x.shape, element)

    return function


def backward(function):
    return lambda x: function(x.flip(0)).flip(0)


RUNNING = {
    "from here on": (over(te.sum, lambda i, n: (i, n), abs), backward(lambda x: x.abs().cumsum(0))),
    "of a formula": (
        over(te.sum, lambda i, n: (0, n), te.sin, lambda i, k: k <= i),
        lambda x: x.sin().cumsum(0),
    ),
    "maximum": (over(te.max, lambda i, n: (0, i + 1), lambda v: v), lambda x: x.cummax(0)[0]),
    "minimum from here on": (
        over(te.min, lambda i, n: (i, n), te.exp),
        backward(lambda x: x.exp().cummin(0)[0]),
    ),
}


@pytest.mark.parametrize("length", [1, 7, LONG])
@pytest.mark.parametrize("name", RUNNING)
def test_running_reductions_go_back_in_linear_time(name, length):
    function, reference = RUNNING[name]
    x = torch.tensor(random(length, "float64"), requires_grad=True)
    reference(x).sum().backward()
    assert_close(derivative(function, x.detach().numpy()), x.grad.numpy(), max(length, 4096))


def test_ranges_that_are_always_empty():
    function = over(te.sum, lambda i, n: (0, i - 9), te.log)
    assert_same(derivative(function, np.zeros(5, "float32")), np.zeros(5, "float32"))


@pytest.mark.parametrize(
    "subscripts",
    [lambda i, k: (i, i + k), lambda i, k: (i + k, i + k), lambda i, k: (i + k, 2 * i + k)],
)
def test_an_axis_in_several_subscripts(subscripts):
    def band(x):
        k = te.reduce_axis((0, 3))
        return (te.compute((5,), lambda i: te.sum(x[subscripts(i, k)], axis=k)),)

    gradients.check_with_torch(band, [random((8, 12), "float64")])


def test_a_window_of_unknown_length_may_be_the_longer():
    n, m = te.var("n"), te.var("m")
    x, w, head = te.placeholder((n + m - 1,)), te.placeholder((m,)), te.placeholder((n,))
    k = te.reduce_axis((0, m))
    y = te.compute((n,), lambda i: te.sum(x[i + k] * w[k], axis=k))
    kernel = build(w, head, *te.gradient(y, x, head))
    taps, heads = random(LONG), random(2, seed=1)
    expected = np.convolve(taps, heads)
    assert_close(run(kernel, [taps, heads], expected), expected)
