import os
import resource
import signal
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers.support import DTYPES, assert_same, random, run_python

from tenloom.runtime import (
    load_param_dict,
    load_param_dict_from_file,
    save_param_dict,
    save_param_dict_to_file,
)

DATA = Path(__file__).parents[2] / "data"
both_formats = pytest.mark.parametrize("name", ["weights.params", "weights.safetensors"])


def by_hand(
    name=b"a",
    magic=0xDD5E40F096B4A13F,
    device=1,
    rank=1,
    dtype=(2, 32, 1),
    extent=2,
    size=8,
    count=1,
):
    head = struct.pack("<4Q", 0xF7E58D4F05049CB7, 0, 1, len(name)) + name + struct.pack("<Q", count)
    return head + struct.pack(
        "<QQiiiBBHqq2f", magic, 0, device, 0, rank, *dtype, extent, size, 1, 2
    )


def test_the_bytes_are_those_of_the_format():
    assert save_param_dict({"a": np.float32([1, 2])}) == by_hand()
    assert len(by_hand()) == 97
    old_bools = by_hand(dtype=(1, 1, 1), extent=8)[:-8] + b"\1\0" * 4
    assert load_param_dict(old_bools)["a"].numpy().tolist() == [True, False] * 4


def test_a_file_that_apache_tvm_wrote():
    path = DATA / "apache-tvm-0.27.params"
    params = load_param_dict_from_file(path)
    assert_same(params["größe"].numpy(), np.arange(6, dtype="float16").reshape(2, 3))
    assert_same(params["mask"].numpy(), np.array([True, False]))
    assert_same(params["scalar"].numpy(), np.array(2**40))
    assert params["empty"].shape == (0, 3)
    assert save_param_dict(params) == path.read_bytes()


@both_formats
def test_every_dtype_shape_and_library(tmp_path, name):
    expected = {dtype: random((3, 4), dtype).T[::-1] for dtype in DTYPES}
    expected |= {"größe\n": np.array(1.5), "": np.empty((0, 3), "int8")}
    save_param_dict_to_file(expected | {"torch": torch.nn.Linear(2, 3).weight}, tmp_path / name)
    loaded = load_param_dict_from_file(tmp_path / name)
    assert loaded.pop("torch").shape == (3, 2)
    assert loaded.keys() == expected.keys()
    for key, values in expected.items():
        assert_same(loaded[key].numpy(), values)
        assert not loaded[key].read_only


def test_safetensors_agree_with_their_library(tmp_path):
    path, x = tmp_path / "w.safetensors", torch.rand(2, 3).bfloat16()
    safetensors.torch.save_file({"x": x}, path)
    save_param_dict_to_file(load_param_dict_from_file(path), path)
    assert torch.equal(safetensors.torch.load_file(path)["x"], x)


@both_formats
def test_every_truncation_is_refused(tmp_path, name):
    path = tmp_path / name
    save_param_dict_to_file({"a": np.ones(2), "b": np.ones((1, 2))}, path)
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(ValueError, match=f"cannot read.*{name}"):
            load_param_dict_from_file(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PK\3\4" + by_hand(), "magic number of a parameter file"),
        (by_hand()[:16] + struct.pack("<Q", 2**60) + by_hand()[24:], "truncated"),
        (by_hand()[:24] + struct.pack("<Q", 2**60) + by_hand()[32:], "truncated"),
        (by_hand(count=2), "1 names and 2 tensors"),
        (by_hand(magic=0), "'a' has a wrong magic"),
        (by_hand(device=2), "is on cuda:0"),
        (by_hand(rank=2**30), "has rank 1073741824"),
        (by_hand(dtype=(3, 64, 1)), "unsupported dtype handle"),
        (by_hand(extent=-2), "negative extent"),
        (by_hand(extent=2**62), "larger than"),
        (by_hand(size=4), r"4 bytes of data, but float32 of shape \(2,\) takes 8"),
        (by_hand(extent=2**50, size=2**52), "truncated"),
        (by_hand() + b"\0", "1 bytes follow"),
        (by_hand(name=b"\xff"), "not UTF-8"),
    ],
    ids=range(14),
)
def test_an_inconsistent_file_names_its_fault(data, message):
    with pytest.raises(ValueError, match=message):
        load_param_dict(data)


@both_formats
def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, name):
    path = tmp_path / name
    save_param_dict_to_file({"old": np.ones(1)}, path)
    path.chmod(0o640)
    with pytest.raises(TypeError, match="'text'"):
        save_param_dict_to_file({"text": np.array(["a"])}, path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save_param_dict_to_file({"new": np.ones(1000)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert list(load_param_dict_from_file(path)) == ["old"]
    assert list(tmp_path.iterdir()) == [path]

    link = tmp_path / f"link-{name}"
    link.symlink_to(path)
    save_param_dict_to_file({"new": np.ones(1)}, link)
    assert list(load_param_dict_from_file(path)) == ["new"]
    assert path.stat().st_mode & 0o777 == 0o640


@both_formats
def test_paths_that_are_no_file(tmp_path, name):
    with pytest.raises(FileNotFoundError, match="No such file"):
        load_param_dict_from_file(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="No such file"):
        save_param_dict_to_file({}, tmp_path / "missing" / name)
    (tmp_path / name).symlink_to("target")
    save_param_dict_to_file({}, tmp_path / name)
    assert (tmp_path / "target").exists()


@both_formats
def test_loading_takes_about_the_size_of_the_file(tmp_path, name):
    save_param_dict_to_file({str(i): np.ones(2**23) for i in range(3)}, tmp_path / name)
    program = f"""
        import re, tenloom, safetensors.numpy, ml_dtypes
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        before = peak()
        params = tenloom.runtime.load_param_dict_from_file({str(tmp_path / name)!r})
        print(peak() - before)
    """
    assert int(run_python(program)) < 1.15 * (tmp_path / name).stat().st_size
