"""ONNX Runtime's own operators, against NumPy and PyTorch."""

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers.one_node import node_model
from torch.nn import functional

import tenloom


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def run(kind, *inputs, domain="com.microsoft", **options):
    network, feed = node_model(kind, inputs, domain=domain, **options)
    return tenloom.from_onnx(network)(**feed)


def normal(*shape):
    return np.random.standard_normal(shape).astype("float32")


def codes(dtype, *shape):
    return np.random.randint(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


def with_torch(function, *arrays, **options):
    return function(*map(torch.tensor, arrays), **options).numpy()


def assert_close(got, wanted, tolerance=2e-5):
    pairs = zip(got, wanted, strict=True) if isinstance(got, tuple) else [(got, wanted)]
    for ours, theirs in pairs:
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def real(q, scale, zero):
    return (q.astype("float64") - zero) * scale


def assert_quantizes(got, exact, scale, zero):
    """Either way at a tie."""
    limits = np.iinfo(zero.dtype)
    assert (got.dtype, got.shape) == (zero.dtype, exact.shape)
    assert np.abs(got - np.clip(exact / scale + zero, limits.min, limits.max)).max() < 0.501


def quantized(dtype, *shape):
    """With a scale and a zero point."""
    zero = np.iinfo(dtype).min + np.random.randint(100, 150)
    return codes(dtype, *shape), np.float32(np.random.uniform(0.02, 0.03)), np.array(zero, dtype)


def softmax(x):
    return with_torch(torch.softmax, x, dim=-1)


def pooled(x):
    return with_torch(functional.avg_pool2d, x, kernel_size=3, stride=2, padding=1)


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "count_include_pad": 1}


@pytest.mark.parametrize(
    ("kind", "dtype", "attributes", "function"),
    [
        ("Sigmoid", "uint8", {}, lambda x: 1 / (1 + np.exp(-x))),
        ("LeakyRelu", "int8", {"alpha": 0.25}, lambda x: np.maximum(x, x / 4)),
        ("Softmax", "uint8", {"opset": 13}, softmax),
        (
            "Softmax",
            "int8",
            {"opset": 11, "axis": 2},
            lambda x: softmax(x.reshape(6, -1)).reshape(x.shape),
        ),
        ("GlobalAveragePool", "int8", {}, lambda x: x.mean((2, 3), keepdims=True)),
        (
            "GlobalAveragePool",
            "uint8",
            {"channels_last": 1},
            lambda x: x.mean((1, 2), keepdims=True),
        ),
        ("AveragePool", "uint8", WINDOW, pooled),
        (
            "AveragePool",
            "int8",
            {**WINDOW, "channels_last": 1},
            lambda x: pooled(x.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1),
        ),
    ],
)
def test_qlinear_of_one(kind, dtype, attributes, function):
    x, grid = quantized(dtype, 2, 3, 5, 6), (np.float32(1 / 256), np.array(9, dtype))
    assert_quantizes(run(f"QLinear{kind}", *x, *grid, **attributes), function(real(*x)), *grid)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_qlinear_of_two(dtype):
    a, b, (_, *grid) = quantized(dtype, 4, 9), quantized(dtype, 1, 9), quantized(dtype)
    x, y, flags = real(*a), real(*b), normal(4, 1) > 0
    assert_quantizes(run("QLinearAdd", *a, *b, *grid), x + y, *grid)
    assert_quantizes(run("QLinearMul", *a, *b, *grid), x * y, *grid)
    assert_quantizes(run("QLinearWhere", flags, *a, *b, *grid), np.where(flags, x, y), *grid)
    assert_quantizes(run("QLinearConcat", *grid, *a, *b, axis=0, fed=[2]), np.vstack([x, y]), *grid)


def test_its_own_quantize_and_dequantize():
    x, scale, zero = normal(3, 4), np.float32([1e-4, 2e-4, 3e-4]), np.int16([5, -7, 0])
    q = run("QuantizeLinear", x, scale, zero, axis=0)
    assert_quantizes(q, x, scale[:, None], zero[:, None])
    assert_close(run("DequantizeLinear", q, scale, zero, axis=0), real(q.T, scale, zero).T)


