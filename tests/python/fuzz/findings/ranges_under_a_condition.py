"""A stage that is attached where a condition guards it, and reads its range from data."""

# ruff: noqa: SIM300
from fuzz.stage_steps import named

import tenloom
from tenloom import te, tirx

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    n9 = te.var("n9")
    n6 = te.var("n6")
    t0 = te.placeholder([n9, n6], "float64", "t0")
    t1 = te.placeholder([n9, n6], "int32", "t1")
    t3 = te.placeholder([n9], "int32", "t3")
    t5 = te.placeholder([n9], "int32", "t5")

    def formula(i0):
        return t3[i0] - 1

    t4 = te.compute([n9], formula, "t4")

    def formula(i0):
        return t5[i0] - 1

    t6 = te.compute([n9], formula, "t6")

    def formula(i0):
        k1 = te.reduce_axis(
            (tirx.Max(tirx.Min(t4[i0], n6), 0) + 2, tirx.Max(tirx.Min(t6[i0], n6), 0) + 2), "k1"
        )
        reduce = te.sum
        return reduce(
            tirx.Max(t0[i0, n6 - 1 - (k1 - 2)], t0[n9 - 1 - i0, k1 - 2])
            - te.const(float("1.0"), "float64"),
            [k1],
        )

    t2 = te.compute([n9], formula, "t2")

    def formula(i0, i1, i2):
        return tirx.Max(
            tirx.Min(
                t0[t1[i0 % n9, i0 % n6] % n9, (i0 * 2 + i2) % n6]
                * te.if_then_else(
                    (0 <= i2 * 2 + i1) & (i2 * 2 + i1 < n9),
                    t2[i2 * 2 + i1],
                    te.const(float("1.0"), "float64"),
                ),
                te.const(float("11.0"), "float64"),
            ),
            te.const(float("-11.0"), "float64"),
        )

    t7 = te.compute([2, 7, 5], formula, "t7")
    params = [t0, t1, t3, t5, t7]
    s = te.create_schedule([x.op for x in params[4:]])
    named(s, "t2").compute_at(named(s, "t7"), named(s, "t7").leaf_iter_vars[2])
    return tenloom.lower(s, params)["main"]
