"""A vectorized stage attached inside another."""

# ruff: noqa: SIM300
from fuzz import intrinsics
from fuzz.stage_steps import named

import tenloom
from tenloom import te

TARGET = "llvm"
SCHEDULE = True


def function():
    t0 = te.placeholder([2, 7], "int32", "t0")
    t1 = te.placeholder([7, 16], "int32", "t1")
    t3 = te.placeholder([7, 16], "int32", "t3")

    def formula(i0, i1):
        return t1[i0, i1] + t3[i0, i1]

    t4_add = te.compute([7, 16], formula, "t4_add")

    def formula(i, j):
        k = te.reduce_axis((0, 7), "k")
        reduce = te.sum
        return reduce(t0[i, k] * t1[k, j], [k])

    t2_matmul = te.compute([2, 16], formula, "t2_matmul")

    def formula(i0, i1):
        return (
            te.if_then_else(
                (0 <= t0[i1 % 2, i1 % 7]) & (t0[i1 % 2, i1 % 7] < 16), t3[i0, t0[i1 % 2, i1 % 7]], 1
            )
            * te.if_then_else(
                (0 <= t0[i1 % 2, i1 % 7]) & (t0[i1 % 2, i1 % 7] < 2),
                t2_matmul[t0[i1 % 2, i1 % 7], i1],
                1,
            )
            % 11
        )

    t5 = te.compute([7, 16], formula, "t5")
    params = [t0, t1, t3, t4_add, t5]
    s = te.create_schedule([x.op for x in params[3:]])
    named(s, "t4_add").split(named(s, "t4_add").leaf_iter_vars[1], 4)
    named(s, "t4_add").reorder(
        named(s, "t4_add").leaf_iter_vars[1], named(s, "t4_add").leaf_iter_vars[2]
    )
    named(s, "t4_add").tensorize(named(s, "t4_add").leaf_iter_vars[2], intrinsics.add(4))
    named(s, "t4_add").reorder(
        named(s, "t4_add").leaf_iter_vars[1],
        named(s, "t4_add").leaf_iter_vars[0],
        named(s, "t4_add").leaf_iter_vars[2],
    )
    named(s, "t2_matmul").split(named(s, "t2_matmul").leaf_iter_vars[1], factor=8)
    named(s, "t2_matmul").vectorize(named(s, "t2_matmul").leaf_iter_vars[0])
    named(s, "t4_add").split(named(s, "t4_add").leaf_iter_vars[1], factor=3)
    named(s, "t2_matmul").unroll(named(s, "t2_matmul").leaf_iter_vars[3])
    named(s, "t5").set_scope("local")
    named(s, "t5").set_scope("local")
    named(s, "t2_matmul").compute_at(named(s, "t5"), named(s, "t5").leaf_iter_vars[1])
    s.rfactor(
        named(s, "t2_matmul").origin_op.output(0), named(s, "t2_matmul").leaf_iter_vars[3], -1
    )
    named(s, "t5").vectorize(named(s, "t5").leaf_iter_vars[0])
    return tenloom.lower(s, params)["main"]
