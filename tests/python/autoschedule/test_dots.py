"""Products of narrow numbers, through each row of the instruction table."""

import itertools
import platform

import numpy as np
import pytest
from helpers.emulation import AARCH64, emulator, on_x86
from helpers.support import (
    TARGETS,
    assert_close,
    assert_round_trips,
    assert_same,
    build,
    random,
    run,
)

import tenloom
from tenloom import te, topi
from tenloom.script import tirx as T

X86 = "llvm -mtriple=x86_64-linux-gnu"
ROWS = [
    ("vpdpbusd", f"{X86} -mcpu=cascadelake", "uint8", "int8"),
    ("vpdpbusd", f"{X86} -mcpu=alderlake", "uint8", "int8"),
    ("vpdpwssd", f"{X86} -mcpu=cascadelake", "int16", "int16"),
    ("vpdpwssd", f"{X86} -mcpu=alderlake", "int16", "int16"),
    ("vpmaddwd", f"{X86} -mcpu=x86-64-v4", "int16", "int16"),
    ("vpmaddwd", f"{X86} -mcpu=x86-64-v3", "int16", "int16"),
    ("pmaddwd", f"{X86} -mcpu=x86-64", "int16", "int16"),
    ("vdpbf16ps", f"{X86} -mcpu=znver4", "bfloat16", "bfloat16"),
    ("sdot", f"{AARCH64} -mattr=+dotprod", "int8", "int8"),
    ("udot", f"{AARCH64} -mattr=+v8.4a", "uint8", "uint8"),
    ("usdot", f"{AARCH64} -mcpu=neoverse-v1", "uint8", "int8"),
    ("bfdot", f"{AARCH64} -mattr=+bf16", "bfloat16", "bfloat16"),
]
BYTES = list(itertools.product(["int8", "uint8"], repeat=2))


def runnable(kernel, target):
    features = tenloom.target.Target(target).cpu_features
    if features <= tenloom.target.Target("llvm").cpu_features:
        return kernel
    if "neon" not in features or platform.machine() != "x86_64":
        pytest.skip("this CPU lacks the instruction")
    return emulator().load(kernel)


def extremes(shape, dtype, seed=0):
    """Random values, of which the first rows are all the least and all the greatest."""
    values = random(shape, dtype, seed)
    if values.dtype.kind in "iu" and len(shape) > 1 and len(values) > 2:
        values[0], values[1] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return values


def product(rows, columns, depth, dtypes, zeros=(0, 0), transposed=True):
    a = te.placeholder((rows, depth), dtypes[0], "a")
    b = te.placeholder((columns, depth) if transposed else (depth, columns), dtypes[1], "b")
    k, wide = te.reduce_axis((0, depth)), "float32" if dtypes[0] == "bfloat16" else "int32"

    def element(i, j):
        x, y = a[i, k].astype(wide), (b[j, k] if transposed else b[k, j]).astype(wide)
        return te.sum((x - zeros[0]) * (y - zeros[1]), k)

    return a, b, te.compute((rows, columns), element, "c")


