"""Seed 1024885, by stages."""

# ruff: noqa: SIM300
import tenloom
from tenloom import te

TARGET = "llvm"
SCHEDULE = True


def function():
    t0 = te.placeholder([4, 8], "int32", "t0")
    t1 = te.placeholder([8, 1], "int32", "t1")

    def formula(i, j):
        k = te.reduce_axis((0, 8), "k")
        reduce = te.sum
        return reduce(t0[i, k] * t1[k, j], [k])

    t2_matmul = te.compute([4, 1], formula, "t2_matmul")

    def formula(i0, i1):
        return (
            te.if_then_else(
                (0 <= i0 + i0 + 1) & (i0 + i0 + 1 < 1),
                te.if_then_else((0 <= i1 + -1) & (i1 + -1 < 4), t2_matmul[i1 + -1, i0 + i0 + 1], 1),
                1,
            )
            * 2
            + i1
        )

    t3 = te.compute([4, 1], formula, "t3")
    params = [t0, t1, t3]
    s = te.create_schedule([x.op for x in params[2:]])
    return tenloom.lower(s, params)["main"]
