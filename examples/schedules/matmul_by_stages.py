"""Schedules a matrix product by hand, one idea at a time, with the stage schedule.

Each version is compiled, checked and timed. Pass `--show` to see its loops.
"""

import functools
import sys
import timeit
from collections.abc import Callable

import numpy as np

import tenloom
from tenloom import te

ROWS = 4  # Of the tile that stays in registers.
COLUMNS = 64 if "avx512f" in tenloom.target.Target("llvm").cpu_features else 16


def product(n: int) -> tuple[te.Tensor, te.Tensor, te.Tensor]:
    a, b = te.placeholder((n, n), name="A"), te.placeholder((n, n), name="B")
    k = te.reduce_axis((0, n), name="k")
    return a, b, te.compute((n, n), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")


def as_written(n: int) -> tenloom.IRModule:
    """The innermost loop walks down a column of B, and so misses the cache at every step."""
    a, b, c = product(n)
    s = te.create_schedule(c.op)
    # Any step at all, even this idle one, keeps the automatic scheduler out.
    s[c].compute_root()
    return tenloom.lower(s, [a, b, c])


def along_rows(n: int) -> tenloom.IRModule:
    """With j innermost, B and C are read in order, a vector at a time."""
    a, b, c = product(n)
    s = te.create_schedule(c.op)
    (i, j), (k,) = c.op.axis, c.op.reduce_axis
    vectors, lanes = s[c].split(j, factor=16)
    s[c].reorder(i, k, vectors, lanes)
    s[c].vectorize(lanes)
    return tenloom.lower(s, [a, b, c])


def keep_a_tile(s: te.Schedule, c: te.Tensor) -> tuple[te.Tensor, tenloom.tirx.IterVar]:
    """Sums each small tile of C in a cache of its own. Gives that, and the loop over panels."""
    tile = s.cache_write(c, "local")
    tiles, panels, row, column = s[c].tile(*c.op.axis, ROWS, COLUMNS)
    s[c].reorder(panels, tiles, row, column)
    s[c].unroll(row)
    s[c].vectorize(column)

    s[tile].compute_at(s[c], tiles)
    (row, column), (k,) = s[tile].op.axis, s[tile].op.reduce_axis
    s[tile].reorder(k, row, column)
    s[tile].unroll(row)
    s[tile].vectorize(column)
    return tile, panels


def in_registers(n: int) -> tenloom.IRModule:
    """Unrolled, the tile is a few vector registers, and each load of B serves all of its rows."""
    a, b, c = product(n)
    s = te.create_schedule(c.op)
    keep_a_tile(s, c)
    return tenloom.lower(s, [a, b, c])


def packed(n: int, in_parallel: bool = False) -> tenloom.IRModule:
    """A panel of B is read again for every tile. Copied once, it is contiguous and stays cached."""
    a, b, c = product(n)
    s = te.create_schedule(c.op)
    tile, panels = keep_a_tile(s, c)
    panel = s.cache_read(b, "global", [tile])
    s[panel].compute_at(s[c], panels)
    s[panel].vectorize(panel.op.axis[1])
    if in_parallel:
        s[c].parallel(panels)
    return tenloom.lower(s, [a, b, c])


def threaded(n: int) -> tenloom.IRModule:
    """The panels share nothing, so each thread takes some."""
    return packed(n, in_parallel=True)


def main(n: int = 512) -> None:
    a, b = np.random.default_rng(0).random((2, n, n), dtype=np.float32)
    versions: list[Callable[[int], tenloom.IRModule]] = [
        as_written,
        along_rows,
        in_registers,
        packed,
        threaded,
    ]
    for version in versions:
        module = version(n)
        if "--show" in sys.argv:
            module.show()
        kernel = tenloom.build(module, target="llvm")
        c = np.empty((n, n), np.float32)
        seconds = min(timeit.repeat(functools.partial(kernel, a, b, c), number=1, repeat=3))
        np.testing.assert_allclose(c, a @ b, rtol=1e-4)
        print(f"{version.__name__:>12}: right, at {2 * n**3 / seconds / 1e9:5.1f} GFLOP/s")


if __name__ == "__main__":
    main()
