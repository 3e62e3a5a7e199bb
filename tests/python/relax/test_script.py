"""Programs in script: sizes, control, calls out, and effects."""

import typing

import numpy as np
import pytest
import tvm
import tvm_ffi
from helpers.relax_programs import assert_close, floats, machine, only_here, run
from tvm import relax, topi
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

X = floats(2, 3)


@tvm.register_global_func("tests.relax.double", override=True)
def _double(x):
    return tvm.runtime.tensor(x.numpy() * 2)


@tvm.register_global_func("tests.relax.negate_into", override=True)
def _negate_into(x, out):
    out[:] = -x.numpy()


@tvm.register_global_func("tests.relax.increment", override=True)
def _increment(x):
    x[:] = x.numpy() + 1
    return x


@I.ir_module
class Kernels:
    @T.prim_func(s_tir=True)
    def twice(a: T.handle, b: T.handle):
        n = T.int64()
        A, B = T.match_buffer(a, (n, 3)), T.match_buffer(b, (n, 3))
        for i, j in T.grid(n, 3):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * 2

    @T.prim_func(s_tir=True)
    def halves(A: T.Buffer((2, 3)), B: T.Buffer((3,)), C: T.Buffer((3,))):
        for j in range(3):
            B[j] = A[0, j]
            C[j] = A[1, j]

    @T.prim_func(s_tir=True)
    def shifted(A: T.Buffer((2, 3)), by: T.int64, B: T.Buffer((2, 3))):
        for i, j in T.grid(2, 3):
            B[i, j] = A[i, j] + T.Cast("float32", by)

    @T.prim_func(s_tir=True)
    def clear(A: T.Buffer((2, 3)), B: T.Buffer((2, 3))):
        for i, j in T.grid(2, 3):
            B[i, j] = A[i, j]
            A[i, j] = 0

    @R.function
    def main(x: R.Tensor(("n", 3), "float32")):
        n = T.int64()
        cls = Kernels
        with R.dataflow():
            y = R.call_tir(cls.twice, (x,), R.Tensor((n, 3), "float32"))
            z = R.call_tir(cls.twice, R.nn.relu(y), R.Tensor((n, 3), "float32"))
            R.output(z)
        return z

    @R.function
    def several(x: R.Tensor((2, 3), "float32")):
        rows = R.call_tir(Kernels.halves, x, [R.Tensor((3,), "float32"), R.Tensor((3,), "float32")])
        a, b = rows
        return a - b

    @R.function
    def scalar(x: R.Tensor((2, 3), "float32"), s: R.Shape(["k"])):
        k = T.int64()
        return R.call_tir(Kernels.shifted, (x, R.prim_value(k * 2)), R.Tensor((2, 3), "float32"))

    @R.function
    def in_place(x: R.Tensor((2, 3), "float32")):
        out = [R.Tensor((2, 3), "float32"), R.Tensor((2, 3), "float32")]
        return R.call_tir_inplace(Kernels.clear, (x,), [0, -1], out)

    @R.function
    def by_name(x: R.Tensor((2, 3), "float32")):
        y = R.call_dps_packed("twice", (x,), R.Tensor((2, 3), "float32"))
        return R.call_dps_packed("tests.relax.negate_into", y, R.Tensor((2, 3), "float32"))


@pytest.fixture(scope="module")
def kernels():
    return machine(Kernels)


def call(vm, name, *args):
    return vm[name](*(tvm.runtime.tensor(x) if isinstance(x, np.ndarray) else x for x in args))


@pytest.mark.parametrize("rows", [1, 5])
def test_call_tir_takes_any_size(kernels, rows):
    x = floats(rows, 3)
    assert_close(call(kernels, "main", x).numpy(), np.maximum(x, 0) * 4)


def test_call_tir_with_several_outputs(kernels):
    assert_close(call(kernels, "several", X).numpy(), X[0] - X[1])


def test_call_tir_with_a_scalar(kernels):
    assert_close(call(kernels, "scalar", X, tvm_ffi.Shape([4])).numpy(), X + 8)


