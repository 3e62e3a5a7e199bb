"""The error of the vector math functions, in units in the last place.

`python accuracy.py` tries every float32, which takes some minutes for each function named.
"""

import sys

import numpy as np
import torch
from helpers.support import build

from tenloom import te

FUNCTIONS = ["exp", "log", "tanh", "erf", "sigmoid", "sin", "cos"]
FUNCTIONS += ["exp2", "expm1", "log2", "log1p", "asin", "acos", "atan"]
FUNCTIONS += ["log10", "tan", "sinh", "cosh", "asinh", "acosh", "atanh"]


def kernel_of(name, dtype="float32", target="llvm"):
    x = te.placeholder((te.var("n"),), dtype)
    return build(x, te.compute(x.shape, lambda i: getattr(te, name)(x[i])), target=target)


def _judge():
    """The greatest error of float32 values, which is infinite where a special one is wrong."""
    actual, exact = (
        te.placeholder((n,), dtype) for n in [te.var("n")] for dtype in ("float32", "float64")
    )

    def error(i):
        rounded = exact[i].astype("float32")
        binade = te.reinterpret("float32", te.reinterpret("int32", rounded) & 0x7F800000)
        unit = te.max(binade.astype("float64") * 2.0**-23, 2.0**-149)
        is_same = te.any(actual[i] == rounded, te.all(te.isnan(actual[i]), te.isnan(rounded)))
        special = te.if_then_else(is_same, 0.0, te.infinity("float64"))
        return te.if_then_else(
            te.all(te.isfinite(rounded), te.isfinite(actual[i])),
            te.abs(actual[i] - exact[i]) / unit,
            special,
        )

    k = te.reduce_axis((0, actual.shape[0]))
    return build(actual, exact, te.compute((), lambda: te.max(error(k), axis=k)))


def worst_error(name, batches, targets=("llvm",)):
    """For each target, against PyTorch's float64 function. The batches hold the arguments' bits."""
    kernels, judge = [kernel_of(name, target=target) for target in targets], _judge()
    worst, error = np.zeros(len(targets)), np.zeros(())
    for bits in batches:
        x = torch.from_numpy(bits.view("float32"))
        exact, actual = getattr(torch, name)(x.double()), torch.empty_like(x)
        for i, kernel in enumerate(kernels):
            kernel(x, actual)
            judge(actual, exact, error)
            worst[i] = np.maximum(worst[i], error)
    return worst


if __name__ == "__main__":
    size = 1 << 17
    for name in sys.argv[1:] or FUNCTIONS:
        every = (
            np.arange(size, dtype="uint32") + np.uint32(start) for start in range(0, 1 << 32, size)
        )
        print(name, worst_error(name, every, ["llvm", "llvm -mcpu=x86-64"]).round(2), flush=True)
