"""A vectorized update inside a vectorized loop."""

# ruff: noqa: F841, RUF059
from tenloom import s_tir
from tenloom.script import tirx as T

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    @T.prim_func
    def main(
        A: T.Buffer((4, 4), "int32"), B: T.Buffer((4, 4), "int32"), C: T.Buffer((4, 4), "int32")
    ):
        X = T.alloc_buffer((4, 4), "int32")
        Y = T.alloc_buffer((4, 4), "int32")
        for k in range(4):
            for i in T.vectorized(4):
                for j in range(4):
                    with T.sblock("b1"):
                        vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                        with T.init():
                            X[vi, vj] = 1
                        X[vi, vj] = X[vi, vj] + B[vi, A[vj, 0] % 4] * A[4 - 1 - vk, vj]
        for j in range(4):
            for i in range(4):
                with T.sblock("b2"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    C[vi, vj] = A[vi, max(vj - 1, 0)] * 3 + X[vj, A[vi, 0] % 4]

    sch = s_tir.Schedule(main)
    b0, b1 = sch.get_child_blocks(block_or_loop="root")
    l2, l3 = sch.get_loops(block=b1)
    sch.vectorize(loop=l3)
    b4, b5 = sch.get_child_blocks(block_or_loop="root")
    (b6,) = sch.get_consumers(block=b4)
    l7, l8 = sch.get_loops(block=b6)
    sch.compute_at(block=b4, loop=l8, preserve_unit_loops=True)
    b9, b10 = sch.get_child_blocks(block_or_loop="root")
    l11, l12, l13, l14, l15 = sch.get_loops(block=b9)
    b16 = sch.decompose_reduction(block=b9, loop=l15)
    b17, b18, b19 = sch.get_child_blocks(block_or_loop="root")
    l20, l21, l22, l23 = sch.get_loops(block=b17)
    l24 = sch.fuse(l22, l23)
    b25, b26, b27 = sch.get_child_blocks(block_or_loop="root")
    l28, l29, l30, l31 = sch.get_loops(block=b26)
    sch.unroll(loop=l31)
    b32, b33, b34 = sch.get_child_blocks(block_or_loop="root")
    l35, l36, l37, l38 = sch.get_loops(block=b33)
    sch.vectorize(loop=l37)
    return sch.mod["main"]
