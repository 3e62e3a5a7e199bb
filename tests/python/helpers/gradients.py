"""Checks derivatives against finite differences, for seeded random formulas too.

Run this file with a count, and optionally a first seed, for a longer search than the tests make.
"""

import sys

import numpy as np
import torch

import tenloom
from helpers import formulas
from helpers.support import assert_close, build, random, run
from tenloom import te

# Beyond this many entries, a Jacobian is checked in random directions.
MOST_ENTRIES = 100_000


def check_with_torch(function, arrays, twice=True):
    """Runs PyTorch's `gradcheck`. Returns the gradients of the float arrays, for the heads of
    `heads_like`."""
    jitted = tenloom.jit(function)
    inputs = [
        torch.tensor(x.ravel()).reshape(x.shape).requires_grad_(x.dtype.kind == "f") for x in arrays
    ]
    floats = [x for x in inputs if x.requires_grad]
    outputs = jitted(*inputs)
    is_large = sum(x.numel() for x in floats) * sum(y.numel() for y in outputs) > MOST_ENTRIES
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(jitted, inputs, fast_mode=is_large)
    if twice:
        assert torch.autograd.gradgradcheck(jitted, inputs, fast_mode=True)
    heads = [torch.from_numpy(head) for head in heads_like(outputs)]
    return [x.numpy() for x in torch.autograd.grad(outputs, floats, heads, materialize_grads=True)]


def heads_like(outputs):
    return [random(tuple(y.shape), "float64", seed) for seed, y in enumerate(outputs)]


def check_symbolic(inputs, outputs, arrays, results, expected, sizes=None):
    """`te.gradient` must give what has been checked for fixed sizes."""
    floats = [x for x in inputs if x.dtype == "float64"]
    heads = [te.placeholder(y.shape, y.dtype) for y in outputs]
    parts = [te.gradient(y, floats, head) for y, head in zip(outputs, heads, strict=True)]
    totals = [sum(terms) for terms in zip(*parts, strict=True)]
    totals = [x if isinstance(x, te.Tensor) else te.compute((), lambda x=x: x) for x in totals]
    sizes = sizes or {}
    kernel = build(*sizes.values(), *inputs, *heads, *totals)
    actual = run(kernel, [*sizes, *arrays, *heads_like(results)], *expected)
    for got, wanted in zip(actual if len(expected) > 1 else [actual], expected, strict=True):
        assert_close(got, wanted, 4096)


class Formula(formulas.Program):
    """A random float64 formula, whose inputs have no ties. It reads the `given` tensors, if there
    are any."""

    most_points = 3000
    raggedness = (0,)

    def __init__(self, seed, given=()):
        self.given = iter(given)
        with np.errstate(all="ignore"):
            super().__init__(seed, "float64", symbolic=0 if given else 0.7)

    def placeholder(self, shape, dtype):
        tensor = super().placeholder(shape, dtype)
        tensor.formal = next(self.given, tensor.formal)
        if dtype == "float64":
            tensor.values = np.asarray(self.data.uniform(-1, 1, tensor.values.shape))
        return tensor

    def combine(self, a, b):
        both = super().combine(a, b)
        name = self.rng.choice(["tanh", "sin", "atan", *[None] * 6])
        return (
            formulas.Both(getattr(te, name)(both.formal), getattr(np, name)(both.values))
            if name
            else both
        )


def search(check):
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    failures = 0
    for seed in range(first, first + int(sys.argv[1])):
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r:.300}", flush=True)
    return failures > 0


def check_seed(seed):
    """Checks the gradients of a random formula. Returns False if it has nothing to
    differentiate."""
    program = Formula(seed)
    arrays = [x.values for x in program.inputs]
    results = [y.values for y in program.outputs]
    if not arrays or not all(np.isfinite(stage.values).all() for stage in program.stages):
        return False
    expected = check_with_torch(
        lambda *given: tuple(y.formal for y in Formula(seed, given).outputs), arrays, seed % 3 == 0
    )
    sizes = {value: size for value, size in program.sizes.items() if not isinstance(size, int)}
    inputs, outputs = ([x.formal for x in part] for part in (program.inputs, program.outputs))
    check_symbolic(inputs, outputs, arrays, results, expected, sizes)
    return True


if __name__ == "__main__":
    sys.exit(search(check_seed))
