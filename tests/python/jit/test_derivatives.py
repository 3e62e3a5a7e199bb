"""Forward mode, recomputation, and derivatives of the user's own."""

import math
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers.jitted import l1_distance, plain_l1_distance
from helpers.support import assert_close, random, run_python
from jax.test_util import check_grads

import tenloom
from tenloom import error, te, tirx, topi


def doubles(*shapes):
    return [
        torch.tensor(random(shape, "float64", seed)).requires_grad_()
        for seed, shape in enumerate(shapes)
    ]


@tenloom.jit
def mixed(x, w, rows):
    weights = topi.nn.softmax(x @ w)
    return topi.take(weights, rows, 0) * topi.max(x), topi.argmax(x, 1), w * 2


def test_forward_mode_in_pytorch():
    rows = torch.tensor([2, 0, 2])
    assert torch.autograd.gradcheck(
        lambda x, w: mixed(x, w, rows)[::2], doubles((4, 3), (3, 5)), check_forward_ad=True
    )


TORCH_TRANSFORMS = {
    "jvp": lambda f: lambda x, y: torch.func.jvp(f, (x, y), (x * x, y.cos())),
    "jacfwd": lambda f: torch.func.jacfwd(f, 1),
    "hessian": lambda f: torch.func.hessian(lambda x, y: f(x, y).sin().sum()),
    "for each example": lambda f: torch.vmap(
        torch.func.grad(lambda x, y: f(x[None], y).sin().sum(), 1), (0, None)
    ),
    "twice vmap": lambda f: torch.vmap(
        torch.vmap(lambda x, y: f(x[None], y[None]), (None, 0)), (0, None)
    ),
}


@pytest.mark.parametrize("name", TORCH_TRANSFORMS)
def test_a_transform_of_pytorch(name):
    x, y = (v.detach() for v in doubles((5, 4), (6, 4)))
    got, wanted = (TORCH_TRANSFORMS[name](f)(x, y) for f in (l1_distance, plain_l1_distance))
    torch.testing.assert_close(got, wanted)


JAX_TRANSFORMS = {
    "jacfwd": lambda f: jax.jacfwd(f, 1),
    "hessian": lambda f: jax.jit(jax.hessian(lambda x, y: jnp.sin(f(x, y)).sum())),
    "for each example": lambda f: jax.vmap(
        jax.grad(lambda x, y: jnp.sin(f(x[None], y)).sum(), 1), (0, None)
    ),
    "grad of vmap": lambda f: jax.grad(
        lambda x, y: jnp.sin(jax.vmap(lambda row: f(row[None], y))(x)).sum(), 1
    ),
    "checkpoint": lambda f: jax.grad(lambda x, y: jnp.sin(jax.checkpoint(f)(x, y)).sum()),
    "grad of a loop": lambda f: jax.grad(
        lambda x, y: jax.lax.scan(lambda c, _: (c / 2, f(c, y)), x, length=3)[1].var(), 1
    ),
}


@pytest.mark.parametrize("name", JAX_TRANSFORMS)
def test_a_transform_of_jax(name):
    with jax.enable_x64():
        x, y = (jnp.asarray(v.detach().numpy()) for v in doubles((5, 4), (6, 4)))
        got, wanted = (JAX_TRANSFORMS[name](f)(x, y) for f in (l1_distance, plain_l1_distance))
    assert_close(np.asarray(got), np.asarray(wanted), 4096)


def test_both_modes_in_jax_to_the_second_order():
    with jax.enable_x64():
        given = [jnp.asarray(v.detach().numpy()) for v in doubles((4, 3), (3, 5))]
        check_grads(lambda x, w: mixed(x, w, jnp.array([2, 0]))[::2], given, 2)


def test_a_shared_weight_under_shard_map_gets_every_devices_gradient():
    run_python("""
        import jax, jax.numpy as jnp, tenloom
        jax.config.update("jax_num_cpu_devices", 2)
        mesh, P = jax.sharding.Mesh(jax.devices(), "d"), jax.sharding.PartitionSpec
        product = tenloom.jit(lambda x, w: x * w)
        mapped = jax.shard_map(product, mesh=mesh, in_specs=(P("d"), P()), out_specs=P("d"))
        x, w = jnp.array([[0.0, 1], [2, 3]]), jnp.array([5.0, 6])
        of_x, of_w = jax.grad(lambda x, w: mapped(x, w).sum(), (0, 1))(x, w)
        assert (of_x.tolist(), of_w.tolist()) == ([[5, 6], [5, 6]], [2, 4])
    """)


def prefix_sum(x):
    return (x[: (x > 0).sum()] ** 2).sum()


def sorted_prefix(x):
    return (topi.sort(x[: (x > 0).sum()]).sum() > 0) * (x[int(x[0] * 0.1)] ** 2)


def test_a_gradient_through_a_size_from_data():
    x = [2.0, -1.0, 3.0, -5.0]
    for formula, wanted in [(prefix_sum, [4, -2, 0, 0]), (sorted_prefix, [4, 0, 0, 0])]:
        function = tenloom.jit(formula)
        assert torch.func.grad(function)(torch.tensor(x)).tolist() == wanted
        assert jax.grad(function)(jnp.array(x)).tolist() == wanted


def attention(q, k, v):
    return topi.nn.softmax(q @ topi.transpose(k)) @ v


