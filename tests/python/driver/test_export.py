"""Kernels that ship: libraries, headers, C and C++."""

import os
import pickle
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.emulation import AARCH64, emulator, on_x86
from helpers.small_networks import assert_near, vision
from helpers.support import assert_close, build, matmul, random, run, run_command

import tenloom
from tenloom import te, tirx
from tenloom.runtime import load_module

ROOT = Path(__file__).parents[3]
PREFIX = Path(tenloom.install_prefix())


def filler(value, **options):
    return build(te.compute((3,), lambda i: value), **options)


def filled(module):
    return run(module, [], np.empty(3, "int32"))[0]


def test_an_exported_library_loads_and_checks_its_calls(tmp_path):
    path = tmp_path / "-a b'$(c).so"
    build(*matmul(te.var("m"), 200, te.var("k"))).export_library(path)
    assert {p.name for p in tmp_path.iterdir()} == {path.name, path.with_suffix(".h").name}
    module = load_module(path)
    x, y = random((150, 90)), random((200, 90)).T
    for function in (module, module["main"]):
        assert_close(run(function, [x, y], x @ y), x @ y)
    with pytest.raises(ValueError, match=r"'B'.*expected shape \(k, 200\)"):
        module(x, x, x)
    for refused in (
        module.inspect_source,
        lambda: pickle.dumps(module),
        lambda: module.export_library(path),
    ):
        with pytest.raises(tenloom.error.Error, match="loaded"):
            refused()


def test_a_library_that_was_replaced_is_loaded_anew(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    modules = []
    for value in range(3):
        filler(value).export_library("same.so")
        modules.append(load_module("same.so"))
    assert [filled(module) for module in modules] == [0, 1, 2]


def test_addons_serve_call_extern(tmp_path):
    (tmp_path / "addon.c").write_text("int from_an_addon(int i) { return 40 + i; }")
    kernel = build(te.compute((3,), lambda i: tirx.call_extern("int32", "from_an_addon", i + 2)))
    run_command("cc", "-fPIC", "-c", "addon.c", cwd=tmp_path)
    run_command("ar", "rc", "addon.a", "addon.o", cwd=tmp_path)
    for addon in ("addon.c", "addon.a"):
        kernel.export_library(tmp_path / "k.so", addons=[tmp_path / addon])
        assert filled(load_module(tmp_path / "k.so")) == 42


def test_a_failed_export_changes_nothing(tmp_path):
    path = tmp_path / "k.so"
    filler(1).export_library(path)
    (tmp_path / "mine.h").write_text("int mine;")
    before = {p: p.read_bytes() for p in tmp_path.iterdir()}
    for target, options, message in [
        (path, {"cc": "no-such-compiler"}, "cannot run 'no-such-compiler'"),
        (path, {"options": ["-lno_such_library"]}, "no_such_library"),
        (tmp_path / "k.zip", {}, r"\.so or \.o"),
        (tmp_path / "mine.so", {}, "mine.h' is in the way"),
        (tmp_path / "missing" / "k.so", {}, "No such file"),
    ]:
        with pytest.raises(tenloom.error.Error, match=message):
            filler(2).export_library(target, **options)
    handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(RuntimeError, match="failed to link"):
            filler(2).export_library(path, cc="false")
    finally:
        signal.signal(signal.SIGCHLD, handler)
    assert {p: p.read_bytes() for p in tmp_path.iterdir()} == before


def test_files_that_are_not_libraries_are_refused(tmp_path):
    path = tmp_path / "k.so"
    filler(1).export_library(path)
    whole = path.read_bytes()
    for contents in [b"", b"text" * 99, *(whole[:size] for size in range(100, len(whole), 997))]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"truncated|not a shared library"):
            load_module(path)
    with pytest.raises(ValueError, match="Tenloom did not export it"):
        load_module(PREFIX / "lib" / "libtenloom_runtime.so")
    with pytest.raises(OSError, match="No such file"):
        load_module(tmp_path / "missing.so")


def test_another_abi_version_is_refused(tmp_path):
    path = tmp_path / "k.so"
    filler(1).export_library(path)
    # The table starts with the version and the number of kernels. The manifest follows a name.
    whole = path.read_bytes()
    symbols = run_command("readelf", "-SW", path).split(".data.rel.ro")[1].split()
    start, size = int(symbols[2], 16), int(symbols[3], 16)
    table = whole.index(struct.pack("<II", 5, 1), start, start + size)
    path.write_bytes(whole[:table] + struct.pack("<I", 999) + whole[table + 4 :])
    with pytest.raises(RuntimeError, match="ABI version 999"):
        load_module(path)


