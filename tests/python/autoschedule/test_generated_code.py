"""Proof, without timing, that the optimisations happened."""

import functools
import re

import numpy as np
import pytest
from helpers.support import assert_close, assert_same, build, matmul, random, run

import tenloom
from tenloom import te, topi
from tenloom.script import tirx as T

X86 = "llvm -mtriple=x86_64-linux-gnu"
# The target, the registers in one step of its tile, and its multiply-add on whole registers.
MACHINES = {
    "avx512": (f"{X86} -mcpu=x86-64-v4", 16, r"vfmadd\d+ps.*%zmm"),
    "avx2": (f"{X86} -mcpu=x86-64-v3", 10, r"vfmadd\d+ps.*%ymm"),
    "neon": ("llvm -mtriple=aarch64-linux-gnu", 16, r"fmla\s+v\d+\.4s"),
}


def convolution(size=56):
    x, w = te.placeholder((1, 64, size, size)), te.placeholder((64, 64, 3, 3))
    c, r, s = (te.reduce_axis((0, n)) for n in (64, 3, 3))

    def element(n, o, i, j):
        inside = te.all(i + r >= 1, i + r <= size, j + s >= 1, j + s <= size)
        pixel = te.if_then_else(inside, x[n, c, i + r - 1, j + s - 1], 0)
        return te.sum(pixel * w[o, c, r, s], axis=[c, r, s])

    return x, w, te.compute(x.shape, element)


PROGRAMS = {
    "137": lambda: matmul(137, 137, 137),
    "1024": lambda: matmul(1024, 1024, 1024),
    "symbolic": lambda: matmul(te.var("m"), te.var("n"), te.var("k")),
    "convolution": convolution,
    **{f"convolution at {n}": functools.partial(convolution, n) for n in (12, 13, 24, 30)},
}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_tile_is_vector_fmas_in_registers(program, machine):
    target, least, multiply_add = MACHINES[machine]
    assembly = build(*PROGRAMS[program](), target=target).inspect_source("asm")
    blocks = re.split(r"^\.LBB|^\s+(?:j[a-z]+|b\.[a-z]+|cbn?z)\s", assembly, flags=re.MULTILINE)
    tile = max(blocks, key=lambda block: len(re.findall(multiply_add, block)))
    assert len(re.findall(multiply_add, tile)) >= least
    spills = re.findall(r"%[xyz]mm\d+, \S*\(%r[sb]p\)|st[rp]\s+q\d+.*\[(?:sp|x29)", tile)
    assert not spills


@pytest.mark.parametrize("program", PROGRAMS)
def test_only_the_runtime_is_called(program):
    code = build(*PROGRAMS[program]()).inspect_source("ll")
    assert all(
        name.startswith("llvm.")
        for name in re.findall(r"^declare .*?@([\w.]+)", code, re.MULTILINE)
    )
    assert "%parallel_for" in code
    assert not re.search("%call_global|%find_symbol", code)


def test_schedule_false_leaves_the_loops():
    script = build(*matmul(64, 64, 64), schedule=False).inspect_source("script")
    assert "T.grid(64, 64, 64)" in script


def test_a_map_is_one_parallel_loop_of_whole_vectors():
    a = te.placeholder((te.var("n"), 1000, 3))
    doubled = te.compute(a.shape, lambda *i: a[i] * 2)
    kernel = build(a, te.compute(a.shape, lambda *i: doubled[i] + 1), target=MACHINES["avx512"][0])
    code = kernel.inspect_source("ll")
    assert "load <16 x float>" in code
    assert "%parallel_for" in code
    assert not re.search(r"%scratch|gather|[us]rem |insertelement <16 x float>", code)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_plain_reduction_is_parallel_and_vectorized(axis):
    a = te.placeholder((2000, 2000))
    k = te.reduce_axis((0, 2000))
    out = te.compute((2000,), lambda i: te.sum(a[i, k] if axis else a[k, i], axis=k))
    kernel = build(a, out, target=MACHINES["avx2"][0])
    assert re.search(r"vaddps.*%ymm", kernel.inspect_source("asm"))
    assert "%parallel_for" in kernel.inspect_source("ll")
    assert "insertelement <8 x float>" not in kernel.inspect_source("ll")


def test_a_slice_of_a_row_is_one_load():
    @T.prim_func
    def double(X: T.Buffer((100, 16))):
        for i in range(100):
            X[i, :] = X[i, :] * 2.0

    code = tenloom.compile(double).inspect_source("ll")
    assert "load <16 x float>" in code
    assert not re.search("gather|scatter", code)


