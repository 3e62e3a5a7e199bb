"""What script can say, each compared with NumPy and printed back."""

import linecache

import numpy as np
import pytest
from helpers.support import assert_close, assert_round_trips, assert_same, random, run

import tenloom
from tenloom import ir, te
from tenloom.script import from_source
from tenloom.script import ir as I
from tenloom.script import tir as Old
from tenloom.script import tirx as T


def compiled(function, **options):
    assert_round_trips(function)
    return tenloom.compile(function, **options)


def test_both_spellings_give_one_function():
    @Old.prim_func
    def old(a: Old.handle, B: Old.Buffer[(4,), "float32"]) -> None:  # noqa: F821
        Old.func_attr({"global_symbol": "main", "tir.noalias": True})
        A = Old.match_buffer(a, [4, 6])
        with Old.block("root"):
            Old.reads()
            C = Old.alloc_buffer([4], dtype="float32")
            for i in Old.serial(0, 4):
                for k in range(6):
                    with Old.block("C"):
                        vi = Old.axis.S(4, i)
                        vk = Old.axis.R(6, k)
                        Old.reads(A[vi, 0:6])
                        Old.writes([C[vi]])
                        Old.block_attr({"note": [1, "a"]})
                        with Old.init():
                            C[vi] = Old.float32(0)
                        C[vi] = A[vi, vk] + C[vi]
            for i in Old.grid(4):
                B[i] = C[i]

    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 6), "float32"), B: T.Buffer(4)):
        T.func_attr({"tirx.noalias": True})
        C = T.sblock_alloc_buffer((4,))
        for i, k in T.grid(4, 6):
            with T.sblock("C"):
                vi, vk = T.axis.remap("SR", [i, k])
                T.sblock_attr({"note": [1, "a"]})
                with T.init():
                    C[vi] = 0
                C[vi] += A[vi, vk]
        for i in range(4):
            B[i] = C[i]

    ir.assert_structural_equal(old, main)
    assert (old.__name__, old.attrs["tir.noalias"]) == ("main", True)
    x = random((4, 6))
    assert_close(run(compiled(old), [x], x.sum(1)), x.sum(1))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_symbolic_sizes_and_strides(dtype):
    size = getattr(T, dtype)

    @T.prim_func
    def shift(a: T.handle, b: T.handle, by: size):
        n, m, step = size(), size(), size()
        A = T.match_buffer(a, (n, m), strides=[step, 1])
        B = T.match_buffer(b, (n, m - 1))
        for i, j in T.grid(n, m - 1):
            with T.sblock():
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj + 1] + T.cast(by * vi + step, "float32")

    for shape in [(3, 5), (0, 2), (17, 40)]:
        x = random(shape)
        expected = x[:, 1:] + (2 * np.arange(shape[0])[:, None] + shape[1]).astype("float32")
        out = np.empty_like(expected)
        compiled(shift)(x, out, 2)
        assert_same(out, expected)


@pytest.mark.parametrize("loop", [T.serial, T.parallel, T.vectorized, T.unroll])
@pytest.mark.parametrize("bounds", [(9,), (2, 7), (1, 9, 3), (8, 0, -2), (5, 2)])
def test_loops_count_as_python_does(loop, bounds):
    @T.prim_func
    def count(A: T.Buffer(9, "int32")):
        for i in loop(*bounds):
            A[i] = i * i

    out, expected = np.full((2, 9), -1, "int32")
    expected[list(range(*bounds))] = np.arange(*bounds) ** 2
    compiled(count)(out)
    assert_same(out, expected)


@pytest.mark.parametrize("loop", [T.parallel, T.vectorized])
def test_a_loop_that_cannot_run_at_once_still_gives_the_answer(loop):
    @T.prim_func
    def tally(Bins: T.Buffer(4, "int32"), Sums: T.Buffer(100_000, "int32")):
        for i in loop(1, 100_000):
            Bins[Sums[i] % 4] += 1
            Sums[i] += Sums[i - 1]

    bins, sums = np.zeros(4, "int32"), np.arange(100_000, dtype="int32") % 5
    expected = np.bincount(sums[1:] % 4), np.cumsum(sums)
    compiled(tally)(bins, sums)
    np.testing.assert_array_equal(bins, expected[0])
    np.testing.assert_array_equal(sums, expected[1])


