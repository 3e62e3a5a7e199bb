"""The names of every generation of TVM."""

import importlib
import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tvm
from helpers.support import assert_close, assert_same, random, run, run_python

from tenloom._spellings import absent, tables


def test_every_old_name_means_something():
    for module, names in tables.NAMES.items():
        for name in names:
            assert getattr(importlib.import_module(module), name) is not None
    for old, current in tables.MODULES.items():
        assert importlib.import_module(old.replace("tenloom", "tvm")) is importlib.import_module(
            current
        )


@pytest.mark.parametrize("name", [*absent.MODULES, *absent.NAMES])
def test_what_is_absent_imports_and_says_what_to_use(name):
    parent, _, last = name.replace("tenloom", "tvm").rpartition(".")
    found = getattr(importlib.import_module(parent), last)
    with pytest.raises(NotImplementedError, match=f"lacks {parent}.{last}.anything: ."):
        found.anything()


def test_an_absent_base_class_says_what_is_absent():
    with pytest.raises(NotImplementedError, match=r"lacks tvm\.autotvm\.tuner\.Tuner"):

        class Mine(tvm.autotvm.tuner.Tuner): ...


@pytest.mark.parametrize("name", ["hexagon", "webgpu", "sdaccel", "aocl", "aocl_sw_emu"])
def test_a_device_that_is_not_here_can_be_named(name):
    assert not tvm.device(name).exist
    x = tvm.te.placeholder((4,))
    with pytest.raises(ValueError, match=f"cannot compile for '{name}'"):
        tvm.compile(tvm.te.create_prim_func([x, x + 1]), tvm.target.Target(name))


def test_an_unknown_name_points_to_the_manual():
    with pytest.raises(AttributeError, match=r"Tenloom lacks it.*tvm\.md"):
        tvm.topi.nn.bitserial_dense  # noqa: B018
    for statement in ("from tvm.contrib import tedd", "import tvm.micro"):
        with pytest.raises(ImportError, match="Tenloom lacks it"):
            exec(statement)


def test_an_intrinsic_of_ones_own_in_the_first_constructors():
    tvm.register_intrin_rule(
        "llvm", "cube_root", lambda call: tvm.call_pure_extern(call.dtype, "cbrtf", *call.args)
    )
    a, i = tvm.placeholder((4,)), tvm.var("i")

    def loop(ins, outs):
        value = tvm.call_pure_intrin(
            "float32", "cube_root", tvm.make.Load("float32", ins[0].data, i)
        )
        store = tvm.make.Store(outs[0].data, tvm.tir.call_intrin("float32", "tir.abs", value), i)
        return tvm.make.For(i, 0, 4, tvm.stmt.For.Serial, 0, store)

    b, x = tvm.extern(a.shape, [a], loop), np.float32([8, -27, 0, 1])
    assert_close(run(tvm.build(tvm.create_schedule(b.op), [a, b]), [x], x), abs(np.cbrt(x)))
    assert tvm.exp(i).op.name == "tirx.exp"


def test_the_other_top_level_packages():
    program = """
        import topi.util, topi.testing, topi.nn.pooling, vta.testing.simulator, tvm_ffi, tvm
        from tvm.relay.testing import anything
        from tvm.target.codegen import llvm_version_major
        assert topi is tvm.topi and topi.util is tvm.topi.utils and vta is tvm.vta
        assert tvm_ffi.Function is tvm.Function and tvm_ffi.structural_equal([1], [1])
        print(llvm_version_major() >= 14)
    """
    assert run_python(program) == "True"


def doubler(name="double"):
    n = tvm.var("n")
    a = tvm.placeholder((n,), tvm.float32)
    with tvm.tag_scope("elemwise"):
        b = tvm.compute(a.shape, lambda i: a[i] * 2)
    assert b.op.tag == "elemwise"
    with tvm.target.create("llvm -libs=cblas"):
        return tvm.build(tvm.topi.generic.schedule_injective(b), [a, b], name=name)


def test_the_real_ffi_gets_equal_objects_for_just_the_equal_functions():
    def token(step):
        function = tvm.te.create_prim_func([tvm.compute((3,), lambda i: i + step)])
        return tvm.IRModule({"main": function}).__tvm_ffi_object__()

    assert token(1) == token(1) != token(2)


@pytest.mark.parametrize("suffix", [".o", ".tar", ".so"])
def test_the_ways_to_save_a_module(suffix):
    folder, module = tvm.support.utils.tempdir(), doubler()
    path = folder.relpath("double" + suffix)
    if suffix == ".so":
        module.save(folder.relpath("double.o"))
        tvm.support.cc.create_shared(path, [folder.relpath("double.o")])
    else:
        module.export_library(path)
    x = random(9)
    assert_same(run(tvm.module.load(path).entry_func, [x], x), x * 2)
    assert (module.type_key, module.imported_modules) == ("llvm", ())


def test_a_broken_archive_is_an_error(tmp_path):
    (tmp_path / "k.tar").write_text("no archive")
    with pytest.raises(ValueError, match="no archive of"):
        tvm.module.load(tmp_path / "k.tar")


