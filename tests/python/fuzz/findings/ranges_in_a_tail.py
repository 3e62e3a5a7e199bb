"""A stage that is attached in a loop with a tail, and reads its range from data."""

# ruff: noqa: SIM300
from fuzz.stage_steps import named

import tenloom
from tenloom import te, tirx

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    t0 = te.placeholder([16, 5], "float64", "t0")
    t1 = te.placeholder([16, 5], "int32", "t1")
    t3 = te.placeholder([16], "int32", "t3")
    t4 = te.placeholder([16, 5], "float64", "t4")

    def formula(i0):
        k1 = te.reduce_axis((2, tirx.Max(tirx.Min(t3[i0], 5), 0) + 2), "k1")
        reduce = te.sum
        return reduce(
            tirx.Max(
                tirx.Min(
                    t0[i0, k1 - 2]
                    * te.if_then_else(
                        (0 <= t1[i0 % 16, i0 % 5]) & (t1[i0 % 16, i0 % 5] < 5),
                        t0[i0, t1[i0 % 16, i0 % 5]],
                        te.const(float("1.0"), "float64"),
                    ),
                    te.const(float("11.0"), "float64"),
                ),
                te.const(float("-11.0"), "float64"),
            ),
            [k1],
        )

    t2 = te.compute([16], formula, "t2")

    def formula(i0, i1):
        return t0[i0, i1] + t4[i0, i1]

    t5_add = te.compute([16, 5], formula, "t5_add")

    def formula(i0):
        return t2[i0] * te.const(float("2.0"), "float64") + i0.astype("float64")

    t6 = te.compute([16], formula, "t6")
    params = [t0, t1, t3, t4, t2, t5_add, t6]
    s = te.create_schedule([x.op for x in params[4:]])
    named(s, "t2").compute_at(named(s, "t6"), named(s, "t6").leaf_iter_vars[0])
    named(s, "t2").split(named(s, "t2").leaf_iter_vars[0], nparts=1)
    named(s, "t6").split(named(s, "t6").leaf_iter_vars[0], nparts=5)
    named(s, "t2").split(named(s, "t2").leaf_iter_vars[2], factor=8)
    named(s, "t2").unroll(named(s, "t2").leaf_iter_vars[3])
    named(s, "t6").split(named(s, "t6").leaf_iter_vars[0], factor=2)
    named(s, "t5_add").split(named(s, "t5_add").leaf_iter_vars[0], factor=5)
    named(s, "t2").compute_at(named(s, "t6"), named(s, "t6").leaf_iter_vars[1])
    named(s, "t6").bind(named(s, "t6").leaf_iter_vars[0], te.thread_axis("vthread"))
    named(s, "t6").parallel(named(s, "t6").leaf_iter_vars[1])
    return tenloom.lower(s, params)["main"]
