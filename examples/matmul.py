"""States a matrix product as a formula, compiles it, and compares it with NumPy."""

import time
import timeit
from collections.abc import Callable

import numpy as np

import tenloom
from tenloom import te

n = 1024
A = te.placeholder((n, n), name="A")
B = te.placeholder((n, n), name="B")
k = te.reduce_axis((0, n), name="k")
C = te.compute((n, n), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")

start = time.perf_counter()
matmul = tenloom.compile(te.create_prim_func([A, B, C]))
print(f"Compiled a {n} x {n} matmul in {time.perf_counter() - start:.3f} s")

a, b = np.random.default_rng(0).random((2, n, n), dtype=np.float32)
c = np.empty((n, n), np.float32)
matmul(a, b, c)
np.testing.assert_allclose(c, a @ b, rtol=1e-4)
print("The result matches NumPy")


def report(name: str, call: Callable[[], object]) -> None:
    time.sleep(0.3)  # The other library's threads spin for a while after its last call.
    seconds = min(timeit.repeat(call, number=3, repeat=10)) / 3
    print(f"{name:>8}: {seconds * 1e3:6.2f} ms, {2 * n**3 / seconds / 1e9:4.0f} GFLOP/s")


report("Tenloom", lambda: matmul(a, b, c))
report("NumPy", lambda: np.matmul(a, b, out=c))
