"""ONNX models with branches, loops, recurrences, shapes from data and random numbers."""

import pickle

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import tenloom

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype("float32")


def parsed(text, opset=20):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> net {text}')


def check(text, *calls, folder=None):
    network = parsed(text)
    model = tenloom.from_onnx(network)
    if folder:
        model.export_library(folder / "net.so")
        model = tenloom.load_model(folder / "net.so")
    for inputs in calls:
        arrays = dict(zip(model.input_names, map(np.asarray, inputs), strict=True))
        got = model(**arrays)
        wanted = ReferenceEvaluator(network).run(None, arrays)
        for a, b in zip(got if isinstance(got, tuple) else [got], wanted, strict=True):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            np.testing.assert_allclose(a, b, atol=1e-5)
    return model


def test_a_branch_checks_only_the_side_that_is_taken(tmp_path):
    text = """(bool c, float[n] x) => (float[?, ?] y)
              <int64[2] pairs = {-1, 2}, int64[1] first = {0}> {
        y = If(c) <then_branch = a () => (float[?, ?] t) { t = Reshape(x, pairs) },
                   else_branch = b () => (float[?, ?] e) { e = Unsqueeze(x, first) }> }"""
    model = check(text, (True, floats(6)), (False, floats(5)), folder=tmp_path)
    with pytest.raises(ValueError, match="Reshape cannot make"):
        model(True, floats(5))


def test_a_loop_grows_its_state_stacks_rows_and_stops_early(tmp_path):
    text = """(int64 most, bool go, float[n] x, float limit) => (float[?] y, float[?] sums) {
        y, sums = Loop(most, go, x) <body = b (int64 i, bool c, float[?] s)
                                           => (bool more, float[?] next, float total) {
            total = ReduceSum<keepdims = 0>(s)
            twice = Add(x, x)
            next = Concat<axis = 0>(s, twice)
            more = Less(total, limit)
        }> }"""
    x = np.float32([1, 2])
    calls = [(2**63 - 1, True, x, np.float32(100)), (3, True, x, np.float32(100))]
    model = tenloom.from_onnx(parsed(text))
    for (most, _, _, limit), rounds in zip(calls, (18, 3), strict=True):
        y, sums = model(most, True, x, limit)
        assert y.tolist() == [1, 2] + [2, 4] * rounds
        assert sums.tolist() == [3 + 6 * i for i in range(rounds)]
    assert [part.shape for part in model(5, False, x, 1.0)] == [(2,), (0,)]


def test_shapes_from_the_values_of_inputs_export(tmp_path):
    text = """(float[n, 6] x, int64[2] shape, int64[1] start, int64[1] k)
              => (float[?, ?] y, int64[?, ?] at) <int64[1] end = {9223372036854775807}> {
        shaped = Reshape(x, shape)
        rest = Slice(shaped, start, end)
        y, at = TopK(rest, k) }"""
    calls = [(floats(4, 6), [-1, 8], [1], [3]), (floats(2, 6), [0, -1], [-1], [6])]
    model = check(text, *calls, folder=tmp_path)
    with pytest.raises(ValueError, match="Reshape cannot make"):
        model(floats(4, 6), [5, 4], [0], [1])
    with pytest.raises(ValueError, match="only the model can allocate it"):
        model._module.get_output_shapes(*map(np.asarray, calls[0]))


def test_a_symbolic_size_may_be_one():
    text = """(float[a, b, 3] x, float[c, d, 3] z, float[e, 3, 2] w) => (float[?, ?, 2] y) {
        sum = Add(x, z)
        y = MatMul(sum, w) }"""
    shapes = [(4, 5, 4, 5, 4), (1, 5, 4, 1, 1), (1, 1, 1, 7, 3)]
    model = check(
        text, *[(floats(a, b, 3), floats(c, d, 3), floats(e, 3, 2)) for a, b, c, d, e in shapes]
    )
    with pytest.raises(ValueError, match="cannot broadcast"):
        model(floats(2, 5, 3), floats(4, 5, 3), floats(4, 3, 2))


