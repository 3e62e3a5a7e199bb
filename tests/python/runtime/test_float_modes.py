"""A library that flushes subnormal numbers to zero on one thread changes nothing on the others."""

import numpy as np
import torch
from helpers.support import assert_same, run_python

import tenloom
from tenloom import te


def test_workers_that_started_under_xla_do_not_flush():
    code = """
        import jax, numpy as np, tenloom
        tenloom.set_num_threads(4)
        halve = tenloom.jit(lambda x: x * 0.5)
        jax.jit(halve)(np.ones(2**22, "float32")).block_until_ready()
        x = np.full(2**22, 1e-39, "float32")
        print(all(np.array_equal(halve(x), x * np.float32(0.5)) for _ in range(20)))
    """
    assert run_python(code) == "True"


def test_all_threads_flush_while_the_caller_does_and_no_longer():
    halve = tenloom.jit(lambda x: x * 0.5)
    x = np.full(2**22, 1e-39, "float32")
    expected = x * np.float32(0.5)
    for convert in (np.asarray, torch.from_numpy):
        assert_same(np.asarray(halve(convert(x))), expected)
        assert torch.set_flush_denormal(True)
        try:
            flushed = [np.asarray(halve(convert(x))) for _ in range(5)]
        finally:
            torch.set_flush_denormal(False)
        assert not np.any(flushed)
        assert_same(np.asarray(halve(convert(x))), expected)
    assert_same((torch.from_numpy(x) * 0.5).numpy(), expected)


def test_subnormal_constants_survive_a_caller_that_flushes():
    a = te.placeholder((8,))
    function = te.create_prim_func([a, te.compute((8,), lambda i: a[i] * 1e-39)])
    assert torch.set_flush_denormal(True)
    try:
        kernel = tenloom.compile(function)
    finally:
        torch.set_flush_denormal(False)
    x, out = np.full(8, 4, "float32"), np.empty(8, "float32")
    kernel(x, out)
    assert_same(out, x * np.float32(1e-39))
