"""CUDA's host path, and its dialect, on a stand-in for the driver."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_cuda_on_the_stand_in(tmp_path, pytestconfig):
    library = tmp_path / "stand_in.so"
    options = ["-std=c++20", "-O1", "-shared", "-fPIC", "-fno-gnu-unique", "-o", library]
    subprocess.run(["c++", *options, *HERE.glob("stand_in/*.cpp")], check=True)
    for header in ("device.h", "thread.h"):
        shutil.copy(HERE / "stand_in" / header, tmp_path)
    variables = ["TENLOOM_CUDA_DRIVER", "TENLOOM_NVRTC", "TENLOOM_CUBLAS", "TENLOOM_CUDNN"]
    names = [
        "stand_in/host_path",
        "test_libraries",
        "test_kernels",
        "test_tensor_cores",
        "test_attention",
    ]
    files = [HERE / f"{name}.py" for name in names]
    # The largest tile has too many threads to take turns.
    chosen = "(cuda or host_path or test_libraries) and not (opencl or largest or of_any_size)"
    choice = ["-k", chosen, f"--one-in={pytestconfig.getoption('one_in')}"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *choice, *files],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(variables, str(library)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout
