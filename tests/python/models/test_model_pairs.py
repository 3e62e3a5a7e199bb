"""A model's library and its parameters go together, and replace nothing else."""

import contextlib
import platform
import resource
import shutil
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
from tenloom.runtime import load_param_dict_from_file, save_param_dict_to_file

DATA = Path(__file__).parents[2] / "data"
X = np.ones((2, 256), "float32")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the samples are for x86-64")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def scaled(weight=1, gain=1):
    """Each output on X is 256 times the two."""
    return onnx_model(
        """g (float[2, 256] x) => (float[2, 256] y) {
            sums = MatMul(x, w)
            y = Mul(sums, gain)
        }""",
        w=np.full((256, 256), weight, "float32"),
        gain=np.array(gain, "float32"),
    )


@contextlib.contextmanager
def files_up_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("location", ["net.params", "net.so"])
def test_external_weights_are_not_replaced(location, capsys):
    onnx.save(scaled(), "net.onnx", save_as_external_data=True, location=location)
    before = files()
    for options in ([], ["-o", "net.so"]):
        assert main(["compile", "net.onnx", *options]) == 1
        assert location in capsys.readouterr().err
        assert files() == before


@pytest.mark.parametrize("content", [b"", b"notes", None])
@pytest.mark.parametrize("has_library", [False, True])
def test_parameters_that_no_export_wrote_are_not_replaced(content, has_library):
    model = tenloom.from_onnx(scaled())
    if has_library:
        model.export_library("net.so")
    if content is None:
        save_param_dict_to_file({"w": X}, "net.params")
    else:
        Path("net.params").write_bytes(content)
    before = files()
    with pytest.raises(OSError, match=r"net\.params' is in the way"):
        model.export_library("net.so")
    assert files() == before


def test_the_command_line_replaces_no_input_and_no_strangers_library(capsys):
    onnx.save(scaled(), "net.onnx")
    shutil.copy("net.onnx", "odd.so")
    np.save("x.npy", X)
    Path("link.npy").symlink_to("x.npy")
    Path("net.so").write_bytes(b"someone's")
    before = files()
    for command, cause in [
        ("compile net.onnx", "in the way"),
        ("compile odd.so", "is an input"),
        ("run net.onnx x.npy -o ./x.npy", "is an input"),
        ("run net.onnx x=x.npy -o link.npy", "is an input"),
    ]:
        assert main(command.split()) == 1
        assert cause in capsys.readouterr().err
        assert files() == before
    assert main(["compile", "net.onnx", "-o", "net.so"]) == main(["compile", "net.onnx"]) == 0


def test_a_full_disk_leaves_the_old_pair():
    tenloom.from_onnx(scaled()).export_library("net.so")
    before, new = files(), tenloom.from_onnx(scaled(2, 3))
    assert len(before["net.so"]) < 200_000 < len(before["net.params"])
    with files_up_to(200_000), pytest.raises(OSError, match=r"net\.params"):
        new.export_library("net.so")
    assert files() == before
    new.export_library("net.so")
    assert (tenloom.load_model("net.so")(X) == 256 * 6).all()


@pytest.mark.parametrize("other", [{"weight": 2}, {"gain": 2}])
def test_a_mixed_pair_is_refused(other):
    tenloom.from_onnx(scaled()).export_library("old.so")
    tenloom.from_onnx(scaled(**other)).export_library("new.so")
    with pytest.raises(ValueError, match="another export"):
        tenloom.load_model("new.so", "old.params")
    # The function that C calls.
    load = tenloom.runtime.load_module("new.so")["load_params"]
    for source in ("old.params", Path("old.params").read_bytes()):
        with pytest.raises(ValueError, match="another export"):
            load(source)


def test_what_was_packed_for_other_code_is_refused_in_any_form():
    model = tenloom.from_onnx(scaled())
    tenloom.from_onnx(scaled(weight=2)).export_library("same.so")
    tenloom.from_onnx(scaled(gain=2)).export_library("other.so")
    for source in ("other.params", load_param_dict_from_file("other.params")):
        with pytest.raises(ValueError, match=r"another export|not this model's"):
            model.load_params(source)
    for source in ("same.params", load_param_dict_from_file("same.params")):
        model.load_params({"w": np.zeros((256, 256), "float32")})
        model.load_params(source)
        assert (model(X) == 512).all()


