"""What was stored in the formats that have branches, loops, state and constants still opens."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.emulation import on_x86
from helpers.small_networks import tally_program

import tenloom
from tenloom import te

DATA = Path(__file__).parents[2] / "data"


def test_ir_version_3():
    x, total = tenloom.ir.load_json((DATA / "halving-ir-v3.json").read_text())
    out = np.zeros((), "int32")
    tenloom.compile(te.create_prim_func([x, total]))(np.int32([3, 8, 40, 400]), out)
    assert out == 0 + 2 + 10


def compiled_now():
    graph, outputs = tally_program()
    return graph.model(outputs)


@on_x86
@pytest.mark.parametrize(
    ("load", "first"),
    [
        (compiled_now, [10, 20, 30]),
        (lambda: tenloom.load_model(DATA / "tally-x86_64-model3.so"), [10, 20, 30]),
        (lambda: pickle.loads((DATA / "tally-x86_64-v1.pickle").read_bytes()), [16, 20, 28]),
    ],
)
def test_a_model_with_state(load, first):
    model, x = load(), np.int64([0, 1, 2])
    for calls in (1, 2):
        total, places = model(x)
        assert (total.tolist(), places.tolist()) == ((first + 2 * calls * x).tolist(), [[1, 2]])
    assert model.session()(x)[0].tolist() == [10, 22, 34]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds bytecode")
def test_jit_version_2():
    product, x = pickle.loads((DATA / "jit_v2.pickle").read_bytes()), np.ones((8, 8), "float32")
    assert (product(x, x) == 8).all()
    assert "At each call" in product.explain(x, x)