def test_scratch_memory_is_private_to_each_thread():
    @T.prim_func
    def reverse(A: T.Buffer((5000, 64)), B: T.Buffer((5000, 64))):
        row = T.alloc_buffer((64,))
        for i in T.parallel(5000):
            for j in range(64):
                row[j] = A[i, j]
            for j in range(64):
                B[i, j] = row[63 - j]

    kernel, x = compiled(reverse), random((5000, 64))
    assert "T.parallel" in kernel.inspect_source("script")
    assert_same(run(kernel, [x], x), x[:, ::-1])


def test_locals_while_if_and_returned_scalars():
    @T.prim_func
    def collatz(start: T.int64, Longest: T.Buffer((), "int64")) -> T.int32:
        assert start > 0, "start from a positive number"
        value = start
        steps = 0
        while value != 1:
            half = value // 2
            if value % 2 == 0:
                value = half
            elif value > 10**15:
                return -1
            else:
                value = 3 * value + 1
            steps += 1
            Longest[()] = max(Longest[()], value)
        return steps

    kernel, longest = compiled(collatz), np.zeros((), "int64")
    assert (kernel(27, longest), longest) == (111, 9232)
    assert kernel(10**15 + 1, longest) == -1
    with pytest.raises(AssertionError, match="start from a positive number"):
        kernel(0, longest)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float32", 0.5), ("float16", -2.0), ("bool", True), ("uint64", 2**64 - 1), ("int8", -3)],
)
def test_a_result_of_each_kind_also_when_exported_or_staged(dtype, value, tmp_path):
    @T.prim_func
    def last(A: T.Buffer(2, dtype)):
        T.evaluate(T.ret(A[1]))

    kernel = compiled(last)
    kernel.export_library(tmp_path / "last.so")
    x = np.array([0, 0, value, 0], dtype)
    for function in (kernel, tenloom.runtime.load_module(tmp_path / "last.so")):
        assert [function(x[1:3]), function(x[::2])] == [value, value]


def test_a_local_keeps_the_value_that_it_read():
    @T.prim_func
    def swap(A: T.Buffer(4, "int32")):
        first = A[0]
        A[0] = A[1]
        A[1] = first
        A[2], A[3] = A[3], A[2]

    x = np.arange(4, dtype="int32")
    compiled(swap)(x)
    assert x.tolist() == [1, 0, 3, 2]


def test_and_reads_only_where_it_must():
    @T.prim_func
    def rises(A: T.Buffer(5), B: T.Buffer(5, "bool")):
        for i in range(5):
            B[i] = 0 < i < 4 and A[i + 1] > A[i - 1] or not i  # noqa: RUF021

    x = np.float32([3, 1, 2, 5, 0])
    assert run(compiled(rises), [x], x > 0).tolist() == [True, False, True, False, False]


def test_ragged_rows():
    @T.prim_func
    def sums(Starts: T.Buffer(4, "int32"), X: T.Buffer(6), Y: T.Buffer(3)):
        for i in T.parallel(3):
            total = T.float32(0)
            for j in range(Starts[i], Starts[i + 1]):
                total += X[j]
            Y[i] = total

    x = np.arange(6, dtype="float32")
    assert run(compiled(sums), [np.int32([0, 2, 2, 6]), x], x[:3]).tolist() == [1, 0, 14]
    with pytest.raises(IndexError, match="axis 0 of 'X'"):
        run(compiled(sums), [np.int32([0, 2, 2, 7]), x], x[:3])


def test_where_nested_blocks_views_and_vectors():
    @T.prim_func
    def tiles(A: T.Buffer((4, 8)), B: T.Buffer((4, 8)), C: T.Buffer(32)):
        for outer in range(3):
            with T.sblock("tile"):
                t = T.axis.spatial(2, outer)
                T.where(outer < 2)
                Rows = T.match_buffer(A[t * 2 : t * 2 + 2, 4:8], (2, 4))
                for i, j in T.grid(2, 4):
                    with T.sblock("element"):
                        vi, vj = T.axis.remap("SS", [i, j])
                        B[t * 2 + vi, vj] = Rows[vi, vj]
                for i in range(2):
                    B[t * 2 + i, 4:8] = A[t * 2 + i, T.Ramp(0, 1, 4)] * T.Broadcast(T.float32(2), 4)
        Flat = T.decl_buffer((32,), data=B.data)
        for i in range(32):
            C[i] = Flat[31 - i]

    x = random((4, 8))
    expected = np.hstack([x[:, 4:], x[:, :4] * 2])
    b, c = run(compiled(tiles), [x], expected, expected.ravel())
    assert_same(b, expected)
    assert_same(c, expected.ravel()[::-1])


