"""What can be checked of CUDA with its compiler, and no device."""

import re

import pytest
from helpers.bound_schedules import KERNELS, product
from helpers.matrix_products import PRODUCTS

import tenloom
from tenloom import _core, te


def has_nvrtc():
    try:
        return bool(_core.nvrtc_file())
    except FileNotFoundError:
        return False


NO_SPILLS = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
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
    assert NO_SPILLS in report
    assert ptx.count("fma.rn.f32") > 8 * ptx.count("ld.shared")
    assert "ld.global" not in ptx  # The operands are copied while the threads go on.
    for access in ("ld.shared", "st.global"):
        assert all(".v4." in line for line in ptx.splitlines() if access in line)


@with_nvrtc
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_90a"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_tensor_cores_do_not_spill(name, arch):
    module = tenloom.compile(PRODUCTS[name]()[0], f"cuda -arch={arch} -multi_processor_count=1")
    report = module.inspect_source("ptxas")
    assert "mma" in module.explain().partition("Scratch")[0]
    assert report.count(NO_SPILLS) == report.count("spill stores") > 0
    assert "serialized" not in report


@with_nvrtc
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_are_rounded_by_the_hardware(dtype):
    A = te.placeholder((8,))
    module = tenloom.compile(te.create_prim_func([A, A.astype(dtype)]), "cuda -arch=sm_80")
    assert re.search(r"cvt\.rn\.b?f16\.f32", module.inspect_source("ptx"))


@with_nvrtc
@pytest.mark.parametrize("name", ["map", "layer_norm", "total"])
def test_memory_is_read_in_vectors(name):
    target = "cuda -arch=sm_80 -multi_processor_count=1"
    ptx = tenloom.compile(KERNELS[name]()[0], target).inspect_source("ptx")
    assert re.search(r"ld\.global(\.nc)?\.v4", ptx)


@with_nvrtc
def test_an_unknown_architecture_is_named():
    with pytest.raises(RuntimeError, match="sm_11"):
        tenloom.compile(KERNELS["map"]()[0], "cuda -arch=sm_11")