@on_x86
@pytest.mark.parametrize("version", ["model1", "model2", "checksums"])
def test_each_version_loads_and_is_exported_over(version):
    for suffix in (".so", ".params"):
        shutil.copy(DATA / f"dense-x86_64-{version}{suffix}", f"net{suffix}")
    assert_near(tenloom.load_model("net.so")(*dense_inputs()), dense_reference(*dense_inputs()))
    tenloom.from_onnx(scaled()).export_library("net.so")
    assert (tenloom.load_model("net.so")(X) == 256).all()


@on_x86
def test_versions_do_not_mix():
    tenloom.from_onnx(dense_model(), target="llvm -mcpu=x86-64").export_library("net.so")
    with pytest.raises(ValueError, match="another export"):
        tenloom.load_model(DATA / "dense-x86_64-model1.so", "net.params")
    with pytest.raises(ValueError, match="not this model's"):
        tenloom.load_model("net.so", DATA / "dense-x86_64-model1.params")


@pytest.mark.parametrize("is_exported", [False, True])
def test_each_given_weight_is_used_or_refused(is_exported):
    weights = {
        "w": np.float32([1, 2]),
        "gain": np.array(3, "float32"),
        "exponent": np.float32([2]),
        "shape": np.int64([2, 1]),
        "spare": np.float32([1, 2]),
    }
    network = onnx_model(
        """g (float[2] x) => (float[2, 1] y) {
            a = Mul(x, w)
            b = Mul(a, gain)
            c = Pow(b, exponent)
            d = Add(c, exponent)
            y = Reshape(d, shape)
        }""",
        **weights,
    )
    model = tenloom.from_onnx(network)
    if is_exported:
        model.export_library("net.so")
        model = tenloom.load_model("net.so")
    model.load_params(weights | {"w": np.float32([2, 3]), "spare": np.float32([0, 0])})
    for name in ("gain", "exponent", "shape"):
        with pytest.raises(ValueError, match=f"'{name}' is part of the model's code"):
            model.load_params(weights | {name: np.asarray(weights[name] + 1)})
    with pytest.raises(ValueError, match="no parameter 'gian'"):
        model.load_params(weights | {"gian": weights["gain"]})
    assert model([1, 1]).tolist() == [[38], [83]]


def test_one_new_weight_among_packed_ones_is_not_ignored():
    weights = {name: np.ones((64, 64), "float32") for name in "vw"}
    text = "g (float[8, 64] x) => (float[8, 64] y) { a = MatMul(x, v)\n y = MatMul(a, w) }"
    model = tenloom.from_onnx(onnx_model(text, **weights))
    model.export_library("net.so")
    with pytest.raises(ValueError, match="lack 'v'"):
        model.load_params(load_param_dict_from_file("net.params") | {"w": weights["w"] * 2})


def test_a_state_dict_loads_whole():
    module = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)).eval()
    x = torch.ones(3, 4)
    with torch.no_grad():
        model = tenloom.from_torch(torch.export.export(module, (x,)))
        for tensor in module.state_dict().values():
            tensor += 1
        model.load_params(module.state_dict())
        assert_near(model(x), module(x))


def test_no_flipped_bit_of_an_export_goes_unnoticed():
    program = "g (float[2, 3] x) => (float[2, 2] y) { sums = MatMul(x, w) y = Add(sums, b) }"
    weights = {"w": np.ones((3, 2), "float32"), "b": np.zeros(2, "float32")}
    tenloom.from_onnx(onnx_model(program, **weights)).export_library("net.so")
    model, whole = tenloom.load_model("net.so"), Path("net.params").read_bytes()
    for bit in range(8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match=r"cannot read|another export|not exported with"):
            model.load_params(damaged)
    assert model(np.ones((2, 3), "float32")).tolist() == [[3, 3], [3, 3]]


def test_the_checksum_is_fletchers():
    weight = np.random.default_rng(0).standard_normal(100_001).astype("float16")
    program = "g (float16[100001] x) => (float16[100001] y) { y = Mul(x, w) }"
    tenloom.from_onnx(onnx_model(program, w=weight)).export_library("net.so")
    whole = Path("net.params").read_bytes()
    ((name, _),) = load_param_dict_from_file("net.params").items()
    record = whole[40 + len(name) :]
    first, second = 1, 0
    for part in (name.encode(), record[16:]):
        for word in np.frombuffer(part + bytes(-len(part) % 4), "<u4").tolist():
            first = (first + word) % 0xFFFFFFFF
            second = (second + first) % 0xFFFFFFFF
    assert int.from_bytes(record[8:16], "little") == second << 32 | first
