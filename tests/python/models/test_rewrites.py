"""The model compiler's rewrites change rounding, and nothing else."""

import itertools

import numpy as np
import pytest
import torch
from helpers.small_networks import assert_near, onnx_model, settled
from helpers.support import normal
from torch import nn

import tenloom

MARKERS = [np.nan, np.inf, -np.inf, -9999, 1e20, -3.4e38]


def convolved(x, w, pads):
    """Each output, and the most that the terms of its window could add up to."""
    x = np.pad(x.astype(float), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    largest = np.broadcast_to(np.abs(w).max((2, 3), keepdims=True), w.shape)
    with np.errstate(all="ignore"):
        return [
            np.tensordot(a, b.astype(float), ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)
            for a, b in [(windows, w), (np.abs(windows), largest)]
        ]


def assert_rounded(got, wanted, magnitudes):
    """Each element is as near as its own terms allow."""
    is_finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~is_finite], wanted[~is_finite])
    assert (np.abs(got[is_finite] - wanted[is_finite]) <= 2e-6 * magnitudes[is_finite]).all()


def convolution(w, size, pads):
    model = onnx_model(
        f"""g (float[n, {w.shape[1]}, {size[0]}, {size[1]}] x) => (float[n, c, h, w] y) {{
            y = Conv<pads = {pads}>(x, w)
        }}""",
        w=w,
    )
    compiled = tenloom.from_onnx(model)
    assert any("products" in label for label, _ in compiled.profile(normal(1, w.shape[1], *size)))
    return compiled


@pytest.mark.parametrize(
    ("size", "pads", "channels", "filters"),
    [((56, 56), [1] * 4, 64, 64), ((23, 30), [0, 2, 1, 0], 72, 50), ((20, 22), [1] * 4, 128, 128)],
)
def test_an_outlier_stays_in_its_own_windows(size, pads, channels, filters):
    w = normal(filters, channels, 3, 3) / 8
    model = convolution(w, size, pads)
    random = np.random.default_rng(0)
    for marker in MARKERS:
        x = normal(2, channels, *size)
        x[0, 3, 9, 14] = x[1, 0, 0, 0] = x[1, -1, -1, -1] = marker
        x[(1, *random.integers((0, 4, 4), (channels, size[0] - 4, size[1] - 4)))] = marker
        assert_rounded(model(x), *convolved(x, w, pads))
    # A region of no data, one of zeros, and one that is merely faint.
    for marker in (-9999, np.nan, 0, 1e-6):
        x = normal(1, channels, *size)
        x[:, :, 5:15, 3:12] = marker
        assert_rounded(model(x), *convolved(x, w, pads))


def test_a_channel_of_large_numbers_hides_no_outlier():
    x, w, pads = normal(1, 64, 28, 28), normal(64, 64, 3, 3), [1] * 4
    x[:, 0] *= 1e5
    w[:, 0] /= 1e5
    x[0, 1, 10, 10] = -9999
    assert_rounded(convolution(w, (28, 28), pads)(x), *convolved(x, w, pads))


def test_an_infinite_weight_gives_infinities():
    x, w, pads = normal(1, 64, 30, 30), normal(64, 64, 3, 3), [0] * 4
    w[5, 7, 1, 1] = np.inf
    assert_rounded(convolution(w, (30, 30), pads)(x), *convolved(x, w, pads))


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_an_infinite_weight_meets_padding_as_in_pytorch(kind):
    """A convolution's padding is zeros, which give NaN. A transposed one has none."""
    layer, x = settled(kind(32, 32, 3, stride=2, padding=1)), torch.rand(1, 32, 12, 12) + 1
    layer.weight[1, 0, 0, 0] = np.inf
    got = torch.compile(layer, backend="tenloom")(x)
    want = layer.double()(x.double()).float()
    torch.testing.assert_close(got, want, equal_nan=True, atol=1e-4, rtol=0)


def test_an_outlier_passes_through_layers_as_in_pytorch():
    torch.manual_seed(0)
    layers = [[nn.Conv2d(48, 48, 3, padding=1), nn.BatchNorm2d(48), nn.ReLU()] for _ in range(2)]
    module = settled(nn.Sequential(*itertools.chain(*layers)))
    x = torch.randn(1, 48, 40, 40)
    x[0, 5, 17, 21] = np.nan
    got = torch.compile(module, backend="tenloom")(x)
    assert got.isnan().any(1).sum() == 25
    torch.testing.assert_close(got, module(x), equal_nan=True, atol=1e-4, rtol=0)