def test_gemm():
    a, c = quantized("uint8", 20, 5), codes("int16", 7).astype("int32")
    b = codes("int8", 7, 20), np.abs(normal(7)) / 100, codes("int8", 7) // 16
    exact = (real(*a).T @ real(b[0].T, *b[1:]) + c * a[1] * b[1]) / 2
    options, grid = {"alpha": 0.5, "transA": 1, "transB": 1}, (np.float32(0.1), np.uint8(100))
    assert_close(run("QGemm", *a, *b, c, **options), exact)
    assert_quantizes(run("QGemm", *a, *b, c, *grid, **options), exact, *grid)


def test_integer_products_that_give_floats():
    x, bias = normal(2, 5, 20), normal(7)
    b, b_scale, b_zero = codes("uint8", 20, 7), np.abs(normal(7)) / 100, codes("uint8", 7)
    scale = np.ptp(x) / np.float32(255)
    zero = np.rint(-x.min() / scale).astype("uint8")
    a = np.clip(np.rint(x / scale) + zero, 0, 255).astype("uint8")
    exact = real(a, scale, zero) @ real(b, b_scale, b_zero) + bias
    assert_close(run("MatMulIntegerToFloat", a, b, scale, b_scale, zero, b_zero, bias), exact)
    assert_close(run("DynamicQuantizeMatMul", x, b, b_scale, b_zero, bias), exact)


def unpacked(packed, bits):
    digits = np.unpackbits(packed, -1, bitorder="little").reshape(*packed.shape[:-1], -1, bits)
    return digits @ 2 ** np.arange(bits)


@pytest.mark.parametrize(
    ("bits", "depth", "zeros", "level", "dtype"),
    [
        (4, 96, None, 0, "float32"),
        (4, 96, "packed", 4, "float32"),
        (4, 75, "packed", 1, "float32"),
        (4, 75, None, 4, "float32"),
        (4, 96, "floats", 0, "float32"),
        (4, 96, None, 0, "float16"),
        (2, 96, "packed", 0, "float32"),
        (8, 96, "packed", 0, "float32"),
    ],
)
def test_matmul_n_bits(bits, depth, zeros, level, dtype):
    x, scales, bias = (normal(*shape).astype(dtype) for shape in [(2, 3, depth), (10, 3), (10,)])
    x[0, 0, :32] = 0
    b, offsets = codes("uint8", 10, 3, 4 * bits), np.full((10, 3), 2 ** (bits - 1))
    if zeros == "packed":
        zeros = codes("uint8", 10, -(-3 * bits // 8))
        offsets = unpacked(zeros, bits)[:, :3]
    elif zeros:
        zeros = offsets = normal(10, 3) + 8
    weights = real(unpacked(b, bits), scales[..., None], offsets[..., None]).reshape(10, 96)
    blocks = np.pad(x, [(0, 0), (0, 0), (0, 96 - depth)]).reshape(2, 3, 3, 32)
    if level == 4:
        steps = np.abs(blocks).max(-1, keepdims=True) / 127 + 1e-30
        blocks = np.rint(blocks / steps) * steps
    options = {"K": depth, "N": 10, "bits": bits, "block_size": 32, "accuracy_level": level}
    got = run("MatMulNBits", x, b, scales.ravel(), zeros, None, bias, axes={0: "bn"}, **options)
    assert got.dtype == dtype
    assert_close(
        got, blocks.reshape(2, 3, 96) @ weights.T + bias, 1e-3 if dtype == "float16" else 2e-5
    )


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4])
def test_gather_block_quantized(dtype, has_zeros):
    data, zeros, scales = codes("uint8", 6, 24), codes("uint8", 6, 2), normal(6, 3)
    values, offsets, usual = unpacked(data, 4), unpacked(zeros, 4)[:, :3], 8
    if dtype != np.uint8:
        values, offsets, usual = values - 8, offsets - 8, 0
        data, zeros = values.astype(dtype), offsets.astype(dtype)
    table = real(values, scales.repeat(16, 1), offsets.repeat(16, 1) if has_zeros else usual)
    inputs = data, np.int64([[5, -2], [0, 6]]), scales, zeros if has_zeros else None
    got = run("GatherBlockQuantized", *inputs, block_size=16, fed=[1])
    assert_close(got, np.array([[table[5], table[4]], [table[0], 0 * table[0]]]))


def layer_norm(x, scale, shift):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True) * scale + shift


