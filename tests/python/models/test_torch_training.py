"""Training through the backend, against eager mode."""

import copy

import pytest
import torch
from helpers.small_networks import Residual, compiled
from helpers.support import run_python
from torch import nn
from torch.nn import functional

from tenloom._models.aten import cuts
from tenloom._models.aten.segment import Segment

pytestmark = pytest.mark.usefixtures("fresh_torch_compiler")


class Images(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Conv2d(3, 32, 5, 2, 2, bias=False),
            nn.BatchNorm2d(32),
            nn.GELU(),
            nn.MaxPool2d(3, 2, 1),
            Residual(32, 32, 1),
            Residual(32, 24, 2, groups=24),
            nn.ConvTranspose2d(24, 8, 3, 2),
            nn.GroupNorm(2, 8),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.AvgPool2d(3),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
            nn.Linear(32, 5),
        )

    @staticmethod
    def batch(size=4):
        return torch.randn(size, 3, 32, 36), torch.randint(5, (size,))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(50, 32, padding_idx=0), nn.LayerNorm(32)
        self.mix, self.out = nn.Linear(32, 64), nn.Linear(32, 50, bias=False)
        self.out.weight = self.table.weight

    def forward(self, tokens):
        x = self.table(tokens)
        heads = self.mix(self.norm(x)).unflatten(2, (8, 8)).transpose(1, 2)
        seen = functional.scaled_dot_product_attention(
            *heads.split([4, 2, 2], 1), is_causal=True, enable_gqa=True
        )
        return self.out(functional.silu(x + seen.transpose(1, 2).flatten(2))).transpose(1, 2)

    @staticmethod
    def batch(size=4):
        labels = torch.randint(50, (size, 11))
        return torch.randint(50, (size, 11)), labels.masked_fill(labels < 9, -100)


def loss_of(model):
    return lambda x, labels: functional.cross_entropy(model(x), labels)


def assert_same_gradients(ours, theirs, tolerance=1e-4):
    scale = max(p.grad.abs().max() for p in theirs.parameters() if p.requires_grad)
    for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, rtol=tolerance, atol=tolerance * scale)


@pytest.mark.parametrize("kind", [Images, Words])
def test_steps_follow_eager_mode_and_compile_once(kind, capsys, monkeypatch):
    theirs = kind()
    ours, compilations, compile_ = copy.deepcopy(theirs), [], Segment._compile
    monkeypatch.setattr(Segment, "_compile", lambda *a: compilations.append(0) or compile_(*a))
    fast = compiled(loss_of(ours), options={"report": True})
    optimizers = [torch.optim.SGD(model.parameters(), 0.01) for model in (ours, theirs)]
    for _ in range(5):
        batch, losses = kind.batch(), []
        for function, optimizer in zip((fast, loss_of(theirs)), optimizers, strict=True):
            optimizer.zero_grad()
            losses.append(function(*batch))
            losses[-1].backward()
            optimizer.step()
        torch.testing.assert_close(*losses, rtol=1e-4, atol=0)
        assert_same_gradients(ours, theirs, 1e-3)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-3, atol=1e-4)
    assert capsys.readouterr().err.count("leaves to PyTorch nothing") == len(compilations) == 2


@pytest.mark.parametrize("kind", [Images, Words])
def test_batches_of_any_size_with_a_frozen_layer(kind, capsys):
    theirs = kind()
    list(theirs.parameters())[-2].requires_grad_(False)
    ours = copy.deepcopy(theirs)
    fast = compiled(loss_of(ours), dynamic=True, options={"report": True})
    for size in (3, 6):
        batch = kind.batch(size)
        for function in (fast, loss_of(theirs)):
            function(*batch).backward()
        assert_same_gradients(ours, theirs)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert "aten.mul" not in capsys.readouterr().err


def test_a_backward_graph_in_parts_with_images_of_all_sizes(monkeypatch):
    theirs = nn.Sequential(
        *(Residual(8 if d else 3, 8, 1) for d in range(3)),
        *(Residual(8 << d, 16 << d, 2) for d in range(4)),
        nn.Flatten(),
    )
    ours, parts, compile_ = copy.deepcopy(theirs), [], Segment._compile
    monkeypatch.setattr(Segment, "_compile", lambda *a: parts.append(0) or compile_(*a))
    monkeypatch.setattr(cuts, "_LEAST_FREED", 1)
    x, labels = torch.randn(4, 3, 32, 48).double(), torch.randint(100, (4,))
    for function in (compiled(loss_of(ours.double())), loss_of(theirs.double())):
        function(x, labels).backward()
    assert_same_gradients(ours, theirs, 1e-9)
    assert len(parts) > 3


def test_large_gradients_come_after_the_saved_tensors_are_freed(monkeypatch):
    monkeypatch.setattr(cuts, "_LEAST_FREED", 1000)
    results, call = [], Segment.__call__
    monkeypatch.setattr(Segment, "__call__", lambda *a: results.append(call(*a)) or results[-1])
    eager = nn.Sequential(
        nn.Conv2d(3, 48, 5, 4), nn.GELU(), nn.Conv2d(48, 64, 3), nn.Flatten(), nn.Linear(64, 99)
    )
    ours, batch = copy.deepcopy(eager), (torch.randn(2, 3, 13, 13), torch.randint(99, (2,)))
    loss_of(eager)(*batch).backward()
    compiled(loss_of(ours))(*batch).backward()
    assert_same_gradients(ours, eager)
    sizes = {x.numel() for x in results[-1]}
    assert sizes >= {eager[2].weight.numel(), eager[4].weight.numel()}
    assert eager[2].bias.numel() not in sizes


