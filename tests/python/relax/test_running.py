"""VirtualMachine, export, and BasePyModule."""

import platform
from pathlib import Path

import numpy as np
import pytest
import torch
import tvm
import tvm.relax.testing.vm
import tvm.testing
import tvm_ffi
from helpers.relax_programs import as_arrays, assert_close, floats, machine, only_here
from tvm import relax
from tvm.relax.relax_to_pyfunc_converter import RelaxToPyFuncConverter
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

X, W = floats(2, 3), floats(3, 8)
TABLE = np.arange(24, dtype="float32").reshape(3, 8)
tensor = tvm.runtime.tensor


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def halve(a: T.handle, b: T.handle):
        n = T.int64()
        A, B = T.match_buffer(a, (n, 8)), T.match_buffer(b, (n, 8))
        for i in T.parallel(n):
            for j in range(8):
                B[i, j] = A[i, j] / 2

    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3, 8), "float32")):
        R.func_attr({"num_input": 1})
        return R.matmul(x, w)

    @R.function
    def nested(x: R.Tensor(("n", 3), "float32")):
        n = T.int64()
        y = R.call_tir(Module.halve, R.matmul(x, R.const(TABLE)), R.Tensor((n, 8), "float32"))
        return (y, (x, R.shape_of(y)))

    @R.function
    def promised(x: R.Any) -> R.Tensor((2,), "float32"):
        return x


@pytest.fixture(scope="module")
def executable():
    return tvm.compile(Module, "llvm")


@pytest.fixture
def vm(executable):
    return relax.VirtualMachine(executable, tvm.cpu())


@pytest.mark.parametrize("convert", [tensor, np.array, torch.tensor])
def test_a_call_takes_any_librarys_tensors(vm, convert):
    result = vm["main"](convert(X), convert(W))
    assert isinstance(result, torch.Tensor if convert is torch.tensor else tvm.runtime.Tensor)
    assert_close(result.numpy(), X @ W)


def test_a_tuple_is_an_array_and_a_shape_a_shape(vm):
    result = vm["nested"](tensor(X))
    assert isinstance(result, tvm_ffi.Array)
    assert isinstance(result[1][1], tvm_ffi.Shape)
    assert result[1][1] == (2, 8)


@pytest.mark.parametrize(
    ("args", "kind", "message"),
    [
        ((1, W), TypeError, "param"),
        ((X[0], W), ValueError, r"param.*ndim"),
        ((X.astype("float64"), W), ValueError, r"param.*dtype"),
        ((W, W), RuntimeError, "param"),
        ((X,), RuntimeError, "2"),
    ],
    ids=["kind", "rank", "dtype", "size", "count"],
)
def test_wrong_arguments_are_refused(vm, args, kind, message):
    with pytest.raises(kind, match=message):
        vm["main"](*(tensor(x) if isinstance(x, np.ndarray) else x for x in args))


def test_the_type_of_a_result_is_checked(vm):
    assert_close(vm["promised"](tensor(X[:, 0].copy())).numpy(), X[:, 0])
    with pytest.raises(ValueError, match=r"return.*ndim"):
        vm["promised"](tensor(X))


def test_a_missing_function(vm):
    with pytest.raises(AttributeError, match="nonesuch"):
        vm["nonesuch"]


def test_stateful_calls(vm):
    with pytest.raises(ValueError, match="main"):
        vm.invoke_stateful("main")
    vm.set_input("main", X, w=W)
    with pytest.raises(ValueError, match="main"):
        vm.get_outputs("main")
    vm.invoke_stateful("main")
    assert_close(vm.get_outputs("main").numpy(), X @ W)


def test_get_outputs_gives_python_tuples(vm):
    vm.set_input("nested", X)
    vm.invoke_stateful("nested")
    outputs = vm.get_outputs("nested")
    assert (type(outputs), type(outputs[1])) == (tuple, tuple)
    assert_close(outputs[0].numpy(), X @ TABLE / 2)


def test_a_saved_call(vm):
    result = tvm.relax.testing.vm.check_saved_func(vm, "main", tensor(X), tensor(W))
    assert_close([result.numpy(), vm["main_saved"]().numpy()], [X @ W] * 2)


def test_time_evaluator_makes_its_calls():
    @R.function(pure=False)
    def main(x: R.Tensor((2, 3), "float32")):
        return R.call_packed("tests.relax.note", x, ty_args=R.Tensor((2, 3), "float32"))

    calls = []
    tvm.register_global_func("tests.relax.note", lambda x: calls.append(1) or x, override=True)
    vm = machine(main)
    vm.set_input("main", X)
    timing = vm.time_evaluator("invoke_stateful", tvm.cpu(), number=3, repeat=2)("main")
    assert (len(timing.results), len(calls)) == (2, 7)


