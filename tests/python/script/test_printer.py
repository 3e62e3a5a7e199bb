"""Every function prints as script that parses back to an equal function."""

import numpy as np
import pytest
from helpers.support import assert_round_trips, assert_same, matmul, run, run_python

import tenloom
from tenloom import ir, s_tir, te, tirx
from tenloom.script import from_source


def awkward():
    n, scale = te.var("n", "int64"), te.var("scale", "float16")
    x = te.placeholder((n,), "uint8", name="for")
    hashed = te.compute(
        (n,), lambda i: i.astype("int32") * 1103515245 + 12345, name='a "quoted"\nname'
    )
    picked = te.compute(
        (n,), lambda i: te.if_then_else(hashed[i] < 5, x[hashed[i] % 7], x[i >> 1]), name="T"
    )
    out = te.compute(
        (n,), lambda i: tirx.Select(te.isnan(scale), picked[i] * scale, float("-inf")), name="root"
    )
    return te.create_prim_func([x, scale, out]).with_attr(
        {"global_symbol": "not an identifier", "k": {"a": [0.1, 2]}}
    )


def test_awkward_names_and_integers_that_must_stay_data():
    s = s_tir.Schedule(awkward())
    assert_round_trips(awkward())
    for block in s.get_child_blocks("root")[:2]:
        s.compute_inline(block)
        assert_round_trips(s.mod)
    assert from_source(awkward().script()).__name__ == "not an identifier"


@pytest.mark.parametrize("sizes", [(37, 70, 600), (te.var("m"), te.var("n"), te.var("k"))])
def test_an_automatic_schedule_parses_and_runs(sizes):
    scheduled = from_source(
        tenloom.compile(te.create_prim_func(matmul(*sizes))).inspect_source("script")
    )
    assert_round_trips(scheduled)
    a, b = np.ones((37, 600), "float32"), np.ones((600, 70), "float32")
    assert_same(run(tenloom.compile(scheduled), [a, b], a @ b), a @ b)


def test_every_stage_of_lowering_parses():
    dumps = run_python(
        """
        import os
        os.environ["TENLOOM_DEBUG"] = "ir"
        os.dup2(1, 2)
        import tenloom
        from tenloom import te
        x, i = te.placeholder((te.var("n"), 21), "float16"), te.placeholder((9,), "int8")
        k = te.reduce_axis((0, 21))
        y = te.compute((9,), lambda r: te.max(te.sigmoid(x[i[r] // 3, k]), axis=k))
        tenloom.compile(te.create_prim_func([x, i, y]))
        """
    )
    texts = [
        "@T.prim_func" + part.split("\n# ")[0].rstrip() for part in dumps.split("@T.prim_func")[1:]
    ]
    assert len(texts) > 20
    for text in texts:
        assert_round_trips(from_source(text))


def test_a_difference_is_seen():
    text = te.create_prim_func(matmul(2, 3, 4)).script()
    for before, after in [("+", "-"), ("SSR", "SSS"), ("0.0", "1.0"), ("v_k, v_j]", "v_j, v_k]")]:
        assert not ir.structural_equal(from_source(text), from_source(text.replace(before, after)))
