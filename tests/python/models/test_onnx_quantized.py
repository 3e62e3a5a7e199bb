"""Forms of ONNX's quantized operators and narrow formats that its node tests do not reach."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from helpers.one_node import node_model
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

import tenloom

FLOATS = """float4_e2m1fn float6_e2m3fn float6_e3m2fn float8_e4m3fn float8_e4m3fnuz float8_e5m2
    float8_e5m2fnuz"""


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def run(kind, *inputs, **options):
    network, feed = node_model(kind, inputs, **options)
    return tenloom.from_onnx(network)(**feed)


def code_of(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.randint(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.random.uniform(0.01, 0.02, shape).astype("float32")


def parsed(text, **weights):
    network = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 25]> g {text}')
    network.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return network


def assert_same_floats(got, wanted):
    np.testing.assert_array_equal(got, wanted)
    numbers = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(wanted[numbers]))


def all_of(name):
    return np.arange(2 ** int(name[5]), dtype="uint8").view(name)


@pytest.mark.parametrize("name", [*FLOATS.split(), "float8_e8m0fnu"])
def test_every_code_is_decoded(name):
    got = run("Cast", all_of(name), to=code_of("float32"), fed=[], version=28)
    assert_same_floats(got, all_of(name).astype("float32"))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", FLOATS.split())
def test_rounding_at_every_tie(name, saturate):
    grid = np.unique(all_of(name).astype("float32"))
    grid = grid[np.isfinite(grid)]
    grid = np.r_[2 * grid[0] - grid[1], grid, 2 * grid[-1] - grid[-2]]
    ties = (grid[1:] + grid[:-1]) / 2
    near = (np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf))
    x = np.concatenate([grid, ties, *near, [-0.0, -1e-40, 3e38, np.inf, -np.inf]], dtype="float32")
    got = run("Cast", x, to=code_of(name), saturate=saturate).view(name).astype("float32")
    wanted = (x.clip(grid[1], grid[-2]) if saturate else x).astype(name)
    assert_same_floats(got, wanted.astype("float32"))


def test_a_float64_is_rounded_once():
    got = run("Cast", np.float64([1.0625 + 1e-12]), to=code_of("float8_e4m3fn"))
    assert got.view("float8_e4m3fn").tolist() == [1.125]


@pytest.mark.parametrize(
    ("mode", "saturate", "wanted"),
    [
        ("up", 1, [0, 0, 1, 127, 128, 128, 254, 254, 255]),
        ("down", 1, [0, 0, 0, 127, 127, 127, 254, 254, 255]),
        ("nearest", 0, [255, 0, 1, 127, 127, 128, 255, 255, 255]),
    ],
)
def test_rounding_to_a_power_of_two(mode, saturate, wanted):
    x = np.float32([0, 2**-127, 1.5 * 2**-127, 1, 1.4, 1.5, 3e38, np.inf, np.nan])
    got = run("Cast", x, to=code_of("float8_e8m0fnu"), round_mode=mode, saturate=saturate)
    assert got.tolist() == wanted


@pytest.mark.parametrize(
    ("dtype", "bits"), [("int4", 4), ("uint2", 2), ("float8_e4m3fn", 8), ("int8", 8)]
)
def test_weights_stay_as_narrow_as_in_the_file(dtype, bits, tmp_path):
    w = (np.random.randn(255, 257) if "float" in dtype else codes(dtype, 255, 257)).astype(dtype)
    weights = {"w": w, "s": scales(2, 257)}
    network = parsed(
        """(float[3, 255] x) => (float y) {
            real = DequantizeLinear<axis = 0, block_size = 128>(w, s)
            y = MatMul(x, real)
        }""",
        **weights,
    )
    onnx.save(network, tmp_path / "net.onnx", save_as_external_data=True)
    model = tenloom.from_onnx(tmp_path / "net.onnx")
    real = w.astype("float32") * weights["s"].repeat(128, 0)[:255]
    x = np.random.randn(3, 255).astype("float32")
    np.testing.assert_allclose(model(x), x @ real, atol=1e-4)
    model.export_library(tmp_path / "net.so")
    assert (tmp_path / "net.params").stat().st_size < 1.3 * w.size * bits / 8 + 4096


def test_a_format_outlasts_the_operators_that_move_it():
    network = parsed(
        """(float[2, 3] x) => (int4 y, float z) <float s = {0.5}> {
            turned = Transpose(w)
            y = CastLike(x, turned)
            q = QuantizeLinear<output_dtype = 22>(x, s)
            wide = Cast<to = 3>(q)
            twice = Add(wide, wide)
            z = Cast<to = 1>(twice)
        }""",
        w=codes("int4", 3, 2),
    )
    y, z = tenloom.from_onnx(network)(np.float32([[-7, -1, 0], [1, 2, 7]]))
    assert (y.dtype, y.tolist()) == ("int8", [[-7, -1, 0], [1, 2, 7]])
    assert z.tolist() == [[-16, -4, 0], [4, 8, 14]]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint4", "int2"])
@pytest.mark.parametrize(
    ("shape", "options"), [((1,), {}), ((5,), {"axis": -2}), ((2, 2, 7), {"block_size": 3})]
)
def test_there_and_back(dtype, shape, options):
    attributes = ", ".join(f"{name} = {value}" for name, value in ({"axis": 1} | options).items())
    network = parsed(
        f"""(float[2, 5, 7] x) => (float y) {{
            q = QuantizeLinear<{attributes}>(x, s, z)
            y = DequantizeLinear<{attributes}>(q, s, z)
        }}""",
        s=scales(*shape),
        z=codes(dtype, *shape),
    )
    x = np.random.randn(2, 5, 7).astype("float32") * ml_dtypes.iinfo(dtype).max / 100
    (wanted,) = ReferenceEvaluator(network).run(None, {"x": x})
    np.testing.assert_array_equal(tenloom.from_onnx(network)(x), wanted)


def test_ties_go_to_even_before_the_zero_point_and_extremes_saturate():
    x = np.float32([0.5, 1.5, 2.5, -0.5, 1e30, -1e30, np.inf, -np.inf])
    got = run("QuantizeLinear", x, np.float32(1), np.int8(1))
    assert got.tolist() == [1, 3, 3, 1, 127, -128, 127, -128]


def test_the_precision_of_the_division():
    inputs = np.float16([2049 * 0.75]), np.float16(0.75), np.int16(0)
    assert run("QuantizeLinear", *inputs, precision=1).tolist() == [2049]
    assert run("QuantizeLinear", *inputs).tolist() == [2050]


@pytest.mark.parametrize("left", ["int8", "uint8"])
@pytest.mark.parametrize("right", ["int8", "uint8"])
def test_integer_products_are_exact(left, right):
    a, b = codes(left, 2, 9, 70), codes(right, 70, 33)
    a[0, 0], b[:, 0] = np.iinfo(left).min or 255, np.iinfo(right).min or 255
    a_zero, b_zero = codes(left, 2, 9, 1), codes(right, 33)
    wide = a.astype("int32"), b.astype("int32")
    got = run("MatMulInteger", a, b, a_zero, b_zero)
    np.testing.assert_array_equal(got, (wide[0] - a_zero) @ (wide[1] - b_zero))
    got = run("MatMulInteger", a, b, axes={0: "bn"})
    np.testing.assert_array_equal(got, wide[0] @ wide[1])


def test_a_scale_for_each_row_and_column():
    a = codes("uint8", 6, 6), scales(6), codes("uint8", 6)
    b = codes("int8", 6, 6), scales(6), codes("int8", 6)
    left, right = ((q.astype("float64") - z) * s for q, s, z in ((a[0].T, *a[1:]), b))
    got = run("QLinearMatMul", *a, *b, np.float32(0.1), np.int8(3))
    assert np.abs(got - (left.T @ right / 0.1 + 3).clip(-128, 127)).max() < 0.501


@pytest.mark.parametrize(("group", "stride"), [(1, 1), (2, 2), (8, 1)])
def test_convolutions_are_padded_with_the_zero_point(group, stride):
    x, w, bias = codes("uint8", 2, 8, 9, 7), codes("int8", 8, 8 // group, 3, 3), codes("int16", 8)
    x_zero, w_zero, w_scale = np.uint8(131), codes("int8", 8) // 8, scales(8)
    centred = x.astype("float64") - x_zero, w.astype("float64") - w_zero[:, None, None, None]
    sums = functional.conv2d(*map(torch.tensor, centred), None, stride, 1, 1, group).numpy()
    options = {"group": group, "strides": [stride] * 2, "pads": [1] * 4}
    np.testing.assert_array_equal(run("ConvInteger", x, w, x_zero, w_zero, **options), sums)
    inputs = x, np.float32(0.02), x_zero, w, w_scale, w_zero, np.float32(0.25), np.uint8(100)
    got = run("QLinearConv", *inputs, bias.astype("int32"), **options)
    exact = (sums + bias[:, None, None]) * w_scale[:, None, None] * 0.02 / 0.25 + 100
    assert np.abs(got - exact.clip(0, 255)).max() < 0.501


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_other_operators_on_bytes(dtype):
    network = parsed(
        f"""({dtype}[1, 2, 5, 5] x) => ({dtype} y) {{
            pooled = MaxPool<kernel_shape = [2, 2], pads = [1, 1, 0, 0]>(x)
            clipped = Clip(x, low, high)
            rectified = Relu(x)
            all = Concat<axis = 1>(pooled, clipped, rectified)
            picked = Gather<axis = 2>(all, i)
            y = Pad(picked, p, low)
        }}""",
        i=np.int64([3, 0]),
        p=np.int64([0, 0, 1, 0, 0, 0, 0, 2]),
        low=np.array(5, dtype),
        high=np.array(99, dtype),
    )
    x = codes(dtype, 1, 2, 5, 5)
    pooled = functional.max_pool2d(torch.tensor(x).float(), 2, 1, 1)[..., :5, :5]
    picked = np.concatenate([pooled, x.clip(5, 99), x.clip(0)], 1)[:, :, [3, 0]]
    y = tenloom.from_onnx(network)(x)
    assert y.dtype == dtype
    np.testing.assert_array_equal(
        y, np.pad(picked, [(0, 0), (0, 0), (1, 0), (0, 2)], constant_values=5)
    )


def test_zero_points_that_were_left_out_cannot_change():
    weights = {"x1": scales(3), "x2": np.zeros(3, "int8")}
    network, feed = node_model("DequantizeLinear", [codes("int8", 2, 3), *weights.values()])
    model = tenloom.from_onnx(network)
    model.load_params(weights)
    np.testing.assert_array_equal(model(**feed), feed["x0"] * weights["x1"])
    with pytest.raises(ValueError, match="x2"):
        model.load_params(weights | {"x2": np.ones(3, "int8")})


X, ONE = np.zeros((2, 4), "int8"), np.float32(1)


@pytest.mark.parametrize(
    ("kind", "inputs", "options", "failure", "named"),
    [
        ("Add", [X.astype("int4")] * 2, {}, NotImplementedError, "an input of int4"),
        ("QuantizeLinear", [ONE, ONE], {"output_dtype": 6}, NotImplementedError, "to int32"),
        ("QuantizeLinear", [ONE, ONE, X[0, 0]], {"output_dtype": 2}, ValueError, "zero point"),
        ("DequantizeLinear", [X, np.ones(3, "float32")], {}, ValueError, "for axis 1"),
        ("DequantizeLinear", [X, ONE + X], {"block_size": 2}, ValueError, "blocks of 2"),
        ("MatMulInteger", [X, X.T, X + 1], {}, NotImplementedError, "along the sum"),
        ("ConvInteger", [X[None]] * 2, {"bias": 1}, NotImplementedError, "the attribute bias"),
        ("ConvInteger", [X[None]] * 2, {"auto_pad": "ALL"}, NotImplementedError, "auto_pad"),
    ],
)
def test_what_is_wrong_is_named(kind, inputs, options, failure, named):
    with pytest.raises(failure, match=named):
        run(kind, *inputs, **options)
