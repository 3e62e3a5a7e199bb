import runpy
from pathlib import Path

import pytest
import torch
from helpers.jitted import counted, l1_distance, plain_l1_distance
from helpers.support import run_python
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import tenloom
from tenloom import error, te, topi

# PyTorch's compiler uses what PyTorch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def pair(rows=5, dtype=torch.float32):
    torch.manual_seed(rows)
    return [torch.randn(n, 4, dtype=dtype, requires_grad=True) for n in (rows, 6)]


def assert_same_function(function, reference, inputs):
    results = []
    for f in (function, reference):
        output = f(*inputs)
        results.append([output, *torch.autograd.grad(output.sin().sum(), inputs)])
    assert_close(*results)


@tenloom.jit
def normalized(x, y, scale=1.0):
    return topi.nn.softmax(x @ topi.transpose(y) * scale), topi.argmax(x, 1), te.exp(y)


def plain_normalized(x, y, scale=1.0):
    return (x @ y.T * scale).softmax(-1)


def test_backward():
    for rows in range(2, 8):
        assert_same_function(l1_distance, plain_l1_distance, pair(rows))
        assert_same_function(
            lambda x, y, c=rows / 3: normalized(x, y, c)[0],
            lambda x, y, c=rows / 3: plain_normalized(x, y, c),
            pair(rows),
        )


def test_second_derivatives_and_unused_outputs():
    assert torch.autograd.gradgradcheck(normalized, pair(dtype=torch.float64))
    x, y = pair()
    _, position, powers = normalized(x, y)
    assert not position.requires_grad
    powers.sum().backward()
    assert x.grad is None
    assert_close(y.grad, y.exp())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_gradients_of_halves(dtype):
    x, y = pair(dtype=dtype)
    l1_distance(x, y).sum().backward()
    assert_close(x.grad, (x[:, None] - y).sign().sum(1))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_modes_without_bookkeeping(mode):
    x, y = pair()
    for _ in range(2):
        assert l1_distance(x, y).grad_fn
        with mode():
            result = l1_distance(x, y)
        assert not result.requires_grad
        assert result.is_inference() == (mode is torch.inference_mode)
        assert_close(result, plain_l1_distance(x, y).detach())


def test_only_what_the_gradient_reads_is_saved():
    x, y = pair()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: saved.append(t.shape) or t, lambda t: t
    ):
        tenloom.jit(lambda x, y: x @ topi.transpose(y))(x, y.detach()).relu_().sum().backward()
    assert saved == [(6, 4), (5, 6)]  # The second is relu's.
    result = l1_distance(x, y)
    with torch.no_grad():
        y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_numpy_array_beside_a_tensor():
    x, y = pair()
    constant = y.detach().numpy()[::-1]
    for _ in range(2):
        assert_same_function(
            lambda x: l1_distance(x, constant), lambda x: plain_l1_distance(x, y.flip(0)), [x]
        )


def test_what_has_no_derivative_fails_only_in_backward():
    cube_root = tenloom.jit(
        lambda x: te.compute(x.shape, lambda i: tenloom.tirx.call_extern("float32", "cbrtf", x[i]))
    )
    result = cube_root(torch.tensor([8.0], requires_grad=True))
    assert result.item() == 2
    with pytest.raises(error.ValueError, match="cannot differentiate"):
        result.backward()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "tenloom":
            self.calls.append((function, args))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("function", [l1_distance, normalized])
def test_opcheck(function):
    for rows in range(2, 6):
        inputs = pair(rows)
        function(*inputs)
        with Recorder() as recorder:
            function(*inputs, *([rows / 2] if function is normalized else []))
        ((operator, args),) = recorder.calls
        assert set(torch.library.opcheck(operator, (inputs, *args[1:])).values()) == {"SUCCESS"}


def test_eager_calls_do_not_use_the_operator():
    run_python("""
        import torch, tenloom
        x = torch.ones(3, requires_grad=True)
        tenloom.jit(lambda x: x * x)(x).sum().backward()
        assert not hasattr(torch.ops.tenloom, "run")
    """)


def model(x, y):
    weights, _, _ = normalized(x * 2, y, scale=0.5)
    return (l1_distance(x, y=y) * weights).relu()


def plain_model(x, y):
    return (plain_l1_distance(x, y) * plain_normalized(x * 2, y, 0.5)).relu()


@pytest.mark.parametrize(
    ("backend", "dynamic"), [("inductor", None), ("aot_eager", True), ("eager", None)]
)
def test_torch_compile_has_no_graph_break(backend, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend, dynamic=dynamic)
    for rows in (2, 3, 5):
        assert_same_function(compiled, plain_model, pair(rows))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_function(compiled, plain_model, pair(17))


def test_torch_compile_traces_jit_after_import_tvm():
    run_python("""
        import tvm, torch
        twice = tvm.jit(lambda x: x * 2)
        model = torch.compile(lambda x: twice(x) + 1, fullgraph=True, backend="eager")
        assert model(torch.ones(2)).tolist() == [3, 3]
    """)


def test_torch_compile_hears_of_what_the_function_asked():
    branching, _ = counted(lambda x, y: x * (2 if x.shape[0] < 6 else 3) / int(y.shape[0]))
    compiled = torch.compile(
        lambda x, y: branching(x, y), fullgraph=True, backend="aot_eager", dynamic=True
    )
    for n, m in [(3, 2), (4, 2), (7, 2), (7, 5), (3, 5)]:
        assert_close(
            compiled(torch.ones(n), torch.ones(m)), torch.full((n,), (2 if n < 6 else 3) / m)
        )


def test_the_first_call_may_be_under_torch_compile():
    run_python("""
        import tenloom, torch
        square = tenloom.jit(lambda x: x * x)
        compiled = torch.compile(lambda x: square(x) + 1, fullgraph=True, backend="aot_eager")
        assert compiled(torch.full((2,), 3.0)).tolist() == [10, 10]
    """)


