"""Hands the innermost tiles of a matrix product to a micro-kernel in C, in both styles of schedule.

An intrinsic pairs a description, which is an ordinary formula, with code that computes it.
`tensorize` checks that some loops are that formula, and puts the code in their place.
"""

import ctypes
from pathlib import Path

import numpy as np

import tenloom
from tenloom import te, tirx
from tenloom.contrib import cc, utils
from tenloom.s_tir import Schedule, TensorIntrin
from tenloom.script import tirx as T

SOURCE = """
void clear_4x8(float* c, int ldc) {
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 8; ++j) c[i * ldc + j] = 0;
}

void update_4x8x16(float* restrict c, const float* a, const float* b, int ldc, int lda, int ldb) {
  for (int k = 0; k < 16; ++k)
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 8; ++j) c[i * ldc + j] += a[i * lda + k] * b[k * ldb + j];
}
"""

# A kernel finds C functions among those of the process.
folder = utils.tempdir()
Path(folder.relpath("micro.c")).write_text(SOURCE)
cc.create_shared(folder.relpath("micro.so"), [folder.relpath("micro.c")], ["-O2"])
ctypes.CDLL(folder.relpath("micro.so"), ctypes.RTLD_GLOBAL)


def product(rows: int, columns: int, depth: int) -> list[te.Tensor]:
    a, b = te.placeholder((rows, depth), name="A"), te.placeholder((depth, columns), name="B")
    k = te.reduce_axis((0, depth), name="k")
    return [a, b, te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], k), name="C")]


def calls(
    ins: list[tirx.Buffer], outs: list[tirx.Buffer]
) -> tuple[None, tirx.PrimExpr, tirx.PrimExpr]:
    """The tiles lie inside larger matrices, so the C functions are told how long the rows are."""
    (a, b), (c,) = ins, outs
    reset = tirx.call_extern("void", "clear_4x8", c.access_ptr("w"), c.strides[0])
    pointers = c.access_ptr("rw"), a.access_ptr("r"), b.access_ptr("r")
    update = tirx.call_extern(
        "void", "update_4x8x16", *pointers, c.strides[0], a.strides[0], b.strides[0]
    )
    return None, reset, update


A, B, C = product(32, 40, 64)
stages = te.create_schedule(C.op)
i_outer, j_outer, i_inner, j_inner = stages[C].tile(*C.op.axis, 4, 8)
k_outer, k_inner = stages[C].split(C.op.reduce_axis[0], factor=16)
stages[C].reorder(i_outer, j_outer, k_outer, i_inner, j_inner, k_inner)
stages[C].tensorize(i_inner, te.decl_tensor_intrin(product(4, 8, 16)[2].op, calls))
tenloom.lower(stages, [A, B, C]).show()


# In script both halves of an intrinsic are functions. This one has no init, so that stays as loops.
@T.prim_func
def description(a: T.Buffer((4, 16)), b: T.Buffer((16, 8)), c: T.Buffer((4, 8))) -> None:
    for i, j, k in T.grid(4, 8, 16):
        with T.sblock("update"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            c[vi, vj] += a[vi, vk] * b[vk, vj]


@T.prim_func
def code(a: T.Buffer((4, 16)), b: T.Buffer((16, 8)), c: T.Buffer((4, 8))) -> None:
    T.call_extern(
        "void", "update_4x8x16", c.data, a.data, b.data, c.strides[0], a.strides[0], b.strides[0]
    )


TensorIntrin.register("update_4x8x16", description, code)
blocks = Schedule(te.create_prim_func([A, B, C]))
outer, inner = zip(
    *(
        blocks.split(loop, [None, n])
        for loop, n in zip(blocks.get_loops("C"), (4, 8, 16), strict=True)
    ),
    strict=True,
)
blocks.reorder(*outer, *inner)
blocks.decompose_reduction("C", outer[2])
blocks.tensorize(inner[0], "update_4x8x16")

rng = np.random.default_rng(0)
x, y = rng.random((32, 64), np.float32), rng.random((64, 40), np.float32)
for kernel in (tenloom.build(stages, [A, B, C]), tenloom.compile(blocks.mod)):
    result = np.empty((32, 40), np.float32)
    kernel(x, y, result)
    np.testing.assert_allclose(result, x @ y, rtol=1e-5)
print("Both products are right")
