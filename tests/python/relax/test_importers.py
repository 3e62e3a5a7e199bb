"""The importers' entry points, against PyTorch and NumPy."""

import numpy as np
import onnx
import pytest
import torch
import tvm
from helpers.relax_programs import assert_close, floats, machine, only_here, operators_in, run
from tvm import relax
from tvm.relax.frontend import detach_params
from tvm.relax.frontend.onnx import from_onnx
from tvm.relax.frontend.torch import from_exported_program, from_fx

IMAGES = torch.tensor(floats(2, 2, 6, 6))


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(2, 4, 3, padding=1), torch.nn.BatchNorm2d(4)
        self.classes = torch.nn.Linear(4, 3)
        for weight in [*self.parameters(), self.norm.running_mean]:
            weight.data = torch.tensor(floats(*weight.shape))
        self.eval()

    def forward(self, x):
        y = torch.nn.functional.max_pool2d(self.norm(self.conv(x)).relu(), 2)
        return self.classes(y.mean((2, 3))).cumsum(1)


def test_an_exported_program_with_its_weights_kept_as_inputs():
    model = Network()
    batch = {0: torch.export.Dim("batch", max=16)}
    program = torch.export.export(model, (IMAGES,), dynamic_shapes=[batch])
    module, params = detach_params(from_exported_program(program, keep_params_as_input=True))
    assert {"relax.nn.conv2d", "relax.nn.relu"} <= set(operators_in(module["main"]))
    assert [tuple(x.shape) for x in params["main"]] == [tuple(x.shape) for x in model.parameters()]
    x = torch.cat([IMAGES, -IMAGES, IMAGES[:1]])
    (result,) = machine(module)["main"](tvm.runtime.tensor(x.numpy()), *params["main"])
    assert_close(result.numpy(), model(x), 1e-4)


class Sum(torch.nn.Module):
    def forward(self, x, y):
        return torch.sigmoid(x + y)


def test_a_custom_converter_and_a_bare_result():
    def subtract(node, importer):
        return importer.block_builder.emit(relax.op.subtract(*importer.retrieve_args(node)))

    x, y = IMAGES[0, 0], IMAGES[1, 1]
    module = from_exported_program(
        torch.export.export(Sum(), (x, y)),
        unwrap_unit_return_tuple=True,
        custom_convert_map={"add.Tensor": subtract},
    )
    assert detach_params(module)[1] == {}
    assert_close(run(module, x.numpy(), y.numpy()), (x - y).sigmoid())


def test_from_fx_sorts_its_weights_by_name():
    model = Network()
    traced = torch.fx.symbolic_trace(model)
    module = from_fx(traced, [(IMAGES.shape, "float32")], keep_params_as_input=True)
    module, params = detach_params(module)
    weights = [weight for _, weight in sorted(model.named_parameters())]
    assert_close([x.numpy() for x in params["main"]], weights)
    module = relax.transform.DecomposeOpsForInference()(module)
    assert_close(run(module, IMAGES.numpy(), *params["main"]), model(IMAGES), 1e-4)


def onnx_model(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {text}')


X = floats(3, 2)
LAYER = """
layer (float[batch, 2] x) => (float[batch, 1, 2] y) <float[2, 2] w = {1, 2, 3, -4}> {
    sums = MatMul(x, w)
    active = Relu(sums)
    axes = Constant<value = int64[1] {1}>()
    y = Unsqueeze(active, axes)
}"""
LAYER_RESULT = np.maximum(X @ np.float32([[1, 2], [3, -4]]), 0)[:, None]


def test_onnx_with_a_symbolic_batch():
    module = from_onnx(onnx_model(LAYER))
    assert [param.name for param in module["main"].params] == ["x"]
    assert_close(run(module, X), LAYER_RESULT)


def test_onnx_with_its_weights_kept_and_then_bound():
    module = from_onnx(onnx_model(LAYER), {"x": [3, 2]}, keep_params_in_input=True)
    module, params = detach_params(module)
    module = relax.transform.BindParams("main", {"w": params["main"][0]})(module)
    assert_close(run(relax.get_pipeline("zero")(module), X), LAYER_RESULT)


def test_onnx_with_shape_arithmetic_and_several_results():
    model = onnx_model("""
        both (float[3, 2] x, float[6] v) => (float[3, 2] y, float[3, 2] z) {
            shape = Shape(x)
            y = Reshape(v, shape)
            z = Softmax(x)
        }""")
    expected = [X.ravel()[::-1].reshape(3, 2), torch.tensor(X).softmax(1)]
    assert_close(run(from_onnx(model), X, X.ravel()[::-1].copy()), expected)


def test_onnx_with_a_shape_that_comes_from_data():
    model = onnx_model("places (bool[3, 2] x) => (int64[2, count] y) { y = NonZero(x) }")
    assert_close(run(from_onnx(model), X > 0), np.stack((X > 0).nonzero()))


@only_here
def test_onnx_with_a_loop():
    model = onnx_model("""
        powers (float[3, 2] x, int64 count) => (float[3, 2] y) {
            y = Loop(count, "", x)
            <body = step (int64 i, bool c, float[3, 2] a) => (bool d, float[3, 2] b) {
                d = Identity(c)
                b = Mul(a, x)
            }>
        }""")
    assert_close(run(from_onnx(model), X, np.array(3)), X**4)


@only_here
@pytest.mark.parametrize("name", ["TfIdfVectorizer", "RandomUniformLike<seed = 1.0>"])
def test_an_unsupported_operator_is_named(name):
    model = onnx_model(f"one (float[2] x) => (float[2] y) {{ y = {name}(x) }}")
    with pytest.raises(NotImplementedError, match=name.partition("<")[0]):
        from_onnx(model)