def test_call_tir_inplace_gives_its_argument(kernels):
    x = tvm.runtime.tensor(X)
    cleared, copy = kernels["in_place"](x)
    assert cleared == x
    assert_close([x.numpy(), copy.numpy()], [X * 0, X])


def test_call_dps_packed_finds_kernels_and_python(kernels):
    assert_close(call(kernels, "by_name", X).numpy(), X * -2)


def test_packed_calls_lie_between_operators():
    @R.function(pure=False)
    def main(x: R.Tensor((2, 3), "float32")):
        y = R.call_packed("tests.relax.double", x + x, ty_args=R.Tensor((2, 3), "float32"))
        z = R.call_pure_packed("vm.builtin.copy", y * x, ty_args=R.Tensor((2, 3), "float32"))
        return z - y

    assert_close(run(main, X), 4 * X * X - 4 * X)


def test_a_packed_call_in_place():
    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        return R.call_inplace_packed(
            "tests.relax.increment", x, inplace_indices=0, ty_args=R.Tensor((2, 3), "float32")
        )

    x = tvm.runtime.tensor(X)
    assert machine(main)["main"](x) == x
    assert_close(x.numpy(), X + 1)


def test_call_py_func():
    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        return R.call_py_func(R.str("cube"), (x,), out_ty=R.Tensor((2, 3), "float32"))

    register = tvm.get_global_func("vm.builtin.register_py_func")
    register("cube", lambda x: tvm.runtime.tensor(x.numpy() ** 3))
    assert_close(run(main, X), X**3)
    tvm.get_global_func("vm.builtin.clear_py_func_registry")()
    with pytest.raises((RuntimeError, ValueError), match="cube"):
        run(main, X)


def test_match_cast_binds_the_sizes_of_data():
    @R.function
    def main(x: R.Tensor(("n",), "int64")):
        m = T.int64()
        distinct = R.match_cast(R.unique(x), R.Tensor((m,), "int64"))
        return R.concat([distinct, distinct]), R.shape([m * 2]), R.prim_value(m)

    assert_close(run(main, np.int64([3, 1, 3])), [np.int64([1, 3, 1, 3]), [4], 2])


def test_match_cast_gives_a_tensor_of_any_rank_its_shape():
    @R.function
    def main(x: R.Tensor):
        n, m = T.int64(), T.int64()
        y = R.match_cast(x, R.Tensor((n, m), "float32"))
        return R.reshape(y, (m * n,))

    vm = machine(main)
    assert_close(call(vm, "main", X).numpy(), X.ravel())
    with pytest.raises(ValueError, match=r"match_cast.*ndim"):
        call(vm, "main", X[0])


def test_a_shape_comes_from_a_tensor():
    @R.function
    def main(x: R.Tensor((2, 3), "float32"), s: R.Tensor((2,), "int64")):
        a, b = T.int64(), T.int64()
        _ = R.match_cast(R.tensor_to_shape(s), R.Shape([a, b]))
        return R.reshape(x, (a, b))

    assert_close(run(main, X, np.int64([3, 2])), X.reshape(3, 2))


@only_here
def test_operators_run_on_values_whose_shapes_only_the_call_knows():
    @R.function
    def main(x: R.Tensor, y: R.Tensor(("m",), "float32")):
        return R.sum(x + y, axis=0)

    vm = machine(main)
    for x, y in ((X, floats(3)), (floats(4), floats(1))):
        assert_close(call(vm, "main", x, y).numpy(), (x + y).sum(0))


def test_a_size_may_be_bound_by_a_later_parameter():
    @R.function
    def main(x: R.Tensor(("n * 2",), "float32"), y: R.Tensor(("n",), "float32")):
        n = T.int64()
        return R.reshape(x, (2, n)) + y

    vm = machine(main)
    assert_close(call(vm, "main", X.ravel(), X[0]).numpy(), X + X[0])
    with pytest.raises(RuntimeError):
        call(vm, "main", X[0], X[0])


