"""What can be checked of ROCm with its compiler, and no device."""

import re
import types

import pytest
import torch
from helpers.bound_schedules import KERNELS, product
from helpers.matrix_products import PRODUCTS

import tenloom
from tenloom import _core, te, topi
from tenloom._jit.libraries import device_of


def has_hiprtc():
    try:
        return bool(_core.hiprtc_file())
    except FileNotFoundError:
        return False


# hipRTC's LLVM replaces the signal stack of its thread, which ASan then cannot free.
pytestmark = pytest.mark.unsanitized

# As the flags of an ELF file number them.
MACHINES = {"gfx90a": 0x3F, "gfx1100": 0x41}
with_hiprtc = pytest.mark.skipif(not has_hiprtc(), reason="needs hipRTC")
on_architectures = pytest.mark.parametrize("arch", MACHINES)


def assert_holds_a_code_object(function, arch, folder):
    tenloom.compile(function, f"rocm -mcpu={arch}").export_library(folder / "k.o")
    code = (folder / "k.o").read_bytes()
    header = code[code.index(b"\x7fELF", 1) :]
    assert int.from_bytes(header[18:20], "little") == 224  # EM_AMDGPU
    assert header[48] == MACHINES[arch]


@with_hiprtc
@on_architectures
@pytest.mark.parametrize("name", KERNELS)
def test_a_library_holds_a_code_object(name, arch, tmp_path):
    assert_holds_a_code_object(KERNELS[name]()[0], arch, tmp_path)


@with_hiprtc
@on_architectures
def test_attention_atomics_and_the_math_functions_compile(arch, tmp_path):
    Q, places = te.placeholder((2, 70, 32)), te.placeholder((4000,), "int32")
    results = [topi.nn.softmax(Q @ topi.transpose(Q, (0, 2, 1))) @ Q]
    inputs = [te.placeholder((4000,), dtype) for dtype in ("float32", "float64", "int64")]
    for x in inputs:
        results += [topi.scatter_elements(x, places, x, 0, mode) for mode in ("add", "max")]
    names = "exp exp2 exp10 log log2 log10 sqrt rsqrt erf tanh sin cos tan asin acosh floor round"
    for x in inputs[:2]:
        results.append(
            te.compute(x.shape, lambda i, x=x: sum(getattr(te, f)(x[i]) for f in names.split()))
        )
    assert_holds_a_code_object(te.create_prim_func([Q, places, *inputs, *results]), arch, tmp_path)


def scratch_bytes(function, arch):
    report = tenloom.compile(function, f"rocm -mcpu={arch}").inspect_source("resources")
    return set(re.findall(r"ScratchSize \[bytes/lane\]: (\d+)", report))


@with_hiprtc
@on_architectures
def test_a_products_tile_stays_in_registers(arch):
    assert scratch_bytes(te.create_prim_func(product(2048, 2048, 512)[0]), arch) == {"0"}
    assert scratch_bytes(next(iter(PRODUCTS.values()))()[0], arch) == {"0"}


@with_hiprtc
@pytest.mark.parametrize(("arch", "farthest"), [("gfx90a", 32), ("gfx1100", 16)])
def test_a_reduction_shuffles_across_one_wavefront(arch, farthest):
    module = tenloom.compile(KERNELS["total"]()[0], f"rocm -mcpu={arch}")
    distances = re.findall(r"__shfl_down\(.*, (\d+)\)", module.imports[0].inspect_source())
    assert max(map(int, distances)) == farthest


@with_hiprtc
def test_an_unknown_architecture_is_named():
    with pytest.raises(RuntimeError, match="cannot compile for gfx9999"):
        tenloom.compile(KERNELS["map"]()[0], "rocm -mcpu=gfx9999")


@pytest.mark.parametrize("arch", ["sm_80", "gfx", "gfx803", "gfx90a:xnack+"])
def test_what_is_no_architecture_is_refused(arch):
    with pytest.raises(ValueError, match="such as gfx90a"):
        tenloom.compile(KERNELS["map"]()[0], f"rocm -mcpu={arch}")


@pytest.mark.parametrize(("hip", "name"), [(None, "cuda:1"), ("6.3", "rocm:1")])
def test_pytorch_has_one_name_for_both_vendors(hip, name, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", hip)
    assert device_of([types.SimpleNamespace(device=torch.device("cuda:1"))]) == name


@with_hiprtc
@on_architectures
@pytest.mark.parametrize("shape", [(4096, 100), (4096, 50), (131, 33)])
def test_short_rows_take_no_scratch_memory(shape, arch):
    x = te.placeholder(shape)
    kernel = tenloom.compile(te.create_prim_func([x, topi.nn.softmax(x)]), f"rocm -mcpu={arch}")
    assert set(re.findall(r"ScratchSize.*?: (\d+)", kernel.inspect_source("resources"))) == {"0"}


@pytest.mark.parametrize(
    ("target", "size"),
    [("rocm -mcpu=gfx90a", 64), ("rocm -mcpu=gfx1100", 32), ("cuda -arch=sm_80", 32), ("llvm", 1)],
)
def test_the_warp_size_of_a_target(target, size):
    assert tenloom.target.Target(target).thread_warp_size == size