def test_an_exported_program_runs_in_another_process(tmp_path):
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, x, y: l1_distance(x, y)})()
    x, y = (t.detach() for t in pair())
    rows = torch.export.Dim("rows", min=2, max=1000)
    torch.export.save(
        torch.export.export(module, (x, y), dynamic_shapes=({0: rows}, None)), tmp_path / "m.pt2"
    )
    code = """
        import torch, tenloom
        tenloom.register_torch_operator()
        x, y = torch.rand(9, 4), torch.rand(6, 4)
        torch.testing.assert_close(torch.export.load("m.pt2").module()(x, y), torch.cdist(x, y, 1))
    """
    run_python(code, cwd=tmp_path)


def test_function_transforms():
    x, y = (t.detach() for t in pair())
    l1_distance(x, y)
    transforms = [
        lambda f: torch.func.grad(lambda x: f(x, y).sin().sum())(x),
        lambda f: torch.func.jacrev(f, 1)(x, y),
        lambda f: torch.vmap(f, (1, None))(torch.stack([x, x + 1], 1), y),
    ]
    for transform in transforms:
        assert_close(transform(l1_distance), transform(plain_l1_distance))


def test_a_batch_of_gradients_is_refused_with_the_way_round():
    with pytest.raises(error.NotImplementedError, match=r"`vectorize`.*torch\.func\.jacrev"):
        torch.autograd.functional.jacobian(l1_distance, tuple(pair()), vectorize=True)


def test_other_devices_and_layouts():
    x, y = pair()
    assert l1_distance(x.to("meta"), y.to("meta")).shape == (5, 6)
    with pytest.raises(error.TypeError, match="dense tensor"):
        l1_distance(x.detach().to_sparse(), y.detach())


@pytest.mark.parametrize(
    ("name", "report"), [("train.py", "The losses agree"), ("selective_scan.py", "It recalls")]
)
def test_an_example_trains(name, report, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / name), run_name="__main__")
    assert report in capsys.readouterr().out


class Layer(torch.nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.shift = shift

    @tenloom.jit
    def formula(self, x, function):
        return {"shifted": x + self.shift, "both": [function(x), x * x]}

    def forward(self, x, function):
        parts = self.formula(x, function)
        return parts["shifted"] * parts["both"][0] + parts["both"][1]


def test_torch_compile_takes_methods_objects_and_nested_results():
    torch.compiler.reset()
    compiled = torch.compile(lambda layer, x, f: layer(x, f), fullgraph=True, backend="aot_eager")
    x = torch.rand(3)
    for layer in (Layer(1.0), Layer(2.0)):
        for own, theirs in [(te.exp, torch.exp), (te.sin, torch.sin)]:
            assert_close(compiled(layer, x, own), (x + layer.shift) * theirs(x) + x * x)


def test_export_with_free_sizes_after_eager_calls():
    function = tenloom.jit(l1_distance.__wrapped__)
    for n in (2, 3, 4):
        function(torch.rand(n, 4), torch.rand(n, 4))
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, x, y: function(x, y)})()
    sizes = ({0: torch.export.Dim("n")}, {0: torch.export.Dim("m")})
    program = torch.export.export(
        module, (torch.rand(5, 4), torch.rand(5, 4)), dynamic_shapes=sizes
    )
    for n in (0, 1, 9):
        x, y = torch.rand(n, 4), torch.rand(3, 4)
        assert_close(program.module()(x, y), plain_l1_distance(x, y))


def test_an_output_without_a_derivative_leaves_the_others_theirs():
    def both(x):
        root = te.compute(x.shape, lambda i: tenloom.tirx.call_extern("float32", "cbrtf", x[i]))
        return root, te.sin(x * x)

    x = torch.tensor([2.0], requires_grad=True)
    tenloom.jit(both)(x)[1].backward()
    assert_close(x.grad, 4 * torch.tensor([4.0]).cos())


def test_mixed_devices_and_an_empty_batch():
    x, y = (t.detach() for t in pair())
    with pytest.raises(error.ValueError, match="one device"):
        l1_distance(x, y.to("meta"))
    assert torch.vmap(l1_distance, (0, None))(torch.empty(0, 5, 4), y).shape == (0, 5, 6)


def test_gradients_that_are_pytorchs_zero_tensor():
    def through_sign(f, x):
        return torch.autograd.grad(f(x).sgn().sum(), x)

    def penalty(f, x):
        (slope,) = torch.autograd.grad(f(x).abs().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    x, _ = pair()
    for gradient in (through_sign, penalty):
        assert_close(
            gradient(tenloom.jit(lambda x: te.sin(x * x)), x), gradient(lambda x: (x * x).sin(), x)
        )


def test_tensors_whose_values_are_not_in_their_memory():
    function = tenloom.jit(lambda x: x + 1)
    negated = torch.complex(torch.ones(3), torch.ones(3)).conj().imag
    for x in (torch.ones(3), torch._efficientzerotensor(3), negated):
        assert_close(function(x), x + 1)
        assert tenloom.runtime.tensor(x).numpy().tolist() == [x[0].item()] * 3


def test_an_input_that_is_only_rounded_has_a_gradient_of_zeros():
    def function(x, rounded, detached, compared, unused):
        return x * rounded.round() * detached.detach() * (compared > 0)

    inputs = [torch.full((3,), 1.3, requires_grad=True) for _ in range(5)]
    ours, theirs = (
        torch.autograd.grad(f(*inputs).sum(), inputs[:3] + inputs[4:], allow_unused=True)
        for f in (tenloom.jit(function), function)
    )
    torch.testing.assert_close(ours, theirs)
