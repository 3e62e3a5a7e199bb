"""Seed 1001915, by script."""

# ruff: noqa: F841, RUF059
from tenloom import s_tir
from tenloom.script import tirx as T

TARGET = "llvm -mcpu=x86-64"
SCHEDULE = True


def function():
    @T.prim_func
    def main(
        A: T.Buffer((4, 4), "int32"), B: T.Buffer((4, 4), "int32"), C: T.Buffer((4, 4), "int32")
    ):
        X = T.alloc_buffer((4, 4), "int32")
        Y = T.alloc_buffer((4, 4), "int32")
        for k in range(4):
            for j in range(4):
                for i in range(C[k, 1] % 4 + 1):
                    with T.sblock("b1"):
                        vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                        with T.init():
                            A[vi, vj] = 1
                        A[vi, vj] = A[vi, vj] + C[vi, vj] * C[vi, vj]

    sch = s_tir.Schedule(main)
    (b0,) = sch.get_child_blocks(block_or_loop="root")
    l1, l2, l3 = sch.get_loops(block=b0)
    l4, l5 = sch.split(loop=l1, factors=[None, 2])
    (b6,) = sch.get_child_blocks(block_or_loop="root")
    l7, l8, l9, l10 = sch.get_loops(block=b6)
    b11 = sch.blockize(target=l8)
    return sch.mod["main"]