def test_the_functions_of_relax_testing_vm():
    @R.function(pure=False)
    def main(x: R.Tensor((2, 3), "float32")):
        y = R.call_packed("test.vm.mul", x, x, ty_args=R.Tensor((2, 3), "float32"))
        return R.call_dps_packed("test.vm.tile", y, R.Tensor((2, 6), "float32"))

    assert_close(machine(main)["main"](tensor(X)).numpy(), np.tile(X * X, (1, 2)))


def test_an_export_holds_its_constants(executable, tmp_path):
    executable.export_library(str(tmp_path / "module.so"))
    assert [path.name for path in tmp_path.iterdir()] == ["module.so"]
    loaded = tvm.runtime.load_module(str(tmp_path / "module.so"))
    assert "nested" in loaded["stats"]()
    result = relax.VirtualMachine(loaded, tvm.cpu())["nested"](tensor(X))
    assert_close(as_arrays(result), [X @ TABLE / 2, [X, [2, 8]]])


@only_here
def test_a_loaded_export_compiles_nothing(executable, tmp_path):
    executable.export_library(tmp_path / "module.so")
    loaded = tvm.runtime.load_module(tmp_path / "module.so")
    before = loaded.stats()
    vm = relax.VirtualMachine(loaded, tvm.cpu())
    assert_close([vm["main"](X, W).numpy(), vm["nested"](X)[0].numpy()], [X @ W, X @ TABLE / 2])
    assert loaded.stats() == before


def test_an_export_of_what_a_builder_made(tmp_path):
    builder, x = relax.BlockBuilder(), relax.Var("in.put", relax.TensorType((2, 3), "float32"))
    with builder.function("main", [x], pure=False):
        y = builder.emit(R.call_packed("test.vm.add", x, x, ty_args=x.ty), "class")
        builder.emit_func_output(builder.emit_te(tvm.topi.exp, y))
    tvm.compile(builder.get().with_attr("note", "kept"), "llvm").export_library(f"{tmp_path}/a.so")
    vm = relax.VirtualMachine(tvm.runtime.load_module(f"{tmp_path}/a.so"), tvm.cpu())
    assert_close(vm["main"](tensor(X)).numpy(), np.exp(X * 2))


@only_here
@pytest.mark.skipif(not tvm.opencl().exist, reason="needs an OpenCL device")
def test_a_module_runs_on_opencl():
    module = tvm.IRModule({"main": Module["main"]})
    result = relax.VirtualMachine(tvm.compile(module, "opencl"), tvm.opencl())["main"](X, W)
    assert result.device == tvm.opencl()
    assert_close(result.numpy(), X @ W)


@only_here
def test_a_damaged_export_is_refused(executable, tmp_path):
    executable.export_library(path := tmp_path / "module.so")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        tvm.runtime.load_module(path)


@only_here
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the sample has code for x86-64")
def test_an_export_of_version_1_loads():
    loaded = tvm.runtime.load_module(Path(__file__).parents[2] / "data/relax-x86_64-v1.bin")
    assert_close(relax.VirtualMachine(loaded, tvm.cpu())["nested"](X)[0].numpy(), X @ TABLE / 2)


def test_a_change_to_a_weight_is_always_seen(vm):
    weight = tensor(W)
    for step in range(8):
        weight.copyfrom(W + step // 2 * step)
        assert_close(vm["main"](tensor(X), weight).numpy(), X @ (W + step // 2 * step), 1e-4)


@only_here
def test_build_binds_params():
    vm = relax.VirtualMachine(
        relax.build(Module, "llvm", {"w": W}, exec_mode="compiled"), tvm.cpu()
    )
    assert_close(vm["main"](X).numpy(), X @ W)


def test_base_py_module_has_a_method_for_each_function():
    module = relax.BasePyModule(Module, tvm.cpu())
    assert_close(module.main(torch.tensor(X), W).numpy(), X @ W)
    assert sorted(module.list_functions()["relax"]) == ["main", "nested", "promised"]
    module.add_python_function("twice", lambda self, x: x * 2)
    assert_close(module.call_py_func("twice", [torch.tensor(X)]).numpy(), X * 2)


def test_a_function_converts_to_python():
    @I.ir_module
    class Simple:
        @R.function
        def main(x: R.Tensor((2, 3), "float32"), w: R.Tensor((3, 8), "float32")):
            return R.nn.relu(R.matmul(x, w))

    function = RelaxToPyFuncConverter(Simple).convert(["main"]).pyfuncs["main"]
    assert_close(function(torch.tensor(X), torch.tensor(W)).numpy(), np.maximum(X @ W, 0))
    assert_close(function(torch.tensor(W.T), torch.tensor(W)).numpy(), np.maximum(W.T @ W, 0))


def test_the_two_zeros_are_different_scalars():
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor(dtype="float32"), s: R.Prim("float32")):
            return R.divide(x, s)

    main = relax.VirtualMachine(tvm.compile(Module), tvm.cpu())["main"]
    x = tensor(np.ones(1, "float32"))
    assert [main(x, zero).numpy()[0] for zero in (0.0, -0.0)] == [np.inf, -np.inf]
