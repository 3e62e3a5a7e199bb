"""Kernel programs in the spellings of today's TVM. They run on Apache TVM too."""

import importlib
import pickle
import types

import numpy as np
import pytest
import tvm
from helpers.relax_programs import floats, only_here
from tvm import te, tirx, topi
from tvm.script import ir as I
from tvm.script import tirx as T


def vectors(array):
    *shape, lanes = array.shape
    return tvm.runtime.empty(shape, f"{array.dtype}x{lanes}").copyfrom(array)


def test_a_tensor_of_vectors():
    tensor = vectors(x := floats(2, 3, 4))
    assert (tuple(tensor.shape), tensor.dtype) == ((2, 3), "float32x4")
    np.testing.assert_array_equal(tensor.numpy(), x)
    np.testing.assert_array_equal(tensor.copyto(tvm.cpu()).numpy(), x)


def test_buffers_of_vectors():
    @T.prim_func(s_tir=True)
    def reverse(A: T.Buffer((2, 3), "int32x4"), B: T.Buffer((3,), "int32x4")):
        for j in range(3):
            B[j] = A[0, j] * T.Broadcast(2, 4) + T.Shuffle([A[1, j]], [3, 2, 1, 0])

    x, out = np.arange(24, dtype="int32").reshape(2, 3, 4), tvm.runtime.empty((3,), "int32x4")
    tvm.compile(reverse, "llvm")(vectors(x), out)
    np.testing.assert_array_equal(out.numpy(), 2 * x[0] + x[1, :, ::-1])
    tvm.ir.assert_structural_equal(tvm.script.from_source(reverse.script()), reverse)


def doubled_and_raised(lanes):
    a = te.placeholder((te.var("n"),), f"float32x{lanes}", "A")
    b = te.compute(a.shape, lambda i: a[i] + a[i], "B")
    return a, b, te.compute(a.shape, lambda i: b[i] + tirx.const(1, a.dtype), "C")


@pytest.mark.parametrize("by_hand", [False, pytest.param(True, marks=only_here)])
@pytest.mark.parametrize("lanes", [2, 4, pytest.param(3, marks=only_here)])
def test_placeholders_of_vectors(lanes, by_hand):
    a, _, c = doubled_and_raised(lanes)
    schedule = tvm.s_tir.Schedule(te.create_prim_func([a, c]))
    if by_hand:
        outer, inner = schedule.split(*schedule.get_loops("C"), [None, 2])
        schedule.compute_at("B", outer)
        schedule.parallel(outer)
        schedule.vectorize(inner)
    x = floats(37, lanes)
    tvm.compile(schedule.mod, "llvm")(vectors(x), out := vectors(0 * x))
    np.testing.assert_array_equal(out.numpy(), 2 * x + 1)


@only_here
def test_vectors_in_a_stage_schedule_on_numpys_arrays():
    a, b, c = doubled_and_raised(4)
    schedule = te.create_schedule(c.op)
    outer, inner = schedule[c].split(c.op.axis[0], factor=2)
    schedule[b].compute_at(schedule[c], outer)
    schedule[c].vectorize(inner)
    tvm.build(schedule, [a, c])(x := floats(9, 4), out := np.empty((9, 4), "float32"))
    np.testing.assert_array_equal(out, 2 * x + 1)
    assert pickle.loads(pickle.dumps(vectors(x))).dtype == "float32x4"


@only_here
def test_vectors_in_sums_and_calls():
    a, k = te.placeholder((5, 6), "float32x4"), te.reduce_axis((0, 6))
    sums = te.compute((5,), lambda i: te.sum(a[i, k], axis=k))
    tvm.compile(te.create_prim_func([a, sums]))(x := floats(5, 6, 4), out := floats(5, 4))
    np.testing.assert_allclose(out, x.sum(1), atol=1e-6)

    @I.ir_module
    class Rows:
        @T.prim_func
        def main(A: T.Buffer((5, 6), "float32x4")):
            Rows.negate(A[2, :])

        @T.prim_func
        def negate(row: T.Buffer((6,), "float32x4")):
            for j in range(6):
                row[j] = -row[j]

    tvm.compile(Rows).main(changed := x.copy())
    np.testing.assert_array_equal(changed, x * np.float32([1, 1, -1, 1, 1])[:, None, None])