def test_a_scale_after_a_product_is_applied_after_it():
    scale = np.float32([np.inf, 1e-44, 3e38, 1, 0, -np.inf, 2, 1e-30])
    w = np.float32([[4] * 8, [-3.5] * 8, [1e-20] * 8])
    model = onnx_model(
        "g (float[2, 3] x) => (float[2, 8] y) { sums = MatMul(x, w) y = Mul(sums, scale) }",
        w=w,
        scale=scale,
    )
    x = np.float32([[1, 1, 1], [1, 1, np.inf]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(tenloom.from_onnx(model)(x), x @ w * scale)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(3, 0, 4), (1, 0, 40), (0, 5, 8), (9, 5, 0)]
)
def test_empty_products(rows, depth, columns):
    x, w, b = normal(rows, depth), normal(columns, depth), normal(columns)
    for shape in (f"{rows}, {depth}", f"n, {depth}"):
        model = onnx_model(
            f"g (float[{shape}] x) => (float[n, m] y) {{ y = Gemm<transB = 1>(x, w, b) }}", w=w, b=b
        )
        assert_near(tenloom.from_onnx(model)(x), x @ w.T + b)
    arguments = [torch.from_numpy(array) for array in (x, w, b)]
    layer = nn.Linear(1, 1).requires_grad_(False)
    layer.weight.data, layer.bias.data = arguments[1:]
    torch.compiler.reset()
    assert_near(torch.compile(layer, backend="tenloom")(arguments[0]), x @ w.T + b)


@pytest.mark.parametrize("window", [1, 3])
def test_a_convolution_of_no_channels_is_its_bias(window):
    b = normal(16)
    model = onnx_model(
        "g (float[1, 0, 12, 12] x) => (float[1, 16, h, w] y) { y = Conv(x, w, b) }",
        w=normal(16, 0, window, window),
        b=b,
    )
    got = tenloom.from_onnx(model)(normal(1, 0, 12, 12))
    assert_near(got, np.broadcast_to(b[:, None, None], (1, 16, 13 - window, 13 - window)))


def test_a_chain_on_16_bit_floats_stays_in_float32():
    x = np.float16([300, -400, 0.001, 7])
    squares = x.astype(float) ** 2
    wanted = [(squares / (squares + 1)).astype("float16"), np.sqrt(squares.sum()).astype("float16")]
    model = onnx_model(
        """g (float16[n] x) => (float16[n] y, float16 length) {
            squares = Mul(x, x)
            more = Add(squares, one)
            y = Div(squares, more)
            total = ReduceSum<keepdims = 0>(squares)
            length = Sqrt(total)
        }""",
        one=np.float16([1]),
    )

    def chain(x):
        squares = x * x
        return squares / (squares + 1), squares.sum().sqrt()

    assert_near(tenloom.from_onnx(model)(x), wanted, 1e-3)
    for dynamic in (False, True):
        compiled = torch.compile(chain, backend="tenloom", dynamic=dynamic)
        assert_near(compiled(torch.from_numpy(x)), wanted, 1e-3)


def test_casts_and_comparisons_see_rounded_values():
    x = normal(6, 40)
    model = onnx_model(
        """g (float[6, 40] x) => (float[6, 40] lost, bool[6, 40] is_same) {
            half = Cast<to = 10>(x)
            doubled = Add(half, half)
            back = Cast<to = 1>(doubled)
            twice = Add(x, x)
            lost = Sub(twice, back)
            y = Mul(half, half)
            copy = Transpose<perm = [0, 1]>(y)
            is_same = Equal(y, copy)
        }"""
    )

    def steps(x):
        half = x.half()
        y = half * half
        return x + x - (half + half).float(), y == y.T.T

    wanted = [2 * (x - x.astype("float16")), np.ones(x.shape, bool)]
    assert_near(tenloom.from_onnx(model)(x), wanted)
    assert_near(torch.compile(steps, backend="tenloom")(torch.from_numpy(x)), wanted)