@on_x86
def test_abi_version_1_still_loads():
    x, y = random((50, 300)), random((300, 200))
    module = load_module(ROOT / "tests" / "data" / "matmul-x86_64-abi1.so")
    assert_close(run(module, [x, y], x @ y), x @ y)


def test_time_evaluator():
    calls = []
    tenloom.register_func("export.count", lambda: calls.append(0), override=True)
    kernel = build(te.compute((), lambda: tirx.call_packed("export.count")))
    out = np.empty((), "int32")
    result = kernel.time_evaluator(kernel.entry_name, tenloom.cpu(), number=4, repeat=3)(out)
    assert len(calls) == 1 + 4 * 3
    assert len(result.results) == 3
    assert 0 < result.min <= result.median <= result.max
    assert "mean (ms)" in str(result)
    calls.clear()
    result = kernel.time_evaluator("main", number=1, min_repeat_ms=20)(out)
    assert result.mean * len(calls) >= 0.02
    with pytest.raises(ValueError, match="1 or more"):
        kernel.time_evaluator("main", number=0)


def test_the_runtime_is_small_and_stands_alone(tmp_path):
    runtime = PREFIX / "lib" / "libtenloom_runtime.so"
    run_command("strip", runtime, "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").stat().st_size < 10**6
    assert not any(
        name in run_command("ldd", runtime).lower() for name in ("llvm", "tenloom", "python")
    )


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run_command(
        "cmake", "-S", ROOT / "examples" / "native", "-B", folder, f"-DCMAKE_PREFIX_PATH={PREFIX}"
    )
    run_command("cmake", "--build", folder)
    return folder


def test_cpp_compiles_and_c_loads(examples):
    assert run_command(examples / "compile_kernel", examples / "matmul.so") == "7 10 15 22\n"
    assert run_command(examples / "load_kernel", examples / "matmul.so") == "7 10 15 22\n"
    assert "libtenloom.so" not in run_command("ldd", examples / "load_kernel")


def test_c_runs_a_model(examples, tmp_path):
    network, x = vision(), torch.ones(1, 3, 32, 32)
    tenloom.from_torch(torch.export.export(network, (x,))).export_library(tmp_path / "net.so")
    files = tmp_path / "net.so", tmp_path / "net.params"
    printed = run_command(examples / "run_model", *files, *map(str, x.shape))
    assert_near(np.float32(printed.split()), network(x)[0, :4].repeat(3))
    assert "libtenloom.so" not in run_command("ldd", examples / "run_model")


def test_c_decodes_with_a_language_model(examples, tmp_path):
    from helpers import language_models

    network, prompt = language_models.network(), language_models.ids(7)
    folder = language_models.saved(network, tmp_path / "llama")
    run_command(sys.executable, "-m", "tenloom", "compile", folder, cwd=tmp_path)
    files = tmp_path / "llama.so", tmp_path / "llama.params"
    reply = list(map(int, run_command(examples / "decode", *files, "9", *map(str, prompt)).split()))
    assert reply == language_models.logits_of(network, prompt + reply)[6:15].argmax(1).tolist()
    for tokens, cause in ((["999", "5"], "context of 300"), (["1", "301"], "IndexError")):
        done = subprocess.run(
            [examples / "decode", *files, *tokens], capture_output=True, text=True
        )
        assert done.returncode == 1
        assert cause in done.stderr


def test_sessions_run_from_c(examples, tmp_path):
    class Doubling(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.tensor([1.0, 10.0]))

        def forward(self, x):
            return self.total.mul_(2) + x

    model = tenloom.from_torch(torch.export.export(Doubling(), (torch.ones(2),)))
    model.export_library(tmp_path / "net.so")
    printed = run_command(examples / "run_model", tmp_path / "net.so", tmp_path / "net.params", "2")
    assert printed.split() == ["3", "21", "5", "41", "3", "21"]


