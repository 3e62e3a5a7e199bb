import ctypes
import threading

import numpy as np
import pytest
import torch
from helpers.small_networks import (
    Function,
    assert_near,
    compiled,
    language,
    settled,
    tokens,
    vision,
)
from helpers.support import run_python
from torch import nn
from torch.export import Dim, export
from torch.nn import functional

import tenloom
from tenloom._models.aten import segment
from tenloom._models.model import model_of

pytestmark = pytest.mark.usefixtures("fresh_torch_compiler")


def test_a_vision_network():
    network, x = vision(), torch.randn(2, 3, 61, 64)
    model = tenloom.from_torch(export(network, (x,)))
    assert_near(model(x), network(x))
    # Norms, sums and activations have gone into the nine convolutions.
    assert len(model.profile(x)) <= 12


def test_a_vision_network_of_any_batch():
    network = vision()
    program = export(network, (torch.randn(2, 3, 40, 40),), dynamic_shapes=[{0: Dim("batch")}])
    model = tenloom.from_torch(program)
    for x in (torch.randn(batch, 3, 40, 40) for batch in (1, 5)):
        assert_near(model(x), network(x))


def test_a_language_network_of_any_size():
    network, sizes = language(), [{0: Dim("batch"), 1: Dim("length", max=64)}]
    model = tenloom.from_torch(export(network, (tokens(2, 9),), dynamic_shapes=sizes))
    for x in (tokens(1, 1), tokens(3, 17), tokens(1, 64)):
        assert_near(model(x), network(x))
    with pytest.raises(ValueError, match="<= 64"):
        model(tokens(1, 65))
    with pytest.raises(IndexError):
        model(tokens(1, 4) - 200)


