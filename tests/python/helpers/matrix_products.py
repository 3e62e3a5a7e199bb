"""Products of narrow numbers in several layouts. Each gives a function, inputs and the result.

The inputs are small integers, so that every sum is exact whatever its order.
"""

import ml_dtypes  # noqa: F401  It gives NumPy its bfloat16.
import numpy as np
import torch

from tenloom import te, topi


def whole_numbers(shape, dtype, seed):
    rng = np.random.default_rng(seed)
    low, high = {"int8": (-128, 128), "uint8": (0, 256)}.get(dtype, (-4, 5))
    return rng.integers(low, high, shape).astype(dtype)


def product(sizes, dtypes, layout="ik,kj", symbolic=""):
    """A matrix product plus a bias, which has the dtype of the sums."""
    extents = dict(zip("bijk"[-len(sizes) :], sizes, strict=True))
    named = {axis: te.var(axis) if axis in symbolic else n for axis, n in extents.items()}
    wide = "int32" if "int" in dtypes[0] else "float32"
    sides, outputs = layout.split(","), "".join(extents)[:-1]
    arrays = [
        whole_numbers([extents[axis] for axis in side], dtype, seed)
        for seed, (side, dtype) in enumerate(zip([*sides, "j"], [*dtypes, wide], strict=True))
    ]
    a, b, bias = (
        te.placeholder([named[axis] for axis in side], array.dtype.name)
        for side, array in zip([*sides, "j"], arrays, strict=True)
    )
    k = te.reduce_axis((0, named["k"]))

    def total(*point):
        at = dict(zip(extents, (*point, k), strict=True))
        x, y = (t(*map(at.get, side)).astype(wide) for t, side in zip((a, b), sides, strict=True))
        return te.sum(x * y, axis=k)

    result = te.compute([named[axis] for axis in outputs], total) + bias
    wanted = np.einsum(f"{layout}->{outputs}", *(x.astype(wide) for x in arrays[:2])) + arrays[2]
    return te.create_prim_func([a, b, bias, result]), arrays, np.ascontiguousarray(wanted)


def convolution(dtype, channels_last):
    x, w = whole_numbers((2, 16, 9, 7), dtype, 0), whole_numbers((24, 16, 3, 3), dtype, 1)
    y = torch.conv2d(*(torch.tensor(t.astype("float32")) for t in (x, w)), None, 1, 1).numpy()
    if channels_last:
        x, w, y = x.transpose(0, 2, 3, 1), w.transpose(2, 3, 1, 0), y.transpose(0, 2, 3, 1)
    arrays = [np.ascontiguousarray(t) for t in (x, w)]
    inputs = [te.placeholder(t.shape, dtype) for t in arrays]
    result = (topi.nn.conv2d_nhwc if channels_last else topi.nn.conv2d_nchw)(*inputs, 1, 1, 1)
    return te.create_prim_func([*inputs, result]), arrays, np.ascontiguousarray(y).astype(dtype)


HALF, BRAIN = ("float16",) * 2, ("bfloat16",) * 2
PRODUCTS = {
    "aligned": lambda: product((72, 136, 328), HALF),
    "odd": lambda: product((67, 45, 131), BRAIN),
    "pairs": lambda: product((70, 66, 102), HALF, "ik,jk"),
    "both_transposed": lambda: product((136, 72, 200), BRAIN, "ki,jk"),
    "both_along_sides": lambda: product((68, 140, 77), HALF, "ki,kj"),
    "batched": lambda: product((3, 33, 40, 72), HALF, "bik,bjk"),
    "any_rows": lambda: product((37, 64, 128), BRAIN, "ik,jk", symbolic="i"),
    "any_sizes": lambda: product((37, 50, 70), HALF, symbolic="ijk"),
    "deep": lambda: product((17, 24, 4104), HALF, "ik,jk"),
    "int8": lambda: product((67, 45, 272), ("int8", "int8"), "ik,jk"),
    "uint8_by_int8": lambda: product((40, 48, 131), ("uint8", "int8")),
    "int8_by_uint8": lambda: product((48, 35, 132), ("int8", "uint8"), "ki,jk"),
    "uint8": lambda: product((33, 32, 64), ("uint8", "uint8")),
    "channels_first": lambda: convolution("float16", False),
    "channels_last": lambda: convolution("bfloat16", True),
}
