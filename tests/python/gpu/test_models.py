"""Whole programs on a GPU."""

import pickle

import numpy as np
import pytest
import torch
from helpers import small_networks as networks
from helpers.devices import ON_CUDA, on_gpus
from helpers.small_networks import assert_near

import tenloom
from tenloom.runtime import tensor


@on_gpus
def test_tensors_stay_where_they_are_and_arrays_come_back(target):
    model = tenloom.from_onnx(networks.dense_model(), device=target)
    assert model.device == tenloom.device(target)
    for batch in (3, 70):
        inputs = networks.dense_inputs(batch)
        wanted = networks.dense_reference(*inputs)
        assert_near(model(*inputs), wanted)
        results = model(*(tensor(x, target) for x in inputs))
        assert {result.device for result in results} == {model.device}
        assert_near([result.numpy() for result in results], wanted)
    model.run(x=inputs[0], gain=inputs[1])
    assert_near(model.get_output("top").numpy(), wanted[1])
    assert all(seconds > 0 for _, seconds in model.profile(*inputs))


@on_gpus
def test_a_model_is_exported_pickled_and_given_other_weights(target, tmp_path):
    model, inputs = (
        tenloom.from_onnx(networks.dense_model(), device=target),
        networks.dense_inputs(),
    )
    model.export_library(tmp_path / "dense.so")
    for copy in (tenloom.load_model(tmp_path / "dense.so"), pickle.loads(pickle.dumps(model))):
        assert copy.device == model.device
        assert_near(copy(*inputs), networks.dense_reference(*inputs))
        copy.load_params(networks.dense_weights(1))
        assert_near(copy(*inputs), networks.dense_reference(*inputs, 1))


def test_a_device_and_a_target_must_agree():
    with pytest.raises(ValueError, match="'llvm' is not for the device opencl:0"):
        tenloom.from_onnx(networks.dense_model(), target="llvm", device="opencl")
    with pytest.raises(RuntimeError, match="no device opencl:9"):
        tenloom.from_onnx(networks.dense_model(), device="opencl:9")


@on_gpus
def test_state_a_loop_and_a_shape_from_data(target):
    graph, outputs = networks.tally_program()
    model = graph.model(outputs, target)
    for calls in (1, 2):
        total, places = model(np.int64([3, 0, -1]))
        assert total.tolist() == [10 + 6 * calls, 20, 30 - 2 * calls]
        assert places.ravel().tolist() == [0, 2]
    assert model.get_state()["total"].tolist() == [22, 20, 26]
    assert model.session()(np.int64([0, 1, 0]))[0].tolist() == [10, 22, 30]


@on_gpus
def test_a_branch_on_data_and_a_sort(target):
    text = """choose (float[n] x) => (float[2] y) {
        zero = Constant<value_float = 0.0>()
        two = Constant<value_ints = [2]>()
        total = ReduceSum<keepdims = 0>(x)
        is_positive = Greater(total, zero)
        y = If(is_positive) <
            then_branch = a () => (float[2] top) { top, places = TopK(x, two) },
            else_branch = b () => (float[2] low) { low, places = TopK<largest = 0>(x, two) }>
    }"""
    model = tenloom.from_onnx(networks.onnx_model(text), device=target)
    assert model(np.float32([1, 5, -2, 3])).tolist() == [5, 3]
    assert model(np.float32([1, -5, -2])).tolist() == [-5, -2]


@on_gpus
def test_an_input_that_the_model_changes(target):
    module = networks.Function(lambda x: x.add_(1) * 2)
    model = tenloom.from_torch(torch.export.export(module, (torch.zeros(3),)), device=target)
    x = np.float32([1, 2, 3])
    assert (model(x).tolist(), x.tolist()) == ([4, 6, 8], [2, 3, 4])


@on_gpus
@pytest.mark.parametrize("name", ["vision", "language"])
def test_a_network(name, target):
    module = getattr(networks, name)()
    x = torch.randn(2, 3, 30, 30) if name == "vision" else networks.tokens(2, 19)
    model = tenloom.from_torch(torch.export.export(module, (x,)), device=target)
    assert_near(model(x), module(x))


@pytest.mark.parametrize(
    ("kind", "tolerance", "target"),
    [
        pytest.param("F32", 1e-5, "opencl", marks=pytest.mark.opencl),
        pytest.param("F32", 1e-5, "cuda", marks=ON_CUDA),
        pytest.param("Q8_0", 2e-2, "cuda", marks=ON_CUDA),
    ],
)
def test_a_decoder(kind, tolerance, target, tmp_path):
    models = pytest.importorskip("helpers.language_models", reason="needs transformers")
    module, ids = models.network(num_hidden_layers=1), models.ids(21)
    path = models.as_gguf(models.saved(module, tmp_path), kind)
    session = tenloom.llm.load(path, device=target).session()
    logits = [*session.feed(ids[:19], all_logits=True), *(session.feed([n]) for n in ids[19:])]
    assert models.distance(np.stack(logits), models.logits_of(module, ids)) < tolerance


@ON_CUDA
@pytest.mark.parametrize("name", ["vision", "language"])
def test_the_backend_infers_and_trains(name, capsys):
    torch.backends.cudnn.allow_tf32 = False
    module = getattr(networks, name)().cuda()
    with torch.device("cuda"):
        x = torch.randn(2, 3, 30, 30) if name == "vision" else networks.tokens(2, 19)
    compiled = networks.compiled(module, options={"report": True})
    assert_near(compiled(x).cpu(), module(x).cpu())
    assert "tenloom: compiles 0 " not in capsys.readouterr().err
    weights = list(module.requires_grad_().parameters())
    torch.compiler.reset()  # PyTorch 2.11 does not notice that the parameters now train.
    ours, theirs = (torch.autograd.grad(f(x).square().sum(), weights) for f in (compiled, module))
    assert_near(*(torch.cat([g.flatten() for g in side]).cpu() for side in (ours, theirs)), 1e-4)
