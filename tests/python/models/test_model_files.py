"""Exported models, and the command line."""

import itertools
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers.small_networks import (
    assert_near,
    dense_inputs,
    dense_model,
    dense_reference,
    onnx_model,
)

import tenloom
from tenloom._cli import main
from tenloom.contrib.graph_executor import GraphModule


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense_model(), "dense.onnx")
    x, gain = dense_inputs()
    np.save("x.npy", x)
    np.save("gain.npy", gain)
    np.savez("both.npz", x=x, gain=gain)
    return tmp_path


def test_a_loaded_model_is_a_graph_module(folder):
    tenloom.from_onnx("dense.onnx").export_library("it's here.so")
    x, gain = dense_inputs()
    assert_near(tenloom.load_model("it's here.so")(x, gain), dense_reference(x, gain))
    module = GraphModule(tenloom.runtime.load_module("it's here.so")["default"](tenloom.cpu()))
    module.set_input("x", x)
    with pytest.raises(ValueError, match="'gain' has not been set"):
        module.run()
    module.set_input(1, tenloom.runtime.tensor(gain))
    assert (module.get_input("gain").numpy() == gain).all()
    with pytest.raises(RuntimeError, match="load_params"):
        module.run()
    module.load_params((folder / "it's here.params").read_bytes())
    module.run()
    assert_near(
        [module.get_output(0).numpy(), module.get_output("top").numpy()], dense_reference(x, gain)
    )
    with pytest.raises(ValueError, match="no output 2"):
        module.get_output(2)


@pytest.mark.parametrize(
    "inputs", [["x.npy", "gain.npy"], ["gain=gain.npy", "x.npy"], ["both.npz"]]
)
def test_compile_and_run(folder, inputs):
    assert main(["compile", "dense.onnx"]) == 0
    assert main(["run", "dense.so", "-o", "out.npz", *inputs]) == 0
    with np.load("out.npz") as outputs:
        assert_near([outputs["y"], outputs["top"]], dense_reference(*dense_inputs()))


def save_doubler(dtype):
    onnx.save(onnx_model(f"g ({dtype}[2] x) => ({dtype}[2] y) {{ y = Add(x, x) }}"), "net.onnx")


@pytest.mark.parametrize("given", ["v.npy", "V.NPY", "v.npz", "x=v.npz"])
@pytest.mark.parametrize("dtype", ["float", "bfloat16", "int32"])
def test_run_takes_what_numpy_saves_by_default(folder, given, dtype):
    save_doubler(dtype)
    np.save("v.npy", [1.0, 3.0])
    np.savez("v.npz", [1.0, 3.0])
    shutil.copy("v.npy", "V.NPY")
    assert main(["run", "net.onnx", given, "-o", "Y.NPY"]) == 0
    assert np.load("Y.NPY").tolist() == [2, 6]


@pytest.mark.parametrize(
    ("dtype", "value"), [("int32", 1.5), ("int32", 2**31), ("float", 1e39), ("float", 1j)]
)
def test_run_does_no_more_than_round(folder, capsys, dtype, value):
    save_doubler(dtype)
    np.save("v.npy", [value, 0])
    assert main(["run", "net.onnx", "v.npy"]) == 1
    assert "the input 'x' takes" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["net.SO", "net.so.1", os.fsdecode(b"caf\xe9/net.so")])
@pytest.mark.parametrize("is_renamed", [False, True])
def test_names_of_libraries(folder, name, is_renamed):
    library = Path(name)
    library.parent.mkdir(exist_ok=True)
    source, exported = library.with_name("net.onnx"), library.with_name("net.so")
    onnx.save(dense_model(), "net.onnx", save_as_external_data=True, location="w", size_threshold=0)
    for file in ("net.onnx", "w"):
        Path(file).rename(library.with_name(file))
    assert main(["compile", str(source), "-o", str(exported if is_renamed else library)]) == 0
    if is_renamed:
        exported.rename(library)
    assert main(["run", name, "both.npz", "-o", str(library.with_name("out.npz"))]) == 0
    with np.load(library.with_name("out.npz")) as outputs:
        assert_near([outputs["y"], outputs["top"]], dense_reference(*dense_inputs()))


