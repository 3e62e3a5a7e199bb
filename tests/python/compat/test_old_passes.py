"""Lowering passes as TVM 0.6 had them, which know stores and flat subscripts, and no blocks."""

import numpy as np
import pytest
import tvm


def built(schedule, args, change):
    with tvm.build_config(add_lower_pass=[(1, change)]):
        return tvm.build(schedule, args)


def on_each(kind, change):
    return lambda body: tvm.ir_pass.IRTransform(body, None, change, [kind])


def doubled(store):
    return tvm.make.Store(store.buffer_var, store.value * 2, store.index)


def test_a_loop_becomes_one_store_of_a_vector():
    a, b = (tvm.placeholder((8,), "int32") for _ in range(2))
    c = tvm.compute((8,), lambda i: a[i] + b[7 - i])

    def vectorized(loop):
        store, every_lane = loop.body, tvm.const(1, "int32x8")
        forward = tvm.make.Ramp(tvm.const(0, "int32"), tvm.const(1, "int32"), 8)
        backward = tvm.make.Shuffle([forward], [tvm.const(7 - i, "int32") for i in range(8)])
        left = tvm.make.Load("int32x8", store.value.a.buffer_var, forward, every_lane)
        right = tvm.make.Load("int32x8", store.value.b.buffer_var, backward, every_lane)
        return tvm.make.Store(store.buffer_var, left - right, forward, every_lane)

    x, out = np.arange(8, dtype="int32") ** 2, np.zeros(8, "int32")
    built(tvm.create_schedule(c.op), [a, b, c], on_each("For", vectorized))(x, 3 * x, out)
    np.testing.assert_array_equal(out, x - 3 * x[::-1])


def test_a_flat_subscript_names_the_same_element():
    a = tvm.placeholder((tvm.var("n"), 3))
    b = tvm.compute(a.shape, lambda i, j: a[i, 2 - j] + 1)
    x, out = np.arange(12, dtype="float32").reshape(4, 3), np.zeros((4, 3), "float32")
    built(tvm.create_schedule(b.op), [a, b], on_each("Store", doubled))(x, out)
    np.testing.assert_array_equal(out, 2 * (x[:, ::-1] + 1))


def test_a_reduction_is_two_stores():
    a, k = tvm.placeholder((8, 4)), tvm.reduce_axis((0, 4))
    sums, nodes = tvm.compute((8,), lambda i: tvm.sum(a[i, k], axis=k)), []

    def look(body):
        tvm.ir_pass.PostOrderVisit(body, nodes.append)
        return body

    x, out = np.arange(32, dtype="float32").reshape(8, 4), np.zeros(8, "float32")
    built(tvm.create_schedule(sums.op), [a, sums], look)(x, out)
    np.testing.assert_array_equal(out, x.sum(1))
    assert sum(isinstance(node, tvm.stmt.Store) for node in nodes) == 2
    assert any(isinstance(node, tvm.expr.Load) for node in nodes)
    assert not any(isinstance(node, tvm.tirx.SBlock) for node in nodes)


def test_bounds_are_still_checked():
    a = tvm.placeholder((4,))
    b = tvm.compute((4,), lambda i: a[i + 1])
    with pytest.raises(IndexError):
        built(tvm.create_schedule(b.op), [a, b], on_each("Store", doubled))
