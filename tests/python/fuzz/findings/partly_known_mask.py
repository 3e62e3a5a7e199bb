"""A conditional load in a tail of one lane, which LLVM 14 made a load of every lane."""

# ruff: noqa: SIM300
from tenloom import te, tirx

TARGET = "llvm"
SCHEDULE = True


def function():
    in0 = te.placeholder([1, 9, 3], "uint32", "in0")
    in1 = te.placeholder([3, 1, 3, 8], "uint32", "in1")
    in2 = te.placeholder([1, 1, 8], "uint32", "in2")
    in3 = te.placeholder([2, 3, 8], "uint32", "in3")
    in4 = te.placeholder([3, 48], "uint32", "in4")
    in5 = te.placeholder([3, 49], "uint32", "in5")
    in6 = te.placeholder([48], "int32", "in6")
    in7 = te.placeholder([48, 65, 3], "uint32", "in7")

    def formula(i0, i1, i2, i3):
        return tirx.Min(in0[i0, i1 + i3, i2], in1[i0 + 2, i1, i2, i3]) * te.if_then_else(
            in2[i1, 0 - i0, i3] < in3[i0 + i1, i2, i3],
            in2[i1, 0 - i0, i3] + in2[i1, 0 - i0, i3],
            in3[i0 + i1, i2, i3],
        )

    stage0 = te.compute([1, 1, 3, 8], formula, "stage0")

    def formula(i0, i1, i2, i3):
        k0 = te.reduce_axis((0, tirx.Min(i0 + 1, 48)), "k0")
        reduce = te.sum
        return reduce(
            te.if_then_else(
                (0 <= i0 * 3 + -1) & (i0 * 3 + -1 < 3),
                in4[i0 * 3 + -1, 47 - k0],
                te.const(1, "uint32"),
            )
            // in5[i0 + 2, i1 + k0],
            [k0],
        )

    stage1 = te.compute([1, 1, 3, 8], formula, "stage1")

    def formula(i0, i1):
        k0 = te.reduce_axis((0, 65), "k0")
        k1 = te.reduce_axis((0, 3), "k1")
        reduce = te.max
        return reduce(
            stage1[i0, 0, k1, 4] // stage0[i0, 0, k1, 4]
            + te.if_then_else(
                in7[in6[47 - i1], k0, k1] < stage0[0, 0, k1, 4],
                in7[in6[47 - i1], k0, k1] + in7[in6[47 - i1], k0, k1],
                stage0[0, 0, k1, 4],
            ),
            [k0, k1],
        )

    stage2 = te.compute([1, 48], formula, "stage2")
    params = [in0, in1, in2, in3, in4, in5, in6, in7, stage0, stage2]
    return te.create_prim_func(params)
