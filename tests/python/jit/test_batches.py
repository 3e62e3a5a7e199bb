"""`vmap` gives one kernel, whose results are those of calling the function on each example."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers.support import assert_close, random
from torch.fx.experimental.proxy_tensor import make_fx

import tenloom
from tenloom import te, topi


def formula(x, w):
    return np.tanh(w @ x)


def call_out(x, w):
    return np.sort(w @ x) * x


def scatter(x, w):
    y = x.copy()
    y[np.argmax(x)] = w[0, 0]
    return y


def shared_branch(x, w):
    if w[0, 0] > 0:
        return w @ x
    return x * 2


def own_branch(x, w):
    y = x.copy()
    if x[0] > 0:
        y[1] = (w @ x).max()
    return y


def guarding_branch(x, w):
    position = (x[0] * 6).astype(np.int32)
    if position >= 0 and position < 4:
        return x * w[position]
    return -x


def shared_loop(x, w):
    scale = abs(w[0, 0]) + 0.01
    while scale < 20:
        x = np.tanh(w @ x)
        scale = scale * 3
    return x * scale


def own_loop(x, w):
    x = abs(x) + 0.01
    while x.sum() < 30:
        x = x * 2 + abs(w[0]) / 8
    return x


def branch_in_a_loop(x, w):
    y = x.copy()
    for i in range(100):
        if y[i % 4] > 0:
            y[(i + 1) % 4] -= w[0, 1] / 8
    return y


def loop_in_a_shared_branch(x, w):
    if w[0, 0] > -9:
        x = own_loop(x, w)
    return w @ x


def own_size(x, w):
    return w[0] * np.sort(x[: (x > 0).sum()]).sum() + x


def own_size_read_twice(x, w):
    kept = x[x > -1]
    centre = np.tanh(kept.sum() * w[0, 0])
    return x * ((kept - centre) ** 2).sum() + centre


def integer_write_in_a_branch(x, w):
    counts = (x > 0).astype(np.int32)
    if x[0] > 0:
        counts[1] = 5
    else:
        counts[2] += 1
    return x + counts.astype(np.float32)


def guarded_element(x, w):
    count, y = (x > 0).sum(), x.copy()
    if count < 2:
        y[count + 2] = w[0, count + 2] * w[:, count + 2].sum()
    return y


def guarded_loops(x, w):
    size = x[0] * 1
    if size > 0:
        while size < 5:
            size = size * 2
    count = (x[1] * 1e3).astype(np.int64) ** 3
    if count < 10**4:
        for _ in range(count):
            size = size / 2 + 1
    return x * size


def checked_conversion(x, w):
    return w[int(abs(x[0]))] * x


# JAX's arrays cannot be written.
WITHOUT_WRITES = [
    formula,
    call_out,
    shared_branch,
    guarding_branch,
    shared_loop,
    own_loop,
    loop_in_a_shared_branch,
    own_size,
    own_size_read_twice,
    checked_conversion,
    guarded_loops,
]
PROGRAMS = [
    *WITHOUT_WRITES,
    scatter,
    own_branch,
    branch_in_a_loop,
    integer_write_in_a_branch,
    guarded_element,
]


def examples(count=7):
    return np.clip(random((count, 4)), -3, 3), random((4, 4), seed=1)


@pytest.mark.parametrize("program", PROGRAMS)
def test_in_pytorch(program):
    x, w = examples()
    wanted = np.stack([program(row, w) for row in x])
    mapped = torch.vmap(tenloom.jit(program), (0, None))
    x, w = torch.tensor(x), torch.tensor(w)
    assert_close(mapped(x, w).numpy(), wanted)
    assert mapped(x[:0], w).shape == (0, 4)
    assert make_fx(mapped)(x, w).code.count("tenloom.run") == 1


@pytest.mark.parametrize("program", WITHOUT_WRITES)
def test_in_jax(program):
    x, w = examples()
    mapped = jax.vmap(tenloom.jit(program), (1, None))
    assert_close(np.asarray(mapped(x.T, w)), np.stack([program(row, w) for row in x]))
    text = jax.jit(mapped).lower(x.T, w).as_text()
    assert text.count("@tenloom_run") == 1
    assert "stablehlo.while" not in text


@pytest.mark.parametrize("program", PROGRAMS)
def test_vmap_of_vmap(program):
    x, w = examples(3)
    both = np.stack([w, -w])
    wanted = np.array([[program(row, matrix) for row in x] for matrix in both])
    mapped = torch.vmap(torch.vmap(tenloom.jit(program), (0, None)), (None, 0))
    assert_close(mapped(torch.tensor(x), torch.tensor(both)).numpy(), wanted)


def test_a_check_that_one_example_fails():
    x, w = examples()
    x[5, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        torch.vmap(tenloom.jit(checked_conversion), (0, None))(torch.tensor(x), torch.tensor(w))


def test_a_scan_beside_a_call_out():
    function = tenloom.jit(lambda x: topi.cumsum(topi.sort(x)))
    x = torch.tensor(random((5, 9)))
    torch.testing.assert_close(torch.vmap(function)(x), x.sort().values.cumsum(1))


def test_a_gradient_beside_a_call_out():
    function = tenloom.jit(lambda x, w: topi.take(x * w, topi.argsort(x)) ** 2)
    x, w = (torch.tensor(random(shape), requires_grad=True) for shape in [(5, 4), (4,)])
    head = torch.tensor(random((5, 4), seed=2))
    wanted = torch.autograd.grad((x * w).gather(1, x.argsort()) ** 2, (x, w), head)
    got = torch.autograd.grad(torch.vmap(function, (0, None))(x, w), (x, w), head)
    torch.testing.assert_close(got, wanted)


def test_gradients_through_a_size_from_data():
    function = tenloom.jit(lambda x: (x[: (x > 0).sum()] ** 2).sum())
    x = jnp.array([[1.0, -2, 3], [4, -5, -6]])
    assert jax.vmap(jax.grad(function))(x).tolist() == [[2, -4, 0], [8, 0, 0]]
    with pytest.raises(ValueError, match="put vmap outside grad"):
        jax.grad(lambda x: jax.vmap(function)(x).sum())(x)


def test_a_gradient_passes_by_a_size_from_data():
    function = tenloom.jit(lambda x, w: w * te.stop_gradient(x[: (x > 0).sum()].sum()))
    x = torch.tensor([[1.0, -2, 3], [4, -5, -6]])
    w = torch.ones(2, requires_grad=True)
    torch.vmap(function, (0, None))(x, w).sum().backward()
    assert w.grad.tolist() == [3, 3]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch_that_all_examples_share(sign):
    function = tenloom.jit(lambda x, w: te.cond(w[0, 0] > 0, lambda: w @ x, lambda: np.sort(x)))
    x, w = examples()
    w[0, 0] = sign
    got = torch.vmap(function, (0, None))(torch.tensor(x), torch.tensor(w))
    assert_close(got.numpy(), x @ w.T if sign > 0 else np.sort(x))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tensor_of_each_examples_own_length_has_several_readers(sign):
    @tenloom.jit
    def function(x, w):
        y = te.cond(x[0] > 0, lambda: x[:2] * 1, lambda: x[:3] * 2)
        return y.sum() * y.max() + te.cond(w[0] > 0, lambda: y.min(), lambda: x.min())

    x, w = examples()[0], np.float32([sign])
    rows = [row[:2] if row[0] > 0 else row[:3] * 2 for row in x]
    wanted = [
        y.sum() * y.max() + (y if sign > 0 else row).min() for y, row in zip(rows, x, strict=True)
    ]
    got = torch.vmap(function, (0, None))(torch.tensor(x), torch.tensor(w))
    assert_close(got.numpy(), np.array(wanted))


def test_results_of_different_shapes_are_refused():
    with pytest.raises(NotImplementedError, match="shape that depends on data"):
        torch.vmap(tenloom.jit(lambda x: x[x > 0]))(torch.ones(2, 3))


def test_an_own_gradient_on_a_size_from_data():
    inner = tenloom.jit(lambda x: x * 1, gradient=lambda head, result, x: head * 7)
    function = tenloom.jit(lambda x, mask: inner(x[mask > 0]).sum())
    x = torch.tensor(random((2, 3)), requires_grad=True)
    mask = torch.tensor([1.0, -1, 1])
    assert torch.autograd.grad(function(x[0], mask), x)[0].tolist() == [[7, 0, 7], [0, 0, 0]]
    shared = torch.vmap(function, (0, None))(x, mask)
    assert torch.autograd.grad(shared.sum(), x)[0].tolist() == [[7, 0, 7]] * 2

    each = torch.vmap(function)(x, torch.stack([mask, -mask]))
    torch.testing.assert_close(each, torch.stack([x[0, 0] + x[0, 2], x[1, 1]]))
    with pytest.raises(ValueError, match="put vmap outside grad"):
        each.sum().backward()


def test_an_own_gradient_in_a_branch():
    inner = tenloom.jit(lambda x: x * 1, gradient=lambda head, result, x: head * 7)
    function = tenloom.jit(lambda x: inner(x * 2) if x[0] > 0 else x)
    x = torch.tensor([[1.0, 2], [-1, 2]], requires_grad=True)
    torch.vmap(function)(x).sum().backward()
    assert x.grad.tolist() == [[14, 14], [1, 1]]


def test_an_own_gradient_on_a_view():
    inner = tenloom.jit(lambda x: x[::-1] * 1, gradient=lambda head, result, x: head * 7)
    x = torch.ones(2, 3, requires_grad=True)
    torch.vmap(tenloom.jit(lambda x: inner(x[1:])))(x).sum().backward()
    assert x.grad.tolist() == [[0, 7, 7]] * 2


def clipped_gradient(head, result, x, limit):
    return topi.minimum(head, limit), head * result


OWN_GRADIENTS = {
    "a formula": lambda x, limit: x * 1,
    "a branch": lambda x, limit: te.cond(x[0] > 0, lambda: x * 1, lambda: x + 0),
    "a size from data": lambda x, limit: x + 0 * x[: (x > 0).sum()].sum(),
}


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)], ids=str)
@pytest.mark.parametrize("identity", OWN_GRADIENTS.values(), ids=OWN_GRADIENTS)
def test_an_own_gradient_applies_to_each_example(identity, axes):
    inner = tenloom.jit(identity, gradient=clipped_gradient)
    function = tenloom.jit(lambda x, limit: inner(inner(x * 2, limit) * 3, limit))
    x, limit = (
        torch.tensor(random((4,) if axis is None else (5, 4), seed=seed), requires_grad=True)
        for seed, axis in enumerate(axes)
    )
    head = torch.tensor(random((5, 4), seed=3))
    got = torch.autograd.grad(torch.vmap(function, axes)(x, limit), (x, limit), head)

    middle = 3 * torch.minimum(head, limit)
    of_x, of_limit = 2 * torch.minimum(middle, limit), head * 6 * x + middle * 2 * x
    torch.testing.assert_close(got, (of_x.sum_to_size(x.shape), of_limit.sum_to_size(limit.shape)))