def test_a_loop_of_one_iteration_need_not_be_a_subscript():
    @T.prim_func
    def rows(A: T.Buffer((1, 64, 64), "float32"), B: T.Buffer((1, 64), "float32")):
        for b, i, k in T.grid(1, 64, 64):
            with T.sblock("sums"):
                _, vi, vk = T.axis.remap("SSR", [b, i, k])
                with T.init():
                    B[0, vi] = 0.0
                B[0, vi] = B[0, vi] + A[0, vi, vk]

    kernel, x = tenloom.compile(rows), random((1, 64, 64))
    assert "sums is a reduction" in kernel.explain()
    assert_close(run(kernel, [x], x[:, 0]), x.sum(2))


def test_a_fixed_tail_needs_no_masked_store_with_avx2():
    x = te.placeholder((100, 40))
    cropped = te.compute((100, 29), lambda i, j: x[i, j] + 1)
    assembly = build(x, cropped, target=MACHINES["avx2"][0]).inspect_source("asm")
    assert "vaddps" in assembly
    assert not re.search(r"vmaskmovps\s+%ymm\d+, %ymm\d+, ", assembly)


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 2, 3, 1)])
def test_a_tile_of_fused_loops_prefetches_only_its_own_lines(order):
    x = random((8, 72, 72, 72))
    data = te.placeholder(x.shape)
    kernel, expected = build(data, topi.transpose(data, order)), x.transpose(order).copy()
    grids = re.findall(r"for line0.* in T.grid\((.*)\)", kernel.explain())
    assert len(grids) == 2
    assert all(np.prod([int(n) for n in grid.split(",")]) <= 16 for grid in grids)
    assert_same(run(kernel, [x], expected), expected)


def test_a_tile_of_symbolic_batches_and_rows_prefetches_only_its_own_lines():
    x, w = te.placeholder((te.var("b"), te.var("n"), 64)), te.placeholder((64, 512))
    kernel = build(x, w, x @ w)
    (grid,) = re.findall(r"for line0.* in T.grid\((.*)\)", kernel.explain())
    assert np.prod([int(n) for n in grid.split(",")]) <= 32
    for shape in [(3, 7, 64), (2, 0, 64)]:
        a, b = random(shape), random((64, 512))
        assert_close(run(kernel, [a, b], a @ b), a @ b)


def test_a_sum_of_unknown_length_has_no_empty_blocks():
    x = te.placeholder((8, te.var("n")))
    kernel = build(x, topi.sum(x, 1))
    # Each level of the cascade stops at a bound of its own.
    assert re.search(r"T.where\(.*k\w* \* 128 \+ k\w* < \(n \+ \d+\) // \d+\)", kernel.explain())
    for n in (5, 20_000, 2_200_000):
        a = random((8, n)) ** 2
        assert_close(run(kernel, [a], a.sum(1)), a.sum(1, "float64").astype("float32"))


@pytest.mark.parametrize("rows", [40, te.var("n")])
def test_each_piece_of_a_concatenation_has_a_loop_of_its_own(rows):
    pieces = [te.placeholder((3, n, 1000)) for n in (rows, 1, 7)]
    kernel = build(*pieces, topi.exp(topi.concatenate(pieces, 1)))
    assert kernel.explain().count("T.vectorized") == 3
    given = [random((3, n, 1000), seed=n) for n in (40, 1, 7)]
    expected = np.exp(np.concatenate(given, 1))
    assert_close(run(kernel, given, expected), expected)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("shape", [(1, 64), (3, 70), (2, 1000), (4, 5)])
def test_a_row_that_wraps_is_read_as_two_runs(shape, symbolic, dtype):
    n = te.var("n") if symbolic else shape[1]
    x = te.placeholder((shape[0], n), dtype)
    y = te.compute(
        x.shape, lambda i, j: x[i, (j + 3) % n] - x[i, (j - 1) % n] + x[i, (j + 999) % n]
    )
    kernel, a = build(x, y), random(shape, dtype)
    # The ends of the buffer take masked loads, where the CPU has them.
    masking = "avx512bw" if dtype == "uint8" else "avx"
    if not symbolic and masking in tenloom.target.Target("llvm").cpu_features:
        assert "gather" not in kernel.inspect_source("ll")
    expected = np.roll(a, -3, 1) - np.roll(a, 1, 1) + np.roll(a, -999, 1)
    assert_same(run(kernel, [a], expected), expected)
