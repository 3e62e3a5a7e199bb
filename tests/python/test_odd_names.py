"""A user's name stays a name, wherever it goes."""

import pickle

import numpy as np
import pytest
from helpers.devices import on_device, on_gpus
from helpers.support import assert_round_trips, run_command

import tenloom
from tenloom import te

NAMES = [
    "two words",
    'it\'s "quoted" \\',
    "année_数",
    "for",
    "kernel",
    "T",
    "1st",
    "*/ #error no\n/*",
    "$(touch x); `touch x` -o,x",
    "%s%n{0}",
    "tenloom_library",
]
odd_names = pytest.mark.parametrize("name", NAMES)


def gather(name):
    """Everything in it has the name, and so does the text of its run-time check."""
    n = te.var(name)
    table, places = te.placeholder((n,), name=name), te.placeholder((2,), "int32", name)
    k = te.reduce_axis((0, 2), name)
    out = te.compute((1,), lambda i: te.sum(table[places[k]], axis=k), name)
    return tenloom.lower(te.create_schedule(out.op), [table, places, out], name)[name]


def check(kernel, name):
    out = np.empty(1, "float32")
    kernel(np.float32([1, 2, 4]), np.int32([0, 2]), out)
    assert out == 5
    with pytest.raises(IndexError) as refusal:
        kernel(np.float32([1]), np.int32([0, 2]), out)
    assert name in str(refusal.value)


@odd_names
def test_in_script_json_and_pickles(name):
    function = gather(name)
    assert_round_trips(function)
    loaded = tenloom.ir.load_json(tenloom.ir.save_json(function))
    module = tenloom.compile(tenloom.IRModule({name: loaded}))
    check(pickle.loads(pickle.dumps(module))[name], name)


@odd_names
def test_in_paths_headers_and_linker_commands(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stem = "-" + name.replace("/", "")
    tenloom.compile(tenloom.IRModule({name: gather(name)})).export_library(f"{stem}.so")
    check(tenloom.runtime.load_module(f"{stem}.so")[name], name)
    assert {path.name for path in tmp_path.iterdir()} == {f"{stem}.so", f"{stem}.h"}
    for language in ("c", "c++"):
        include = f"-I{tenloom.install_prefix()}/include"
        header = (tmp_path / f"{stem}.h").read_text()
        run_command("cc", "-fsyntax-only", "-Werror", include, "-x", language, "-", input=header)


@on_gpus
@odd_names
def test_in_the_source_for_a_gpu(name, target):
    check(on_device(tenloom.compile(tenloom.IRModule({name: gather(name)}), target), target), name)


@odd_names
def test_in_parameter_files(name):
    saved = tenloom.runtime.save_param_dict({name: np.float32([3])})
    assert tenloom.runtime.load_param_dict(saved)[name].numpy() == 3
