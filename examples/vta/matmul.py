"""An int8 matmul with a shift and a clip, in blocks that fit the simulated accelerator."""

import numpy as np
from numpy.typing import NDArray

import tenloom
from tenloom import te, vta
from tenloom.vta.testing import simulator

env = vta.get_env()
TILE = env.BLOCK_IN


def blocked(rows: int, columns: int, depth: int, block: int) -> tenloom.runtime.Executable:
    """The sizes count tiles: a row of 16 inputs or outputs, or 16 by 16 weights."""
    x = te.placeholder((rows, depth, env.BATCH, TILE), env.inp_dtype, "x")
    w = te.placeholder((columns, depth, TILE, TILE), env.wgt_dtype, "w")
    shape = (rows, columns, env.BATCH, TILE)

    # Each copy and each operation is a stage, since each is an instruction.
    x_chip = te.compute(x.shape, x, "x_chip")
    w_chip = te.compute(w.shape, w, "w_chip")
    k, lane = te.reduce_axis((0, depth), "k"), te.reduce_axis((0, TILE), "lane")
    sums = te.compute(
        shape,
        lambda i, j, b, o: te.sum(
            x_chip[i, k, b, lane].astype(env.acc_dtype)
            * w_chip[j, k, o, lane].astype(env.acc_dtype),
            axis=[k, lane],
        ),
        "sums",
    )
    shifted = te.compute(shape, lambda *i: sums(*i) >> 8, "shifted")
    raised = te.compute(shape, lambda *i: te.max(shifted(*i), 0), "raised")
    clipped = te.compute(shape, lambda *i: te.min(raised(*i), 127), "clipped")
    y = te.compute(shape, lambda *i: clipped(*i).astype(env.out_dtype), "y")

    # One block of the output stays in the accumulators, while blocks of depth stream past it.
    s = te.create_schedule(y.op)
    _, block_loop, first_inside, _ = s[y].tile(*y.op.axis[:2], block, block)
    for stage in (sums, shifted, raised, clipped):
        s[stage].compute_at(s[y], block_loop)
        s[stage].set_scope(env.acc_scope)
    i, j, b, o = sums.op.axis
    k_outer, k_inner = s[sums].split(k, block)
    s[sums].reorder(k_outer, k_inner, i, j, b, o, lane)
    for stage, scope in ((x_chip, env.inp_scope), (w_chip, env.wgt_scope)):
        s[stage].compute_at(s[sums], k_outer)
        s[stage].set_scope(scope)
        s[stage].pragma(stage.op.axis[0], env.dma_copy)

    s[sums].tensorize(b, env.gemm)
    for stage in (shifted, raised, clipped):
        s[stage].pragma(stage.op.axis[0], env.alu)
    s[y].pragma(first_inside, env.dma_copy)
    return vta.build(s, [x, w, y], env.target)


def reference(x: NDArray[np.int8], w: NDArray[np.int8]) -> NDArray[np.int8]:
    sums = np.einsum("ikbl,jkol->ijbo", x, w, dtype="int32")
    return (sums >> 8).clip(0, 127).astype("int8")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, (64, 64, n, TILE), "int8") for n in (env.BATCH, TILE))
    y = np.empty_like(x)
    blocked(64, 64, 64, 16)(x, w, y)
    assert (y == reference(x, w)).all()
    print("It matches NumPy:", simulator.stats())