def rms_norm(x, scale):
    return x / np.sqrt((x * x).mean(-1, keepdims=True)) * scale


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float16", 2e-3)])
def test_norms(dtype, tolerance):
    x, skip, (scale, shift, bias) = (normal(*s).astype(dtype) for s in [(2, 3, 8), (3, 8), (3, 8)])
    total, outputs = x.astype("float32") + skip + bias, ["y", "", "", "sum"]
    got = run("SkipLayerNormalization", x, skip, scale, shift, bias, outputs=outputs)
    assert_close(got, (layer_norm(total, scale, shift), total), tolerance)
    assert {y.dtype.name for y in got} == {dtype}
    got = run("SkipSimplifiedLayerNormalization", x, skip, scale, bias, outputs=outputs)
    assert_close(got, (rms_norm(total, scale), total), tolerance)
    got = run("SimplifiedLayerNormalization", x, scale, domain="", epsilon=1e-9)
    assert_close(got, rms_norm(x, scale), tolerance)


@pytest.mark.parametrize("has_positions", [False, True])
def test_embed_layer_norm(has_positions):
    words, segments = (np.random.randint(0, n, (2, 5), "int32") for n in (9, 2))
    tables, (scale, shift) = (normal(9, 8), normal(7, 8), normal(2, 8)), normal(2, 8)
    mask, positions = np.int32([[1] * 5, [1, 1, 1, 0, 0]]), np.int32([[6, 5, 4, 0, 1]])
    inputs = words, segments, *tables, scale, shift, mask, positions if has_positions else None
    total = (
        tables[0][words] + tables[1][positions if has_positions else range(5)] + tables[2][segments]
    )
    axes = dict.fromkeys([0, 1, 7], "bn")
    got = run("EmbedLayerNormalization", *inputs, outputs="yms", fed=axes, axes=axes)
    assert_close(got, (layer_norm(total, scale, shift), np.int32([5, 3]), total))


def test_quantized_embed_layer_norm():
    words, segments = (np.random.randint(0, n, (2, 5), "int32") for n in (9, 2))
    parts = [quantized("uint8", *shape) for shape in [(9, 8), (7, 8), (2, 8), (8,), (8,)]]
    stored, scales, zeros = zip(*parts, strict=True)
    word, position, segment, scale, shift = (real(*part) for part in parts)
    inputs = words, segments, *stored, np.int32([[1] * 5, [1, 1, 0, 0, 0]]), *scales, *zeros
    got = run("QEmbedLayerNormalization", *inputs, outputs="ym")
    total = word[words] + position[:5] + segment[segments]
    assert_close(got, (layer_norm(total, scale, shift), np.int32([5, 2])))


def test_gelus():
    x, bias = normal(3, 8), normal(8)
    assert_close(run("Gelu", x), with_torch(functional.gelu, x))
    assert_close(run("BiasGelu", x, bias), with_torch(functional.gelu, x + bias))
    assert_close(
        run("FastGelu", x, bias), with_torch(functional.gelu, x + bias, approximate="tanh")
    )
    assert_close(run("QuickGelu", x, alpha=1.5), x / (1 + np.exp(-1.5 * x)))


def test_fused_matmul():
    a, b = normal(5, 2, 3, 4), normal(2, 3, 6, 5)
    got = run("FusedMatMul", a, b, alpha=0.5, transA=1, transBatchA=1, transB=1)
    assert_close(got, np.einsum("kabi,abjk->abij", a, b) / 2)


def in_heads(x, count):
    return x.reshape(*x.shape[:2], count, -1).transpose(0, 2, 1, 3)


def joined(x):
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1)


def turned(x, angles, is_interleaved):
    """As complex numbers."""
    half, x = angles.shape[-1], x.copy()
    first, second = (
        np.arange(2 * half).reshape(-1, 2).T
        if is_interleaved
        else np.arange(2 * half).reshape(2, -1)
    )
    z = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles[..., None, :, :])
    x[..., first], x[..., second] = z.real, z.imag
    return x


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    x, angles, positions = normal(2, 3, 16), normal(9, 4), np.int64([[3, 4, 5], [8, 0, 2]])
    heads, tables = in_heads(x, 2), (np.cos(angles), np.sin(angles))
    options = {"interleaved": interleaved, "fed": [0, 1]}
    got = run("RotaryEmbedding", x, positions, *tables, axes={0: "bn", 1: "bn"}, **options)
    assert_close(got, joined(turned(heads, angles[positions], interleaved)))
    parts = [table[:, :2] for table in tables]
    options |= {"rotary_embedding_dim": 4, "num_heads": 2}
    got = run("RotaryEmbedding", heads, np.int64([2]), *parts, **options)
    assert_close(got, turned(heads, angles[2:5, :2], interleaved))