@on_x86
def test_a_cpu_that_lacks_a_feature_refuses_the_library(examples, tmp_path):
    filler(1, target="llvm -mcpu=x86-64-v4").export_library(tmp_path / "wide.so")
    command = ["qemu-x86_64", "-cpu", "Nehalem", examples / "load_kernel", tmp_path / "wide.so"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "compiled for a CPU with avx, avx2, avx512bw" in done.stderr


CALLER = """
#include <stdio.h>
#include "first.h"
%s
int main(void) {
  enum { M = 37, N = 150, K = 600 };
  static float a[M * K], b[K * N], c[M * N];
  int64_t shapes[][2] = {{M, K}, {K, N}, {M, N}};
  float* arrays[] = {a, b, c};
  DLTensor t[3];
  for (int i = 0; i < 3; ++i)
    t[i] = (DLTensor){arrays[i], {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shapes[i], 0, 0};
  for (int i = 0; i < M * K; ++i) a[i] = i %% 5 - 2;
  for (int i = 0; i < K * N; ++i) b[i] = i %% 7 - 3;
  if (first_main(&t[0], &t[1], 0.5, &t[2]) != 0) return 1;
  for (int i = 0; i < M * N; ++i) printf("%%a ", c[i]);
  %s
  if (first_main(&t[0], &t[0], 0.5, &t[2]) == 0) return 3;
  return !strstr(TenloomErrorMessage(), "expected shape");
}
"""


def scaled_product(target):
    a, b, c = matmul(te.var("m */"), te.var("n"), te.var("k"))
    scale = te.var("int", "float16")
    out = te.compute(c.shape, lambda i, j: te.tanh(c[i, j] * scale / 9), name="A")
    return build(a, b, scale, out, target=target)


def assert_scaled_product(printed):
    x, y = (
        (np.arange(37 * 600) % 5 - 2).reshape(37, 600),
        (np.arange(600 * 150) % 7 - 3).reshape(600, 150),
    )
    assert_close(
        np.float32([float.fromhex(word) for word in printed.split()]), np.tanh(x @ y / 18).ravel()
    )


def test_a_c_program_links_two_libraries_through_their_headers(tmp_path):
    scaled_product("llvm").export_library(tmp_path / "first.so")
    filler(7).export_library(tmp_path / "libsecond.so")
    second = """int32_t v[3]; int64_t three = 3;
                DLTensor u = {v, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &three, 0, 0};
                if (second_main(&u) != 0 || v[2] != 7) return 2;"""
    (tmp_path / "main.c").write_text(CALLER % ('#include "libsecond.h"', second))
    flags = [f"-I{PREFIX}/include", "-Wall", "-Wextra", "-Werror"]
    libraries = [
        tmp_path / "first.so",
        tmp_path / "libsecond.so",
        f"-L{PREFIX}/lib",
        "-ltenloom_runtime",
    ]
    run_command("cc", "-std=c99", "-pedantic", *flags, "main.c", *libraries, cwd=tmp_path)
    run_command("c++", "-fsyntax-only", "-xc++", *flags, "first.h", cwd=tmp_path)
    assert_scaled_product(
        run_command(tmp_path / "a.out", env=os.environ | {"LD_LIBRARY_PATH": PREFIX / "lib"})
    )


@on_x86
def test_an_object_for_aarch64_runs_under_qemu(tmp_path):
    kernel = scaled_product(AARCH64)
    kernel.export_library(tmp_path / "other.so")
    with pytest.raises(RuntimeError, match="compiled for aarch64"):
        load_module(tmp_path / "other.so")

    kernel.export_library(tmp_path / "first.o")
    (tmp_path / "main.c").write_text(CALLER % ("", ""))
    emulator().link("gcc", tmp_path / "main.c", tmp_path / "first.o", "-o", tmp_path / "main")
    assert_scaled_product(emulator().run(tmp_path / "main"))


@on_x86
def test_abi_version_4_still_loads():
    x, y, z = random((200, 64)), random((64, 64)), np.empty((200, 64), "float32")
    load_module(ROOT / "tests" / "data" / "matmul-x86_64-abi4.so")(x, y, z)
    np.testing.assert_allclose(z, x @ y, atol=1e-4)


@on_x86
def test_abi_version_2_still_loads():
    count_digits = load_module(ROOT / "tests" / "data" / "count-x86_64-abi2.so")
    assert count_digits(12345) == 5
    with pytest.raises(AssertionError, match="positive"):
        count_digits(-1)


def test_a_c_program_gets_the_result_of_a_function(tmp_path):
    script = "@T.prim_func\ndef triple(n: T.int64) -> T.int64:\n    return n * 3"
    tenloom.compile(tenloom.script.from_source(script)).export_library(tmp_path / "f.so")
    (tmp_path / "main.c").write_text(
        '#include "f.h"\nint main() { TenloomValue r;'
        "return f_triple(14, &r) || r.as.integer != 42; }"
    )
    libraries = [tmp_path / "f.so", f"-L{PREFIX}/lib", "-ltenloom_runtime"]
    run_command("cc", f"-I{PREFIX}/include", "main.c", *libraries, cwd=tmp_path)
    run_command(tmp_path / "a.out", env=os.environ | {"LD_LIBRARY_PATH": PREFIX / "lib"})


def test_a_linker_of_the_users(tmp_path):
    filler(7).export_library(tmp_path / "f.so", fcompile=tenloom.contrib.cc.create_shared)
    assert filled(load_module(tmp_path / "f.so")) == filled(filler(7))
