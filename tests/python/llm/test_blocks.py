"""Quantized weights, against what `gguf` decodes."""

import gguf
import numpy as np
import pytest
from helpers.language_models import (
    as_gguf,
    distance,
    encoded,
    gguf_files,
    ids,
    logits_of,
    network,
    saved,
)
from helpers.support import build

import tenloom
from tenloom import te
from tenloom._models.graph import Graph
from tenloom.llm._blocks import BLOCK_TYPES
from tenloom.llm._rounding import GRIDS, on_grid
from tenloom.llm._weights import Stored, Weights
from tenloom.llm.decoder import _product, _rows

each_type = pytest.mark.parametrize("kind", BLOCK_TYPES)


def blocks_and_values(kind, rows=37, columns=512):
    blocks, own = encoded(np.random.default_rng(0).standard_normal((rows, columns), "f"), kind)
    return blocks, gguf.dequantize(blocks, own)


@each_type
def test_each_type_decodes_as_gguf_does(kind):
    blocks, expected = blocks_and_values(kind)
    stored = te.placeholder(blocks.shape, "uint8")
    decoded = BLOCK_TYPES[kind].decoded(stored)
    actual = np.empty_like(expected)
    build(stored, decoded)(blocks, actual)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-7 * np.abs(expected).max())


@each_type
@pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=x86-64"])
def test_a_product_is_that_of_the_rounded_rows_and_keeps_its_bits(kind, target):
    blocks, values = blocks_and_values(kind, 64)
    graph = Graph()
    x = graph.input("x", [graph.size("n", 64, is_often_one=True), 512], "float32")
    (y,) = Weights(graph, {"w": Stored(blocks, kind)}).products(x, ["w"], _product)
    model = graph.model([("y", y)], target)
    for count in (1, 2, 19):
        rows = np.random.default_rng(count).standard_normal((count, 16, 32), "float32")
        scales = np.abs(rows).max(-1, keepdims=True) / 127
        rounded = (np.rint(rows / scales) * scales).reshape(count, 512)
        assert distance(model(rows.reshape(count, 512)), rounded.astype("d") @ values.T) < 2e-6
    assert sum(np.asarray(x).nbytes for _, x in model._params()) <= 1.05 * blocks.nbytes


@pytest.mark.parametrize("kind", [*BLOCK_TYPES, "q8_0", "q5_1"])
@pytest.mark.parametrize("target", ["llvm", "llvm -mcpu=x86-64"])
def test_a_table_that_is_also_a_weight_is_kept_once(kind, target):
    floats = np.random.default_rng(0).standard_normal((128, 512), "float32")
    blocks, own = encoded(floats, kind.upper())
    graph = Graph()
    chosen = graph.input("chosen", [graph.size("n", 64, is_often_one=True)], "int32")
    stored, quantize = (Stored(floats), kind) if kind in GRIDS else (Stored(blocks, kind), None)
    weights = Weights(graph, {"w": stored}, quantize)
    rows = _rows(weights["w"], chosen)
    model = graph.model([("rows", rows), ("y", *weights.products(rows, ["w"], _product))], target)
    values = gguf.dequantize(blocks, own)
    for ids_ in ([127], np.random.default_rng(0).permutation(128)):
        actual, y = model(np.int32(ids_))
        np.testing.assert_allclose(actual, values[ids_], rtol=0, atol=1e-6)
        assert distance(y, values[ids_] @ values.T) < 0.01
    with pytest.raises(IndexError):
        model(np.int32([128]))
    assert sum(np.asarray(x).nbytes for _, x in model._params()) <= 1.25 * blocks.nbytes


@pytest.mark.parametrize("kind", GRIDS)
def test_quantizing_gives_the_values_that_gguf_does(kind):
    values = np.random.default_rng(0).standard_normal((37, 96), "float32")
    values[3], values[4] = 0, 1.5
    w, own = te.placeholder(values.shape), gguf.GGMLQuantizationType[kind.upper()]
    build(w, on_grid(w, kind)())(values, actual := np.empty_like(values))
    np.testing.assert_allclose(actual, gguf.dequantize(gguf.quantize(values, own), own), atol=1e-6)


def test_a_file_mixes_types(tmp_path):
    module = network(hidden_size=256, intermediate_size=256, num_hidden_layers=1)
    kinds = {"token_embd": "Q5_K", "output": "Q6_K", "attn_q": "Q4_K", "attn_k": "Q4_K"}
    kinds |= {"attn_v": "BF16", "attn_output": "Q5_0", "ffn_gate": "Q4_1", "ffn_up": "F16"}
    decoded = {}

    def encode(name, values):
        data, kind = encoded(values, kinds.get(name.split(".")[-2], "Q8_0"))
        decoded[name] = gguf.dequantize(data, kind)
        return data, kind

    gguf_files["write"](saved(module, tmp_path), tmp_path / "mixed.gguf", encode, "gpt-2")
    exact = lambda name, _: (decoded[name], gguf.GGMLQuantizationType.F32)  # noqa: E731
    gguf_files["write"](tmp_path, tmp_path / "exact.gguf", exact, "gpt-2")
    mixed, expected = (
        tenloom.llm.load(tmp_path / name).session().feed(ids(20), all_logits=True)
        for name in ("mixed.gguf", "exact.gguf")
    )
    assert 1e-5 < distance(mixed, expected) < 0.03


@pytest.mark.parametrize("kind", ["q8_0", "q5_1"])
def test_quantizing_at_load_is_as_in_a_file(kind, folder, network, tmp_path):
    ours, theirs = (
        model.session().feed(ids(20), all_logits=True)
        for model in (
            tenloom.llm.load(folder, quantize=kind),
            tenloom.llm.load(as_gguf(saved(network, tmp_path), kind.upper())),
        )
    )
    assert distance(ours, theirs) < 5e-3
    assert 1e-4 < distance(ours, logits_of(network, ids(20))) < (0.02 if kind == "q8_0" else 0.2)


def test_a_table_of_float32_that_is_also_a_weight_is_kept_once():
    values = np.random.default_rng(0).standard_normal((128, 512), "float32")
    graph = Graph()
    chosen = graph.input("chosen", [graph.size("n", 64, is_often_one=True)], "int32")
    weights = Weights(graph, {"w": Stored(values)}, None)
    rows = _rows(weights["w"], chosen)
    model = graph.model([("y", *weights.products(rows, ["w"], _product))], "llvm")
    assert distance(model(np.int32([5, 127])), values[[5, 127]] @ values.T) < 1e-5
    assert sum(np.asarray(x).nbytes for _, x in model._params()) == values.nbytes
