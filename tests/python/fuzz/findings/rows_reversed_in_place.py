"""Strided loads that LLVM 14's vectorizer moved above the stores that they depend on."""

# ruff: noqa: F841, RUF059
from tenloom import s_tir
from tenloom.script import tirx as T

TARGET = "llvm -mcpu=x86-64-v3"
SCHEDULE = True


def function():
    @T.prim_func
    def main(
        A: T.Buffer((8, 8), "int32"), B: T.Buffer((8, 8), "int32"), C: T.Buffer((8, 8), "int32")
    ):
        X = T.alloc_buffer((8, 8), "int32")
        Y = T.alloc_buffer((8, 8), "int32")
        for i in range(8):
            for j in range(8):
                with T.sblock("b1"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    A[vi, vj] = C[vi, vj] * 3 + A[vi, 8 - 1 - vj]
                with T.sblock("b2"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    B[vi, vj] = B[vi, vj] * 3 + A[vi, vj]
        for i in range(8):
            for j in range(8):
                with T.sblock("b3"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    X[vi, vj] = C[vi, vj] * 3 + A[vi, (vj + 1) % 8]
        for i in range(8):
            for j in range(8):
                for k in range(8):
                    with T.sblock("b4"):
                        vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                        with T.init():
                            Y[vi, vj] = 1
                        Y[vi, vj] = Y[vi, vj] + A[max(vk - 1, 0), vj] * X[vi, vj]
        for j in range(8):
            for i in range(C[j, 1] % 8 + 1):
                with T.sblock("b5"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    B[vi, vj] = A[vi, vj] * 3 + C[vi, vj]
                with T.sblock("b6"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    X[vi, vj] = Y[A[vj, 0] % 8, A[vi, 0] % 8] * 3 + B[vi, vj]

    sch = s_tir.Schedule(main)
    b0, b1, b2, b3, b4, b5 = sch.get_child_blocks(block_or_loop="root")
    l6, l7, l8 = sch.get_loops(block=b3)
    b9 = sch.decompose_reduction(block=b3, loop=l7)
    b10, b11, b12, b13, b14, b15, b16 = sch.get_child_blocks(block_or_loop="root")
    b17 = sch.cache_read(block=b15, read_buffer_index=0, storage_scope="global")
    return sch.mod["main"]
