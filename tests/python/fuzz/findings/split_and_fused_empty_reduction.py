"""Seed 65468, by stages."""

from fuzz.stage_steps import named

import tenloom
from tenloom import te

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    n1 = te.var("n1")
    n4 = te.var("n4")
    t0 = te.placeholder([n1, n4], "int32", "t0")
    t1 = te.placeholder([n4, 2], "int32", "t1")

    def formula(i, j):
        k = te.reduce_axis((0, n4), "k")
        reduce = te.sum
        return reduce(t0[i, k] * t1[k, j], [k])

    t2_matmul = te.compute([n1, 2], formula, "t2_matmul")

    def formula(i0):
        k1 = te.reduce_axis((i0, 2), "k1")
        reduce = te.sum
        return reduce(t1[i0, k1] * 2 + t1[(k1 * 3 + k1) % n4, k1], [k1])

    t3 = te.compute([n4], formula, "t3")
    params = [t0, t1, t2_matmul, t3]
    s = te.create_schedule([x.op for x in params[2:]])
    named(s, "t3").split(named(s, "t3").leaf_iter_vars[1], nparts=5)
    named(s, "t3").split(named(s, "t3").leaf_iter_vars[0], factor=4)
    named(s, "t3").fuse(named(s, "t3").leaf_iter_vars[2], named(s, "t3").leaf_iter_vars[3])
    named(s, "t3").compute_root()
    named(s, "t3").fuse(named(s, "t3").leaf_iter_vars[0], named(s, "t3").leaf_iter_vars[1])
    return tenloom.lower(s, params)["main"]
