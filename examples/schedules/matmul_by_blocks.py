"""Schedules a matrix product by hand, one idea at a time, with script and the block schedule.

Each step builds on the last, and is compiled, checked and timed. Pass `--show` to see the loops.
"""

import functools
import sys
import timeit

import numpy as np

import tenloom
from tenloom.s_tir import Schedule
from tenloom.script import tirx as T

ROWS = 4  # Of the tile that stays in registers.
COLUMNS = 64 if "avx512f" in tenloom.target.Target("llvm").cpu_features else 16


def product(n: int) -> Schedule:
    @T.prim_func
    def matmul(A: T.Buffer((n, n)), B: T.Buffer((n, n)), C: T.Buffer((n, n))) -> None:
        for i, j, k in T.grid(n, n, n):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = 0.0
                C[vi, vj] += A[vi, vk] * B[vk, vj]

    return Schedule(matmul)


def tile(s: Schedule) -> None:
    """Each step of k then updates a small tile of C from a few values of A and a short row of B."""
    i, j, k = s.get_loops("C")
    tiles, row = s.split(i, [None, ROWS])
    panels, column = s.split(j, [None, COLUMNS])
    s.reorder(panels, tiles, k, row, column)


def vectorize(s: Schedule) -> None:
    """A row of the tile becomes a few vector operations, and the rows are written out in turn."""
    *_, row, column = s.get_loops("C")
    s.unroll(row)
    s.vectorize(column)


def keep_in_registers(s: Schedule) -> None:
    """The sums go to a cache, which is copied to C as each tile is finished. It then needs no
    more room than one tile."""
    copy = s.cache_write("C", 0, "local")
    _, tiles, k, *_ = s.get_loops("C")
    s.reverse_compute_at(copy, tiles, preserve_unit_loops=True)
    *_, row, column = s.get_loops(copy)
    s.unroll(row)
    s.vectorize(column)
    s.decompose_reduction("C", k)


def pack(s: Schedule) -> None:
    """A panel of B is read again for every tile. Copied once, it is contiguous and stays cached."""
    copy = s.cache_read("C_update", "B", "global")
    s.compute_at(copy, s.get_loops("C_update")[0])
    s.vectorize(s.get_loops(copy)[-1])


def thread(s: Schedule) -> None:
    """The panels share nothing, so each thread takes some."""
    s.parallel(s.get_loops("C_update")[0])


STEPS = [tile, vectorize, keep_in_registers, pack, thread]


def threaded(n: int) -> tenloom.IRModule:
    s = product(n)
    for step in STEPS:
        step(s)
    return s.mod


def main(n: int = 512) -> None:
    a, b = np.random.default_rng(0).random((2, n, n), dtype=np.float32)
    s = product(n)
    for step in STEPS:
        step(s)
        if "--show" in sys.argv:
            s.mod.show()
        kernel = tenloom.compile(s.mod)
        c = np.empty((n, n), np.float32)
        seconds = min(timeit.repeat(functools.partial(kernel, a, b, c), number=1, repeat=3))
        np.testing.assert_allclose(c, a @ b, rtol=1e-4)
        print(f"{step.__name__:>17}: right, at {2 * n**3 / seconds / 1e9:5.1f} GFLOP/s")
    s.trace.show()


if __name__ == "__main__":
    main()