def test_captured_values_macros_and_python_control():
    weights, n, absolute = [0.5, 2.0, -1.0], te.var("n"), True

    @T.macro
    def add_to(target, i, value):
        target[i] = target[i] + value

    class Maker:
        dtype = "float64"

        def make(self):
            @T.prim_func
            def smooth(A: T.Buffer((n + 2,), self.dtype), B: T.Buffer((n,), self.dtype)):
                for i in range(n):
                    B[i] = sum([A[i + d] for d in range(0)])
                    for d, weight in enumerate(weights):
                        add_to(B, i, A[i + d] * weight)
                    if absolute:
                        B[i] = abs(B[i])

            return smooth

    x = random(12, "float64")
    expected = np.abs(np.correlate(x, weights))
    assert_close(run(compiled(Maker().make()), [x], expected), expected)


def test_a_notebook_cell():
    cell = (
        "@I.ir_module\nclass M:\n    @T.prim_func\n    def main(A: "
        "T.Buffer(1)):\n        A[0] = 7\n"
    )
    linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
    names = {"T": T, "I": I}
    exec(compile(cell, "<cell 1>", "exec"), names)
    assert run(tenloom.compile(names["M"]), [], np.float32([0])) == 7
    with pytest.raises(tenloom.error.DiagnosticError, match="from_source"):
        exec(cell, names)


def test_unscheduled_blocks_get_the_automatic_scheduler():
    @T.prim_func
    def layer(A: T.Buffer((40, 30)), B: T.Buffer((30, 50)), C: T.Buffer((40, 50))):
        for i, j in T.grid(40, 50):
            with T.sblock("scale"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj] = C[vi, vj] * 2
        for i, k, j in T.grid(40, 30, 50):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                C[vi, vj] += A[vi, vk] * B[vk, vj]
        for i, j in T.grid(40, 49):
            with T.sblock("not_spatial"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj + 1] = C[vi, vj + 1] + C[vi, vj]

    a, b, c = random((40, 30)), random((30, 50)), random((40, 50))
    expected = np.cumsum(2 * c + a @ b, 1)
    kernel = compiled(layer)
    kernel(a, b, c)
    assert_close(c, expected)
    assert "C_acc" in kernel.inspect_source("script")


def test_subscripts_are_checked_whatever_an_axis_claims():
    source = """
@T.prim_func
def main(A: T.Buffer(4)):
    for i in range(5):
        with T.sblock():
            vi = T.axis.spatial(4, i)
            A[vi] = 1
"""
    with pytest.raises(IndexError, match="runs from 0 to 4"):
        tenloom.compile(from_source(source))


def test_an_output_that_is_partly_written_keeps_the_rest():
    @T.prim_func
    def part(A: T.Buffer(4)):
        for i in range(2):
            with T.sblock():
                vi = T.axis.spatial(4, i)
                A[vi] = 1

    x = np.zeros(8, "float32")
    compiled(part)(x[::2])
    assert x.tolist() == [1, 0, 1, 0, 0, 0, 0, 0]


def test_specialize():
    @T.prim_func
    def fill(a: T.handle, value: T.float32):
        n = T.int32()
        A = T.match_buffer(a, (n,))
        for i in range(n):
            A[i] = value

    @T.prim_func
    def expected(A: T.Buffer(3)):
        for i in range(3):
            A[i] = 2.0

    buffer, value = fill.params
    ir.assert_structural_equal(
        fill.specialize({buffer: tenloom.tirx.decl_buffer(3), value: 2.0}), expected
    )


