"""Gradients against PyTorch's, and optimizers against PyTorch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import tvm
import tvm.testing
from helpers.relax_programs import (
    as_arrays,
    assert_close,
    floats,
    machine,
    module_of,
    only_here,
    run,
    variable_for,
)
from tvm import relax
from tvm.relax.training import SetupTrainer, Trainer, loss, optimizer
from tvm.relax.training.utils import register_te_gradient
from tvm.script import ir as I
from tvm.script import relax as R

X, Y, ROW = floats(3, 4), floats(4, 3).T.copy(), floats(4)
CLASSES = np.int64([3, 1, 0])

CASES = {
    "broadcast": (
        lambda x, b: R.tanh(x * b + b) / R.exp(x),
        lambda x, b: (x * b + b).tanh() / x.exp(),
        [X, ROW],
    ),
    "linear": (lambda x, w: R.nn.relu(R.linear(x, w)), lambda x, w: F.linear(x, w).relu(), [X, Y]),
    "softmax": (R.nn.softmax, lambda x: x.softmax(-1), [X]),
    "tuples": (
        lambda x, y: R.concat([R.split(x, 2, 1)[1], y], 1),
        lambda x, y: torch.cat([x[:, 2:], y], 1),
        [X, Y],
    ),
    "take": (lambda x: R.take(x, R.const(CLASSES), 1), lambda x: x[:, CLASSES], [X]),
    "convolution": (
        lambda x, w: R.nn.max_pool2d(R.nn.conv2d(x, w, padding=1), 2, 2),
        lambda x, w: F.max_pool2d(F.conv2d(x, w, padding=1), 2),
        [floats(1, 2, 4, 4), floats(2, 2, 3, 3)],
    ),
    "nll_loss": (
        lambda x: R.nn.nll_loss(R.nn.log_softmax(x), R.const(CLASSES, "int64")),
        lambda x: F.cross_entropy(x, torch.from_numpy(CLASSES)),
        [X],
    ),
    "unused": (lambda x, y: R.mean(x, 0), lambda x, y: x.mean(0) + 0 * y.sum(), [X, Y]),
}


def squares_of(build, inputs):
    def total(*params):
        result = build(*params)
        return R.sum(result * result)

    return module_of(total, [variable_for(x, f"x{d}") for d, x in enumerate(inputs)])


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_is_pytorchs(name):
    build, reference, inputs = CASES[name]
    module = relax.transform.Gradient("main")(squares_of(build, inputs))
    module = tvm.IRModule({"main_adjoint": module["main_adjoint"]})
    leaves = [torch.tensor(x, requires_grad=True) for x in inputs]
    total = reference(*leaves).square().sum()
    expected = [total, torch.autograd.grad(total, leaves)]
    assert_close(run(module, *inputs, name="main_adjoint"), expected, 1e-4)


def test_the_variables_and_the_target_can_be_chosen():
    @R.function
    def main(x: R.Tensor((3, 4), "float32"), y: R.Tensor((3, 4), "float32")):
        with R.dataflow():
            total = R.sum(x * y)
            R.output(total)
        return x, total

    module = relax.transform.Gradient("main", main.params[1], 1)(tvm.IRModule({"main": main}))
    assert relax.analysis.check_well_formed(module)
    assert_close(run(module, X, Y, name="main_adjoint"), [[X, (X * Y).sum()], [X]])


def test_the_target_must_be_a_scalar():
    with pytest.raises((RuntimeError, ValueError), match="scalar"):
        relax.transform.Gradient("main")(module_of(R.exp, [variable_for(X)]))


def test_an_operators_own_rule_agrees_with_finite_differences():
    builder, flags = relax.BlockBuilder(), X > 0
    params = [variable_for(x, name) for x, name in zip((flags, X, Y, X), "cxyg", strict=True)]
    with builder.function("main", params):
        with builder.dataflow():
            call = builder.normalize(R.where(*params[:3]))
            rule = call.op.get_attr("FPrimalGradient")
            none, *slopes = rule(builder.emit(call), call, params[3], builder)
            result = builder.emit_output(slopes)
        builder.emit_func_output(result)
    assert none.op.name == "relax.grad.no_grad"
    slopes = run(builder.get(), flags, X, Y, ROW + X)

    def total(x, y):
        return (np.where(flags, x, y) * (ROW + X)).sum()

    tvm.testing.check_numerical_grads(total, [X, Y], slopes)
    with pytest.raises(AssertionError):
        tvm.testing.check_numerical_grads(total, [X, Y], slopes[::-1])


OPTIMIZERS = {
    "sgd": (optimizer.SGD, torch.optim.SGD, {"weight_decay": 0.1}),
    "momentum": (optimizer.MomentumSGD, torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
    "nesterov": (optimizer.MomentumSGD, torch.optim.SGD, {"momentum": 0.5, "nesterov": True}),
    "adam": (optimizer.Adam, torch.optim.Adam, {"betas": (0.8, 0.9), "weight_decay": 0.1}),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_takes_pytorchs_steps(name):
    kind, reference, options = OPTIMIZERS[name]
    own = kind(0.1, **options).init([variable_for(X), variable_for(ROW, "b")])
    step = machine(own.get_function())["main"]
    params, state = [tvm.runtime.tensor(x) for x in (X, ROW)], own.state
    theirs = [torch.tensor(x) for x in (X, ROW)]
    stepper = reference(theirs, 0.1, foreach=False, **options)
    for count in range(3):
        grads = [Y + count, Y[0] - count]
        params, state = step(params, list(map(tvm.runtime.tensor, grads)), state)
        theirs[0].grad, theirs[1].grad = map(torch.tensor, grads)
        stepper.step()
    assert_close(as_arrays(params), theirs)
    assert state[0].numpy() == 3


def test_a_network_trains():
    @I.ir_module
    class Network:
        I.module_attrs({"param_num": 2, "state_num": 0})

        @R.function
        def backbone(
            x: R.Tensor((3, 4), "float32"),
            first: R.Tensor((4, 8), "float32"),
            second: R.Tensor((8, 4), "float32"),
        ):
            with R.dataflow():
                y = R.matmul(R.tanh(R.matmul(x, first)), second)
                R.output(y)
            return y

    types = [relax.TensorType((3, 4), "float32"), relax.TensorType((3,), "int64")]
    module = SetupTrainer(loss.CrossEntropyLoss(), optimizer.SGD(0.5), types)(Network)
    trainer = Trainer(module, machine(module), tvm.cpu())
    trainer.load_params({"first": floats(4, 8), "second": floats(8, 4)})
    losses = [trainer.update(X, CLASSES).numpy() for _ in range(40)]
    assert losses[-1] < losses[0] / 10
    assert_close(trainer.predict(X).numpy().argmax(1), CLASSES)


@only_here
def test_a_kernel_has_the_gradient_that_is_registered_for_it():
    @register_te_gradient("tests.relax.cube")
    def slope(head, x):
        return head * x * x * 3.0

    builder, x = relax.BlockBuilder(), variable_for(X)
    with builder.function("main", [x]):
        with builder.dataflow():
            cube = builder.call_te_with_grad(
                lambda a: a * a * a, x, te_grad_name="tests.relax.cube"
            )
            total = builder.emit_output(R.sum(cube))
        builder.emit_func_output(total)
    module = relax.transform.Gradient("main")(builder.get())
    assert_close(run(module, X, name="main_adjoint"), [(X**3).sum(), [3 * X * X]])


@only_here
def test_a_kernel_with_no_gradient_is_refused():
    module = relax.transform.LegalizeOps()(module_of(R.sum, [variable_for(X)]))
    with pytest.raises(NotImplementedError, match="call_tir"):
        relax.transform.Gradient("main")(module)
