import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers.support import assert_same, random, run, run_python

import tenloom
from tenloom import te, topi, vta
from tenloom.error import ScheduleError
from tenloom.vta.testing import simulator

EXAMPLE = Path(__file__).parents[3] / "examples" / "vta" / "matmul.py"
example = runpy.run_path(str(EXAMPLE))
env = vta.get_env()


def counted(kernel, inputs, expected):
    assert_same(run(kernel, inputs, expected), expected)
    simulator.clear_stats()
    kernel(*inputs, np.empty_like(expected))
    return {name.split("_")[0]: count for name, count in simulator.stats().items()}


def test_the_example():
    assert "matches NumPy" in run_python(EXAMPLE.read_text())


@pytest.mark.parametrize(
    ("rows", "columns", "depth", "block"), [(8, 12, 16, 4), (1, 32, 64, 16), (5, 7, 6, 4)]
)
def test_a_blocked_matmul(rows, columns, depth, block):
    x, w = random((rows, depth, 1, 16), "int8"), random((columns, depth, 16, 16), "int8", 1)
    counts = counted(
        example["blocked"](rows, columns, depth, block), [x, w], example["reference"](x, w)
    )
    del counts["uop"]
    assert counts == {
        "inp": x.nbytes * math.ceil(columns / block),
        "wgt": w.nbytes * math.ceil(rows / block),
        "acc": 0,
        "out": rows * columns * 16,
        "gemm": rows * columns * depth,
        "alu": 3 * rows * columns,
    }


def test_the_micro_ops_are_loaded_once():
    x, w = random((8, 8, 1, 16), "int8"), random((8, 8, 16, 16), "int8", 1)
    counts = counted(example["blocked"](8, 8, 8, 4), [x, w], example["reference"](x, w))
    # One for the reset, one for each step of depth in a block, and one for each operation.
    assert counts["uop"] == 4 * (1 + 4 + 3)


@pytest.mark.parametrize(("band", "stride"), [(7, 1), (14, 1), (4, 1), (4, 2)])
def test_a_padded_convolution(band, stride):
    size, channels, filters = 14, 2, 4
    out = (size - 1) // stride + 1
    x = te.placeholder((1, channels, size, size, 1, 16), "int8", "x")
    w = te.placeholder((filters, channels, 3, 3, 16, 16), "int8", "w")
    x_chip = topi.nn.pad(x, [0, 0, 1, 1, 0, 0], name="x_chip")
    w_chip = te.compute(w.shape, w, "w_chip")
    c, r, q, lane = (te.reduce_axis((0, n)) for n in (channels, 3, 3, 16))

    def element(n, f, i, j, b, o):
        pixel = x_chip[n, c, i * stride + r, j * stride + q, b, lane].astype("int32")
        return te.sum(pixel * w_chip[f, c, r, q, o, lane].astype("int32"), [c, r, q, lane])

    sums = te.compute((1, filters, out, out, 1, 16), element, "sums")
    shifted = te.compute(sums.shape, lambda *i: sums(*i) >> 10, "shifted")
    y = te.compute(sums.shape, lambda *i: shifted(*i).astype("int8"), "y")
    s = te.create_schedule(y.op)
    halves, bands, inside, _ = s[y].tile(*y.op.axis[1:3], 2, band)
    s[y].bind(halves, te.thread_axis("cthread"))
    for stage in (sums, shifted):
        s[stage].compute_at(s[y], bands)
        s[stage].set_scope(env.acc_scope)
    n, f, i, j, b, o = sums.op.axis
    s[sums].reorder(c, n, f, i, r, q, j, b, o, lane)
    for stage, scope in ((x_chip, env.inp_scope), (w_chip, env.wgt_scope)):
        s[stage].compute_at(s[sums], c)
        s[stage].set_scope(scope)
        s[stage].pragma(stage.op.axis[0], env.dma_copy)
    s[sums].tensorize(b, env.gemm)
    s[shifted].pragma(shifted.op.axis[0], env.alu)
    s[y].pragma(inside, env.dma_copy)

    image, weights = (random([n.value for n in t.shape], "int8", i) for i, t in enumerate((x, w)))
    padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[
        :, :, ::stride, ::stride
    ]
    expected = (np.einsum("ncijblrq,fcrqol->nfijbo", windows, weights, dtype="int32") >> 10).astype(
        "int8"
    )
    counts = counted(
        vta.build(s, [x, w, y], "ext_dev", env.target_host), [image, weights], expected
    )
    tops = range(0, out, band)
    rows = sum(min((top + band - 1) * stride + 2, size) - max(top * stride - 1, 0) for top in tops)
    assert counts["inp"] == filters // 2 * channels * rows * size * 16
    assert counts["wgt"] == weights.nbytes * len(tops)
    assert counts["gemm"] == filters * out * out * channels * 9
    assert counts["alu"] * 16 == counts["out"] == expected.nbytes