def test_a_buffer_whose_extent_is_a_loops_variable_is_checked_as_it_runs():
    @T.prim_func
    def grow(A: T.Buffer((4,), "int32"), first: T.int32):
        for i in range(4):
            row = T.alloc_buffer((i + first,), "int32")
            row[1] = i
            A[i] = row[1]

    kernel, out = tenloom.compile(grow), np.empty(4, "int32")
    kernel(out, 2)
    assert out.tolist() == [0, 1, 2, 3]
    with pytest.raises(IndexError, match="'row'"):
        kernel(out, 1)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(4): A[i] = 9 if i in (1, 2) else 0",
        "for i in range(4): A[i] = 9 if A[i] not in {1, 3} else 0",
        "for i in range(4): A[i] = 9 if any(i == v for v in (1, 2)) else 0",
        "A[0] = sum([A[v] for v in range(4) if v != 2])",
        "for i in range(4): A[i] = A[i] or 5",
        "for i in range(4): A[i] = A[i] and A[3]",
        "for i in range(4): A[i] = 7 if A[i] and not (A[0] or A[0]) else 0",
        "pair = (A[1], [A[2]]); A[1] = 9; A[2] = 8; A[0] = pair[0] + pair[1][0]",
        "x = A[1]; kept = [x]; x = x + 1; A[0] = kept[0] * x",
        "for old in (A[0], A[1], A[2]): A[1] = A[1] * 2 + old",
    ],
)
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_statement_means_what_it_does_in_python(body, dtype):
    function = from_source(f"@T.prim_func\ndef main(A: T.Buffer(4, '{dtype}')):\n    {body}")
    actual, expected = np.arange(4, dtype=dtype), np.arange(4, dtype=dtype)
    compiled(function)(actual)
    exec(body, {"A": expected})
    assert_same(actual, expected)


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "uint64"])
def test_an_unsigned_value_is_above_a_negative_number(dtype):
    @T.prim_func
    def above(A: T.Buffer(2, dtype)):
        for i in range(2):
            A[i] = A[i] > -1

    values = np.array([0, np.iinfo(dtype).max], dtype)
    compiled(above)(values)
    assert values.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("X = A\nif A[0] > 0: X = B\nX[0] = 1", "only a scalar can change"),
        ("xs = []\nfor v in (1, 2): xs = [*xs, v]", "only a scalar can change"),
        ("for i in range(2): B[0] = sum([1 for v in (0, 1) if v == i])", "truth"),
        ("for i in range(2): B[0] = sum(1 if v == i else 0 for v in (0, 1))", "truth"),
        ("x = A[0]\nx = x + B[0]", "cannot hold a float32"),
        ("x = 0\nx = U[0]", "cannot hold a uint32"),
        (
            "X = T.alloc_buffer((2, 2), strides=[1, 2])\nV = T.decl_buffer(4, data=X.data)",
            "whatever its declared strides say",
        ),
    ],
)
def test_what_would_be_lost_is_refused(body, message):
    head = "def main(A: T.Buffer(1, 'float16'), B: T.Buffer(1), U: T.Buffer(1, 'uint32')):"
    with pytest.raises(tenloom.error.DiagnosticError, match=message):
        from_source("@T.prim_func\n" + "\n    ".join([head, *body.splitlines()]))


def test_a_narrow_scalar_takes_literals_and_what_it_is_declared_for():
    @T.prim_func
    def narrow(A: T.Buffer(2, "int8"), B: T.Buffer(1, "int32")):
        x = A[0]
        x = x + 1
        y: T.int8 = A[1]
        y = y + B[0]
        A[0] = x
        A[1] = y

    values = np.int8([127, 1])
    compiled(narrow)(values, np.int32([258]))
    assert values.tolist() == [-128, 3]


@pytest.mark.parametrize("is_scheduled", [False, True])
def test_an_extent_is_read_before_the_init_that_overwrites_it(is_scheduled):
    @T.prim_func
    def main(C: T.Buffer((6,), "int32")):
        for i in range(6):
            for k in range(C[i]):
                with T.sblock("total"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    with T.init():
                        C[vi] = 1
                    C[vi] = C[vi] + vk

    counts = np.arange(6, dtype="int32")
    tenloom.compile(main.with_attr("tenloom.scheduled", True) if is_scheduled else main)(counts)
    assert counts.tolist() == [1 + sum(range(n)) for n in range(6)]
