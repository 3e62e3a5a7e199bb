import json
import pickle
from pathlib import Path

import pytest
from helpers.support import matmul, run_python

import tenloom
from tenloom import ir, te, tirx

tenloom.register_global_func("reflection.double", lambda x: 2 * x, override=True)


class Window(ir.Attrs, type_key="reflection.Window"):
    size = ir.AttrField(int, lower_bound=1)
    scale = ir.AttrField(float, 1)
    padding = ir.AttrField(ir.Array, (0, 0))
    hook = ir.AttrField(ir.EnvFunc, None)


def everything():
    n = te.var("n")
    tensors = matmul(n, 2, 3)
    shared = [n + 1, "text", 2**40, 0.1, True, None]
    return {
        "lists": [shared, shared],
        "by variable": {n: ir.Range(1, n)},
        "tensor": tensors[2],
        "record": Window(size=3, hook=ir.EnvFunc("reflection.double")),
        "any": ir.make_node("DictAttrs", x=1, y=["a"]),
        "module": ir.IRModule({"f": te.create_prim_func(tensors)}, {"note": "kept"}),
    }


SAMPLE = Path(__file__).parents[2] / "data" / "containers-ir-v2.json"


@pytest.mark.parametrize(
    "text", [lambda: ir.save_json(everything()), SAMPLE.read_text], ids=["now", "stored"]
)
def test_containers_keep_their_values_and_their_sharing(text):
    loaded = ir.load_json(text())
    assert ir.save_json(loaded) == ir.save_json(everything())
    assert ir.structural_equal(loaded, everything(), map_free_vars=True)
    first, second = loaded["lists"]
    assert first is second
    assert first[1:] == ("text", 2**40, 0.1, True, None)
    assert first[0].a.same_as(loaded["tensor"].shape[0])
    assert loaded["by variable"][first[0].a].min.value == 1
    assert (loaded["record"].size, loaded["record"].hook(4)) == (3, 8)
    assert loaded["any"].y[0].value == "a"
    assert loaded["module"].attrs == {"note": "kept"}


def test_all_of_it_pickles():
    values = everything()
    for value in [
        *map(values.get, ["tensor", "record", "any", "module"]),
        ir.Map({1: ir.Array([2])}),
    ]:
        assert ir.structural_equal(pickle.loads(pickle.dumps(value)), value, True)


def test_targets_and_tensors_are_saved():
    target, values = tenloom.target.Target("llvm -mattr=+avx2", "llvm"), [[1.5, 2]]
    loaded = ir.load_json(ir.save_json([target, tenloom.runtime.tensor(values)]))
    assert (loaded[0], loaded[1].numpy().tolist()) == (target, values)


def test_the_order_of_a_map_does_not_count():
    assert ir.structural_equal({"a": 1, "b": [2]}, {"b": (2,), "a": tirx.const(1)})
    assert ir.structural_hash({"a": 1, "b": 2}) == ir.structural_hash({"b": 2, "a": 1})
    assert not ir.structural_equal({"a": 1, "b": 2}, {"a": 2, "b": 1})
    assert not ir.structural_equal(Window(size=1), Window(size=2))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "size is required"),
        ({"size": 0}, "lower bound 1"),
        ({"size": "3"}, "expected int"),
        ({"size": 1, "sise": 1}, "no field 'sise'"),
        ({"size": 1, "hook": print}, "expected EnvFunc"),
    ],
)
def test_a_record_is_checked(fields, message):
    with pytest.raises(tenloom.error.Error, match=message):
        ir.make_node("reflection.Window", **fields)


def test_a_saved_record_is_checked_again():
    text = ir.save_json(Window(size=12345))
    for old, new in [("12345", "-1"), ("reflection.Window", "other"), ("tenloom.Map", "what")]:
        with pytest.raises(ValueError, match="load_json"):
            ir.load_json(text.replace(old, new))


def test_nodes_by_name():
    assert ir.make_node("ir.IntImm", dtype="int8", value=5).dtype == "int8"
    a = te.placeholder((3,))
    assert ir.make_node("Tensor", shape=a.shape, dtype=a.dtype, op=a.op, value_index=0) == a
    for key, fields in [("Nothing", {}), ("IntImm", {"dtype": "int8", "size": 1})]:
        with pytest.raises(tenloom.error.Error):
            ir.make_node(key, **fields)


def test_deep_nesting_is_an_error():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="holds itself"):
        ir.save_json(loop)
    for depth in (2000, 100_000):
        nodes = [{"kind": "Tuple", "items": [i - 1] * (i > 0)} for i in range(depth)]
        with pytest.raises(ValueError, match="load_json"):
            ir.load_json(json.dumps({"format": "tenloom.ir", "version": 2, "nodes": nodes}))
    with pytest.raises(ValueError, match="load_json"):
        ir.load_json("[" * 10**6 + "]" * 10**6)


def test_a_long_chain_of_stages_needs_no_deep_stack():
    program = """
        from tenloom import ir, te
        x = te.placeholder(())
        for _ in range(20_000):
            x = te.compute((), lambda: x + 1)
        y = ir.load_json(ir.save_json(x))
        print(ir.structural_equal(x, y), ir.structural_hash(x) == ir.structural_hash(y))
    """
    assert run_python(program) == "True True"