def nearest(x, y):
    k, j = te.reduce_axis((0, x.shape[1])), te.reduce_axis((0, y.shape[0]))
    squares = te.compute(
        (x.shape[0], y.shape[0]), lambda a, b: te.sum((x[a, k] - y[b, k]) ** 2, axis=k)
    )
    return te.compute((x.shape[0],), lambda a: te.min(squares[a, j], axis=j))


QUADRATIC = {
    attention: (3, lambda q, k, v: (q @ k.T).softmax(-1) @ v),
    nearest: (2, lambda x, y: ((x[:, None] - y) ** 2).sum(-1).amin(1)),
}


@pytest.mark.parametrize("formula", QUADRATIC)
def test_recomputed_gradients(formula):
    count, plain = QUADRATIC[formula]
    function, given = tenloom.jit(formula), doubles(*[(1500, 4)] * count)
    got, wanted = (torch.autograd.grad(f(*given).sin().sum(), given) for f in (function, plain))
    torch.testing.assert_close(got, wanted)
    assert torch.autograd.gradcheck(
        function, given, eps=1e-7, fast_mode=True, check_forward_ad=True
    )


@pytest.mark.parametrize("formula", QUADRATIC)
def test_gradients_store_no_square(formula):
    given = [te.placeholder((8192, 16)) for _ in range(QUADRATIC[formula][0])]
    result = formula(*given)
    head = te.placeholder(result.shape)
    function = te.create_prim_func([*given, head, *te.gradient(result, given, head)])
    script = tenloom.compile(function).inspect_source("script")
    shapes = re.findall(r"alloc_buffer\(\(([\d, ]+)\)", script)
    assert shapes
    assert max(math.prod(map(int, re.findall(r"\d+", s))) for s in shapes) <= 8192 * 256


def root_gradient(head, result, x, scale):
    return head * result / (3 * x), topi.sum(head * result) / scale


@tenloom.jit(gradient=root_gradient)
def scaled_root(x, scale):
    return te.compute(x.shape, lambda i: tirx.call_extern("float64", "cbrt", x[i])) * scale


@tenloom.jit
def around_a_root(x, scale):
    return scaled_root(x * x + 1, scale) * x


@pytest.mark.parametrize("function", [scaled_root, around_a_root])
def test_a_gradient_of_the_users_own(function):
    given = doubles((5,), ())
    assert torch.autograd.gradcheck(function, given, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, given)
    with jax.enable_x64():
        check_grads(function, [jnp.asarray(v.detach().numpy()) for v in given], 1)


def test_an_own_gradient_takes_the_place_of_the_derived_one():
    def straight_through(head, result, x):
        return head

    rounded = tenloom.jit(lambda x: topi.round(x), gradient=straight_through)
    for function in (
        rounded,
        pickle.loads(pickle.dumps(rounded)),
        torch.compile(rounded, backend="aot_eager", fullgraph=True),
        lambda x: torch.vmap(rounded)(x),
    ):
        x = torch.tensor([[0.4, 2.6]], requires_grad=True)
        function(x).square().sum().backward()
        assert x.grad.tolist() == [[0, 6]]
    assert jax.grad(lambda x: (rounded(x) ** 2).sum())(jnp.array([0.4, 2.6])).tolist() == [0, 6]


def test_an_own_gradient_of_several_results():
    def gradient(heads, results, x, count):
        return heads[0] + count * heads[2], None

    function = tenloom.jit(lambda x, count: (x * 0, topi.argmax(x), x * 0), gradient=gradient)
    x = torch.ones(3, requires_grad=True)
    first, _, last = function(x, 10)
    assert torch.autograd.grad(last.sum(), x, retain_graph=True)[0].tolist() == [10] * 3
    assert torch.autograd.grad((first + last).sum(), x)[0].tolist() == [11] * 3


def test_a_value_that_an_own_gradient_reads_is_guarded():
    settings = {"factor": 2.0}
    function = tenloom.jit(lambda x: x, gradient=lambda head, *_: head * settings["factor"])
    x = torch.ones(1, requires_grad=True)
    for settings["factor"] in (2.0, 3.0):
        assert torch.autograd.grad(function(x).sum(), x)[0] == settings["factor"]


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda head, *_: head, "a tensor or None for each of x, y, got 1"),
        (lambda head, *_: (head, topi.sum(head)), r"the shape \(3,\) for 'y'"),
    ],
)
def test_a_gradient_that_does_not_fit(gradient, message):
    with pytest.raises(error.ValueError, match=message):
        tenloom.jit(lambda x, y: x * y, gradient=gradient)(np.ones(3), np.ones(3))


def test_a_gradient_for_a_key_that_there_is_not():
    function = tenloom.jit(lambda p: p["a"], gradient=lambda head, *_: {"A": head})
    with pytest.raises(error.ValueError, match=r"'p' has no .'A'."):
        function({"a": np.ones(3)})


def test_an_own_gradient_cannot_miss_a_captured_tensor():
    @tenloom.jit
    def outer(x, y):
        return tenloom.jit(lambda v: v * y, gradient=lambda head, *_: head * y)(x)

    with pytest.raises(error.ValueError, match="reads 'y', which its gradient would miss"):
        outer(np.ones(3), np.ones(3))
