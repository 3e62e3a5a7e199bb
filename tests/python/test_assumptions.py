"""What Tenloom takes other projects' interfaces to be, against their own definitions."""

import inspect
import subprocess
import sysconfig
from pathlib import Path

import onnx
import pytest
from helpers.emulation import on_x86
from helpers.support import run_command

from tenloom._models.onnx.node import CONVERTERS
from tenloom.target import Target

INCLUDES = [
    *Path(sysconfig.get_path("purelib")).glob("nvidia/*/include"),
    Path("/usr/local/cuda/include"),
    # Triton, which PyTorch brings, carries AMD's headers for HIP's runtime.
    Path(sysconfig.get_path("purelib"), "triton/backends/amd/include"),
]


@pytest.mark.parametrize(
    ("interface", "ours", "theirs"),
    [
        ("CUDA", "runtime/gpu/cuda_api.h", "cuda.h"),
        ("NVRTC", "codegen/source/nvrtc_api.h", "nvrtc.h"),
        ("CUBLAS", "contrib/cublas_api.h", "cublas_v2.h"),
        ("CUDNN", "contrib/cudnn_api.h", "cudnn.h"),
        ("HIP", "runtime/gpu/hip_api.h", "hip/hip_runtime_api.h"),
        ("HIPRTC", "runtime/gpu/hiprtc_api.h", "hip/hiprtc.h"),
        ("COMGR", "runtime/gpu/hiprtc_api.h", "amd_comgr.h"),
        ("CBLAS", "contrib/cblas_api.h", "cblas.h"),
        ("OPENCL", "runtime/gpu/opencl_api.h", "CL/cl.h"),
    ],
)
def test_declarations_agree_with_the_vendors_header(interface, ours, theirs):
    options = [*(f"-isystem{folder}" for folder in INCLUDES), "-D__HIP_PLATFORM_AMD__"]
    probe = ["c++", "-E", "-x", "c++", *options, "-include", theirs, "/dev/null"]
    if subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip(f"needs {theirs}")
    here = Path(__file__).parent
    subprocess.run(
        [
            *("c++", "-std=c++20", "-fsyntax-only", "-w", *options, f"-I{here.parents[1] / 'src'}"),
            *("-DCL_TARGET_OPENCL_VERSION=120", "-D__CUDA_API_VERSION_INTERNAL"),
            *("-include", theirs, "-include", ours),
            f"-DFUNCTIONS=TENLOOM_{interface}_FUNCTIONS",
            f"-DCONSTANTS=TENLOOM_{interface}_CONSTANTS",
            here / "helpers/check_header.cpp",
        ],
        check=True,
    )


def x86_cpus():
    """The names in the compiler's table, whose lists of CPUs start with a space."""
    source = (Path(__file__).parents[2] / "src/ir/target.cpp").read_text()
    start = source.index("kX86Families =")
    table = source[start : source.index(";", start)]
    return [cpu for text in table.split('"')[1::2] if text.startswith(" ") for cpu in text.split()]


@on_x86
@pytest.mark.parametrize("cpu", x86_cpus())
def test_a_cpu_has_the_extensions_that_it_is_given(cpu):
    command = ["cc", f"-march={cpu}", "-dM", "-E", "-x", "c", "/dev/null"]
    if subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip(f"the C compiler does not know {cpu}")
    macros = run_command(*command)
    for feature in Target(f"llvm -mcpu={cpu}").cpu_features:
        assert f"__{feature.upper().replace('.', '_')}__ 1" in macros


def is_current_at_opset_11_or_later(schema):
    return (
        schema.since_version >= 11
        or onnx.defs.get_schema(schema.name, 11).since_version == schema.since_version
    )


SCHEMAS = [
    schema
    for schema in onnx.defs.get_all_schemas_with_history()
    if schema.name in CONVERTERS and not schema.domain and is_current_at_opset_11_or_later(schema)
]


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda s: f"{s.name}-{s.since_version}")
def test_an_onnx_attribute_has_the_default_of_its_schema(schema):
    """One that a converter does not take is refused, and None leaves the choice to its body."""
    parameters = inspect.signature(CONVERTERS[schema.name].function).parameters
    for name, attribute in schema.attributes.items():
        ours = parameters[name].default if name in parameters else None
        if ours is not None and attribute.default_value.name:
            theirs = onnx.helper.get_attribute_value(attribute.default_value)
            assert ours == (
                theirs.decode() if isinstance(theirs, bytes) else pytest.approx(theirs)
            ), name
