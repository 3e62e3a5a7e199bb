import re
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import onnx
import pytest
import torch
from helpers.small_networks import (
    assert_near,
    dense_inputs,
    dense_model,
    dense_reference,
    dense_weights,
    onnx_model,
)
from helpers.support import normal
from onnx.reference import ReferenceEvaluator

import tenloom


@pytest.fixture(scope="module")
def dense():
    return tenloom.from_onnx(dense_model())


def check(model, *calls, **options):
    compiled = tenloom.from_onnx(model, **options)
    for inputs in calls:
        got = compiled(*inputs)
        wanted = ReferenceEvaluator(model).run(
            None, dict(zip(compiled.input_names, inputs, strict=True))
        )
        assert_near(got if isinstance(got, tuple) else [got], wanted)
    return compiled


@pytest.mark.parametrize(
    "convert", [np.asarray, torch.from_numpy, jax.numpy.asarray, tenloom.runtime.tensor]
)
def test_results_are_of_the_callers_library(dense, convert):
    x, gain = dense_inputs()
    results = dense(convert(x), gain=convert(gain))
    assert {type(result) for result in results} == {type(convert(x))}
    assert_near(results, dense_reference(x, gain))


def test_any_layout_and_any_batch(dense):
    x, gain = dense_inputs(40)
    for inputs in [(np.asfortranarray(x), gain), (x[::-2], gain[::2]), (x[:0], gain[:0])]:
        assert_near(dense(*inputs), dense_reference(*inputs))
    assert_near(dense(x.tolist(), gain.tolist()), dense_reference(x, gain))


def test_wrong_calls_name_the_cause(dense):
    x, gain = dense_inputs()
    for args, kwargs in [((x,), {}), ((x, gain), {"x": x}), ((x,), {"gian": gain}), ((x,) * 3, {})]:
        with pytest.raises(TypeError, match="expected the inputs x, gain"):
            dense(*args, **kwargs)
    with pytest.raises(TypeError, match=r"'x'.*float32"):
        dense(x.astype(float), gain)
    with pytest.raises(ValueError, match=r"'gain'.*batch"):
        dense(x, gain[:2])


def test_several_threads_at_once(dense):
    calls = [dense_inputs(n) for n in range(1, 2000, 37)]
    with ThreadPoolExecutor(4) as pool:
        for got, inputs in zip(pool.map(lambda x: dense(*x), calls), calls, strict=True):
            assert_near(got, dense_reference(*inputs))


def test_other_weights_by_their_own_names():
    model = tenloom.from_onnx(dense_model())
    model.load_params(dense_weights(1))
    assert_near(model(*dense_inputs()), dense_reference(*dense_inputs(), seed=1))
    with pytest.raises(ValueError, match="lack"):
        model.load_params({"w": dense_weights()["w"]})
    with pytest.raises(ValueError, match=r"'b'.*\(20,\)"):
        model.load_params(dense_weights() | {"b": normal(3)})
    assert_near(model(*dense_inputs()), dense_reference(*dense_inputs(), seed=1))


def test_external_data(tmp_path):
    path = tmp_path / "dense.onnx"
    onnx.save(dense_model(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert_near(tenloom.from_onnx(path)(*dense_inputs()), dense_reference(*dense_inputs()))
    (tmp_path / "w.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match="'w'"):
        tenloom.from_onnx(path)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(ValueError, match=r"w\.bin"):
        tenloom.from_onnx(path)


def test_external_data_behind_links(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    path = tmp_path / "blobs" / "net.onnx"
    onnx.save(dense_model(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    for name, blob in (("net.onnx", "a"), ("w.bin", "b")):
        path.with_name(name).rename(path.with_name(blob))
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    path = tmp_path / "snapshot" / "net.onnx"
    assert_near(tenloom.from_onnx(path)(*dense_inputs()), dense_reference(*dense_inputs()))
    model = onnx.load(path, load_external_data=False)
    for location in ("../blobs/b", str(tmp_path / "blobs" / "b")):
        for entry in model.graph.initializer[0].external_data:
            entry.value = location if entry.key == "location" else entry.value
        path.write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match="not inside the model's folder"):
            tenloom.from_onnx(path)


@pytest.mark.parametrize("content", [b"", b"not a model", dense_model().SerializeToString()[:200]])
def test_files_that_are_no_model(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ValueError, match="ONNX model"):
        tenloom.from_onnx(tmp_path / "bad.onnx")


def test_one_error_lists_all_that_is_unsupported():
    model = onnx_model("""g (float[3, 3] x) => (float y, float z) {
        a = Optional(x)
        b = Relu(a)
        y = own.Strange(b)
        z = SequenceConstruct(x)
    }""")
    with pytest.raises(
        NotImplementedError, match=r"supported: Optional, own\.Strange, SequenceConstruct$"
    ):
        tenloom.from_onnx(model)


def test_the_bar_counts_equal_kernels_once(capsys):
    def kernels(depth):
        layers = "".join(f"y{k + 1} = MatMul(y{k}, w{k})\n" for k in range(depth))
        weights = {f"w{k}": normal(64, 64) / (8 + k) for k in range(depth)}
        model = onnx_model(
            f"g (float[64, 64] y0) => (float[64, 64] y{depth}) {{ {layers} }}", **weights
        )
        check(model, [normal(64, 64)], progress=True)
        return re.findall(r"Compiling: 100%.* (\d+)/\1 ", capsys.readouterr().err)[-1]

    assert kernels(12) == kernels(4)


HEADS = """g (float[batch, length, 12] x) => (float[batch, 3, length, 4] y, int64[2] sizes)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[2] tail = {3, -1}> {
    shape = Shape(x)
    sizes = Slice(shape, zero, two)
    wanted = Concat<axis = 0>(sizes, tail)
    length = Gather(shape, one)
    places = Slice(table, zero, length)
    placed = Add(x, places)
    projected = MatMul(placed, w)
    heads = Reshape(projected, wanted)
    y = Transpose<perm = [0, 2, 1, 3]>(heads)
}"""


def test_shapes_are_worked_out_as_it_compiles():
    model = onnx_model(HEADS, w=normal(12, 12), table=normal(30, 12))
    compiled = check(model, [normal(1, 1, 12)], [normal(3, 30, 12)])
    assert "batch, length, 12" in repr(compiled)
    with pytest.raises((ValueError, IndexError)):
        compiled(normal(1, 31, 12))
    fixed = check(model, [normal(2, 7, 12)], shapes={"x": ("n", 7, 12)})
    with pytest.raises(ValueError, match="7"):
        fixed(normal(2, 8, 12))
    with pytest.raises(ValueError, match=r"\(2, 7, 13\)"):
        tenloom.from_onnx(model, shapes={"x": (2, 7, 13)})
    with pytest.raises(ValueError, match="no input 'y'; it has: x"):
        tenloom.from_onnx(model, shapes={"y": ()})


def test_an_input_that_decides_a_shape_may_be_fixed():
    model = onnx_model(
        "g (float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
    )
    assert tenloom.from_onnx(model)(normal(6), [3, 2]).shape == (3, 2)
    assert tenloom.from_onnx(model, constants={"shape": [2, 3]})(normal(6)).shape == (2, 3)


def test_functions_and_branches():
    model = onnx_model("""g (float[n, 4] x) => (float[n, 4] y) <int64[1] four = {4}> {
        width = Shape<start = 1>(x)
        is_four = Equal(width, four)
        y = If(is_four) <
            then_branch = a () => (float[n, 4] u) { u = own.Leak<slope = 0.25>(x) },
            else_branch = b () => (float[n, 4] v) { v = Neg(x) }>
    }
    <domain: "own", opset_import: ["": 18]>
    Leak<slope>(p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }""")
    x = normal(5, 4)
    assert_near(tenloom.from_onnx(model)(x), np.where(x > 0, x, x / 4))


def test_outputs_that_are_inputs_weights_or_read_again():
    model = onnx_model(
        """g (float[4, 8] x, float[1] unused)
            => (float[4, 8] x, float[8, 8] w, float[4, 8] y, float[4, 8] z) {
            y = MatMul(x, w)
            z = Relu(y)
        }""",
        w=normal(8, 8),
    )
    assert check(model, [normal(4, 8), normal(1)]).output_names == ("x", "w", "y", "z")


def test_softmax_before_opset_13_takes_the_later_axes():
    model = onnx_model(
        """<ir_version: 7, opset_import: ["": 11]>
        g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax(x) }"""
    )
    x = normal(2, 3, 4)
    assert_near(tenloom.from_onnx(model)(x), np.exp(x) / np.exp(x).sum((1, 2), keepdims=True))


@pytest.mark.parametrize(
    ("size", "pads", "channels", "filters"),
    [((28, 28), [1] * 4, 64, 64), ((23, 30), [0, 2, 1, 0], 72, 50), ((20, 22), [1] * 4, 128, 128)],
)
def test_winograd(size, pads, channels, filters):
    model = onnx_model(
        f"""g (float[n, {channels}, {size[0]}, {size[1]}] x) => (float[n, c, h, w] y) {{
            sums = Conv<pads = {pads}>(x, w)
            y = Relu(sums)
        }}""",
        w=normal(filters, channels, 3, 3),
    )
    x = normal(2, channels, *size)
    assert any("products" in label for label, _ in check(model, [x], [x[:1]]).profile(x))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_tied_weights_are_kept_once_in_their_own_dtype(tmp_path, dtype):
    model = onnx_model(
        f"""g (int64[9] ids) => ({dtype.removesuffix("32")}[9, 500] y) {{
            rows = Gather(table, ids)
            y = Gemm<transB = 1>(rows, table)
        }}""",
        table=(4 * normal(500, 40)).round().astype(dtype),
    )
    compiled = check(model, [np.arange(-4, 5) * 111])
    with pytest.raises(IndexError):
        compiled(np.full(9, 500))
    compiled.export_library(tmp_path / "tied.so")
    assert (tmp_path / "tied.params").stat().st_size < 1.3 * 500 * 40 * np.dtype(dtype).itemsize


@pytest.mark.parametrize(("length", "scale"), [(9, 1 / 3), (10, 0.7), (10, 1.3), (5, 0.6)])
def test_scales_that_floats_do_not_hold(length, scale):
    model = onnx_model(
        f"""g (float[1, 1, {length}] x) => (float[1, 1, n] y) {{
            y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
                (x, "", scales)
        }}""",
        scales=np.float32([1, 1, scale]),
    )
    x = normal(1, 1, length)
    assert_near(
        tenloom.from_onnx(model)(x), torch.nn.functional.interpolate(torch.tensor(x), None, scale)
    )


def test_positions_as_floats_for_any_length():
    model = onnx_model("""g (float[n] x) => (float[n] y) <float zero = {0}, float one = {1}> {
        length = Size(x)
        end = Cast<to = 1>(length)
        places = Range(zero, end, one)
        y = Add(x, places)
    }""")
    check(model, [normal(3)], [normal(40)])


def test_sizes_that_do_not_fit_are_named():
    model = onnx_model("""g (float["?", "?"] value)
        => (float[2, m] a, float[2, m] b, float[1, 12] c)
        <int64[2] halves = {2, 2}, int64[2] flat = {1, 12}> {
        a, b = Split(value, halves)
        c = Reshape(value, flat)
    }""")
    compiled = check(model, [normal(4, 3)])
    compiled.run(value=normal(4, 3))
    assert_near(compiled.get_output("c").numpy(), normal(4, 3).reshape(1, 12))
    with pytest.raises(ValueError, match="Split cannot cut"):
        compiled(normal(6, 2))
    with pytest.raises(ValueError, match=r"Reshape cannot make .* into \(1, 12\)"):
        compiled(normal(4, 2))


def test_residual_blocks_after_a_resize_of_a_symbolic_length():
    """Each block doubles the formula of the length, unless its two sides are seen to be equal."""
    blocks = "".join(
        f"c{d} = Conv<pads = [1, 1]>(x{d}, w) x{d + 1} = Add(c{d}, x{d}) " for d in range(14)
    )
    network = onnx_model(
        f"""g (float[1, 1, n] x) => (float[1, 1, m] x14) {{
            x0 = Resize(x, , s)
            {blocks}
        }}""",
        s=np.float32([1, 1, 300]),
        w=np.float32([[[0, 1, 0]]]),
    )
    x = np.float32([[[1, 2, 3]]])
    assert np.array_equal(tenloom.from_onnx(network)(x), np.repeat(x, 300, 2) * 2**14)