def vector_sum(tiles, reuses=False, with_alu=True, env=env):
    a, b = (te.placeholder((1, tiles, 1, 16), "int32", name) for name in "ab")
    copies = [te.compute(t.shape, t, f"{t.name}_chip") for t in (a, b)]
    sums = [te.compute(a.shape, lambda *i: copies[0](*i) + copies[1](*i), "sum")]
    if reuses:
        sums.append(te.compute(a.shape, lambda *i: te.max(sums[0](*i), copies[0](*i)), "most"))
    c = te.compute(a.shape, lambda *i: sums[-1](*i).astype("int8"), "c")
    s = te.create_schedule(c.op)
    for stage in copies + sums:
        s[stage].set_scope(env.acc_scope)
    for stage in [*copies, c, *sums * with_alu]:
        s[stage].pragma(stage.op.axis[0], env.alu if stage in sums else env.dma_copy)
    return vta.build(s, [a, b, c], "ext_dev", env.target_host, name="add")


def test_a_session_loads_a_saved_object(tmp_path):
    def program(env, remote):
        vector_sum(64).save(tmp_path / "add.o")
        remote.upload(tmp_path / "add.o")
        x, y = (random((1, 64, 1, 16), "int32", seed) for seed in range(2))
        tensors = [tenloom.nd.array(v, remote.ext_dev(0)) for v in (x, y, x.astype("int8"))]
        remote.load_module("add.o")(*tensors)
        assert_same(tensors[2].numpy(), (x + y).astype("int8"))

    simulator.clear_stats()
    vta.testing.run(program)
    assert simulator.stats()["acc_load_nbytes"] == 2 * 64 * 64


def test_an_operand_that_is_needed_again_is_not_overwritten():
    x, y = (random((1, 9, 1, 16), "int32", seed) // 4 for seed in range(2))
    counts = counted(vector_sum(9, reuses=True), [x, y], np.maximum(x + y, x).astype("int8"))
    assert counts["alu"] == 3 * 9


def test_the_debug_mode_counts_and_does_not_compute():
    x, out = random((1, 9, 1, 16), "int32"), np.zeros((1, 9, 1, 16), "int8")
    simulator.clear_stats()
    simulator.debug_mode(simulator.DEBUG_SKIP_EXEC)
    try:
        vector_sum(9)(x, x, out)
    finally:
        simulator.debug_mode(0)
    assert simulator.stats()["alu_counter"] == 9
    assert not out.any()


def test_the_mock_environment_makes_no_instructions():
    x = np.zeros((1, 9, 1, 16), "int32")
    simulator.clear_stats()
    vector_sum(9, env=env.mock)(x, x, x.astype("int8"))
    assert not any(simulator.stats().values())


def test_what_the_chip_cannot_do_is_refused():
    with pytest.raises(ScheduleError, match="needs 2050 tiles, and has 2048"):
        vector_sum(1025)
    with pytest.raises(ScheduleError, match="the host cannot reach"):
        vector_sum(4, with_alu=False)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("load", (0, 2047, 1, 2, 0, 2, 0, 0, 0, 0), "outside the 2048 tiles"),
        ("load", (16, 0, 1, 2, 0, 2, 0, 0, 0, 0), "outside the 32 bytes"),
        ("load", (0, 0, 1, 1, 0, 2, 16, 0, 0, 0), "4 bits for a padding"),
        ("load", (0, 0, 1, 1, 0, 9, 0, 0, 0, 0), "number 9"),
        ("store", (-16, 0, 1, 1, 0), "outside the 32 bytes"),
        ("gemm", (0, 0, 0, 1000, 30, 0, 0, 1), "outside the 1024 tiles"),
        ("gemm", (0, 0, 0, 0, *[9000, 0, 0, 0] * 3), "more than 8192 micro-ops"),
        ("alu", (2, 1, 40000, 0, 0, 0), "16 bits"),
    ],
)
def test_the_simulator_checks_each_instruction(name, arguments, message):
    memory = [np.zeros(32, "int8")] * (name in ("load", "store"))
    with pytest.raises(tenloom.error.Error, match=message):
        tenloom.get_global_func(f"vta.{name}")(*memory, *arguments)