@pytest.mark.parametrize(
    ("name", "target", "a", "b"),
    ROWS + [("vpmaddubsw", f"{X86} -mcpu=x86-64-v{n}", "uint8", "int8") for n in (3, 4)],
)
def test_each_row_means_its_portable_expansion(name, target, a, b):
    largest = 127 if name == "vpmaddubsw" else 0
    wide, lanes = "float32" if a == "bfloat16" else "int32", 40
    like_a, like_b = te.const(largest, a), te.const(0, b)

    @T.prim_func
    def dots(
        X: T.Buffer((lanes,), "int32"),
        Y: T.Buffer((lanes,), "int32"),
        Z: T.Buffer((2, lanes), wide),
    ):
        for i in T.vectorized(lanes):
            Z[0, i] = T.dot(Z[0, i], X[i], Y[i], like_a, like_b)
        for i in range(lanes):
            Z[1, i] = T.dot(Z[1, i], X[i], Y[i], like_a, like_b)

    assert_round_trips(dots)
    kernel = tenloom.compile(dots, target, schedule=False)
    # A lone vpdpwssd may be split again, for its latency.
    assert name in kernel.inspect_source("asm") + kernel.inspect_source("ll")
    shape = (lanes, 4 // np.dtype(a).itemsize)
    x, y, z = extremes(shape, a), extremes(shape, b, 1), np.full((2, lanes), 5, wide)
    x = x & largest if largest else x
    runnable(kernel, target)(x.view("int32").ravel(), y.view("int32").ravel(), z)
    expected = 5 + (x.astype(wide) * y.astype(wide)).sum(1, wide)
    assert_close(z, np.stack([expected, expected]), 2)


@pytest.mark.parametrize(("name", "target", "a", "b"), ROWS)
def test_a_bare_formula_finds_each_row(name, target, a, b):
    kernel = build(*product(19, 37, 70, (a, b)), target=target)
    assert name in kernel.inspect_source("asm")
    x, y = extremes((19, 70), a), extremes((37, 70), b, 1)
    wide = "float32" if a == "bfloat16" else "int32"
    result = np.empty((19, 37), wide)
    runnable(kernel, target)(x, y, result)
    assert_close(result, x.astype(wide) @ y.T.astype(wide))


@on_x86
@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("rows", [1, 19])
@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 7, 8])
def test_pairs_are_summed_in_16_bits_only_where_nothing_saturates(bits, rows, cpu):
    zero = 2 ** (bits - 1) * (bits % 2)
    x, w = te.placeholder((rows, 256), "int8", "x"), te.placeholder((40, 256), "uint8", "w")
    scale, k = te.placeholder((40, 8), "float32", "s"), te.reduce_axis((0, 256))

    def element(i, j):
        level = ((w[j, k].astype("int32") & 2**bits - 1) - zero).astype("float32")
        return te.sum(x[i, k].astype("float32") * (level * scale[j, k // 32]), k)

    func = te.create_prim_func([x, w, scale, te.compute((rows, 40), element)])
    target = f"{X86} -mcpu={cpu}"
    kernel = tenloom.compile(func, target, constants=["w", "s"])
    assert ("vpmaddubsw" in kernel.explain()) == (bits <= 6)
    a, b = extremes((19, 256), "int8")[:rows], extremes((40, 256), "uint8", 1)
    expected = (a.astype("int32") @ ((b & 2**bits - 1).astype("int32") - zero).T).astype("float32")
    inputs = [a, b, np.ones((40, 8), "float32")]
    assert_same(run(runnable(kernel, target), inputs, expected), expected)


@on_x86
@pytest.mark.parametrize("dtypes", BYTES)
def test_every_mix_of_signs_on_arm(dtypes):
    target = f"{AARCH64} -mattr=+dotprod"
    kernel = build(*product(5, 9, 64, dtypes, (3, 0)), target=target)
    x, y = extremes((5, 64), dtypes[0]), extremes((9, 64), dtypes[1], 1)
    result = np.empty((5, 9), "int32")
    emulator().load(kernel)(x, y, result)
    assert_same(result, (x.astype("int32") - 3) @ y.T.astype("int32"))


def integer_cases():
    rng = np.random.default_rng(0)
    mixes = [*BYTES, *BYTES, ("uint8", "int16"), ("uint16", "int8")]
    for i, dtypes in enumerate(mixes * 4):
        sizes = [int(rng.choice(n)) for n in ([1, 3, 33], [1, 50, 130], [3, 64, 201, 3300])]
        zeros = tuple(int(z) for z in rng.choice([0, 0, 3, -128], 2))
        yield (
            sizes,
            dtypes,
            zeros,
            bool(rng.integers(2)),
            bool(rng.integers(2)),
            TARGETS[i % len(TARGETS)],
        )


@pytest.mark.parametrize(
    ("sizes", "dtypes", "zeros", "transposed", "is_constant", "target"),
    list(integer_cases()),
    ids=str,
)
def test_integer_products_are_exact(sizes, dtypes, zeros, transposed, is_constant, target):
    rows, columns, depth = sizes
    func = te.create_prim_func(product(*sizes, dtypes, zeros, transposed))
    kernel = tenloom.compile(func, target, constants=["b"] if is_constant else [])
    x, y = extremes((rows, depth), dtypes[0]), extremes((columns, depth), dtypes[1], 1)
    expected = (x.astype("int32") - zeros[0]) @ (y.T.astype("int32") - zeros[1])
    assert_same(run(kernel, [x, y if transposed else y.T.copy()], expected), expected)


@pytest.mark.parametrize("dtypes", [("int8", "int8"), ("bfloat16", "bfloat16")])
def test_sizes_that_are_not_known(dtypes):
    kernel = build(*product(te.var("m"), te.var("n"), te.var("k"), dtypes))
    wide = "int32" if dtypes[0] == "int8" else "float32"
    for m, n, depth in [(1, 1, 0), (3, 70, 7), (20, 5, 2501)]:
        x, y = extremes((m, depth), dtypes[0]), extremes((n, depth), dtypes[1], 1)
        expected = x.astype(wide) @ y.T.astype(wide)
        assert_close(run(kernel, [x, y], expected), expected)


@pytest.mark.parametrize("rows", [1, 9])
def test_a_nan_in_bfloat16_stays_in_its_row_and_column(rows):
    x, y = random((rows, 33), "bfloat16"), random((20, 33), "bfloat16", 1)
    x[-1, 32], y[4, 0] = np.inf, np.nan
    expected = np.einsum("ik,jk->ij", x.astype("float32"), y.astype("float32"))
    assert_close(run(build(*product(rows, 20, 33, ["bfloat16"] * 2)), [x, y], expected), expected)


# The shape and the dtype that hold so many codes, and the code at k, in a formula or in NumPy.
ENCODINGS = {
    "neighbours": (2, "uint8", lambda w, k: w(k // 2).astype("int32") >> k % 2 * 4 & 15),
    "halves": (2, "uint8", lambda w, k: (
        w(k // 32 * 16 + k % 16).astype("int32") >> k % 32 // 16 * 4 & 15)),
    "signed": (2, "int8", lambda w, k: w(k // 2).astype("int32") << 28 - k % 2 * 4 >> 28),
    "high first": (2, "uint8", lambda w, k: w(k // 2).astype("int32") >> (1 - k % 2) * 4 & 15),
    "words": (8, "int32", lambda w, k: w(k // 8) >> k % 8 * 4 & 15),
    "two bits": (4, "uint8", lambda w, k: w(k // 4).astype("int32") >> k % 4 * 2 & 3),
    "bytes": (1, "int8", lambda w, k: w(k).astype("int32")),
}  # fmt: skip


def grouped_cases():
    rng = np.random.default_rng(1)
    kinds = itertools.product(ENCODINGS, ["int8", "float32"], [1, 21], [False, True])
    for i, kind in enumerate(kinds):
        yield *kind, int(rng.choice([32, 128, 384])), TARGETS[max(i % 5 - 2, 0) % len(TARGETS)]


@pytest.mark.parametrize(
    ("encoding", "dtype", "rows", "is_constant", "group", "target"), list(grouped_cases())
)
def test_weights_with_a_scale_and_zero_for_each_group(
    encoding, dtype, rows, is_constant, group, target
):
    (per_element, stored, code), columns, depth = ENCODINGS[encoding], 45, 384
    arrays = [
        random((rows, depth), dtype),
        random((columns, depth // per_element), stored, 1),
        random((columns, depth // group), "float16", 2),
        random((columns, depth // group), "uint8", 3) % 16,
    ]
    x, w, scale, zero = (
        te.placeholder(a.shape, a.dtype, name) for a, name in zip(arrays, "xwsz", strict=True)
    )
    k = te.reduce_axis((0, depth))

    def element(i, j):
        level = code(lambda at: w[j, at], k) - zero[j, k // group].astype("int32")
        weight = level.astype("float32") * scale[j, k // group].astype("float32")
        return te.sum(x[i, k].astype("float32") * weight, k)

    func = te.create_prim_func([x, w, scale, zero, te.compute((rows, columns), element)])
    kernel = tenloom.compile(func, target, constants=list("wsz") if is_constant else [])
    at = np.arange(depth, dtype="int32")
    levels = code(lambda i: arrays[1][:, i], at) - arrays[3][:, at // group].astype("int32")
    expected = (
        arrays[0].astype("float64") @ (levels * arrays[2][:, at // group].astype("float64")).T
    )
    assert_close(run(kernel, arrays, expected.astype("float32")), expected)


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("dtype", "channels", "window", "stride", "groups"),
    [("int8", 3, 5, 2, 1), ("uint8", 16, 3, 1, 1), ("int8", 24, 1, 2, 2), ("uint8", 24, 3, 1, 24)],
)
def test_a_convolution_of_dequantized_integers(
    dtype, channels, window, stride, groups, is_constant, target
):
    import torch

    arrays = [
        random((2, channels, 11, 13), dtype),
        random((24, channels // groups, window, window), "int8", 1),
        random((24, 1, 1, 1), seed=2),
    ]
    x, w, scale = (
        te.placeholder(a.shape, a.dtype, name) for a, name in zip(arrays, "xws", strict=True)
    )
    image = (x.astype("int32") - 7).astype("float32") * 0.25
    y = topi.nn.group_conv2d_nchw(
        image, w.astype("float32") * scale, stride, window // 2, 1, groups
    )
    func = te.create_prim_func([x, w, scale, topi.nn.relu(y)])
    kernel = tenloom.compile(func, target, constants=["w", "s"] if is_constant else [])
    if platform.machine() == "x86_64":
        assert ("dot" in kernel.explain()) == (groups < channels)
    image, weights, factor = (torch.from_numpy(a).double() for a in arrays)
    exact = torch.conv2d((image - 7) / 4, weights * factor, None, stride, window // 2, 1, groups)
    expected = exact.relu().numpy()
    assert_close(run(kernel, arrays, expected.astype("float32")), expected)


def test_a_float_sum_that_int32_cannot_hold():
    depth = 40_000
    a, b = te.placeholder((2, depth), "uint8"), te.placeholder((3, depth), "uint8")
    k = te.reduce_axis((0, depth))
    c = te.compute(
        (2, 3), lambda i, j: te.sum(a[i, k].astype("float32") * b[j, k].astype("float32"), k)
    )
    inputs = [np.full((n, depth), 255, "uint8") for n in (2, 3)]
    expected = np.full((2, 3), 255.0**2 * depth, "float32")
    assert_close(run(build(a, b, c), inputs, expected), expected, 128)


@pytest.mark.parametrize("rows", [1, 9])
def test_a_float_sum_of_16_bit_integers(rows):
    a, b = te.placeholder((rows, 64), "int16"), te.placeholder((20, 64), "int16")
    k = te.reduce_axis((0, 64))
    c = te.compute(
        (rows, 20), lambda i, j: te.sum(a[i, k].astype("float32") * b[j, k].astype("float32"), k)
    )
    x, y = np.full((rows, 64), -32768, "int16"), extremes((20, 64), "int16")
    expected = x.astype("float64") @ y.T
    assert_close(run(build(a, b, c), [x, y], expected.astype("float32")), expected)


def summed(arrays, term, target="llvm", where=None, depth=64, constants=()):
    """The sum over k of a term of the arrays and i, j, k, for the rows of the first two."""
    tensors = [te.placeholder(x.shape, x.dtype, f"x{n}") for n, x in enumerate(arrays)]
    k, shape = te.reduce_axis((0, depth)), (len(arrays[0]), len(arrays[1]))
    total = te.compute(shape, lambda i, j: te.sum(term(*tensors, i, j, k), k, where and where(k)))
    kernel = tenloom.compile(te.create_prim_func([*tensors, total]), target, constants=constants)
    return run(kernel, arrays, np.empty(shape, total.dtype))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("rows", [1, 5])
def test_an_integer_scale_for_each_group(rows, target):
    x, y, s = extremes((rows, 64), "int8"), extremes((8, 64), "int8", 1), np.int32([1, -10])

    def term(a, b, s, i, j, k):
        return a[i, k].astype("int32") * b[j, k].astype("int32") * s[k // 32]

    assert_same(summed([x, y, s], term, target), x.astype("int32") * s.repeat(32) @ y.T)


def test_what_a_condition_leaves_out_may_be_anything():
    x, y = random((4, 64), "bfloat16"), random((8, 64), "bfloat16", 1)
    x[:, 50:], y[:, 40:] = np.inf, np.nan

    def term(a, b, i, j, k):
        return a[i, k].astype("float32") * b[j, k].astype("float32")

    expected = x[:, :40].astype("float64") @ y[:, :40].T.astype("float64")
    assert_close(summed([x, y], term, where=lambda k: k < 40), expected)

    def divided(a, b, s, i, j, k):
        return te.if_then_else(s[j] != 0, term(a, b, i, j, k) * (1 / s[j]), 0.0)

    x, y, s = random((4, 64), "int8"), random((8, 64), "int8", 1), np.float32([1, 0] * 4)
    assert_close(summed([x, y, s], divided), x.astype("float64") @ y.T * s)


def test_an_empty_sum_reads_no_zero_point():
    depth = te.var("depth")
    a, b, z = (te.placeholder((n, depth), "int8") for n in (3, 5, 5))
    k = te.reduce_axis((0, depth))
    c = te.compute(
        (3, 5),
        lambda i, j: te.sum(a[i, k].astype("int32") * (b[j, k].astype("int32") - z[j, 0]), k),
    )
    zeros = np.zeros((3, 5), "int32")
    assert_same(run(build(a, b, z, c), [np.empty((n, 0), "int8") for n in (3, 5, 5)], zeros), zeros)


def test_a_nibble_that_gets_its_sign_in_64_bits():
    x, w = random((1, 64)), random((8, 32), "uint8")

    def term(x, w, i, j, k):
        code = w[j, k // 2].astype("int64") << 60 - k % 2 * 4 >> 60
        return x[i, k] * code.astype("int8").astype("float32")

    codes = (np.stack([w & 15, w >> 4], -1).reshape(8, 64).astype("int32") ^ 8) - 8
    assert_close(summed([x, w], term), x @ codes.T)


def test_a_side_that_reads_nothing():
    def term(a, _, i, j, k):
        return ((k + j) % 4).astype("int32") * (a[i].astype("int32") + (k % 8).astype("int32"))

    x, k = random((4,), "int8"), np.arange(64, dtype="int32")
    expected = (x[:, None] + k % 8) @ ((k[:, None] + k[:6]) % 4)
    assert_same(summed([x, random((6,))], term, constants=["x1"]), expected)


def test_pairs_as_scalars():
    @T.prim_func
    def dot(a: T.int32, b: T.int32) -> T.int32:
        return T.dot_pairs(a, b)

    assert tenloom.compile(dot)(-3 << 16 | 5, 7 << 16 | 0xFFFE) == -3 * 7 + 5 * -2


def test_pairs_as_they_were_stored():
    text = """{"format": "tenloom.ir", "version": 2, "nodes": [
        {"kind": "Var", "dtype": "int32", "declared": "int32", "is_size": false, "name": "a"},
        {"kind": "Call", "dtype": "int32", "op": "dot_pairs", "args": [0, 0]}]}"""
    loaded = tenloom.ir.load_json(text)
    tenloom.ir.assert_structural_equal(loaded, T.dot_pairs(loaded.args[1], loaded.args[1]))


def test_a_gather_from_a_quantized_table_decodes_only_its_rows():
    table, ids = te.placeholder((5000, 64), "int8"), te.placeholder((7,), "int32")
    decoded = te.compute(table.shape, lambda *i: (table[i].astype("int32") - 3).astype("float32"))
    kernel = build(table, ids, te.compute((7, 64), lambda i, j: decoded[ids[i], j]))
    assert "No scratch memory" in kernel.explain()
    codes, rows = random((5000, 64), "int8"), np.int32([4999, 0, 3, 3, 17, 2, 1])
    expected = codes[rows].astype("float32") - 3
    assert_same(run(kernel, [codes, rows], expected), expected)
    with pytest.raises(IndexError):
        kernel(codes, rows + 1, expected)


def test_no_attribute_is_dropped_in_silence():
    with pytest.raises(ValueError, match=r"unknown -mattr '\+va'"):
        _ = tenloom.target.Target(f"{AARCH64} -mattr=+va").cpu_features
    with pytest.raises(ValueError, match=r"unknown -mattr '\+avx512vni'"):
        _ = tenloom.target.Target(f"{X86} -mattr=+avx512vni").cpu_features
    with pytest.warns(UserWarning, match="no use for sve"):
        _ = tenloom.target.Target(f"{AARCH64} -mattr=+sve,+v8.2a").cpu_features
    assert tenloom.target.Target(f"{AARCH64} -mattr=+i8mm").cpu_features == {"neon", "i8mm"}
