import os
import subprocess
import sys

import numpy as np
import pytest
from helpers.support import assert_same, build, run

from tenloom import te


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENLOOM_CACHE", str(tmp_path))
    return tmp_path / "kernels"


def check_filler(value, name="out", **options):
    kernel = build(te.compute((40,), lambda i: value, name=name), **options)
    expected = np.full(40, value, "int32")
    assert_same(run(kernel, [], expected), expected)


def identities(folder):
    """An entry that is written again is another file."""
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


def test_the_key_is_the_function_the_target_and_the_options(folder):
    check_filler(1)
    first = identities(folder)
    check_filler(1)
    assert identities(folder) == first
    check_filler(2)
    check_filler(1, name="other")
    check_filler(1, schedule=False)
    for triple in ("x86_64 -mcpu=x86-64", "x86_64 -mcpu=x86-64-v2"):
        build(te.compute((40,), lambda i: 1, name="out"), target=f"llvm -mtriple={triple}")
    assert len(identities(folder)) == 6


def test_a_damaged_entry_is_rebuilt(folder):
    check_filler(3)
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    flipped = [
        whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 211)
    ]
    for damaged in [b"", whole[:9], whole[:-1], bytes(len(whole)), b"\xff" * 99, *flipped]:
        entry.write_bytes(damaged)
        check_filler(3)
        assert entry.read_bytes() == whole


def test_it_is_private_or_unused(folder):
    check_filler(1)
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}
    folder.chmod(0o777)
    check_filler(2)
    assert len(identities(folder)) == 1


def test_a_folder_that_cannot_be_made_costs_only_time(folder, monkeypatch):
    (folder.parent / "file").touch()
    monkeypatch.setenv("TENLOOM_CACHE", str(folder.parent / "file" / "below"))
    check_filler(1)


def test_it_stays_within_its_bound_and_keeps_what_is_used(folder, monkeypatch):
    monkeypatch.setenv("TENLOOM_CACHE_BYTES", "30000")
    check_filler(0)
    favourite = identities(folder)
    for value in range(1, 30):
        check_filler(value)
        check_filler(0)
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 30000
    assert favourite.items() < identities(folder).items()


def test_processes_that_share_it_may_be_killed_at_any_time(folder):
    program = """
import itertools, numpy, tenloom
for value in itertools.cycle(range(25)):
    out = numpy.empty(40, "int32")
    filled = tenloom.te.compute((40,), lambda i: value, name="out")
    tenloom.compile(tenloom.te.create_prim_func([filled]))(out)
    print((out == value).all(), flush=True)
"""
    environment = os.environ | {"TENLOOM_CACHE_BYTES": "40000"}
    children = [
        subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment)
        for _ in range(4)
    ]
    try:
        for child in children:
            assert {child.stdout.readline() for _ in range(40)} == {b"True\n"}
            child.kill()
    finally:
        for child in children:
            child.kill()
            child.communicate()
    for value in range(25):
        check_filler(value)
