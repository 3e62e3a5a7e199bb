"""Seed 2022007, by stages."""

# ruff: noqa: SIM300
from fuzz.stage_steps import named

import tenloom
from tenloom import te, tirx

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    t0 = te.placeholder([1, 13, 3], "int32", "t0")
    t2 = te.placeholder([5, 6], "int32", "t2")
    t5 = te.placeholder([1], "int32", "t5")
    t6 = te.placeholder([9], "int32", "t6")

    def formula(i0, i1):
        return (
            te.if_then_else(
                (0 <= i0 + -2) & (i0 + -2 < 13),
                te.if_then_else(
                    (0 <= i0 // 3) & (i0 // 3 < 1), t0[i0 // 3, i0 + -2, (i1 * 2 + i1) % 3], 1
                ),
                1,
            )
            * i1
            % 11
        )

    t1 = te.compute([9, 5], formula, "t1")

    def formula(i, j):
        k = te.reduce_axis((0, 5), "k")
        reduce = te.sum
        return reduce(t1[i, k] * t2[k, j], [k])

    t3_matmul = te.compute([9, 6], formula, "t3_matmul")

    def formula(i0):
        k1 = te.reduce_axis((0, 6), "k1")
        k2 = te.reduce_axis((t5[0], tirx.Max(tirx.Min(t6[i0], 3), 0)), "k2")
        reduce = te.sum
        return reduce(
            t3_matmul[tirx.Max(tirx.Min(k1 * 3, 8), 0), k1] * 2 + t3_matmul[i0, k1], [k1, k2]
        )

    t4 = te.compute([9], formula, "t4")
    params = [t0, t2, t5, t6, t4]
    s = te.create_schedule([x.op for x in params[4:]])
    named(s, "t1").fuse(named(s, "t1").leaf_iter_vars[0], named(s, "t1").leaf_iter_vars[1])
    s.cache_write(named(s, "t1").origin_op.output(0), "global")
    named(s, "t1").vectorize(named(s, "t1").leaf_iter_vars[0])
    named(s, "t1_global").unroll(named(s, "t1_global").leaf_iter_vars[1])
    named(s, "t1_global").compute_inline()
    s.cache_read(named(s, "t0").origin_op.output(0), "shared", [named(s, "t1_global")])
    s.cache_write(named(s, "t3_matmul").origin_op.output(0), "global")
    return tenloom.lower(s, params)["main"]