def test_a_model_for_another_cpu_exports_its_own_weights(folder):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    model = tenloom.from_onnx("dense.onnx", target=f"llvm -mtriple={other}-linux-gnu")
    with pytest.raises(ValueError, match="only be exported"):
        model(*dense_inputs())
    model.export_library("other.so")
    assert tenloom.runtime.load_param_dict_from_file("other.params").keys() == {"w", "b"}


def test_a_program_of_pytorch(folder):
    layer, x = torch.nn.Linear(5, 7).requires_grad_(False), torch.from_numpy(np.load("x.npy"))
    torch.export.save(torch.export.export(layer, (x,)), "layer.pt2")
    assert main(["run", "layer.pt2", "x.npy", "-o", "y.npy"]) == 0
    assert_near(np.load("y.npy"), layer(x))


def test_bench_has_a_row_for_each_kernel(folder, capsys):
    assert main(["bench", "dense.onnx", "--shape", "x=8,5", "--shape", "gain=8,1"]) == 0
    heading, *rows, total = capsys.readouterr().out.splitlines()
    assert heading.split() == ["ms", "share", "calls", "kernel"]
    assert any("matmul" in row and "(8, 20)" in row for row in rows)
    assert "ms a call" in total


@pytest.mark.parametrize(
    ("option", "file"), [("--trace", "trace.json"), ("--trace=my run.json", "my run.json")]
)
def test_a_trace_has_each_kernel_inside_its_call(folder, option, file):
    name = 'a "quoted" \\ name.onnx'
    shutil.copy("dense.onnx", name)
    assert main(["bench", name, "both.npz", "--repeat", "3", option]) == 0
    title, *spans = json.loads(Path(file).read_text())["traceEvents"]
    assert title["args"] == {"name": name}
    calls = [span for span in spans if span["cat"] == "call"]
    assert len(calls) == 3
    labels = [label for label, _ in tenloom.from_onnx(name).profile(*dense_inputs())]
    for call in calls:
        inside = [s for s in spans if call["ts"] < s["ts"] < call["ts"] + call["dur"]]
        assert [span["name"] for span in inside] == labels
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(inside))


def test_a_trace_does_not_replace_an_input(folder, capsys):
    before = Path("x.npy").read_bytes()
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "dense.onnx", "--trace", "x.npy", "gain.npy"])
    shutil.copy("x.npy", "x.json")
    assert main(["bench", "dense.onnx", "x.json", "gain.npy", "--trace", "x.json"]) == 1
    assert "is an input" in capsys.readouterr().err
    assert Path("x.npy").read_bytes() == Path("x.json").read_bytes() == before


def test_info():
    text = subprocess.check_output([sys.executable, "-m", "tenloom", "info"], text=True)
    assert {"CPU", "LLVM", "Devices", "BLAS", "Cache"} <= {
        line.split()[0] for line in text.splitlines()
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run missing.onnx", "no file 'missing.onnx'"),
        ("compile x.npy", "not an ONNX model"),
        ("compile dense.onnx -o dense.txt", ".so"),
        ("compile dense.onnx --target nothing", "nothing"),
        ("run dense.onnx x.npy", "expected the inputs x, gain"),
        ("run dense.onnx dense.onnx", "not a whole .npy"),
        ("run dense.onnx both.npz x=x.npy", "twice"),
        ("run dense.onnx both.npz -o y.npy", ".npz for 2 outputs"),
        ("bench dense.onnx", "--shape"),
    ],
)
def test_errors_take_one_line(folder, capsys, arguments, cause):
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_wrong_usage_takes_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "dense.onnx", "--shape", "1x2"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "NAME=" in line
