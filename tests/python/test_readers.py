import collections
import json

import numpy as np
import pytest
from fuzz.readers import MODEL_READERS, READERS, check_reader

import tenloom


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_taken_or_refused(name):
    tally = collections.Counter()
    for seed in range(300):
        check_reader(name, seed, tally)
    assert min(tally["readers", name, outcome] for outcome in (True, False)) > 10


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODEL_READERS)
def test_a_damaged_model_is_taken_or_refused(name):
    tally = collections.Counter()
    for seed in range(25):
        check_reader(name, seed, tally)
    assert min(tally["readers", name, outcome] for outcome in (True, False)) > 0


@pytest.mark.parametrize("setting", ["num_hidden_layers", "head_dim", "hidden_size"])
def test_a_vast_setting_of_a_language_model_is_refused_at_once(setting, tmp_path):
    from helpers import language_models

    path = language_models.saved(language_models.network(), tmp_path) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {setting: 2**40}))
    with pytest.raises(ValueError, match=str(2**40)):
        tenloom.llm.load(tmp_path)


def test_a_vast_count_of_parts_is_refused_at_once():
    with pytest.raises(ValueError, match="limit of 100,000"):
        tenloom.topi.split(tenloom.te.placeholder((tenloom.te.var("n"),)), 2**30)


def test_a_reduction_with_a_negative_extent_is_empty():
    x, k = tenloom.te.placeholder((4, 8)), tenloom.te.reduce_axis((0, -3))
    total = tenloom.te.compute((4,), lambda i: tenloom.te.sum(x[i, k], axis=k))
    result = np.ones(4, "float32")
    tenloom.compile(tenloom.te.create_prim_func([x, total]))(np.ones((4, 8), "float32"), result)
    assert not result.any()


def test_a_tuple_of_tensors_prints():
    text = tenloom.ir.save_json(tenloom._core.make("Tuple", items=[tenloom.te.placeholder((2,))]))
    assert "Tensor" in repr(tenloom.ir.load_json(text))