ROWS = torch.tensor([2, 0, 2])
OPERATORS = {
    "maps": lambda x: (
        x.abs().sqrt() - x.sigmoid() / 3,
        x.clamp(-1, 0.5) ** 3,
        2**x,
        x.round(),
        x.sign(),
    ),
    "activations": lambda x: tuple(
        f(x)
        for f in (
            functional.silu,
            functional.elu,
            functional.hardswish,
            functional.relu6,
            functional.softplus,
            functional.leaky_relu,
            nn.GELU("tanh"),
        )
    ),
    "promotion": lambda x: (
        (x * 9).int() * 0.5,
        (x > 0) + (x < 1),
        (x * 9).long() % 4,
        x.double() + x,
        (x * 9).long() // -2,
        x.half() * 3 > 1,
    ),
    "reductions": lambda x: (
        x.sum((0, 2)),
        x.mean(),
        x.var(1, keepdim=True),
        *x.max(2),
        x.argmin(),
        (x > 0).sum(1),
        (x > 2).any(-1),
        x.cumsum(1),
        x.log_softmax(1),
        x.norm(dim=3),
    ),
    "moves": lambda x: (
        x[:, 1:-1, ::2, -3],
        x.flip(1, 3).mT,
        torch.cat([x, x * 2], 2),
        x.repeat(1, 2, 1, 1),
        x.roll(2, 3),
        x.tril(),
        *x.unbind(0),
        functional.pixel_shuffle(x, 2),
    ),
    "indexing": lambda x: (
        x[:, ROWS],
        x[:, ROWS, :, ROWS],
        x[:, :, ROWS, ROWS - 1],
        x.index_select(2, ROWS),
        x.gather(1, x.argmax(1, True)),
        x.masked_fill(x < 0, 7),
    ),
    "pads": lambda x: tuple(
        functional.pad(x, (1, 2, 3, 0), mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    ),
    "pools": lambda x: (
        functional.avg_pool2d(x, 3, 2, 1, True, False),
        functional.max_pool1d(x[0], 2),
        functional.adaptive_avg_pool2d(x, 4),
    ),
    "resizing": lambda x: tuple(
        functional.interpolate(x, scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")
    ),
    "any scale": lambda x: tuple(
        functional.interpolate(x, size, scale, mode)
        for size, scale in [((13, 5), None), (None, 0.5), (None, 1.7)]
        for mode in ("nearest", "bilinear")
    ),
    "moments": lambda x: torch.var_mean(x, 2),
    "norms": lambda x: (
        functional.group_norm(x, 2),
        functional.rms_norm(x, [7]),
        functional.normalize(x),
        functional.instance_norm(x),
    ),
    "products": lambda x: (
        x @ x.mT,
        torch.einsum("abij,abkj->ik", x, x),
        x[0, 0] @ x[0, 0, 0],
        functional.conv_transpose2d(x, x.transpose(0, 1), stride=2, dilation=2),
    ),
    "attention": lambda x: (
        functional.scaled_dot_product_attention(x, x, x, x[0, 0, :, :6] > 1),
        functional.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
    ),
    "assignment": lambda x: (y := x.clone(), y[:, 1].zero_(), y[..., ::3].add_(1))[:1],
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name):
    x = torch.randn(2, 4, 6, 7)
    results = tenloom.from_torch(export(Function(OPERATORS[name]), (x,)))(x)
    assert_near(results if isinstance(results, tuple) else [results], OPERATORS[name](x))


def test_one_error_lists_what_a_program_needs():
    program = export(Function(lambda x: x.digamma().relu().lgamma()), (torch.ones(3),))
    with pytest.raises(NotImplementedError, match=r"aten\.digamma.*aten\.lgamma"):
        tenloom.from_torch(program)
    with pytest.raises(NotImplementedError, match="eval mode"):
        tenloom.from_torch(export(nn.BatchNorm1d(3), (torch.ones(2, 3),)))
    with pytest.raises(TypeError, match="export"):
        tenloom.from_torch(nn.ReLU())


def test_the_backend_follows_changing_sizes(capsys):
    network = language()
    fast = compiled(network, options={"report": True})
    for x in (tokens(2, 5), tokens(2, 9), tokens(2, 33)):
        assert_near(fast(x), network(x))
    assert capsys.readouterr().err.count("leaves to PyTorch nothing") == 2


def test_the_backend_leaves_the_rest_to_pytorch(capsys):
    def function(x, y):
        slopes = (x + 2).digamma()
        y.add_(1)
        return (slopes.exp() + y).lgamma().T, x[1:], torch.rand(3) + 1, x.shape[0] * 2

    x, y = torch.rand(4, 5), torch.zeros(5)
    torch.manual_seed(2)
    *got, count = compiled(function, dynamic=True, options={"report": True})(x, y)
    torch.manual_seed(2)
    wanted = function(x, torch.zeros(5))[:3]
    assert_near(got, wanted)
    assert [t.stride() for t in got] == [t.stride() for t in wanted]
    assert (count, y.tolist(), got[1].data_ptr()) == (8, [1] * 5, x[1].data_ptr())
    report = capsys.readouterr().err
    assert "aten.digamma" in report
    assert "aten.lgamma" in report


def test_the_backend_keeps_channels_last():
    network, x = vision()[:4], torch.randn(2, 3, 30, 30).to(memory_format=torch.channels_last)
    got = compiled(network)(x)
    assert_near(got, network(x))
    assert got.stride() == network(x).stride()


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "through data": lambda layer: layer.weight.data.add_(1),
    "new data": lambda layer: setattr(layer.weight, "data", torch.randn(9, 6)),
    "a new parameter": lambda layer: setattr(layer, "bias", nn.Parameter(torch.randn(9), False)),
    "a state dict": lambda layer: layer.load_state_dict(nn.Linear(6, 9).state_dict()),
    "through NumPy": lambda layer: layer.weight.numpy().fill(np.random.default_rng().random()),
}


@pytest.mark.parametrize("name", CHANGES)
def test_changed_weights_are_never_stale(name):
    layer, x = settled(nn.Linear(6, 9)), torch.randn(4, 6)
    fast, twin = compiled(layer), compiled(nn.Sequential(layer))
    for _ in range(6):
        assert_near([fast(x), twin(x)], [layer(x)] * 2)
        CHANGES[name](layer)


@pytest.mark.parametrize("share", [torch.Tensor.numpy, np.from_dlpack, torch.from_dlpack])
def test_a_view_of_a_weight_from_before(share):
    layer, x = settled(nn.Linear(6, 9)), torch.randn(4, 6)
    view, fast = share(layer.weight), compiled(layer)
    for _ in range(3):
        view += 1
        assert_near(fast(x), layer(x))


@pytest.mark.parametrize("width", [6, 6000])
def test_a_write_through_a_pointer_from_before(width):
    layer, x = settled(nn.Linear(width, 9)), torch.ones(4, width)
    element = ctypes.c_float.from_address(layer.weight.data_ptr() + 4 * 5 * width)
    fast = compiled(layer)
    for _ in range(2):
        for _ in range(4):
            assert_near(fast(x), layer(x))
        element.value += 100


def test_a_change_anywhere_in_a_large_shared_weight():
    layer, x = settled(nn.Linear(700, 500)), torch.ones(1, 700)
    view = layer.weight.numpy()
    for row in (0, 250, 499):
        torch.compiler.reset()
        fast = compiled(layer)
        fast(x)
        view[row, -1] += 5
        assert_near(fast(x), layer(x))


@pytest.mark.parametrize("columns", [[1, 16, 17], [1, 17], [0, 16], list(range(32))])
def test_changes_of_sign_in_a_shared_weight_do_not_cancel(columns):
    layer, x = settled(nn.Linear(32, 32)), torch.randn(1, 32)
    view, fast = layer.weight.numpy(), compiled(layer)
    fast(x)
    view[0, columns] *= -1
    assert_near(fast(x), layer(x))


def test_a_shared_weight_is_the_first_thing_that_a_process_sees():
    run_python("""
        import torch
        layer, x = torch.nn.Linear(32, 32), torch.ones(1, 32)
        shared = layer.state_dict()
        with torch.no_grad():
            torch.testing.assert_close(torch.compile(layer, backend="tenloom")(x), layer(x))
    """)


def test_a_shared_table_is_read_in_place(monkeypatch):
    table, rows = settled(nn.Embedding(9, 4)), torch.tensor([3, 8])
    view, fast = table.weight.numpy(), compiled(table)
    monkeypatch.delattr(tenloom._core, "fingerprints")
    for _ in range(2):
        view += 1
        assert_near(fast(rows), table(rows))


def test_modules_of_one_kind_share_a_graph_and_not_weights():
    layers, x = [settled(nn.Linear(6, 9)) for _ in range(3)], torch.randn(4, 6)
    fast, results = compiled(lambda layer, x: layer(x)), {}
    fast(layers[0], x)
    threads = [threading.Thread(target=lambda m=m: results.update({m: fast(m, x)})) for m in layers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_near([results[m] for m in layers], [m(x) for m in layers])


def test_gradients_still_flow():
    network, x = language().requires_grad_(), tokens(2, 7)
    wanted = torch.autograd.grad(network(x).square().mean(), list(network.parameters()))
    got = torch.autograd.grad(compiled(network)(x).square().mean(), list(network.parameters()))
    assert_near(got, wanted, 1e-4)


class Recurrent(nn.Module):
    def __init__(self, keep):
        super().__init__()
        self.linear, self.keep, self.history = nn.Linear(12, 8), keep, []
        keep(self, torch.zeros(2, 8))

    def forward(self, x):
        return torch.tanh(self.linear(torch.cat([x, self.hidden], 1)))


STATES = {
    "an attribute": lambda module, h: setattr(module, "hidden", h),
    "a buffer": lambda module, h: module.register_buffer("hidden", h),
    "a parameter": lambda module, h: setattr(module, "hidden", nn.Parameter(h, False)),
    "kept alive": lambda module, h: (setattr(module, "hidden", h), module.history.append(h)),
}


@pytest.mark.parametrize("period", [1, 2])
@pytest.mark.parametrize("name", STATES)
def test_a_state_that_is_replaced_does_not_repack_the_weights(name, period, monkeypatch):
    module, x, packings = settled(Recurrent(STATES[name])), torch.randn(2, 4), []
    monkeypatch.setattr(segment, "model_of", lambda *args: packings.append(None) or model_of(*args))
    fast = compiled(module)
    for step in range(30):
        hidden = fast(x)
        assert_near(hidden, module(x))
        if step % period == 0:
            module.keep(module, hidden)
    assert len(packings) <= 5