def test_tuples_and_constants():
    scale = np.float32([1, 2, 3])

    @R.function
    def main(pair: R.Tuple(R.Tensor((2, 3), "float32"), R.Tuple(R.Tensor((3,), "float32")))):
        both = R.tuple(pair[0] * R.const(scale), pair[1][0])
        return (both[1], (both[0] + R.const(1.0), R.const([1, 2])))

    assert_close(run(main, (X, (X[0],))), [X[0], [X * scale + 1, np.int32([1, 2])]])


def test_scalars_go_in_and_come_out():
    @R.function
    def main(n: R.Prim("int64"), x: R.Prim("float32"), flag: R.Prim("bool")):
        return n, x, flag, R.prim_value(7), R.str("text")

    assert run(main, -3, 0.5, True) == [-3, 0.5, True, 7, "text"]


@pytest.mark.parametrize("flag", [True, False])
def test_a_branch_on_a_tensor(flag):
    @R.function
    def main(c: R.Tensor((), "bool"), x: R.Tensor(("n", 3), "float32")):
        if c:
            t = x + x
            y = t * x
        else:
            y = R.negative(x)
        return y + x

    assert_close(run(main, np.array(flag), X), (2 * X * X if flag else -X) + X)


def test_only_one_branch_runs(capsys):
    @R.function(pure=False)
    def main(c: R.Prim("bool"), x: R.Tensor((2, 3), "float32")):
        if c:
            R.print(format="then")
            y = R.sum(x, axis=0)
        else:
            R.print(format="else")
            y = x
        return y

    vm = machine(main)
    assert_close(call(vm, "main", True, X).numpy(), X.sum(0))
    assert_close(call(vm, "main", False, X).numpy(), X)
    assert capsys.readouterr().out == "then\nelse\n"


@I.ir_module
class Functions:
    @R.function
    def factorial(n: R.Tensor((), "int32")) -> R.Tensor((), "int32"):
        if n <= R.const(1):  # noqa: SIM108
            result = R.const(1)
        else:
            result = n * Functions.factorial(n - R.const(1))
        return result

    @R.function(private=True)
    def affine(x: R.Tensor(("k", 3), "float32"), b: R.Tensor((3,), "float32")):
        return x * x + b

    @R.function
    def main(x: R.Tensor((2, 3), "float32"), b: R.Tensor((3,), "float32")):
        cls = Functions
        return cls.affine(cls.affine(x, b), b)

    @R.function
    def closed(x: R.Tensor((2, 3), "float32"), b: R.Tensor((3,), "float32")):
        closure = R.make_closure(Functions.affine, (b,))
        return R.invoke_pure_closure(closure, (x,), ty_args=R.Tensor((2, 3), "float32"))


@pytest.fixture(scope="module")
def functions():
    return machine(Functions)


def test_recursion(functions):
    assert call(functions, "factorial", np.array(6, "int32")).numpy() == 720


def test_a_function_calls_another(functions):
    assert_close(call(functions, "main", X, X[0]).numpy(), (X * X + X[0]) ** 2 + X[0])


def test_a_closure_takes_its_captured_values_last(functions):
    assert_close(call(functions, "closed", X, X[0]).numpy(), X * X + X[0])


def test_a_nested_function_sees_the_variables_around_it():
    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        @R.function
        def scaled(y: R.Tensor((2, 3), "float32")) -> R.Tensor((2, 3), "float32"):
            return y * x

        return scaled(scaled(x))

    module = relax.transform.LambdaLift()(tvm.IRModule({"main": main}))
    assert_close(run(module, X), X**3)


def test_a_parameter_may_be_a_function():
    @R.function
    def main(
        f: R.Callable([R.Tensor((2, 3), "float32")], R.Tensor((2, 3), "float32")),
        x: R.Tensor((2, 3), "float32"),
    ):
        return f(x + x) + x

    assert_close(run(main, _double, X), X * 5)


def test_print(capsys):
    @R.function(pure=False)
    def main(x: R.Tensor((2,), "int32")):
        R.print(x, R.tuple(x, x))
        R.print(R.sum(x), format="total: {}")
        return x

    run(main, np.int32([1, 2]))
    assert capsys.readouterr().out == "[1 2] ([1 2], [1 2])\ntotal: 3\n"


