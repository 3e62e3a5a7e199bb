import importlib.util
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest
from helpers.jitted import l1_distance, plain_l1_distance
from helpers.support import assert_close, random, run_command
from jax.test_util import check_grads

import tenloom
from tenloom import topi

X, Y = random((5, 4)), random((6, 4), seed=1)
TRANSFORMS = {
    "none": lambda f: f,
    "jit": jax.jit,
    "grad": lambda f: jax.grad(lambda x, y: jnp.sin(f(x, y)).sum(), 1),
    "jit of grad": lambda f: jax.jit(jax.grad(lambda x, y: jnp.sin(f(x, y)).sum())),
    "grad of jit": lambda f: jax.grad(lambda x, y: jnp.sin(jax.jit(f)(x, y)).sum()),
    "vmap": lambda f: lambda x, y: jax.vmap(f, (0, None))(jnp.stack([x, -x]), y),
    "jacobian": jax.jacrev,
    "scan": lambda f: lambda x, y: jax.lax.scan(lambda c, _: (c / 2, f(c, y)), x, length=3)[1],
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_under_a_transform(name):
    x, y = jnp.asarray(X), jnp.asarray(Y)
    actual, expected = (TRANSFORMS[name](f)(x, y) for f in (l1_distance, plain_l1_distance))
    assert isinstance(actual, jax.Array)
    assert_close(np.asarray(actual), np.asarray(expected))


@tenloom.jit
def looked_up(table, rows, scale):
    return topi.nn.softmax(topi.take(table, rows, 0, mode="fast") * scale), topi.argmax(table, 1)


def test_second_derivatives_with_integers_and_changing_numbers():
    with jax.enable_x64():
        for n in range(2, 6):
            rows = jnp.arange(n) % 3
            check_grads(
                lambda x, rows=rows, n=n: looked_up(x, rows, n / 3)[0], [jnp.float64(X)], 2, ["rev"]
            )


def test_without_64_bit_arrays():
    function = tenloom.jit(lambda x, y: (x * y).astype("float64"))
    for f in (function, jax.jit(function)):
        result = f(jnp.asarray(X), X.astype("float64"))
        assert result.dtype == "float32"
        assert_close(np.asarray(result), X * X)


def test_an_error_in_a_kernel_reaches_the_caller():
    with pytest.raises(Exception, match="out of bounds"):
        jax.block_until_ready(jax.jit(looked_up)(X, jnp.array([9]), 1.0))


def test_the_declarations_agree_with_xlas_header():
    here = Path(__file__).parent
    folders = [here.parents[2] / "python" / "bindings", Path(jaxlib.__file__).parent / "include"]
    includes = [f"-I{folder}" for folder in folders]
    assert not run_command("c++", "-std=c++20", "-fsyntax-only", *includes, here / "xla_layout.cc")


def test_too_old_a_jax_is_refused_with_the_least_version(monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", (0, 6, 1))
    with pytest.raises(NotImplementedError, match=r"JAX 0\.6\.2 or later"):
        runpy.run_path(importlib.util.find_spec("tenloom._jit.for_jax").origin)
