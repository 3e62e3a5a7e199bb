"""Forms and values of ONNX's operators that its own node tests do not reach."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from helpers.small_networks import assert_near, onnx_model
from helpers.support import normal
from onnx import helper
from torch.nn import functional

import tenloom

HALVES = [np.float16, ml_dtypes.bfloat16]


def one_node(kind, x, *weights, opset=21, outputs="y", is_symbolic=False, **attributes):
    """Of one input, whose last extent may be left open. A weight of None is left out."""
    names = ["" if w is None else f"w{d}" for d, w in enumerate(weights)]
    shape = [*x.shape[:-1], "n"] if is_symbolic else x.shape
    graph = helper.make_graph(
        [helper.make_node(kind, ["x", *names], list(outputs), **attributes)],
        "g",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), shape)],
        [helper.make_empty_tensor_value_info("y")],
        [
            onnx.numpy_helper.from_array(np.asarray(w), name)
            for name, w in zip(names, weights, strict=True)
            if name
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def run(kind, x, *weights, **options):
    y = tenloom.from_onnx(one_node(kind, x, *weights, **options))(x)
    assert y.dtype == x.dtype
    return y


def resized(x, scale, **options):
    return run("Resize", x, None, np.float32([scale]), **options)


@pytest.mark.parametrize("is_symbolic", [False, True])
@pytest.mark.parametrize(
    ("length", "scale", "wanted"), [(9, 0.5, [1.5, 3.5, 5.5, 7.5]), (3, 0.5, [1]), (2, 0.7, [1])]
)
def test_resize_as_pytorch_has_it(length, scale, wanted, is_symbolic):
    x = np.arange(1, length + 1, dtype="float32")
    modes = {"mode": "linear", "coordinate_transformation_mode": "pytorch_half_pixel"}
    assert resized(x, scale, is_symbolic=is_symbolic, **modes).tolist() == wanted


@pytest.mark.parametrize("scale", [1.3, 0.7, 1.1, 1.5])
def test_resize_by_a_scale_is_in_float32_for_any_length(scale):
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    network = one_node("Resize", normal(1), None, np.float32([scale]), is_symbolic=True, **modes)
    model = tenloom.from_onnx(network)
    for length in range(2, 400):
        size = int(np.float32(length) * np.float32(scale))
        wanted = np.floor(np.arange(size, dtype="float32") / np.float32(scale))
        assert model(np.arange(length, dtype="float32")).tolist() == wanted.tolist()


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_resize_of_90_by_1_3(is_symbolic):
    assert resized(normal(90), 1.3, mode="linear", is_symbolic=is_symbolic).shape == (116,)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_resize_of_integers_rounds_and_saturates(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min] * 3 + [limits.max] * 3, dtype)
    exact = functional.interpolate(
        torch.tensor(x.astype(float))[None, None, None], (1, 12), mode="bicubic"
    ).flatten()
    assert exact.min() < limits.min
    wanted = exact.round().clip(limits.min, limits.max).tolist()
    assert resized(x, 2, mode="cubic").tolist() == wanted
    resize = tenloom.jit(lambda a: tenloom.topi.image.resize1d(a, None, 12, method="cubic"))
    assert resize(x[None, None]).ravel().tolist() == wanted


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("kind", "x", "weights", "attributes", "wanted"),
    [
        ("LpNormalization", [300, 400], [], {}, [0.6, 0.8]),
        ("LpNormalization", [49152, 49152], [], {"p": 1}, [0.5, 0.5]),
        ("ReduceL2", [300, 400], [], {}, [500]),
        ("Mean", [49152], [[49152]], {}, [49152]),
        ("Sum", [2048], [[1], [-2048]], {}, [1]),
        ("Gemm", [[40] * 64], [[[40]] * 64], {"alpha": 0.125}, [[12800]]),
        ("Gemm", [[40] * 64], [[[20]] * 64, [-49152]], {"alpha": 2.0}, [[53248]]),
        ("Conv", [[[256, 256]]], [[[[128, 128]]], [-49152]], {}, [[[16384]]]),
        ("Einsum", [256], [[256], [2**-10]], {"equation": "i,i,i->i"}, [64]),
        ("LeakyRelu", [-1000], [], {"alpha": 1e-8}, [-1e-5]),
        ("MeanVarianceNormalization", [296, 304], [], {"axes": [0]}, [-1, 1]),
        ("Elu", [-(2**-14)], [], {}, [-(2**-14)]),
        ("Softsign", [2048], [], {}, [2048 / 2049]),
        ("RMSNormalization", [384, 384], [[1, 1]], {}, [1, 1]),
    ],
)
def test_16_bit_floats_are_rounded_once(dtype, kind, x, weights, attributes, wanted):
    given = [np.array(values, dtype) for values in (x, *weights)]
    assert run(kind, *given, opset=23, **attributes).tolist() == np.array(wanted, dtype).tolist()


@pytest.mark.parametrize(
    ("kind", "dtype", "x", "wanted"),
    [
        ("ReduceL2", "int32", [50000, 50000], 70710),
        ("ReduceL2", "int64", [3 << 40, 4 << 40], 5 << 40),
        ("ReduceLogSum", "int32", [2**31 - 1] * 2, 22),
        ("ReduceLogSumExp", "int32", [2**30 + 1] * 3, 2**30 + 2),
        ("ReduceMean", "int32", [2**31 - 1] * 2, 2**31 - 1),
        ("ReduceMean", "int64", [2**63 - 1, 2**63 - 4], 2**63 - 3),
        ("ReduceMean", "int64", [1 - 2**63, 4 - 2**63], 3 - 2**63),
        ("ReduceMean", "uint64", [2**64 - 1] * 3, 2**64 - 1),
    ],
)
def test_integers_do_not_overflow_on_the_way(kind, dtype, x, wanted):
    assert run(kind, np.array(x, dtype)).tolist() == [wanted]


def test_shrink_of_unsigned_integers():
    assert run("Shrink", np.uint8([0, 2, 3, 248]), bias=1.5, lambd=2.5).tolist() == [0, 0, 1, 246]


def test_gemm_of_integers():
    x, w = np.int32([[2**24 + 1, 2**30]]), np.int32([[1], [0]])
    assert run("Gemm", x, w, alpha=3.0).tolist() == [[3 * 2**24 + 3]]
    assert run("Gemm", x, w[::-1] * 4, alpha=0.25).tolist() == [[2**30]]
    assert run("Gemm", x, w, np.int32([1]), alpha=0.5, beta=0.5).tolist() == [[2**23 + 1]]


@pytest.mark.parametrize("opset", [18, 21])
def test_norms_far_from_zero(opset):
    x = 254.7 + 0.01 * normal(2, 4, 50)
    exact, scale = torch.tensor(x.astype(float)), np.float32([2, 2, 3, 3])
    own = scale if opset == 21 else scale[::2]
    got = run("GroupNormalization", x, own, own, opset=opset, num_groups=2)
    wanted = functional.group_norm(exact, 2, *[torch.tensor(scale).double()] * 2)
    assert_near(got, wanted.float(), 5e-3)
    got = run("MeanVarianceNormalization", x, opset=opset, axes=[2])
    assert_near(got, functional.layer_norm(exact, [50], eps=0).float(), 5e-3)


def test_small_results_keep_their_digits():
    x = np.float32([0, np.log(3e-8), -np.inf])
    np.testing.assert_allclose(run("LogSoftmax", x), [-3e-8, x[1], -np.inf], 1e-5)
    np.testing.assert_allclose(run("ReduceLogSumExp", x), [3e-8], 1e-5)
    np.testing.assert_allclose(run("LogSoftmax", np.float32([5, 5, 5])), -np.log(3), 1e-6)
    for kind, slope in [("Elu", 1), ("Celu", 1), ("Selu", 1.7580993)]:
        np.testing.assert_allclose(run(kind, np.float32([-1e-8])), -1e-8 * slope, 1e-6)


@pytest.mark.parametrize("is_symbolic", [False, True])
@pytest.mark.parametrize(
    ("start", "end", "step", "wanted"),
    [
        (-9, -(2**63), -1, [1]),
        (-(2**63), -9, -2, [1]),
        (-9, 0, -1, []),
        (2**63 - 1, -(2**63), -(2**63), [3]),
        (1, 2**63 - 1, 2**63 - 1, [2]),
    ],
)
def test_slices_are_clamped_as_the_standard_says(start, end, step, wanted, is_symbolic):
    x = np.float32([1, 2, 3])
    assert run("Slice", x, [start], [end], [0], [step], is_symbolic=is_symbolic).tolist() == wanted


def test_pad_crops_before_it_reflects():
    x = np.float32([0, 1, 2, 3])
    assert run("Pad", x, [-1, 3], mode="wrap").tolist() == [1, 2, 3, 1, 2, 3]
    assert run("Pad", x, [-2, 1], mode="reflect").tolist() == [2, 3, 2]


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_an_empty_auto_pad_is_notset(kind):
    x, weights = normal(1, 1, 8), [normal(1, 1, 3)] * ("Conv" in kind)
    options = {"kernel_shape": [3], "pads": [1, 1], "strides": [2]}
    options |= {} if weights else {"ceil_mode": 1}
    assert_near(run(kind, x, *weights, auto_pad="", **options), run(kind, x, *weights, **options))
    with pytest.raises(ValueError, match="contradicts auto_pad"):
        run(kind, x, *weights, auto_pad="VALID", **options)


def test_old_opsets_keep_their_meaning():
    x, slope = normal(2, 3, 3), np.float32([1, 2, 3])
    assert_near(run("PRelu", x, slope, opset=6), np.where(x > 0, x, x * slope[:, None]))
    assert_near(run("PRelu", x, slope, opset=7), np.where(x > 0, x, x * slope))
    assert_near(run("Dropout", x, opset=6, is_test=1), x)
    got = run("BatchNormalization", x, *[slope] * 4, opset=6, is_test=1)
    assert_near(got, functional.batch_norm(torch.tensor(x), *[torch.tensor(slope)] * 4))
    assert run("Clip", np.float32([np.inf]), opset=6, min=0.0) == np.finfo("float32").max


STATISTICS = [np.ones(2, "float32")] * 4


@pytest.mark.parametrize(
    ("kind", "weights", "options", "cause"),
    [
        ("BatchNormalization", STATISTICS, {"opset": 9, "outputs": "yabcd"}, "training"),
        ("BatchNormalization", STATISTICS, {"opset": 6}, "training"),
        ("BatchNormalization", STATISTICS, {"opset": 7, "spatial": 0}, "spatial=0"),
        ("Add", STATISTICS[:1], {"opset": 6, "broadcast": 1, "axis": 1}, "attribute axis"),
        ("Tile", [2, 0], {"opset": 5}, "opset 1"),
        ("Relu", [], {"opset": 1000}, "opset 1000"),
        ("Softsign", [], {"alpha": 2.0}, "attribute alpha"),
        ("Gelu", [], {"approximate": "sigmoid"}, "approximate='sigmoid'"),
        ("MaxPool", [], {"kernel_shape": [1], "auto_pad": "SAME"}, "auto_pad='SAME'"),
        ("SpaceToDepth", [], {"blocksize": 1, "mode": "RCD"}, "mode='RCD'"),
        ("Mod", STATISTICS[:1], {"fmod": 2}, "fmod=2"),
    ],
)
def test_other_forms_are_refused(kind, weights, options, cause):
    with pytest.raises(NotImplementedError, match=f"{kind} .*{cause}"):
        run(kind, normal(2, 2, 2), *weights, **options)


@pytest.mark.parametrize(
    ("kind", "weights", "options", "cause"),
    [
        ("Conv", [normal(1, 2, 1)], {"kernel_shape": [2]}, "kernel_shape"),
        ("MaxPool", [], {"kernel_shape": [1], "pads": [1]}, "2 pads"),
        ("Split", [], {"num_outputs": 2}, "2 parts"),
        ("Flatten", [], {"axis": 4}, "no axis 4"),
        ("Tile", [[2]], {}, "3 repeats"),
        ("Slice", [[0, 0], [1]], {}, "differ in number"),
        ("Clip", [np.float32([0, 1])], {}, "one number"),
        ("Softsign", STATISTICS[:1], {}, "at most 1 inputs"),
        ("Resize", [None, np.float32([1, 1, 2]), [2, 2, 3]], {}, "either scales or sizes"),
    ],
)
def test_nodes_that_contradict_themselves(kind, weights, options, cause):
    with pytest.raises(ValueError, match=cause):
        run(kind, normal(2, 2, 2), *weights, **options)


@pytest.mark.parametrize(
    ("signature", "node", "good", "bad"),
    [
        ("float[1, 2, n]", "y = Conv<strides = [2]>(x, w)", (1, 2, 3), (1, 2, 2)),
        ("float[1, n, 3]", "y = Conv<group = 2>(x, w)", (1, 4, 3), (1, 5, 3)),
        ("float[1, 1, n]", "y = MaxPool<kernel_shape = [3]>(x)", (1, 1, 3), (1, 1, 2)),
        ("float[n]", "y = ArgMax(x)", (1,), (0,)),
        ("float[n]", "y, z = Split(x)", (4,), (5,)),
        ("float[1, n, 1, 1]", "y = DepthToSpace<blocksize = 2>(x)", (1, 8, 1, 1), (1, 6, 1, 1)),
        ("float[1, 1, 2, n]", "y = SpaceToDepth<blocksize = 2>(x)", (1, 1, 2, 4), (1, 1, 2, 3)),
    ],
)
def test_symbolic_sizes_are_checked_as_numbers_are(signature, node, good, bad):
    heading = '<ir_version: 8, opset_import: ["": 13]>'
    network = onnx_model(f"{heading} g ({signature} x) => (y) {{ {node} }}", w=normal(2, 2, 3))
    model, x = tenloom.from_onnx(network), normal(*good)
    assert_near(model(x), tenloom.from_onnx(network, shapes={"x": good})(x))
    with pytest.raises((ValueError, IndexError)):
        model(normal(*bad))
    with pytest.raises(ValueError, match=node.split("= ")[1][:4]):
        tenloom.from_onnx(network, shapes={"x": bad})


def test_an_attribute_that_a_function_lacks_is_refused():
    model = onnx_model("""g (float[2] x) => (float[2] y) { y = own.Turn<twice = 1>(x) }
    <domain: "own", opset_import: ["": 18]>
    Turn(p) => (q) { q = Neg(p) }""")
    with pytest.raises(NotImplementedError, match="attribute twice"):
        tenloom.from_onnx(model)


def test_a_size_of_zero_takes_no_wrong_branch():
    network = onnx_model("""g (float[n] past, float[1] x) => (float[1] y) <int64 zero = {0}> {
        length = Size(past)
        has_past = Greater(length, zero)
        y = If(has_past) <
            then_branch = a () => (float[1] u) { u = Identity(x) },
            else_branch = b () => (float[1] v) { v = Neg(x) }>
    }""")
    model = tenloom.from_onnx(network)
    assert model([5], [1]) == 1
    with pytest.raises(ValueError, match="a size of 0"):
        model([], [1])
    assert tenloom.from_onnx(network, shapes={"past": [0]})([], [1]) == -1


def test_numbers_are_not_changed_to_fit_an_input():
    network = onnx_model("g (uint8[2] x) => (uint8[2] y) { y = Identity(x) }")
    model = tenloom.from_onnx(network)
    assert model([1.0, 255]).tolist() == [1, 255]
    for values in ([1.5, 2], [256, 0], [-1, 0], [1, 2, 3]):
        with pytest.raises(ValueError, match="'x'"):
            model(values)
        with pytest.raises(ValueError, match="'x'"):
            tenloom.from_onnx(network, constants={"x": np.array(values)})


@pytest.mark.parametrize("are_inputs", [False, True])
def test_resize_of_opset_10_rounds_each_axis_by_its_own_scale(are_inputs):
    x, scales = np.arange(12, dtype="float32").reshape(1, 1, 2, 6), np.float32([1, 1, 2, 0.75])
    given, stored = (", float[4] s", "") if are_inputs else ("", "<float[4] s = {1, 1, 2, 0.75}>")
    text = f"""<ir_version: 5, opset_import: ["": 10]>
        g (float[1, 1, 2, 6] x{given}) => (float[a, b, c, d] y) {stored} {{ y = Resize(x, s) }}"""
    model = tenloom.from_onnx(onnx.parser.parse_model(text))
    result = model(x, scales) if are_inputs else model(x)
    assert np.array_equal(result, x[:, :, [0, 0, 1, 1]][..., [0, 2, 3, 4]])