def test_assert():
    @R.function(pure=False)
    def main(x: R.Tensor((), "int32")):
        R.assert_op(x > R.const(0), x, format="{} is not positive")
        R.assert_op(x > R.const(1), [x, x])
        R.assert_op(x > R.const(2))
        return x

    vm = machine(main)
    for value, message in enumerate(["0 is not positive", "1, 1", "Assertion Failed"]):
        with pytest.raises(AssertionError, match=message):
            call(vm, "main", np.array(value, "int32"))
    assert call(vm, "main", np.array(3, "int32")).numpy() == 3


def test_the_builtin_cache_grows():
    @R.function(pure=False)
    def main(x: R.Tensor((2, 3), "float32")):
        empty = R.call_packed(
            "vm.builtin.attention_kv_cache_create",
            x,
            R.shape([2, 3]),
            R.prim_value(1),
            ty_args=R.Any,
        )
        cache = R.call_packed("vm.builtin.attention_kv_cache_append", empty, x + x, ty_args=R.Any)
        return R.call_packed(
            "vm.builtin.attention_kv_cache_view",
            cache,
            R.shape([3, 3]),
            ty_args=R.Tensor((3, 3), "float32"),
        )

    assert_close(run(main, X), np.concatenate([X[:1], X * 2]))


def test_emit_te_adds_a_kernel_to_the_module():
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor((2, 3), "float32")):
            return R.emit_te(topi.add, x, x)

    assert isinstance(Module["add"], tvm.tirx.PrimFunc)
    assert_close(run(Module, X), X * 2)


def test_a_function_has_its_name_and_attributes():
    @R.function
    def network(x: R.Tensor(("n", 3), "float32")):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            y = R.exp(x)
            R.output(y)
        return y

    assert (network.attrs["global_symbol"], network.attrs["num_input"]) == ("network", 1)
    (binding,) = tvm.IRModule.from_expr(network)["network"].body.blocks[0].bindings
    assert (binding.var.name, binding.value.op) == ("y", tvm.ir.Op.get("relax.exp"))
    assert (binding.var.ty.dtype, binding.var.ty.shape[1]) == ("float32", 3)


@pytest.mark.parametrize("module", [Kernels, Functions], ids=["kernels", "functions"])
def test_a_module_prints_as_script_that_parses_back(module):
    tvm.ir.assert_structural_equal(tvm.script.from_source(module.script(show_meta=True)), module)


def test_large_constants_print_as_metadata():
    weights = floats(8, 3)

    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        return R.linear(x, R.const(weights))

    assert_close(run(tvm.script.from_source(main.script(show_meta=True)), X), X @ weights.T)


def test_structural_equality_ignores_names_and_sees_values():
    def function(name, number):
        text = f"""
@R.function
def main({name}: R.Tensor(("{name}_rows",), "float32")):
    return {name} + R.const({number})"""
        return tvm.script.from_source(text)

    assert tvm_ffi.structural_equal(function("a", 1.0), function("b", 1.0))
    assert not tvm_ffi.structural_equal(function("a", 1.0), function("a", 2.0))


