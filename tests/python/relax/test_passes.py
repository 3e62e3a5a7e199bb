"""What the passes leave in a module, and that it still computes the same."""

import numpy as np
import pytest
import tvm
from helpers.relax_programs import (
    assert_close,
    floats,
    machine,
    names_in,
    only_here,
    operators_in,
    run,
)
from tvm import relax
from tvm.relax import transform
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

X, W, B = floats(2, 3), floats(4, 3), floats(4)
EXPECTED = np.maximum(X @ W.T + B, 0)


@I.ir_module
class Dense:
    @R.function
    def main(
        x: R.Tensor(("n", 3), "float32"),
        w: R.Tensor((4, 3), "float32"),
        b: R.Tensor((4,), "float32"),
    ):
        R.func_attr({"num_input": 1})
        with R.dataflow():
            y = R.nn.relu(R.linear(x, w, b))
            R.output(y)
        return y


def bound():
    return transform.BindParams("main", {"w": W, Dense["main"].params[2]: B})(Dense)


def test_legalize_makes_a_kernel_of_each_operator():
    module = transform.LegalizeOps()(Dense)
    assert names_in(module) == ["add", "main", "matmul", "relu", "transpose"]
    assert set(operators_in(module["main"])) == {"relax.call_tir"}
    assert_close(run(module, X, W, B), EXPECTED)


def test_legalize_takes_a_rule_of_ones_own():
    rules = {"relax.nn.relu": lambda builder, call: builder.call_te(tvm.topi.abs, call.args[0])}
    assert_close(run(transform.LegalizeOps(rules)(Dense), X, W, B), abs(X @ W.T + B))


def test_the_zero_pipeline_fuses_a_layer():
    module = relax.get_pipeline("zero")(Dense)
    assert names_in(module) == ["fused_matmul_add_relu", "main", "transpose"]
    assert_close(run(module, X, W, B), EXPECTED)


def test_fuse_ops_leaves_primitive_functions():
    steps = transform.LegalizeOps(), transform.AnnotateTIROpPattern(), transform.FuseOps()
    module = tvm.transform.Sequential(steps)(Dense)
    assert module["fused_matmul_add_relu"].attrs["Primitive"]
    assert [module[name].attrs["op_pattern"] for name in ("relu", "transpose", "matmul")] == [
        0,
        2,
        4,
    ]
    assert_close(run(module, X, W, B), EXPECTED)


def test_a_kernel_can_be_scheduled():
    schedule = tvm.s_tir.Schedule(transform.LegalizeOps()(Dense))
    (block,) = schedule.get_child_blocks(schedule.get_sblock("root", "matmul"))
    rows, columns, depth = schedule.get_loops(block)
    schedule.reorder(depth, columns)
    schedule.parallel(rows)
    assert "T.parallel" in schedule.mod["matmul"].script()
    assert_close(run(schedule.mod, X, W, B), EXPECTED)


@only_here
def test_a_scheduled_kernel_is_compiled_as_it_stands_and_others_are_fused():
    module = transform.LegalizeOps()(Dense)
    assert "graphs: 1\n  Kernels of their own: 0" in tvm.compile(module).stats()
    schedule = tvm.s_tir.Schedule(module)
    schedule.split(schedule.get_loops(schedule.get_sblock("T_add", "add"))[1], [2, 2])
    assert "graphs: 2\n  Kernels of their own: 1" in tvm.compile(schedule.mod).stats()


def test_bind_params_makes_constants():
    assert [param.name for param in bound()["main"].params] == ["x"]
    assert_close(run(bound(), X), EXPECTED)


@pytest.mark.parametrize("params", [{"nobody": W}, {"w": B}], ids=["name", "shape"])
def test_bind_params_refuses_what_does_not_fit(params):
    with pytest.raises((RuntimeError, ValueError)):
        transform.BindParams("main", params)(Dense)


def test_fold_constant_works_out_the_transpose():
    module = transform.FoldConstant()(bound())
    assert operators_in(module["main"]) == ["relax.matmul", "relax.add", "relax.nn.relu"]
    assert_close(run(module, X), EXPECTED)


def test_bind_symbolic_vars():
    module = transform.BindSymbolicVars({"n": 2})(Dense)
    assert [int(n) for n in module["main"].ret_ty.shape] == [2, 4]
    assert_close(run(module, X, W, B), EXPECTED)


def test_bundle_model_params():
    assert_close(run(transform.BundleModelParams()(Dense), X, (W, B)), EXPECTED)


