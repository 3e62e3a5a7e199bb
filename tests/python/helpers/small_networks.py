"""Networks that are small enough for tests, with the layers of large ones."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def compiled(module, **options):
    return torch.compile(module, backend="tenloom", fullgraph=True, **options)


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride, groups=1):
        super().__init__()
        self.path = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, groups=groups),
            nn.BatchNorm2d(outputs),
        )
        self.shortcut = (
            nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1, stride)
        )

    def forward(self, x):
        return torch.relu(self.path(x) + self.shortcut(x))


def settled(module):
    """The module in eval mode, with random statistics and scales in its batch norms."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                tensor.data.uniform_(0.5, 1.5)
    return module.eval().requires_grad_(False)


def vision():
    torch.manual_seed(0)
    return settled(
        nn.Sequential(
            nn.Conv2d(3, 32, 7, 2, 3),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            Residual(32, 32, 1),
            Residual(32, 40, 2, groups=40),
            Residual(40, 40, 1, groups=2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(40, 10),
        )
    )


class Language(nn.Module):
    def __init__(self, width=48, heads=3, words=101):
        super().__init__()
        self.heads = heads
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(64, width)
        self.mix, self.norm = nn.Linear(width, 3 * width), nn.LayerNorm(width)
        self.feed = nn.Sequential(nn.Linear(width, 80), nn.GELU(), nn.Linear(80, width))

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        parts = (t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in self.mix(x).chunk(3, 2))
        seen = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = self.norm(x + seen.transpose(1, 2).flatten(2))
        return (x + self.feed(x)) @ self.words.weight.T


def language():
    torch.manual_seed(0)
    return settled(Language())


def tokens(*shape):
    return torch.randint(0, 101, shape)


def onnx_model(text, **weights):
    """Parses a model from ONNX's text format, and adds the weights as initializers."""
    onnx = pytest.importorskip("onnx")  # The GPU kit does without it.
    heading = "" if text.startswith("<") else '<ir_version: 10, opset_import: ["": 18, "own": 1]>'
    model = onnx.parser.parse_model(heading + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def dense_weights(seed=0):
    random = np.random.default_rng(seed)
    return {
        "w": random.standard_normal((5, 20), "float32"),
        "b": random.standard_normal(20, "float32"),
    }


def dense_model():
    return onnx_model(
        """dense (float[batch, 5] x, float[batch, 1] gain)
            => (float[batch, 20] y, float[batch] top) {
            sums = Gemm(x, w, b)
            y = Mul(sums, gain)
            last = Constant<value_ints = [1]>()
            top = ReduceMax<keepdims = 0>(y, last)
        }""",
        **dense_weights(),
    )


def dense_inputs(batch=3):
    random = np.random.default_rng(batch)
    return random.standard_normal((batch, 5), "float32"), random.random((batch, 1), "float32")


def dense_reference(x, gain, seed=0):
    w, b = dense_weights(seed).values()
    y = (x @ w + b) * gain
    return y, y.max(1)


def assert_near(got, wanted, tolerance=2e-5):
    """Asserts that each output is within `tolerance` times its largest finite magnitude."""
    several = isinstance(wanted, tuple | list)
    for a, b in zip(got, wanted, strict=True) if several else [(got, wanted)]:
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=0)
        np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=0, atol=tolerance * scale)


def tally_program():
    """A graph that adds its input to a state, and gives that total and the input's nonzero
    positions."""
    from tenloom import te, topi
    from tenloom._models.graph import Graph

    graph = Graph()
    x, total = graph.input("x", [3], "int64"), graph.state("total", np.int64([10, 20, 30]))
    graph.update(total, new := te.loop(2, lambda _, s: s + x, total))
    return graph, [("total_now", new), ("places", topi.nonzero(x))]