FAULTS = {
    "effect_in_pure_function": ("R.print(x)", "pure"),
    "effect_in_dataflow": ("with R.dataflow():\n        R.print(x)", "impure"),
    "escaping_variable": ("with R.dataflow():\n        y = x + x\n    x = y + y", "y"),
    "loop": ("for i in range(2):\n        x = x + x", "(?i)for"),
    "wrong_annotation": ('x: R.Tensor((3,), "float32") = x + x', "3"),
    "two_names": ("if c:\n        a = x\n    else:\n        b = x", "a"),
    "unbound_size": ('k = T.int64()\n    x = R.zeros((k,), "float32")', "k"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_script_is_refused(name):
    body, message = FAULTS[name]
    header = 'def main(c: R.Tensor((), "bool"), x: R.Tensor((2,), "float32")):'
    with pytest.raises(
        (RuntimeError, ValueError), match=message if tvm.__name__ != "tvm" else None
    ):
        tvm.script.from_source(f"@R.function\n{header}\n    {body}\n    return x")


@only_here
def test_the_spellings_of_0_19():
    @I.ir_module
    class Module:
        @T.prim_func
        def count(out: T.handle, n: T.int64):
            B = T.match_buffer(out, (n + 1,), "int64")
            for i in range(n + 1):
                B[i] = i

        @R.function
        def main(size: R.Prim(value="n"), anything: R.Object):
            n = T.int64()
            y = R.call_tir(Module.count, (), out_sinfo=R.Tensor((n + 1,), "int64"), tir_vars=[n])
            return R.call_pure_packed("vm.builtin.copy", y, sinfo_args=R.Tensor("int64", ndim=1))

    main = Module["main"]
    assert main.ret_struct_info == relax.TensorStructInfo(ndim=1, dtype="int64")
    assert isinstance(main.params[1].struct_info, relax.struct_info.ObjectStructInfo)
    assert main.params[0].name_hint == "size"
    vm = relax.VirtualMachine(relax.build(Module, "llvm", pipeline="default_build"), tvm.cpu())
    assert vm["main"](2, tvm.runtime.ShapeTuple([1])).numpy().tolist() == [0, 1, 2]


@only_here
def test_a_stride_may_be_known_only_at_the_call():
    @R.function
    def main(x: R.Tensor((6,), "float32"), step: R.Prim("int64")):
        return R.exp(R.strided_slice(x, [0], [0], [6], [step]))

    vm = machine(main)
    assert main.ret_ty == relax.TensorType(ndim=1)
    for step in (2, 4):
        assert_close(call(vm, "main", X.ravel(), step).numpy(), np.exp(X.ravel()[::step]))


@only_here
def test_a_scalar_parameter_may_be_negative():
    @R.function
    def main(x: R.Tensor((6,), "float32"), start: R.Prim("int64"), scale: R.Prim("float32")):
        return R.multiply(R.strided_slice(x, [0], [start], [6]), scale)

    vm = machine(main)
    for start in (4, -3):
        assert_close(call(vm, "main", X.ravel(), start, 2.0).numpy(), X.ravel()[start:] * 2)
    tvm.ir.assert_structural_equal(tvm.script.from_source(main.script()), main)


def test_a_nested_function_may_call_itself():
    @R.function
    def main(x: R.Tensor((), "int32")):
        @R.function
        def loop(i: R.Tensor((), "int32"), total: R.Tensor((), "int32")) -> R.Tensor((), "int32"):
            if i > R.const(0):  # noqa: SIM108
                result = loop(i - R.const(1), total + x)
            else:
                result = total
            return result

        return loop(x, R.const(0))

    module = relax.transform.LambdaLift()(tvm.IRModule({"main": main}))
    assert run(module, np.array(12, "int32")) == 144


def test_a_condition_on_a_size():
    @R.function(pure=False)
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        R.assert_op(R.prim_value(n % 2 == 0))
        if R.prim_value(n % 4 == 0):  # noqa: SIM108
            y = R.prim_value(n // 4)
        else:
            y = R.prim_value(-1)
        return y

    vm = machine(main)
    assert [call(vm, "main", floats(n)) for n in (8, 6)] == [2, -1]
    with pytest.raises(AssertionError):
        call(vm, "main", floats(3))


def test_a_type_variable_is_a_size():
    rows = typing.TypeVar("rows")

    @R.function
    def main(x: R.Tensor((rows, 3), "float32")):
        return R.reshape(x, (rows * 3,))

    assert_close(run(main, X), X.ravel())


def test_emit_holds_a_value_to_its_annotation():
    with pytest.raises(tvm.error.DiagnosticError, match="is never a"):

        @R.function
        def main(x: R.Tensor((2,), "float32")):
            y = R.emit(R.add(x, x), R.Tensor((3,), "float32"))
            return y
