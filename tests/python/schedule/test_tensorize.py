import numpy as np
import pytest
from helpers.support import assert_close, assert_round_trips, matmul, random, run

import tenloom
from tenloom import te, tirx
from tenloom.error import ScheduleError
from tenloom.s_tir import Schedule, TensorIntrin
from tenloom.script import tirx as T

X, W = random((8, 12)), random((12, 8), seed=1)
calls = []


@tenloom.register_global_func("tensorize.product", override=True)
def product(part, a, b, c):
    calls.append(part)
    np.asarray(c)[...] = (c.numpy() if part == "update" else 0) + (
        a.numpy() @ b.numpy() if part != "reset" else 0
    )


def declared(shape, parts=("body", "reset", "update")):
    def code(ins, outs):
        return [
            tirx.call_packed("tensorize.product", p, *ins, *outs) if p in parts else None
            for p in ("body", "reset", "update")
        ]

    return te.decl_tensor_intrin(matmul(*shape)[2].op, code, name="product")


def tiled(intrinsic, depth=4, rows=4):
    a, b, c = matmul(8, 8, 12)
    s = te.create_schedule(c.op)
    i, j, row, column = s[c].tile(*c.op.axis, rows, 4)
    outer, inner = s[c].split(c.op.reduce_axis[0], depth)
    s[c].reorder(i, j, outer, row, inner, column)
    s[c].tensorize(row, intrinsic)
    return s, [a, b, c]


@pytest.mark.parametrize(
    ("depth", "parts", "expected"),
    [
        (12, ("body", "reset", "update"), ["body"]),
        (12, ("reset", "update"), ["reset", "update"]),
        (4, ("body", "reset", "update"), ["reset", "update", "update", "update"]),
        (4, ("body", "update"), ["body", "update", "update"]),
    ],
)
def test_which_parts_run(depth, parts, expected):
    module = tenloom.lower(*tiled(declared((4, 4, depth), parts), depth))
    assert_round_trips(module)
    calls.clear()
    out = np.empty((8, 8), "float32")
    tenloom.build(module)(X, W, out)
    assert_close(out, X @ W)
    assert calls == expected * 4


def test_an_intrinsic_of_symbolic_sizes():
    assert_close(
        run(tenloom.build(*tiled(declared([te.var(n) for n in "mnk"]), 6, 2)), [X, W], X @ W), X @ W
    )


def test_a_mismatch_shows_both_bodies():
    a, b, _ = matmul(4, 4, 4)
    k = te.reduce_axis((0, 4), "k")
    other = te.compute((4, 4), lambda i, j: te.sum(a[i, k] * b[j, k], k), "Z")
    with pytest.raises(
        ScheduleError,
        match=(
            r"(?s)loop 'i_inner' of block 'C'.*The loops:.*B\[k_outer \* 4 \+ v_k, "
            r".*The intrinsic:.*B\[v_j, v_k\]"
        ),
    ):
        tenloom.lower(
            *tiled(te.decl_tensor_intrin(other.op, lambda ins, outs: tirx.call_packed("none")))
        )


@pytest.mark.parametrize(
    ("intrinsic", "depth", "message"),
    [
        (declared((4, 4, 5)), 5, "factors that divide"),
        (declared((4, 4, 6)), 4, "same extents"),
        (declared((4, 4, 4), ["body"]), 4, "an update part"),
        (
            te.decl_tensor_intrin(
                matmul(4, 4, 12)[2].op,
                lambda ins, outs: tirx.call_extern("void", "f", outs[0].data),
            ),
            12,
            "to be compact",
        ),
    ],
)
def test_what_an_intrinsic_cannot_replace(intrinsic, depth, message):
    with pytest.raises(ScheduleError, match=message):
        tenloom.lower(*tiled(intrinsic, depth))


def test_the_region_and_the_body_in_the_terms_of_the_graph():
    intrinsic = declared((4, 4, 4))
    s, (a, _, c) = tiled(intrinsic)
    i, _, outer, *_ = s[c].leaf_iter_vars
    axes, inputs = tenloom.get_global_func("test.op.InferTensorizeRegion")(
        s[c], te.schedule.InferBound(s)
    )
    tenloom.ir.assert_structural_equal(
        [axes[c.op.axis[0]], *inputs[a]],
        [tenloom.ir.Range.from_min_extent(x * 4, 4) for x in (i, i, outer)],
    )
    tenloom.ir.assert_structural_equal(
        s[c]._restate_body(axes, inputs, intrinsic), intrinsic.op.body
    )


DOUBLE = """
define void @double4(float* %from, float* %to) {
  %source = bitcast float* %from to <4 x float>*
  %target = bitcast float* %to to <4 x float>*
  %x = load <4 x float>, <4 x float>* %source, align 4
  %y = fadd <4 x float> %x, %x
  store <4 x float> %y, <4 x float>* %target, align 4
  ret void
}
"""


@T.prim_func
def description(a: T.handle, b: T.handle):
    A, B = T.match_buffer(a, (4,), offset_factor=1), T.match_buffer(b, (4,), offset_factor=1)
    with T.sblock("root"):
        for i in range(4):
            with T.sblock("double"):
                vi = T.axis.remap("S", [i])
                B[vi] = A[vi] * 2.0


@T.prim_func
def code(A: T.Buffer(4), B: T.Buffer(4)):
    T.evaluate(T.call_extern("double4", A.access_ptr("r"), B.access_ptr("w"), dtype="void"))


def doubling(source):
    TensorIntrin.register("double4", description, code, override=True)
    a = te.placeholder((8, 12))
    s = Schedule(te.create_prim_func([a, te.compute(a.shape, lambda i, j: a[i, j] * 2.0, "B")]))
    i, j = s.get_loops("B")
    s.tensorize(s.blockize(s.split(j, [None, 4])[1]), "double4")
    s.parallel(i)
    s.annotate(i, "pragma_import_llvm", source)
    return s.mod


def test_imported_llvm_is_linked_in_and_exported(tmp_path):
    kernel = tenloom.compile(doubling(DOUBLE))
    kernel.export_library(tmp_path / "double.so")
    for function in (kernel, tenloom.runtime.load_module(tmp_path / "double.so")):
        assert_close(run(function, [X], X), X * 2)
    with pytest.raises(ValueError, match="not valid LLVM IR"):
        tenloom.compile(doubling("define nonsense"))


def test_an_output_must_not_overlap_an_input():
    @T.prim_func
    def powers(A: T.Buffer(5)):
        for i in range(4):
            with T.sblock("A"):
                vi = T.axis.spatial(4, i)
                A[vi + 1] = A[vi] * 2.0

    TensorIntrin.register("double4", description, code, override=True)
    s = Schedule(powers)
    with pytest.raises(ScheduleError, match="may overlap"):
        s.tensorize(s.get_loops("A")[0], "double4")


def test_an_operand_in_a_packed_layout():
    a, packed = te.placeholder((8, 12)), te.placeholder((2, 12, 4))
    k = te.reduce_axis((0, 12))
    c = te.compute((8, 8), lambda i, j: te.sum(a[i, k] * packed[j // 4, k, j % 4], k))
    s = te.create_schedule(c.op)
    s[c].tensorize(s[c].tile(*c.op.axis, 4, 4)[2], declared((4, 4, 12)))
    panels = W.reshape(12, 2, 4).transpose(1, 0, 2).copy()
    assert_close(run(tenloom.build(s, [a, packed, c]), [X, panels], X @ W), X @ W)