def attended(q, k, v, sees, bias=0, scale=None):
    added = np.where(sees, bias, -np.inf).astype(q.dtype)
    attention = functional.scaled_dot_product_attention
    return joined(with_torch(attention, q, k, v, np.atleast_2d(added), scale=scale))


KEYS = np.arange(7)
FLAGS = np.int32([[1, 0, 1, 1, 1, 0, 1], [1, 1, 1, 1, 0, 0, 1]])
PAIRS = FLAGS[:, None] | np.eye(4, 7, 2, "int32")
# Each, and which keys it leaves to each query.
MASKS = {
    "none": (None, True),
    "ends": (np.int32([7, 5]), np.reshape([7, 5], (2, 1, 1, 1)) > KEYS),
    "ends and starts": (np.int32([7, 7, 0, 2]), np.reshape([0, 2], (2, 1, 1, 1)) <= KEYS),
    "keys": (FLAGS, FLAGS[:, None, None] > 0),
    "pairs": (PAIRS, PAIRS[:, None] > 0),
}


@pytest.mark.parametrize("name", MASKS)
def test_attention_with_a_past(name):
    (mask, sees), past = MASKS[name], normal(2, 2, 2, 3, 4)
    x, w, shift = normal(2, 4, 6), normal(6, 24) / 2, normal(24)
    q, *new = (in_heads(part, 2) for part in np.split(x @ w + shift, 3, -1))
    present = np.concatenate([past, new], 3)
    options = {"num_heads": 2, "unidirectional": 1, "scale": 0.3, "outputs": "yp", "fed": [0, 3, 4]}
    got = run("Attention", x, w, shift, mask, past, **options)
    assert_close(got, (attended(q, *present, sees & np.tri(4, 7, 3, bool), scale=0.3), present))


def test_attention_with_other_widths_for_any_length():
    x, w, shift, (mask, sees) = normal(2, 7, 6), normal(6, 28) / 2, normal(28), MASKS["keys"]
    heads = (in_heads(part, 2) for part in np.split(x @ w + shift, [8, 16], -1))
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "axes": {0: "bn", 3: "bn"}}
    got = run(
        "Attention", x, w, shift, mask, None, bias := normal(1, 2, 7, 7), fed=[0, 3], **options
    )
    assert_close(got, attended(*heads, sees, bias))


def test_quantized_attention():
    x, w, shift, (mask, sees) = (
        quantized("uint8", 2, 7, 6),
        quantized("uint8", 6, 24),
        normal(24),
        MASKS["ends"],
    )
    heads = (in_heads(part, 2) for part in np.split(real(*x) @ real(*w) + shift, 3, -1))
    got = run("QAttention", x[0], w[0], shift, x[1], w[1], mask, x[2], w[2], num_heads=2)
    assert_close(got, attended(*heads, sees))


def test_multi_head_attention():
    parts, shift, past, bias = (
        normal(3, 2, 4, 8),
        normal(3, 1, 1, 8),
        normal(2, 2, 2, 3, 4),
        normal(2, 1, 4, 7),
    )
    q, *new = (in_heads(part, 2) for part in parts + shift)
    present, (mask, sees) = np.concatenate([past, new], 3), MASKS["keys"]
    axes = {
        0: "bn",
        1: "bn",
        2: "bn",
        4: "bt",
        5: ["b", 0, "n", "t"],
        6: ["b", 0, "p"],
        7: ["b", 0, "p"],
    }
    options = {"num_heads": 2, "unidirectional": 1, "outputs": "ykv", "fed": axes, "axes": axes}
    got = run("MultiHeadAttention", *parts, shift.ravel(), mask, bias, *past, **options)
    assert_close(got, (attended(q, *present, sees & np.tri(4, 7, 3, bool), bias), *present))
    got = run("MultiHeadAttention", parts[0], *present, shift.ravel(), num_heads=2)
    assert_close(got, attended(q, *present, True))


