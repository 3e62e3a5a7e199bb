"""Compiled code is right wherever the system maps it."""

from pathlib import Path

import numpy as np
import pytest
from helpers.support import random, run, run_python

import tenloom
from tenloom.s_tir import Schedule
from tenloom.script import tirx as T

# Afterwards, any two small mappings are gigabytes apart.
RAGGED = """
    import ctypes, mmap

    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_size_t
    libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_size_t]
    libc.munmap.argtypes = [ctypes.c_size_t] * 2

    def reserve(size):
        address = libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        assert address < 2**63
        return address

    def make_ragged(pages):
        gap, holes = 5 << 30, 200
        start = reserve(gap * holes)
        for hole in range(1, holes):
            libc.munmap(start + hole * gap, pages * mmap.PAGESIZE)
        for size in (256, 16, 1):  # The holes that were there before are filled.
            while reserve(size * mmap.PAGESIZE) >= start + gap * holes:
                pass
        assert abs(reserve(pages * mmap.PAGESIZE) - reserve(pages * mmap.PAGESIZE)) > 2**32
"""


def test_kernels_and_models_in_a_ragged_address_space():
    code = """
    import numpy as np, onnx.parser, tenloom
    from helpers.support import elementwise, random
    from tenloom import te

    network = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 18]>
        g (float[4, 25] x) => (float[4, 25] y) { t = Tanh(x) y = Softmax(t) }''')
    x = random((4, 25))
    powers = np.exp(np.tanh(x))
    kept = []
    for pages in (1, 2, 4):
        make_ragged(pages)
        got = elementwise(lambda v: te.tanh(v) + te.fmod(v, 0.3), x.ravel())
        np.testing.assert_allclose(got, (np.tanh(x) + np.fmod(x, 0.3)).ravel(), 0, 1e-6)
        kept.append(tenloom.from_onnx(network))
        np.testing.assert_allclose(kept[-1](x), powers / powers.sum(1, keepdims=True), 1e-5)
    print("right")
    """
    assert run_python(RAGGED + code, cwd=Path(__file__).parents[1]) == "right"


def calling(llvm_ir):
    @T.prim_func
    def main(A: T.Buffer(4, "int32"), B: T.Buffer(4, "int32")):
        for i in range(4):
            with T.sblock("B"):
                vi = T.axis.spatial(4, i)
                B[vi] = T.call_extern("int32", "change", A[vi])

    s = Schedule(main)
    s.annotate(s.get_loops("B")[0], "pragma_import_llvm", llvm_ir)
    return tenloom.compile(s.mod)


def adding(declaration):
    return calling(f"""
        @opterr = {declaration}
        define i32 @change(i32 %x) {{
          %amount = load volatile i32, i32* @opterr
          %sum = add i32 %x, %amount
          ret i32 %sum
        }}""")


@pytest.mark.parametrize(
    "declaration",
    [
        "external dso_local global i32",  # The C library's, which is 1.
        "external hidden global i32",
        "global i32 1, align 65536",
    ],
)
def test_imported_llvm_reaches_its_variables(declaration):
    x = random(4, "int32")
    np.testing.assert_array_equal(run(adding(declaration), [x], x), x + 1)


def changed_twice(first, second):
    @T.prim_func
    def main(A: T.Buffer(4, "int32")):
        for i in T.serial(4, annotations={"pragma_import_llvm": first}):
            A[i] = T.call_extern("int32", "change", A[i])
        for i in T.serial(4, annotations={"pragma_import_llvm": second}):
            A[i] = T.call_extern("int32", "again", A[i])

    tenloom.compile(main)(x := np.arange(4, dtype="int32"))
    return x.tolist()


def test_two_imported_texts_may_define_a_symbol_alike():
    change = """
        @step = global i32 10
        define i32 @change(i32 %x) {
          %amount = load i32, i32* @step
          %sum = add i32 %x, %amount
          ret i32 %sum
        }"""
    again = """
        define i32 @again(i32 %x) {
          %y = call i32 @change(i32 %x)
          ret i32 %y
        }"""
    assert changed_twice(change, change + again) == [20, 21, 22, 23]
    with pytest.raises(ValueError, match="define change in different ways"):
        changed_twice(change, change.replace("add", "sub") + again)


def test_imported_llvm_that_cannot_be_linked_is_refused():
    with pytest.raises(ValueError, match="thread-local"):
        adding("thread_local global i32 1")
    with pytest.raises(RuntimeError, match="nowhere"):
        calling("""
            declare i32 @nowhere(i32)
            define i32 @change(i32 %x) {
              %y = call i32 @nowhere(i32 %x)
              ret i32 %y
            }""")
