import numpy as np
import pytest
from helpers.support import assert_same, random, run

import tenloom
from tenloom import ir, te, tirx
from tenloom.tirx import stmt_functor


def in_fours(loop):
    outer, inner = te.var("outer"), te.var("inner")
    body = stmt_functor.substitute(loop.body, {loop.loop_var: outer * 4 + inner})
    body = tirx.For(inner, 0, 4, tirx.ForKind.VECTORIZED, body)
    return tirx.For(outer, 0, loop.extent.value // 4, tirx.ForKind.SERIAL, body)


def vectorized(body):
    return stmt_functor.ir_transform(body, None, in_fours, ["tir.For"])


@tirx.transform.prim_func_pass(opt_level=0)
def vectorize(function, module, context):
    return function.with_body(vectorized(function.body))


@pytest.mark.parametrize(
    "scope",
    [
        lambda: ir.transform.PassContext(config={"tir.add_lower_pass": [(1, vectorize)]}),
        lambda: tenloom.build_config(add_lower_pass=[(1, vectorized)], offset_factor=4),
    ],
)
def test_a_pass_of_ones_own(scope):
    a = te.placeholder((128,))
    b = te.compute(a.shape, lambda i: a[i] + i)
    s = te.create_schedule(b.op)
    with scope():
        assert "T.vectorized(4)" in str(tenloom.lower(s, [a, b]))
        kernel = tenloom.build(s, [a, b])
    assert "T.vectorized" not in str(tenloom.lower(s, [a, b]))
    x = random(128)
    assert_same(run(kernel, [x], x), x + np.arange(128, dtype="float32"))


def test_the_orders_of_a_visit():
    x = te.var("x")
    after, before = [], []
    stmt_functor.post_order_visit(x * 2 + x, after.append)
    stmt_functor.pre_order_visit(
        x * 2 + x, lambda n: before.append(n) or not isinstance(n, tirx.Mul)
    )
    assert list(map(str, after)) == ["x", "2", "x * 2", "x * 2 + x"]
    assert list(map(str, before)) == ["x * 2 + x", "x * 2", "x"]


def test_a_broken_rewrite_is_an_error():
    a = te.placeholder((4,))
    function = te.create_prim_func([a, te.compute((4,), lambda i: a[i] * 2)])
    with pytest.raises(TypeError, match="same sort and dtype"):
        stmt_functor.ir_transform(function.body, None, lambda _: tirx.const(1), ["FloatImm"])
    with pytest.raises(tenloom.error.Error, match="not defined"):
        function.with_body(function.body.body)
    with pytest.raises(TypeError, match="takes and gives an IRModule"):
        vectorize(function)


def test_a_class_makes_passes():
    @ir.transform.module_pass(opt_level=1)
    class Rename:
        def __init__(self, name):
            self.name = name

        def transform_module(self, module, context):
            return ir.IRModule({self.name: module["main"]})

    module = ir.IRModule({"main": te.create_prim_func([te.compute((1,), lambda i: i)])})
    assert "other" in ir.transform.Sequential([Rename("other")])(module)
    with ir.transform.PassContext(disabled_pass=["Rename"]):
        assert "main" in ir.transform.Sequential([Rename("other")])(module)
