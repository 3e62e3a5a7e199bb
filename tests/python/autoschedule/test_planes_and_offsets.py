"""Weights of any number of bits, floats that are added to them, and tables that are decoded."""

import numpy as np
import pytest

import tenloom
from tenloom import te


@pytest.mark.parametrize("depth", [100, 112, 128])
@pytest.mark.parametrize("bits", [3, 5, 6, 7])
def test_constants_of_any_bits_are_exact(bits, depth):
    x, w = te.placeholder((2, depth), "uint8"), te.placeholder((7, depth), "uint8", "w")
    k, mask = te.reduce_axis((0, depth)), 2**bits - 1
    y = te.compute(
        (2, 7),
        lambda i, j: te.sum((x[i, k].astype("int32") - 5) * (w[j, k].astype("int32") & mask), k),
    )
    a, b = (np.random.default_rng(n).integers(0, 256, (n, depth), "uint8") for n in (2, 7))
    tenloom.compile(te.create_prim_func([x, w, y]), constants=["w"])(
        a, b, out := np.empty((2, 7), "i")
    )
    np.testing.assert_array_equal(out, (a.astype(int) - 5) @ (b & mask).astype(int).T)


@pytest.mark.parametrize("constants", [[], ["w", "s", "o"]])
@pytest.mark.parametrize(("rows", "columns"), [(1, 64), (16, 64), (64, 64), (40, 9)])
def test_a_float_that_is_added_after_the_scale(rows, columns, constants):
    random = np.random.default_rng(0)
    values = {"x": random.integers(-128, 128, (rows, 256), "int8")}
    values["w"] = random.integers(0, 256, (columns, 256), "uint8")
    values |= {name: random.standard_normal((columns, 8), "float32") for name in "so"}
    x, w, s, o = (te.placeholder(v.shape, v.dtype.name, name) for name, v in values.items())
    k = te.reduce_axis((0, 256))

    def element(i, j):
        weight = s[j, k // 32] * (w[j, k] & 15).astype("float32") + o[j, k // 32]
        return te.sum(x[i, k].astype("float32") * weight, axis=k)

    func = te.create_prim_func([x, w, s, o, te.compute((rows, columns), element)])
    tenloom.compile(func, constants=constants)(
        *values.values(), out := np.empty((rows, columns), "f")
    )
    weights = values["s"].repeat(32, 1) * (values["w"] & 15) + values["o"].repeat(32, 1)
    np.testing.assert_allclose(out, values["x"].astype("d") @ weights.T, atol=0.02)


@pytest.mark.parametrize(
    "place",
    [lambda i, j: (i, j // 2), lambda i, j: (i * j // 4, j), lambda i, j: (te.min(i, j), j)],
)
def test_a_row_of_a_decoded_table_is_checked(place):
    table, ids = te.placeholder((8, 4), "uint8"), te.placeholder((1,), "int32")
    decoded = te.compute((8, 4), lambda i, j: table(*place(i, j)).astype("float32") * 0.5)
    func = te.create_prim_func([table, ids, te.compute((1,), lambda i: decoded[ids[i], 0])])
    with pytest.raises(IndexError):
        tenloom.compile(func)(np.ones((8, 4), "uint8"), np.int32([99]), np.empty(1, "f"))