def test_a_buffer_over_a_handle():
    @I.ir_module(s_tir=True)
    class Module:
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((2, 4), "float32")):
            Module.count(A.data)

        @T.prim_func(private=True, s_tir=True)
        def count(pointer: T.handle("float32")):
            tail = T.decl_buffer((3,), "float32", data=pointer, elem_offset=5)
            for i in range(3):
                tail[i] = T.Cast("float32", i + 1)

    tvm.compile(Module, "llvm")["main"](out := tvm.runtime.tensor(np.zeros((2, 4), "float32")))
    assert out.numpy().tolist() == [[0, 0, 0, 0], [0, 1, 2, 3]]


def test_an_int_for_a_bool():
    @T.prim_func(s_tir=True)
    def choose(flag: T.bool) -> T.int32:
        return T.if_then_else(flag, 10, 20)

    assert list(map(tvm.compile(choose, "llvm"), [True, False, 1, 0, 2])) == [10, 20, 10, 20, 10]


def test_the_types_of_expressions_and_buffers():
    x = tirx.Var("x", "int32")
    assert (x + 1).ty == tvm.ir.PrimType("int32")
    assert x.ty.dtype == te.placeholder((1,), "int32").dtype.dtype == "int32"
    assert tirx.is_buffer_var(tirx.decl_buffer((3,), "float32"))
    assert not tirx.is_buffer_var(x)


def test_calls_by_name():
    seen = []
    tvm.register_global_func("test_todays_kernels.note", seen.append, override=True)

    @T.prim_func(s_tir=True)
    def root(x: T.float32) -> T.float32:
        T.evaluate(T.tvm_call_packed("test_todays_kernels.note", 7))
        return T.Call("tirx.sqrt", [x], ret_ty="float32")

    assert (tvm.compile(root, "llvm")(9.0), seen) == (3, [7])


def test_the_attributes_of_a_compute():
    a = te.compute((3,), lambda i: i, "A", attrs={"x": 1, "names": ["p", "q"]})
    assert (a.op.attrs["x"], list(a.op.attrs["names"])) == (1, ["p", "q"])
    schedule = tvm.s_tir.Schedule(te.create_prim_func([a]))
    assert schedule.get(schedule.get_sblock("A")).annotations["x"] == 1
    assert len(te.compute((3,), lambda i: i).op.attrs) == 0


@only_here
def test_attributes_are_saved_and_leave_out_tensors():
    a = te.placeholder((3,))
    b = te.compute((3,), lambda i: a[i], attrs={"x": 1, "layout_free_placeholders": [a]})
    assert dict(tvm.ir.load_json(tvm.ir.save_json(b)).op.attrs) == {"x": 1}


def squares():
    return tvm.driver.build(te.create_prim_func([te.compute((40,), lambda i: i * i)]), "llvm")


@pytest.mark.parametrize("suffix", ["o", "ll", pytest.param("bc", marks=only_here)])
def test_a_saved_module_loads(suffix, tmp_path):
    squares().write_to_file(path := str(tmp_path / f"squares.{suffix}"))
    loaded = tvm.runtime.Executable(tvm.runtime.load_module(path))
    loaded["main"](out := tvm.runtime.empty((40,), "int32"))
    assert out.numpy().tolist() == [i * i for i in range(40)]


@only_here
def test_llvm_ir_from_elsewhere_is_refused(tmp_path):
    for text, message in [
        ("define void @f() {\n ret void\n}", "did not write"),
        ("?", "not valid"),
    ]:
        (path := tmp_path / "other.ll").write_text(text)
        with pytest.raises(ValueError, match=message):
            tvm.runtime.load_module(path)


@pytest.mark.parametrize("name", ["nn.conv2d", "nn.dense", "nn.pad", "sort", "einsum"])
def test_importing_an_operators_module_leaves_the_operator(name):
    package, _, last = f"tvm.topi.{name}".rpartition(".")
    module = importlib.import_module(f"{package}.{last}")
    assert callable(getattr(module, last))
    assert getattr(importlib.import_module(package), last) is getattr(module, last)
    assert type(importlib.import_module(package)) is types.ModuleType  # Which cloudpickle needs.


@only_here
def test_each_targets_operators_are_the_generic_ones():
    assert topi.x86.conv2d_nchw is topi.cuda.conv2d_nchw is topi.nn.conv2d_nchw
    assert topi.gpu.sort is topi.sort


@only_here
def test_argwhere():
    x = floats(3, 4, 2) > 0
    np.testing.assert_array_equal(tvm.jit(lambda a: topi.argwhere(None, a))(x), np.argwhere(x))