@pytest.mark.parametrize("kind", [Images, Words])
def test_autocast_is_as_near_to_float32_as_eager_mode(kind):
    exact, batch = kind(), kind.batch()
    ours, theirs = copy.deepcopy(exact), copy.deepcopy(exact)
    loss_of(exact)(*batch).backward()
    for function in (compiled(loss_of(ours)), loss_of(theirs)):
        with torch.autocast("cpu", torch.bfloat16):
            loss = function(*batch)
        loss.backward()
    wanted, *others = (
        torch.cat([p.grad.flatten() for p in model.parameters()]) for model in (exact, ours, theirs)
    )
    our_error, their_error = ((x - wanted).norm() for x in others)
    assert our_error <= 1.5 * their_error


OPTIMIZERS = {
    "AdamW": lambda p: torch.optim.AdamW(p, 0.01),
    "Adam on lists": lambda p: torch.optim.Adam(p, 0.01, amsgrad=True, foreach=True),
    "SGD": lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True),
    "RMSprop on lists": lambda p: torch.optim.RMSprop(p, 0.01, centered=True, foreach=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizers_step_is_in_place(name, capsys):
    theirs = [nn.Parameter(torch.randn(shape)) for shape in [(37, 5), (3,), ()]]
    ours = copy.deepcopy(theirs)
    places = [p.data_ptr() for p in ours]
    steps = [OPTIMIZERS[name](p).step for p in (ours, theirs)]
    steps[0] = torch.compile(steps[0], backend="tenloom", options={"report": True})
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for step in steps:
            step()
    torch.testing.assert_close(ours, theirs)
    assert [p.data_ptr() for p in ours] == places
    reports = [line for line in capsys.readouterr().err.splitlines() if "tenloom:" in line]
    assert reports
    assert [line for line in reports if not line.endswith("nothing")] == []


def test_dropout():
    layers = compiled(lambda x: [functional.dropout(x, 0.25) for _ in range(2)])
    x = torch.ones(400, 500, requires_grad=True)
    torch.manual_seed(3)
    (a, b), (later, _) = layers(x), layers(x)
    torch.manual_seed(3)
    assert layers(x)[0].equal(a)
    torch.testing.assert_close(a.unique(), torch.tensor([0, 4 / 3]))
    assert torch.autograd.grad(a.sum(), x)[0].equal(a)
    # Each is independent of the others. The bound is five standard errors.
    masks = [(v == 0).float() for v in (a, b, later, a.roll(1, 0), a.roll(1, 1))]
    assert abs(masks[0].mean() - 0.25) < 0.005
    for other in masks[1:]:
        assert abs((masks[0] * other).mean() - 0.25**2) < 0.003


def test_dropout_that_is_computed_again_drops_the_same():
    def layer(x):
        return torch.utils.checkpoint.checkpoint(
            lambda v: functional.dropout(v.exp()), x, use_reentrant=False
        )

    x = torch.randn(300, requires_grad=True)
    y = compiled(layer)(x)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y)


def test_dropout_as_in_eager_mode():
    x, results = torch.ones(100), []
    for f in (compiled(nn.Dropout(), options={"eager_dropout": True}), nn.Dropout()):
        torch.manual_seed(0)
        results.append(f(x))
    assert results[0].equal(results[1])


def test_the_places_of_largest_pixels():
    x = torch.randint(3, (2, 3, 9, 8)).float()
    x[0, 0, :4], x[1, 1, 2, 2:4] = -torch.inf, torch.nan
    pool = nn.MaxPool2d(3, 2, 1, (1, 2), return_indices=True, ceil_mode=True)
    torch.testing.assert_close(compiled(pool)(x), pool(x), equal_nan=True)


@pytest.mark.unsanitized
def test_two_processes_give_the_losses_of_one(tmp_path):
    code = """
        import os, torch, torch.distributed as dist
        from torch import nn

        def losses(rank=None):
            torch.manual_seed(0)
            model = nn.Sequential(nn.Conv1d(2, 8, 3), nn.GELU(), nn.Flatten())
            # Over a bucket of gradients, so that PyTorch cuts the graph.
            model.extend([nn.Linear(32, 8192), nn.Tanh(), nn.Linear(8192, 40)])
            optimizer, found = torch.optim.SGD(model.parameters(), 0.01), []
            if rank is not None:
                model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
                model = torch.compile(model, backend="tenloom")
            for _ in range(6):
                x, labels = torch.randn(8, 2, 6), torch.randint(3, (8,))
                share = slice(None) if rank is None else slice(rank, None, 2)
                loss = nn.functional.cross_entropy(model(x[share]), labels[share])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                found.append(loss.detach())
            return torch.stack(found)

        torch.set_num_threads(1)
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        child = os.fork()
        rank = int(child == 0)
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
        total = losses(rank)
        dist.all_reduce(total)
        dist.destroy_process_group()
        if child:
            assert os.waitpid(child, 0)[1] == 0
            torch.testing.assert_close(total / 2, losses())
    """
    run_python(code, cwd=tmp_path)
