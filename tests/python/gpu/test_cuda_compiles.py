"""What can be checked of CUDA with its compiler and its headers, and no device."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from bound_schedules import KERNELS, product

import tenloom
from tenloom import _core, te


def has_nvrtc():
    try:
        return bool(_core.nvrtc_file())
    except FileNotFoundError:
        return False


with_nvrtc = pytest.mark.skipif(not has_nvrtc(), reason="needs NVRTC")
on_architectures = pytest.mark.parametrize("arch", ["sm_80", "sm_90"])


@with_nvrtc
@on_architectures
@pytest.mark.parametrize("name", KERNELS)
def test_a_library_holds_a_cubin(name, arch, tmp_path):
    tenloom.compile(KERNELS[name]()[0], f"cuda -arch={arch}").export_library(tmp_path / "k.o")
    code = (tmp_path / "k.o").read_bytes()
    cubin = code[code.index(b"\x7fELF", 1) :]
    assert int.from_bytes(cubin[18:20], "little") == 190  # EM_CUDA
    assert f".target {arch}".encode() in code


@with_nvrtc
@on_architectures
def test_the_matmul_tile_stays_in_registers(arch):
    module = tenloom.compile(te.create_prim_func(product(2048, 2048, 512)[0]), f"cuda -arch={arch}")
    report, ptx = module.inspect_source("ptxas"), module.inspect_source("ptx")
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    assert int(re.search(r"Used (\d+) registers", report)[1]) <= 128  # So two blocks fit.
    assert ptx.count("fma.rn.f32") == 16 * 8 * 8
    for access in ("ld.global", "ld.shared", "st.global"):
        assert all(".v4." in line for line in ptx.splitlines() if access in line)


@with_nvrtc
@pytest.mark.parametrize("name", ["map", "layer_norm", "total"])
def test_memory_is_read_in_vectors(name):
    ptx = tenloom.compile(KERNELS[name]()[0], "cuda -arch=sm_80").inspect_source("ptx")
    assert re.search(r"ld\.global(\.nc)?\.v4", ptx)


@with_nvrtc
def test_an_unknown_architecture_is_named():
    with pytest.raises(RuntimeError, match="sm_11"):
        tenloom.compile(KERNELS["map"]()[0], "cuda -arch=sm_11")


INCLUDES = [
    *Path(sysconfig.get_path("purelib")).glob("nvidia/*/include"),
    Path("/usr/local/cuda/include"),
]


@pytest.mark.parametrize(
    ("interface", "ours", "theirs"),
    [
        ("CUDA", "runtime/gpu/cuda_api.h", "cuda.h"),
        ("NVRTC", "codegen/source/nvrtc_api.h", "nvrtc.h"),
        ("CUBLAS", "contrib/cublas_api.h", "cublas_v2.h"),
        ("CUDNN", "contrib/cudnn_api.h", "cudnn.h"),
        ("OPENCL", "runtime/gpu/opencl_api.h", "CL/cl.h"),
    ],
)
def test_declarations_agree_with_the_vendors_header(interface, ours, theirs):
    folders = [f"-isystem{folder}" for folder in INCLUDES]
    probe = ["c++", "-E", "-x", "c++", *folders, "-include", theirs, "/dev/null"]
    if subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip(f"needs {theirs}")
    here = Path(__file__).parent
    subprocess.run(
        [
            *("c++", "-std=c++20", "-fsyntax-only", "-w", *folders, f"-I{here.parents[2] / 'src'}"),
            *("-DCL_TARGET_OPENCL_VERSION=120", "-include", theirs, "-include", ours),
            f"-DFUNCTIONS=TENLOOM_{interface}_FUNCTIONS",
            f"-DCONSTANTS=TENLOOM_{interface}_CONSTANTS",
            here / "check_header.cpp",
        ],
        check=True,
    )
