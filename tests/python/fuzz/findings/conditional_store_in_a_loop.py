"""Seed 1000856, by blocks."""

# ruff: noqa: F841, RUF059
from tenloom import s_tir, te, tirx

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    t0 = te.placeholder([1, 6], "int32", "t0")

    def formula(i0, i1):
        return t0[i0, i1] * 2 + t0[i0, (i1 + i0) % 6]

    t2 = te.compute([1, 6], formula, "t2")

    def formula(i0):
        k1 = te.reduce_axis((0, 6), "k1")

        def combine(*operands):
            x, y = operands
            return x * 3 + y

        reduce = te.comm_reducer(combine, lambda *dtypes: 1)
        return reduce(t0[i0, k1] * k1 % 11, [k1])

    t1 = te.compute([1], formula, "t1")

    def formula(i0):
        k1 = te.reduce_axis((0, 3), "k1")
        reduce = te.sum
        return reduce(
            tirx.Max(t1[tirx.Max(tirx.Min(i0 // 3, 0), 0)], k1) - 1, [k1], where=(k1 + i0) % 3 != 1
        )

    t3 = te.compute([1], formula, "t3")
    params = [t0, t2, t3]
    sch = s_tir.Schedule(te.create_prim_func(params))
    b0, b1, b2 = sch.get_child_blocks(block_or_loop="root")
    l3, l4 = sch.get_loops(block=b2)
    sch.unroll(loop=l4)
    b5, b6, b7 = sch.get_child_blocks(block_or_loop="root")
    l8, l9 = sch.get_loops(block=b7)
    l10, l11, l12 = sch.split(loop=l8, factors=[None, 4, 1])
    b13, b14, b15 = sch.get_child_blocks(block_or_loop="root")
    b16 = sch.cache_write(block=b14, write_buffer_index=0, storage_scope="global")
    b17, b18, b19, b20 = sch.get_child_blocks(block_or_loop="root")
    (l21,) = sch.get_loops(block=b19)
    l22, l23 = sch.split(loop=l21, factors=[None, 5])
    b24, b25, b26, b27 = sch.get_child_blocks(block_or_loop="root")
    l28, l29 = sch.get_loops(block=b24)
    sch.reorder(l28, l29)
    b30, b31, b32, b33 = sch.get_child_blocks(block_or_loop="root")
    l34, l35 = sch.get_loops(block=b30)
    l36, l37 = sch.split(loop=l34, factors=[None, 1])
    b38, b39, b40, b41 = sch.get_child_blocks(block_or_loop="root")
    l42, l43, l44 = sch.get_loops(block=b38)
    l45, l46 = sch.split(loop=l42, factors=[2, None])
    b47, b48, b49, b50 = sch.get_child_blocks(block_or_loop="root")
    (b51,) = sch.get_consumers(block=b48)
    l52, l53 = sch.get_loops(block=b51)
    sch.compute_at(block=b48, loop=l53, preserve_unit_loops=True)
    return sch.mod["main"]