def test_an_input_that_gives_axes_compiles_at_the_call(tmp_path):
    text = "(float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    model = check(text, (floats(2, 3), [0]), (floats(2, 3), [-1]))
    model = pickle.loads(pickle.dumps(model))
    model.run(x=np.ones((2, 3), "float32"), axes=np.int64([1]))
    assert model.get_output("y").numpy().tolist() == [3, 3]
    with pytest.raises(NotImplementedError, match="'axes': give them in `constants`"):
        model.export_library(tmp_path / "net.so")
    assert model.get_input("axes").numpy().tolist() == [1]
    model.reset_state()
    assert model.session()(np.ones((2, 3), "float32"), [0]).tolist() == [2, 2, 2]
    with pytest.raises(NotImplementedError, match="compiles at its calls, and so has no one state"):
        model.get_state()


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers_with_lengths_follow_pytorch(kind):
    torch.manual_seed(0)
    layer = getattr(torch.nn, kind)(5, 24, bidirectional=True)
    order = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}[kind]

    def stacked(name):
        both = (getattr(layer, f"{name}_l0{side}").detach() for side in ("", "_reverse"))
        return torch.stack(
            [w.unflatten(0, (len(order), -1))[order].flatten(0, 1) for w in both]
        ).numpy()

    option = ", linear_before_reset = 1" if kind == "GRU" else ""
    network = parsed(f"""(float[t, b, 5] x, int32[b] lengths)
        => (float[t, 2, b, 24] y, float[2, b, 24] h) {{
        y, h = {kind}<direction = "bidirectional", hidden_size = 24{option}>
                     (x, w, r, bias, lengths) }}""")
    weights = {
        "w": stacked("weight_ih"),
        "r": stacked("weight_hh"),
        "bias": np.hstack([stacked("bias_ih"), stacked("bias_hh")]),
    }
    network.graph.initializer.extend(
        onnx.numpy_helper.from_array(w, name) for name, w in weights.items()
    )
    x, lengths = torch.randn(7, 3, 5), torch.tensor([7, 4, 1], dtype=torch.int32)
    y, h = tenloom.from_onnx(network)(x, lengths)
    with torch.no_grad():
        packed, last = layer(torch.nn.utils.rnn.pack_padded_sequence(x, lengths))
    torch.testing.assert_close(
        y.transpose(1, 2).flatten(2), torch.nn.utils.rnn.pad_packed_sequence(packed)[0]
    )
    torch.testing.assert_close(h, last[0] if kind == "LSTM" else last)


@pytest.mark.parametrize("length", [17, 360, 1024])
def test_long_fourier_transforms(length):
    x = floats(2, length, 1)
    got = tenloom.from_onnx(
        parsed(f"(float[2, {length}, 1] x) => (float[2, ?, 2] y) {{ y = DFT(x) }}")
    )(x)
    np.testing.assert_allclose(
        got[..., 0] + 1j * got[..., 1], np.fft.fft(x[..., 0].astype("float64")), atol=2e-5
    )


def test_random_numbers_have_their_distributions():
    model = tenloom.from_onnx(
        parsed("""(float[n] p, float[1, 3] odds)
                  => (float[n] u, float[n] g, float[n] b, int32[1, ?] m, float[n] d)
                  <float ratio = {0.25}, bool trains = {1}> {
            u = RandomUniformLike<low = 2.0, high = 4.0>(p)
            g = RandomNormal<shape = [100000], mean = 1.0, scale = 3.0>()
            b = Bernoulli(p)
            m = Multinomial<sample_size = 100000>(odds)
            d = Dropout(p, ratio, trains) }""")
    )
    inputs = np.full(100000, 0.3, "float32"), np.log(np.float32([[1, 2, 7]]))
    u, g, b, m, d = model(*inputs)
    # Each bound is over six standard errors.
    np.testing.assert_allclose(
        [u.min(), u.mean(), u.max(), b.mean(), (d == 0).mean()], [2, 3, 4, 0.3, 0.25], atol=0.015
    )
    np.testing.assert_allclose([g.mean(), g.std(), d.max()], [1, 3, 0.4], atol=0.06)
    np.testing.assert_allclose(np.bincount(m[0]) / m.size, [0.1, 0.2, 0.7], atol=0.01)
    assert abs(np.corrcoef(u, model(*inputs)[0])[0, 1]) < 0.03


def test_a_seed_fixes_a_sessions_numbers_in_each_round_and_call():
    model = tenloom.from_onnx(
        parsed(
            """(int64 n) => (float[?, 4] rows) {
            rows = Loop(n, ) <body = b (int64 i, bool c) => (bool more, float[4] row) {
                more = Identity(c)
                row = RandomUniform<shape = [4], seed = 1.0>() }> }""".replace("(n, )", '(n, "")')
        )
    )
    first, second = model(3), model(3)
    assert len(np.unique([first, second])) == 24
    np.testing.assert_array_equal(model.session()(3), first)


def test_a_length_beyond_the_sequence_is_refused():
    model = tenloom.from_onnx(
        parsed("""(float[4, 2, 3] x, float[1, 5, 3] w, float[1, 5, 5] r, int32[2] n)
            => (float[?] y) { y = RNN<hidden_size = 5>(x, w, r, "", n) }""")
    )
    inputs = floats(4, 2, 3), floats(1, 5, 3), floats(1, 5, 5)
    assert model(*inputs, np.int32([4, 0])).shape == (4, 1, 2, 5)
    with pytest.raises(ValueError, match="a length beyond its sequence"):
        model(*inputs, np.int32([4, 5]))