def test_devices_and_targets():
    assert (tvm.context("llvm", 0).device_type, tvm.gpu(1).device_id, tvm.cl().type) == (
        1,
        1,
        "opencl",
    )
    assert [tvm.module.enabled(kind) for kind in ("llvm", "stackvm", "metal")] == [
        True,
        True,
        False,
    ]
    with pytest.raises(ValueError, match="no kind of target"):
        tvm.runtime.enabled("abacus")
    with tvm.target.rocm(options="-libs=miopen") as target:
        assert tvm.target.current_target() is tvm.target.create(target)
    assert (target.target_name, target.libs, target.keys) == ("rocm", ["miopen"], ["rocm", "gpu"])
    assert "-libs=miopen" in target.options
    assert np.from_dlpack(tvm.nd.from_dlpack(tvm.nd.array([1, 2]).to_dlpack())).tolist() == [1, 2]


def test_the_statements_of_earlier_printers():
    from tvm.script import tir as T

    @T.prim_func
    def swap(X: T.Buffer((2,), "int32")):
        with T.Assert(X[0] > 0, "it must be positive"), T.LetStmt(X[0]) as first:
            X[0] = X[1]
            X[1] = first

    kernel, x = tvm.build(swap), np.int32([1, -2])
    kernel(x)
    assert x.tolist() == [-2, 1]
    with pytest.raises(AssertionError, match="must be positive"):
        kernel(x)


def test_convert_makes_nodes():
    items = tvm.convert([1, 2.5, "a", True])
    assert [type(x) for x in items] == [
        tvm.expr.IntImm,
        tvm.expr.FloatImm,
        tvm.expr.StringImm,
        tvm.expr.IntImm,
    ]
    assert items[0].handle != items[0].handle
    assert items[0].handle.value == items[0].handle.value
    with pytest.raises(tvm.TVMError, match="upper bound"):
        tvm.make.node("attrs.TestAttrs", name="x", axis=100)


def test_trace_calls_its_action_and_keeps_the_value():
    seen = []
    tvm.register_func("spellings.note", lambda *values: seen.append(values), override=True)
    b = tvm.compute((3,), lambda i: tvm.tir.trace(["at", i, i * i], "spellings.note") + 1)
    out = np.empty(3, "int32")
    tvm.build(tvm.create_schedule(b.op), [b])(out)
    assert out.tolist() == [1, 2, 5]
    assert sorted(seen) == [("at", i, i * i) for i in range(3)]


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float16", "float32", "float64"])
def test_trace_has_the_value_that_its_action_returns(dtype):
    tvm.register_func("spellings.halve", lambda x: None if x % 2 else x // 2, override=True)
    a = tvm.placeholder((4,), dtype=dtype)
    b = tvm.compute((4,), lambda i: tvm.tir.trace([a[i]], "spellings.halve"))
    out = np.empty(4, dtype)
    tvm.build(tvm.create_schedule(b.op), [a, b])(np.array([0, 7, 8, 100], dtype), out)
    assert out.tolist() == [0, 7, 4, 50]


def test_the_graph_executor():
    def call(source):
        attrs = {"func_name": "double", "flatten_data": "1"}
        return {"op": "tvm_op", "name": "y", "inputs": [[source, 0, 0]], "attrs": attrs}

    graph = {
        "nodes": [{"op": "null", "name": "x", "inputs": []}, call(0), call(1)],
        "arg_nodes": [0],
        "node_row_ptr": [0, 1, 2, 3],
        "heads": [[2, 0, 0]],
        "attrs": {"shape": ["list_shape", [[2, 3]] * 3], "dltype": ["list_str", ["float32"] * 3]},
    }
    runner, x = (
        tvm.contrib.graph_runtime.create(json.dumps(graph), doubler(), tvm.cpu()),
        random((2, 3)),
    )
    runner.load_params(tvm.get_global_func("_save_param_dict")("x", x, "unknown", x))
    runner.run()
    assert_close(runner.get_output(0).asnumpy(), x * 4)
    with pytest.raises(ValueError, match="no input 'z'"):
        runner.run(z=x)
    with pytest.raises(ValueError, match="malformed"):
        tvm.contrib.graph_executor.create("{}", doubler(), tvm.cpu())


SUITE = """
    import tvm.testing

    size = tvm.testing.parameter(1, 2)
    low, high = tvm.testing.parameters((1, 2), (3, 4), (5, 6))

    @tvm.testing.fixture(cache_return_value=True)
    def doubled(size):
        return size * 2

    def test_two(target, dev, size, doubled):
        assert (target, dev, doubled) == ("llvm", tvm.cpu(), size * 2)

    class TestInside:
        width = tvm.testing.parameter(7)
        left, right = tvm.testing.parameters((1, 2))

        def test_one(self, width, left, right):
            assert (width, left, right) == (7, 1, 2)

    def test_three(low, high):
        assert high == low + 1

    @tvm.testing.parametrize_targets("llvm", "metal")
    def test_one_and_a_skip(target, dev):
        assert tvm.testing.enabled_targets() == [(target, dev)]

    @tvm.testing.requires_llvm
    @tvm.testing.uses_gpu
    @tvm.testing.skip_if_32bit("large")
    @tvm.testing.parametrize_targets
    def test_one(dev):
        assert dev.exist

    @tvm.testing.requires_metal
    def test_a_skip():
        assert False

    if __name__ == "__main__":
        tvm.testing.main()
"""


@pytest.mark.parametrize("runner", [[], ["-m", "pytest"]])
def test_the_pytest_plugin(runner, tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["tvm.testing.plugin"]')
    (tmp_path / "test_suite.py").write_text(textwrap.dedent(SUITE))
    command = [sys.executable, *runner, "test_suite.py", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "8 passed, 2 skipped" in done.stdout, done.stdout + done.stderr
