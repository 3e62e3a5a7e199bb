import json
import pickle
from pathlib import Path

import pytest
from helpers.formulas import Program
from helpers.support import assert_close, matmul, random, run

import tenloom
from tenloom import ir, te, tirx

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def function_of(seed):
    program = Program(seed)
    sizes = [size for size in program.sizes.values() if not isinstance(size, int)]
    return te.create_prim_func([*sizes, *(t.formal for t in program.inputs + program.outputs)])


@pytest.mark.parametrize("seed", range(40))
def test_json_equality_and_hash_agree(seed):
    func = function_of(seed)
    text = ir.save_json(func)
    loaded = ir.load_json(text)
    assert ir.save_json(loaded) == text
    assert loaded.script() == func.script()
    for twin in (loaded, function_of(seed), pickle.loads(pickle.dumps(func))):
        ir.assert_structural_equal(twin, func)
        assert ir.structural_hash(twin) == ir.structural_hash(func)
    assert not ir.structural_equal(func, function_of(seed + 1))
    assert ir.structural_hash(func) != ir.structural_hash(function_of(seed + 1))
    compile(func.script(), "script", "exec")


def test_variables_are_identities():
    x, y, other_x = te.var("x"), te.var("y"), te.var("x")
    assert not ir.structural_equal(x + y, other_x + y)
    assert ir.structural_equal(x + y, other_x + y, map_free_vars=True)
    assert not ir.structural_equal(x + y, x + x, map_free_vars=True)
    assert x in [y, x]
    assert x not in [other_x]
    assert str(x * (other_x - 1)) == "x * (x_1 - 1)"


def test_node_classes():
    x = te.var("x")
    assert isinstance(x + 1, tirx.Add)
    assert (x + 1).a.same_as(x)
    assert isinstance(tirx.Add(2, 3), tirx.IntImm)
    assert tirx.Cast("float64", x).value.same_as(x)
    assert tirx.IntImm("uint64", 2**64 - 1).value == 2**64 - 1


def test_script_of_a_matmul():
    assert (
        te.create_prim_func(matmul(te.var("m"), 2, 3)).script()
        == """\
@T.prim_func
def main(A_handle: T.handle, B: T.Buffer((3, 2), "float32"), C_handle: T.handle):
    m = T.int32()
    A = T.match_buffer(A_handle, (m, 3), "float32")
    C = T.match_buffer(C_handle, (m, 2), "float32")
    for i, j, k in T.grid(m, 2, 3):
        with T.sblock("C"):
            v_i, v_j, v_k = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[v_i, v_j] = T.float32(0.0)
            C[v_i, v_j] = C[v_i, v_j] + A[v_i, v_k] * B[v_k, v_j]"""
    )


def test_a_deep_graph_is_saved_compared_and_dropped_without_recursion():
    last = te.placeholder((2,))
    for _ in range(20000):
        last = te.compute((2,), lambda i, before=last: before[i] + 1)
    loaded = ir.load_json(ir.save_json(last))
    assert ir.structural_equal(loaded, last)
    assert ir.structural_hash(loaded) == ir.structural_hash(last)


SAMPLE = Path(__file__).parents[2] / "data" / "matmul-ir-v1.json"


def test_version_1_still_loads_and_runs():
    x, y = random((5, 3)), random((3, 2))
    assert_close(run(tenloom.compile(ir.load_json(SAMPLE.read_text())), [x, y], x @ y), x @ y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "parse error"),
        ("[" * 100000, "parse error"),
        ("[]", "format"),
        ('{"format": "tenloom.ir", "version": 99, "nodes": []}', "version 99"),
        ('{"format": "tenloom.ir", "version": 1, "nodes": []}', "no nodes"),
        ('{"format": "tenloom.ir", "version": 1, "nodes": [{"kind": "Tree"}]}', "node 0.*'Tree'"),
    ],
    ids=range(6),
)
def test_bad_json_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        ir.load_json(text)


def test_no_damaged_field_gets_past_loading_and_compiling():
    document = json.loads(SAMPLE.read_text())
    refused = 0
    for position, node in enumerate(document["nodes"]):
        for name, original in node.items():
            for wrong in (None, -1, 0, position - 1, position, "bool", [], [0], 1.5):
                node[name] = wrong
                try:
                    tenloom.compile(ir.load_json(json.dumps(document)), schedule=position % 2)
                except (ValueError, IndexError):
                    refused += 1
            node[name] = original
    assert refused > 500


def test_version_2_still_loads_and_runs():
    count_digits = ir.load_json(SAMPLE.with_name("count-ir-v2.json").read_text())
    assert count_digits.attrs["base"] == [10, "decimal"]
    assert tenloom.compile(count_digits)(12345) == 5
