"""A spatial loop whose extent changes with the step of the reduction."""

# ruff: noqa: F841, RUF059
from tenloom import s_tir
from tenloom.script import tirx as T

TARGET = "llvm -mcpu=x86-64"
SCHEDULE = True


def function():
    @T.prim_func
    def main(
        A: T.Buffer((6, 6), "int32"), B: T.Buffer((6, 6), "int32"), C: T.Buffer((6, 6), "int32")
    ):
        X = T.alloc_buffer((6, 6), "int32")
        Y = T.alloc_buffer((6, 6), "int32")
        for k in range(6):
            for i in range(6):
                for j in range(A[k, 1] % 6 + 1):
                    with T.sblock("b1"):
                        vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                        with T.init():
                            C[vi, vj] = 1
                        C[vi, vj] = (
                            C[vi, vj] + B[6 - 1 - vi, (vj + 1) % 6] * B[6 - 1 - vj, 6 - 1 - vi]
                        )

    sch = s_tir.Schedule(main)
    return sch.mod["main"]
