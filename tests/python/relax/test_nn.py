"""`relax.frontend.nn`, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import tvm
import tvm_ffi
from helpers.relax_programs import assert_close, floats, machine, names_in, run
from tvm import te
from tvm.relax.frontend import nn
from tvm.script import tirx as T

X = torch.tensor(floats(2, 4))


def spec_of(x):
    return nn.spec.Tensor(list(x.shape), str(x.dtype).removeprefix("torch."))


def jitted(forward, *inputs, debug=False):
    model = type("Model", (nn.Module,), {"forward": forward})()
    names = forward.__code__.co_varnames[1 : forward.__code__.co_argcount]
    spec = {"forward": dict(zip(names, map(spec_of, inputs), strict=True))}
    return model.jit(spec, debug=debug)["forward"](*inputs)


LAYERS = {
    "Linear": ("Linear", (4, 3), X),
    "Conv1D": ("Conv1d", (2, 3, 2, 2, 1), floats(1, 2, 5)),
    "Conv2D": ("Conv2d", (2, 4, 3, 1, 1, 1, 2), floats(1, 2, 4, 4)),
    "ConvTranspose1D": ("ConvTranspose1d", (2, 3, 3, 2), floats(1, 2, 4)),
    "Embedding": ("Embedding", (5, 3), np.int32([[4, 0], [1, 1]])),
    "LayerNorm": ("LayerNorm", (4,), X),
    "GroupNorm": ("GroupNorm", (2, 4), floats(2, 4, 3)),
    "GELU": ("GELU", (), X),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_pytorchs_weights_and_results(name):
    theirs, args, x = LAYERS[name]
    layer, reference, x = (
        getattr(nn, name)(*args),
        getattr(torch.nn, theirs)(*args),
        torch.as_tensor(x),
    )
    assert list(layer.state_dict()) == list(reference.state_dict())
    for param, weight in zip(layer.parameters(), reference.state_dict().values(), strict=True):
        param.data = weight.copy_(torch.tensor(floats(*weight.shape)))
    result = nn.ModuleList([layer]).jit({"forward": {"x": spec_of(x)}})["forward"](x)
    assert_close(result.numpy(), reference(x), 1e-4)


class Network(nn.Module):
    def __init__(self):
        self.first = nn.Linear(4, 3)
        self.rest = nn.ModuleList([nn.ReLU(), nn.Linear(3, 2, bias=False)])

    def forward(self, x):
        return self.rest(self.first(x))


@pytest.mark.parametrize("mode", ["plain", "packed"])
def test_an_export_takes_inputs_and_then_weights(mode):
    spec = {
        "x": nn.spec.Tensor(["n", 4], "float32"),
        "$": {"param_mode": mode, "effect_mode": "none"},
    }
    module, params = Network().export_tvm({"forward": spec})
    assert [name for name, _ in params] == ["first.weight", "first.bias", "rest.1.weight"]
    assert (names_in(module), module["forward"].attrs["num_input"]) == (["forward"], 1)
    w, b, v = weights = [floats(*param.shape) for _, param in params]
    result = run(module, X.numpy(), *(weights if mode == "plain" else [weights]), name="forward")
    assert_close(result, np.maximum(X.numpy() @ w.T + b, 0) @ v.T)


def test_tensors_have_arithmetic_and_methods():
    def forward(self, x):
        assert (x.shape, x.dtype, x.ndim) == ([2, 4], "float32", 2)
        a, b = nn.chunk(x * 2 + 1, 2, dim=1)
        joined = nn.concat([nn.softmax(a), nn.unsqueeze(nn.sum(b, 0), 0)], dim=0)
        return joined.permute_dims(1, 0).reshape(-1), (x / 0.25).astype("int32")

    a, b = (X * 2 + 1).chunk(2, 1)
    expected = torch.cat([a.softmax(-1), b.sum(0)[None]]).T.reshape(-1), (X / 0.25).int()
    assert_close([y.numpy() for y in jitted(forward, X)], expected)


def test_formulas_kernels_and_global_functions():
    @T.prim_func(private=True, s_tir=True)
    def square(A: T.Buffer((2, 4)), B: T.Buffer((2, 4))):
        for i, j in T.grid(2, 4):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * A[vi, vj]

    @tvm.register_global_func("tests.relax.flip", override=True)
    def flip(x, out):
        out[:] = x.numpy()[::-1].copy()

    def forward(self, x):
        like = nn.Tensor.placeholder([2, 4], "float32")
        y = nn.tensor_expr_op(lambda a: te.compute(a.shape, lambda i, j: a[i, j] + 1), "plus", [x])
        return nn.extern("tests.relax.flip", [nn.tensor_ir_op(square, "square", [y], like)], like)

    assert_close(jitted(forward, X).numpy(), (X + 1).square().flip(0))


def test_debug_func_gets_its_callers_line():
    seen = []

    @tvm.register_global_func("tests.relax.debug", override=True)
    def note(line, x, number):
        seen.append((line, x.numpy(), number))

    def forward(self, x):
        nn.debug_func("tests.relax.debug", x + x, 3)
        return x

    jitted(forward, X, debug=True)
    ((line, values, number),) = seen
    assert line == f"{__file__}:{forward.__code__.co_firstlineno + 1}"
    assert_close([values, number], [X * 2, 3])


def test_a_spec_may_have_ints_and_tuples():
    class Model(nn.Module):
        def forward(self, pair, n):
            return nn.reshape(pair[0] + pair[1], [n, -1]), isinstance(pair, list) and pair[0]

    model = Model().jit({"forward": {"pair": [spec_of(X), spec_of(X)], "n": int}})
    assert_close([y.numpy() for y in model["forward"]([X, X], 4)], [X.reshape(4, 2) * 2, X])


class Decoder(nn.Module):
    def __init__(self):
        self.embed, self.qkv = nn.Embedding(11, 8), nn.Linear(8, 24, bias=False)
        self.norm, self.head = nn.RMSNorm(8, -1, bias=False), nn.Linear(8, 11, bias=False)
        self.keys, self.values = nn.KVCache(2, [8]), nn.KVCache(2, [8])

    def step(self, token, length):
        x = self.embed(token)
        q, k, v = nn.chunk(self.qkv(x), 3, dim=1)
        self.keys.append(k)
        self.values.append(v)
        scores = nn.softmax(nn.matmul(q, nn.permute_dims(self.keys.view(length))))
        return self.head(self.norm(x + nn.matmul(scores, self.values.view(length))))


DECODER_SPEC = {"step": {"token": nn.spec.Tensor([1], "int32"), "length": int}}


def test_a_decoder_generates_with_a_cache():
    model = Decoder()
    embed, qkv, gain, head = weights = [torch.tensor(floats(*p.shape)) for p in model.parameters()]
    for param, weight in zip(model.parameters(), weights, strict=True):
        param.data = weight
    step, tokens = model.jit(DECODER_SPEC)["step"], [3]
    for length in range(1, 7):
        logits = step(torch.tensor(tokens[-1:], dtype=torch.int32), length)
        x = embed[tokens]
        q, k, v = F.linear(x, qkv).chunk(3, 1)
        mixed = x[-1:] + (q[-1:] @ k.T).softmax(-1) @ v
        assert_close(logits.numpy(), F.linear(F.rms_norm(mixed, [8], gain, 1e-5), head), 1e-4)
        tokens.append(int(logits.argmax()))


def test_effects_go_in_and_come_out():
    class Log(nn.Module):
        def __init__(self):
            self.rows = nn.KVCache(1, [4])

        def add(self, x, total):
            self.rows.append(x)
            return self.rows.view(total)

    vm = machine(Log().export_tvm({"add": {"x": spec_of(X), "total": int}})[0])
    effects, x = vm["_initialize_effect"](), tvm.runtime.tensor(X.numpy())
    for total in (2, 4):
        rows, effects = vm["add"](x, tvm_ffi.Shape([total]), *effects)
    assert_close(rows.numpy(), torch.cat([X, X]))


def test_a_mutator_replaces_modules():
    class Swap(nn.Mutator):
        def visit_module(self, name, node):
            return nn.SiLU() if name == "rest.0" else self.visit(name, node)

    model = Swap().visit("", Network())
    model.to("float16")
    assert isinstance(model.rest[0], nn.SiLU)
    assert {param.dtype for param in model.parameters()} == {"float16"}


def test_the_layers_of_diffusion_models():
    class Model(nn.Module):
        def __init__(self):
            self.steps = nn.modules.Timesteps(4)
            self.attend = nn.modules.Attention(4, heads=2, dim_head=3, out_bias=False)

        def forward(self, x, step):
            return self.attend(x), self.steps(step)

    model, x, step = Model(), X[None], torch.tensor([1.0, 5.0])
    q, k, v, out = weights = [
        torch.tensor(floats(*p.shape)) + d for d, p in enumerate(model.parameters())
    ]
    for param, weight in zip(model.parameters(), weights, strict=True):
        param.data = weight
    results = model.jit({"forward": {"x": spec_of(x), "step": spec_of(step)}})["forward"](x, step)
    heads = [F.linear(x, w).view(1, 2, 2, 3).transpose(1, 2) for w in (q, k, v)]
    mixed = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
    angles = step[:, None] * torch.tensor([1, 1e-4])
    expected = [F.linear(mixed, out), torch.cat([angles.sin(), angles.cos()], 1)]
    assert_close([y.numpy() for y in results], expected, 1e-4)
