"""BlockBuilder, visitors, mutators and analysis."""

import numpy as np
import pytest
import tvm
import tvm.relax.testing
from helpers.relax_programs import (
    assert_close,
    floats,
    module_of,
    names_in,
    operators_in,
    run,
    variable_for,
)
from tvm import relax, te, topi
from tvm.relax.expr_functor import mutator, visitor
from tvm.script import relax as R

X, W = floats(2, 3), floats(3, 4)


def test_variables_get_names_and_types():
    builder, n = relax.BlockBuilder(), tvm.tirx.Var("n", "int64")
    x = relax.Var("x", relax.TensorType([n, 3], "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            a = builder.emit(relax.op.add(x, x))
            b = builder.emit(relax.op.sum(a, 1))
            c = builder.emit_output(b)
        builder.emit_func_output([c, x])
    assert [var.name for var in (a, b, c)] == ["lv", "lv1", "gv"]
    assert [type(var) for var in (b, c)] == [relax.DataflowVar, relax.Var]
    assert (b.ty.ndim, b.ty.dtype) == (1, "float32")
    assert b.ty.shape[0].same_as(n)
    assert builder.lookup_binding(a).op.name == "relax.add"
    assert_close(run(builder.finalize(), X), [X.sum(1) * 2, X])


def test_parameters_may_come_last():
    builder, x = relax.BlockBuilder(), variable_for(X)
    with builder.function("main"):
        builder.emit_func_output(relax.op.exp(x) * x, params=[x])
    assert_close(run(builder.get(), X), np.exp(X) * X)


@pytest.mark.parametrize("first", [True, False])
def test_parameters_are_given_in_exactly_one_place(first):
    builder, x = relax.BlockBuilder(), variable_for(X)
    params = [x] if first else None
    with pytest.raises(RuntimeError), builder.function("main", params):
        builder.emit_func_output(x, params)


def test_a_function_needs_an_output():
    with pytest.raises(RuntimeError), relax.BlockBuilder().function("main", []):
        pass


def test_equal_formulas_share_a_kernel():
    builder, x, w = relax.BlockBuilder(), variable_for(X), variable_for(W, "w")
    with builder.function("main", [x, w]):
        a = builder.emit_te(topi.exp, builder.emit_te(topi.exp, x))
        b = builder.emit_te(topi.exp, w)
        builder.emit_func_output(builder.emit_te(topi.matmul, a, b, primfunc_name_hint="product"))
    assert names_in(builder.get()) == ["exp", "exp1", "main", "product"]
    assert_close(run(builder.get(), X, W), np.exp(np.exp(X)) @ np.exp(W))


def test_a_formula_takes_containers_and_gives_several_results():
    def both(pair, named, offset):
        total = te.compute((2, 3), lambda i, j: pair[0][i, j] + named["y"][i, j] + offset)
        return total, te.compute((3,), lambda j: pair[1][0, j])

    builder, x = relax.BlockBuilder(), variable_for(X)
    with builder.function("main", [x]):
        call = builder.call_te(both, [x, x], {"y": x}, offset=2.0)
        builder.emit_func_output(call)
    assert isinstance(call.ty_args[0], relax.TupleType)
    assert_close(run(builder.get(), X), [X * 2 + 2, X[0]])


def test_a_formula_may_use_a_size_that_no_shape_gives_directly():
    n, builder = tvm.tirx.Var("n", "int64"), relax.BlockBuilder()
    x, y = (relax.Var("x", relax.TensorType([size], "float32")) for size in (n, n + 1))
    with builder.function("main", [x, y]):
        reverse = lambda y: te.compute(y.shape, lambda i: y[y.shape[0] - 1 - i])  # noqa: E731
        builder.emit_func_output(builder.emit_te(reverse, y))
    assert_close(run(builder.get(), X[0], W[0]), W[0, ::-1])


def test_match_cast_and_calls_between_functions():
    builder, n = relax.BlockBuilder(), tvm.tirx.Var("n", "int64")
    y = relax.Var("y", relax.TensorType([n], "float32"))
    with builder.function("twice", [y], private=True):
        twice = builder.emit_func_output(y + y)
    x, m = relax.Var("x", relax.TensorType(ndim=1)), tvm.tirx.Var("m", "int64")
    with builder.function("main", [x]):
        result = builder.emit(twice(builder.match_cast(x, relax.TensorType([m], "float32"))))
        builder.emit_func_output(result)
    assert result.ty.shape[0].same_as(m)
    assert_close(run(builder.get(), X[0]), X[0] * 2)


def test_a_function_made_by_hand_is_normalized():
    x = variable_for(X)
    body = relax.Call(tvm.ir.Op.get("relax.multiply"), [relax.op.add(x, x), x])
    function = relax.Function([x], body, x.ty).with_attr("global_symbol", "main")
    module = relax.transform.Normalize()(tvm.IRModule({"main": function}))
    assert operators_in(module["main"]) == ["relax.add", "relax.multiply"]
    assert_close(run(module, X), 2 * X * X)


def test_constants_narrow_unless_told():
    given = [relax.const(1), relax.const(np.ones(2)), relax.const(1, "int64"), relax.const(True)]
    assert [constant.ty.dtype for constant in given] == ["int32", "float32", "int64", "bool"]


def network():
    params = [variable_for(X), variable_for(W, "w")]
    return module_of(lambda x, w: R.nn.relu(R.matmul(x, w) + R.const(0.25)), params)


def test_a_visitor_sees_each_call():
    @visitor
    class Counter(relax.PyExprVisitor):
        def __init__(self):
            super().__init__()
            self.seen = []

        def visit_call_(self, call):
            self.seen.append(call.op.name)

    counter = Counter()
    counter.visit_expr(network()["main"])
    assert counter.seen == ["relax.matmul", "relax.add", "relax.nn.relu"]


def test_a_mutator_replaces_a_call_and_types_follow():
    @mutator
    class Summing(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            is_product = call.op == tvm.ir.Op.get("relax.matmul")
            return R.sum(call, 0) if is_product else call

    function = Summing().visit_expr(network()["main"])
    assert_close(run(function, X, W), np.maximum((X @ W).sum(0) + 0.25, 0))


def test_a_pass_of_ones_own_fuses_two_operators():
    @mutator
    class Fuser(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            inner = self.lookup_binding(call.args[0]) if call.op.name == "relax.add" else None
            if inner is None or inner.op.name != "relax.matmul":
                return call
            args = [*inner.args, call.args[1]]
            params = [relax.Var("p", arg.ty) for arg in args]
            fused = module_of(lambda a, b, c: R.matmul(a, b) + c, params)["main"]
            fused = fused.without_attr("global_symbol").with_attr("Primitive", 1)
            return relax.Call(self.builder_.add_func(fused, "fused_dense"), args)

    @tvm.ir.transform.module_pass(opt_level=0, name="Fuse")
    class Fuse:
        def transform_module(self, module, context):
            fuser, name = Fuser(module), module.get_global_var("main")
            function = relax.analysis.remove_all_unused(fuser.visit_expr(module[name]))
            fuser.builder_.update_func(name, function)
            return fuser.builder_.get()

    steps = [Fuse(), relax.transform.LegalizeOps(), relax.transform.FuseTIR()]
    module = tvm.ir.transform.Sequential(steps)(network())
    assert names_in(module) == ["fused_dense", "main", "relu"]
    assert_close(run(module, X, W), np.maximum(X @ W + 0.25, 0))


def test_a_function_pass():
    @relax.transform.function_pass(opt_level=0)
    def mark(function, module, context):
        return function.with_attr("seen", 1)

    assert mark(network())["main"].attrs["seen"] == 1


def test_analysis_finds_variables():
    function = network()["main"]
    assert [var.name for var in relax.analysis.free_vars(function.body)] == ["x", "w"]
    assert len(relax.analysis.bound_vars(function)) == 5
    assert not relax.analysis.contains_impure_call(function)
    assert relax.analysis.check_well_formed(function)
    loose = relax.Function(function.params[:1], function.body, function.ret_ty)
    assert not relax.analysis.check_well_formed(loose)


def test_the_layers_of_relax_testing():
    nn, builder = tvm.relax.testing.nn, relax.BlockBuilder()
    with builder.function("main"):
        model, data = nn.Sequential(nn.Linear(3, 4), nn.ReLU()), nn.Placeholder((2, 3))
        builder.emit_func_output(model(data), [data, *model.parameters()])
    assert [x.shape for x in nn.init_params(builder.get())] == [(3, 4), (4,)]
    assert_close(run(builder.get(), X, W, W[0]), np.maximum(X @ W + W[0], 0))


def test_a_pass_over_dataflow_blocks():
    @relax.transform.dataflowblock_pass(opt_level=0)
    def multiply_instead(block, module, context):
        pairs = [(binding.var, R.multiply(*binding.value.args)) for binding in block.bindings]
        return relax.DataflowBlock([relax.VarBinding(*pair) for pair in pairs])

    module = multiply_instead(module_of(lambda x: x + x + x, [variable_for(X)]))
    assert_close(run(module, X), X**3)
