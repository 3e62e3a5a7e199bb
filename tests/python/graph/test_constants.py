"""Arguments that are packed once, and never served stale."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import tenloom
from tenloom import te, topi

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype("float32")


def dense(x, w):
    return topi.nn.relu(x @ w)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, jnp.array])
def test_any_change_to_a_constant_is_seen(convert):
    layer, x, w = tenloom.jit(dense, constants="w"), floats(20, 64), floats(64, 96)
    for change in (0, 0, 5, 0, -3):
        w[63, 95] += change  # Behind the back of PyTorch's version counter.
        got = layer(convert(x), w=convert(w))
        np.testing.assert_allclose(got, np.maximum(x @ w, 0), atol=1e-4)
    assert "w#0_packed" in layer.explain(x, w)


def test_one_function_serves_weights_of_many_shapes_and_layouts():
    layer = pickle.loads(pickle.dumps(tenloom.jit(lambda x, w: x @ w, constants=1)))
    for rows, depth in [(3, 32), (9, 33), (17, 40), (1, 40), (30, 50)] * 2:
        x, w = floats(rows, depth), floats(depth, depth)
        for view in (w, w.T, w[::-1]):
            np.testing.assert_allclose(layer(x, view), x @ view, atol=1e-4)


def test_a_convolution_gets_what_a_models_does():
    conv = tenloom.jit(lambda x, w: topi.nn.conv2d(x, w, 1, 1, 1), constants="w")
    x, w = torch.randn(1, 64, 32, 32), torch.randn(64, 64, 3, 3)
    torch.testing.assert_close(conv(x, w), torch.conv2d(x, w, padding=1), atol=2e-3, rtol=0)
    at_load, at_call = conv.explain(x, w).split("At each call")
    assert "winograd_filters" in at_load
    assert "winograd_products" in at_call
    assert "It packs" not in at_call


@pytest.mark.parametrize("rows", [1, 40])
def test_compile_takes_constants_and_keeps_them_narrow(rows, tmp_path):
    x, w = te.placeholder((rows, 200), name="x"), te.placeholder((70, 200), "int8", "w")
    scale = te.placeholder((70,), name="scale")
    decoded = te.compute(w.shape, lambda j, k: w(j, k).astype("float32") * scale(j), "decoded")
    function = te.create_prim_func([x, w, scale, x @ topi.transpose(decoded)])
    kernel = tenloom.compile(function, constants=["w", "scale"])
    assert "decoded" not in kernel.explain()
    kernel.export_library(tmp_path / "dense.so")
    a, b, c = floats(rows, 200), rng.integers(-128, 128, (70, 200), "int8"), floats(70)
    for same in (
        kernel,
        pickle.loads(pickle.dumps(kernel)),
        tenloom.runtime.load_module(tmp_path / "dense.so"),
    ):
        same(a, b, c, out := np.empty((rows, 70), "float32"))
        np.testing.assert_allclose(out, a @ (b * c[:, None]).T, atol=2e-2)


def test_a_constant_has_a_gradient():
    x, w = torch.randn(5, 16), torch.randn(16, 16, requires_grad=True)
    (got,) = torch.autograd.grad(tenloom.jit(dense, constants="w")(x, w).sum(), w)
    torch.testing.assert_close(got, torch.autograd.grad((x @ w).relu().sum(), w)[0])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"'weight' must be one of the parameters \(x, w\)"):
        tenloom.jit(dense, constants="weight")
    x = te.placeholder((4,), name="x")
    with pytest.raises(ValueError, match="is written, and so cannot be a constant"):
        tenloom.compile(te.create_prim_func([x, x + 1]), constants=1)