def test_lift_transform_params():
    vm = machine(transform.LiftTransformParams()(Dense))
    prepared = vm["main_transform_params"]([tvm.runtime.tensor(W), tvm.runtime.tensor(B)])
    assert sorted(tuple(x.shape) for x in prepared) == [(3, 4), (4,)]
    assert_close(vm["main"](tvm.runtime.tensor(X), *prepared).numpy(), EXPECTED)


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_is_set_to_one_mode(training):
    @R.function
    def main(x: R.Tensor((2, 3), "float32"), a: R.Tensor((3,), "float32")):
        with R.dataflow():
            y = R.nn.batch_norm(x, a, a, a, a * a, axis=1)[0]
            R.output(y)
        return y

    step = transform.DecomposeOpsForTraining if training else transform.DecomposeOpsForInference
    a = X[0] + 2
    mean, variance = (X.mean(0), X.var(0)) if training else (a, a * a)
    expected = (X - mean) / np.sqrt(variance + 1e-5) * a + a
    assert_close(run(step()(tvm.IRModule({"main": main})), X, a), expected, 1e-4)


@I.ir_module
class Untidy:
    @R.function(private=True)
    def unused(x: R.Tensor((2, 3), "float32")):
        return x

    @R.function(private=True)
    def square(x: R.Tensor(("k", 3), "float32")):
        return x * x

    @R.function
    def main(x: R.Tensor((2, 3), "float32")):
        with R.dataflow():
            dead = R.exp(x)  # noqa: F841
            alias = x
            pair = (R.sin(alias), R.sin(alias))
            y = Untidy.square(pair[0] + pair[1])
            R.output(y)
        return y


TIDYING = {
    "DeadCodeElimination": (["main", "square"], ["sin", "sin", "add"], 1),
    "CanonicalizeBindings": (["main", "square", "unused"], ["exp", "sin", "sin", "add"], 1),
    "EliminateCommonSubexpr": (["main", "square", "unused"], ["exp", "sin", "add"], 1),
    "ToNonDataflow": (["main", "square", "unused"], ["exp", "sin", "sin", "add"], 0),
}


@pytest.mark.parametrize("name", TIDYING)
def test_tidying_changes_only_the_text(name):
    functions, operators, dataflow_blocks = TIDYING[name]
    module = getattr(transform, name)()(Untidy)
    assert names_in(module) == functions
    assert operators_in(module["main"]) == [f"relax.{operator}" for operator in operators]
    blocks = module["main"].body.blocks
    assert sum(isinstance(block, relax.DataflowBlock) for block in blocks) == dataflow_blocks
    assert relax.analysis.check_well_formed(module)
    assert_close(run(module, X), 4 * np.sin(X) ** 2)


@only_here
def test_equal_values_stay_apart_if_one_is_overwritten():
    @I.ir_module
    class Module:
        @T.prim_func
        def clear(A: T.Buffer((2, 3))):
            A[0, 0] = 0

        @R.function
        def main(x: R.Tensor((2, 3), "float32")):
            a, b = R.exp(x), R.exp(x)
            return R.call_tir_inplace(Module.clear, a, 0, R.Tensor((2, 3), "float32")), b

    cleared, kept = run(transform.EliminateCommonSubexpr()(Module), X)
    assert cleared[0, 0] == 0
    assert_close(kept, np.exp(X))


def test_inline_private_functions():
    module = transform.InlinePrivateFunctions()(Untidy)
    assert "square" not in names_in(module)
    assert operators_in(module["main"])[-1] == "relax.multiply"
    assert_close(run(module, X), 4 * np.sin(X) ** 2)


def test_convert_to_dataflow_undoes_to_non_dataflow():
    module = transform.ConvertToDataflow()(transform.ToNonDataflow()(Dense))
    tvm.ir.assert_structural_equal(module, Dense)


def test_a_pass_leaves_its_argument_as_it_was():
    before = Dense.script()
    relax.get_pipeline("zero")(Dense)
    assert Dense.script() == before


def test_pipelines_by_name_and_by_target():
    with pytest.raises(ValueError, match="nonesuch"):
        relax.get_pipeline("nonesuch")
    target = tvm.target.Target("llvm")
    executable = tvm.compile(Dense, target, relax_pipeline=relax.get_default_pipeline(target))
    result = relax.VirtualMachine(executable, tvm.cpu())["main"](
        *map(tvm.runtime.tensor, (X, W, B))
    )
    assert_close(result.numpy(), EXPECTED)


@only_here
def test_tuning_and_dlight_leave_the_work_to_the_scheduler():
    from tvm.s_tir import dlight

    steps = [
        relax.get_pipeline("static_shape_tuning", total_trials=8, target="llvm"),
        transform.MetaScheduleApplyDatabase("logs"),
        dlight.ApplyDefaultSchedule(dlight.gpu.Matmul(), dlight.gpu.Fallback()),
        transform.CallTIRRewrite(),
    ]
    assert_close(run(tvm.transform.Sequential(steps)(bound()), X), EXPECTED)


@only_here
@pytest.mark.parametrize(
    "use",
    [
        lambda: transform.FuseOpsByPattern([]),
        lambda: relax.ExecBuilder(),
        lambda: relax.dpl.is_op("relax.add"),
        lambda: tvm.ir.save_json(Dense),
    ],
)
def test_what_is_absent_says_so(use):
    with pytest.raises(NotImplementedError, match=r"lacks|no JSON"):
        use()