@pytest.mark.parametrize(
    ("lengths", "count", "room", "options"),
    [
        ([3, 2], 3, 0, {"do_rotary": 1}),
        ([6, 4], 1, 5, {"do_rotary": 1, "rotary_interleaved": 1, "is_packed": True}),
        ([6, 4], 1, 9, {"softcap": 2.0, "scale": 0.7, "smooth_softmax": 1}),
        ([7], 3, 4, {"local_window_size": 3, "has_sink": True, "has_bias": True}),
    ],
)
def test_group_query_attention(lengths, count, room, options):
    options, batch, total = dict(options), len(lengths), max(lengths)
    is_packed, has_sink, has_bias = (
        options.pop(n, 0) for n in ("is_packed", "has_sink", "has_bias")
    )
    packed, past, angles = normal(batch, count, 8 * 16), normal(2, batch, 2, room, 16), normal(9, 8)
    sink, bias, parts = (
        normal(4) * has_sink,
        normal(1, 4, count, total) * has_bias,
        np.split(packed, [64, 96], -1),
    )
    inputs = [
        *([packed, None, None] if is_packed else parts),
        *past,
        np.int32(lengths) - 1,
        np.int32(total),
    ]
    inputs += [
        np.cos(angles),
        np.sin(angles),
        None,
        bias if has_bias else None,
        sink if has_sink else None,
    ]
    axes = {0: "bn", 1: "bn", 2: "bn", 3: ["b", 0, "p"], 4: ["b", 0, "p"], 5: "b", 6: ""}
    options |= {"num_heads": 4, "kv_num_heads": 2}
    y, *present = run("GroupQueryAttention", *inputs, outputs="ykv", fed=axes, axes=axes, **options)
    assert {x.shape for x in present} == {(batch, 2, max(room, total), 16)}
    for b, length in enumerate(lengths):
        new = min(length, count)
        start = length - new
        q, k, v = (in_heads(x[b, None, :new], x.shape[2] // 16) for x in parts)
        if options.get("do_rotary"):
            q, k = (
                turned(x, angles[start:length], options.get("rotary_interleaved")) for x in (q, k)
            )
        k, v = np.concatenate([past[:, b, None, :, :start], [k, v]], 3)
        assert_close(tuple(x[b, None, :, :length] for x in present), (k, v))
        logits = q @ k.repeat(2, 1).swapaxes(2, 3) * options.get("scale", 0.25)
        if cap := options.get("softcap"):
            logits = np.tanh(logits / cap) * cap
        ages = np.arange(start, length)[:, None] - np.arange(length)
        sees = (ages >= 0) & (ages < options.get("local_window_size", total))
        powers = np.exp(logits + bias[..., :new, :length]) * sees
        spare = np.exp(sink)[:, None, None] * (has_sink or "smooth_softmax" in options)
        weights = powers / (powers.sum(3, keepdims=True) + spare)
        assert_close(y[b, None, :new], joined(weights @ v.repeat(2, 1)))


X = np.zeros((1, 2, 8), "float32")
N_BITS = {"K": 8, "N": 1, "block_size": 16}
BLOCK = X, np.zeros((1, 1, 8), "uint8"), np.float32([1])


@pytest.mark.parametrize(
    ("kind", "inputs", "options", "named"),
    [
        ("Gelu", [X], {"x": 1}, r"com.microsoft.Gelu \(the attribute x\)"),
        ("Gelu", [X, X], {}, "the input 1"),
        ("Gelu", [X.astype(ml_dtypes.float8_e5m2)], {}, "float8_e5m2"),
        ("SkipLayerNormalization", [X, X, X[0, 0]], {"outputs": "ym"}, "output 1"),
        ("Attention", [X, X[0].T], {"num_heads": 1, "do_rotary": 1}, "do_rotary=1"),
        ("MultiHeadAttention", [X], {"num_heads": 1}, "packed"),
        ("MultiHeadAttention", [X] * 3 + [None] * 6 + [X], {"num_heads": 1}, "cache_indirection"),
        ("MatMulNBits", BLOCK, {**N_BITS, "bits": 3}, "bits=3"),
        ("MatMulNBits", [*BLOCK, None, np.zeros(8, "int32")], N_BITS, "g_idx"),
        ("MoE", [X], {}, "com.microsoft.MoE"),
    ],
)
def test_what_is_not_supported_is_named(kind, inputs, options, named):
    with pytest.raises(NotImplementedError, match=named):
        run(kind, *inputs, **options)


def test_weights_that_contradict_their_attributes():
    with pytest.raises(ValueError, match="expected 2 by 8 bytes of weights"):
        run("MatMulNBits", *BLOCK, **N_BITS | {"N": 2})


def test_a_length_beyond_the_cache():
    past = np.zeros((1, 1, 3, 8), "float32")
    inputs = X, X, X, past, past, np.int32([5]), np.int32(5)
    with pytest.raises(ValueError, match="seqlens_k"):
        run("GroupQueryAttention", *inputs, num_heads=1, kv_num_heads=1, fed=[0, 5])
