"""A scan's cell inside a split of time that does not divide."""

from fuzz.stage_steps import named

import tenloom
from tenloom import te, tirx

TARGET = "llvm -mcpu=x86-64"
SCHEDULE = True


def function():
    t0 = te.placeholder([8, 6], "int32", "t0")
    t1 = te.placeholder([6, 9], "int32", "t1")

    def formula(i, j):
        k = te.reduce_axis((0, 6), "k")
        reduce = te.sum
        return reduce(t0[i, k] * t1[k, j], [k])

    t2_matmul = te.compute([8, 9], formula, "t2_matmul")

    def formula(_, i):
        return t2_matmul[0, i]

    t4 = te.compute([1, 9], formula, "t4")
    t3 = te.placeholder([8, 9], "int32", "t3")

    def formula(t, i):
        return t3[t - 1, i] * 2

    t5 = te.compute([8, 9], formula, "t5")

    def formula(t, i):
        return t5[t, tirx.Max(i - 1, 0)] + t2_matmul[t, i]

    t6 = te.compute([8, 9], formula, "t6")
    t7 = te.scan([t4], [t6], [t3], name="t7")
    params = [t0, t1, t7]
    s = te.create_schedule([x.op for x in params[2:]])
    named(s, "t6").split(named(s, "t6").leaf_iter_vars[0], factor=3)
    s.cache_read(named(s, "t3").origin_op.output(0), "local", [named(s, "t5")])
    named(s, "t6").split(named(s, "t6").leaf_iter_vars[0], factor=8)
    named(s, "t5").vectorize(named(s, "t5").leaf_iter_vars[0])
    named(s, "t2_matmul").split(named(s, "t2_matmul").leaf_iter_vars[2], factor=3)
    s.cache_read(named(s, "t0").origin_op.output(0), "shared", [named(s, "t2_matmul")])
    named(s, "t5").compute_at(named(s, "t6"), named(s, "t6").leaf_iter_vars[0])
    named(s, "t4").prefetch(
        named(s, "t2_matmul").origin_op.output(0), named(s, "t4").leaf_iter_vars[1], 1
    )
    s.rfactor(named(s, "t2_matmul").origin_op.output(0), named(s, "t2_matmul").leaf_iter_vars[3], 0)
    return tenloom.lower(s, params)["main"]
