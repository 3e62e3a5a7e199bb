"""A conditional division that all iterations share."""

# ruff: noqa: SIM300
from fuzz.stage_steps import named

import tenloom
from tenloom import te, tirx

TARGET = "llvm"
SCHEDULE = True


def function():
    n16 = te.var("n16")
    n8 = te.var("n8")
    t0 = te.placeholder([n16, n8, 9], "int32", "t0")
    t2 = te.placeholder([n8, 4], "int32", "t2")

    def formula(i0, i1):
        k0 = te.reduce_axis((0, 9), "k0")
        reduce = te.sum
        return reduce(
            tirx.Max(
                te.if_then_else(
                    (0 <= i1 + -2) & (i1 + -2 < n16),
                    t0[i1 + -2, i1, t0[k0 % n16, k0 % n8, k0 % 9] % 9],
                    1,
                ),
                k0,
            )
            - 1,
            [k0],
        )

    t1 = te.compute([n16, n8], formula, "t1")

    def formula(i, j):
        k = te.reduce_axis((0, n8), "k")
        reduce = te.sum
        return reduce(t1[i, k] * t2[k, j], [k])

    t3_matmul = te.compute([n16, 4], formula, "t3_matmul")
    params = [t0, t2, t3_matmul]
    s = te.create_schedule([x.op for x in params[2:]])
    s.cache_write(named(s, "t1").origin_op.output(0), "local")
    named(s, "t1").prefetch(
        named(s, "t1_local").origin_op.output(0), named(s, "t1").leaf_iter_vars[0], 1
    )
    named(s, "t3_matmul").tile(
        named(s, "t3_matmul").leaf_iter_vars[0], named(s, "t3_matmul").leaf_iter_vars[1], 2, 4
    )
    named(s, "t1_local").unroll(named(s, "t1_local").leaf_iter_vars[2])
    return tenloom.lower(s, params)["main"]
