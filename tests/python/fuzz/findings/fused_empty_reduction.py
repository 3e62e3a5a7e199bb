"""Seed 145316, by blocks."""

# ruff: noqa: F841, RUF059
from tenloom import s_tir, te, tirx

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    t0 = te.placeholder([12, 4, 8], "int32", "t0")

    def formula(i0, i1):
        k2 = te.reduce_axis((i1, 8), "k2")
        k3 = te.reduce_axis((i0, 3), "k3")

        def combine(*operands):
            x, y = operands
            return x * 3 + y

        reduce = te.comm_reducer(combine, lambda *dtypes: 1)
        return reduce(t0[i0, i1, tirx.Max(tirx.Min(k2 * 2 + i1, 7), 0)] * 2 + k3, [k2, k3])

    t1 = te.compute([12, 4], formula, "t1")
    params = [t0, t1]
    sch = s_tir.Schedule(te.create_prim_func(params))
    (b0,) = sch.get_child_blocks(block_or_loop="root")
    l1, l2, l3, l4 = sch.get_loops(block=b0)
    l5 = sch.fuse(l3, l4)
    (b6,) = sch.get_child_blocks(block_or_loop="root")
    l7, l8, l9 = sch.get_loops(block=b6)
    sch.reorder(l7, l8, l9)
    (b10,) = sch.get_child_blocks(block_or_loop="root")
    l11, l12, l13 = sch.get_loops(block=b10)
    sch.parallel(loop=l11)
    (b14,) = sch.get_child_blocks(block_or_loop="root")
    l15, l16, l17 = sch.get_loops(block=b14)
    sch.annotate(block_or_loop=l16, ann_key="note", ann_val="a")
    return sch.mod["main"]
