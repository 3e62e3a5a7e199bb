"""The host paths and the dialects of CUDA and ROCm, on a stand-in for their drivers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LIBRARIES = ["CUDA_DRIVER", "NVRTC", "CUBLAS", "CUDNN", "HIP", "HIPRTC", "COMGR"]


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    library = tmp_path_factory.mktemp("stand_in") / "stand_in.so"
    options = ["-std=c++20", "-O1", "-shared", "-fPIC", "-fno-gnu-unique", "-o", library]
    subprocess.run(["c++", *options, *HERE.glob("stand_in/*.cpp")], check=True)
    return library


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (
            "stand_in/host_path test_libraries test_kernels test_tensor_cores test_attention",
            "(cuda or host_path or test_libraries) and not rocm",
        ),
        ("stand_in/hip_path test_kernels", "hip_path or rocm"),
    ],
    ids=["CUDA", "HIP"],
)
def test_on_the_stand_in(names, chosen, stand_in, tmp_path, pytestconfig):
    for header in ("device.h", "thread.h"):
        shutil.copy(HERE / "stand_in" / header, tmp_path)
    files = [HERE / f"{name}.py" for name in names.split()]
    # The largest tile has too many threads to take turns.
    choice = ["-k", f"({chosen}) and not (opencl or largest or of_any_size)"]
    choice.append(f"--one-in={pytestconfig.getoption('one_in')}")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *choice, *files],
        cwd=tmp_path,
        env=os.environ | {f"TENLOOM_{name}": str(stand_in) for name in LIBRARIES},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout
