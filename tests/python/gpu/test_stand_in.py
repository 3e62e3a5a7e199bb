"""CUDA's host path, and its dialect, on a stand-in for the driver."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_cuda_on_the_stand_in(tmp_path):
    library = tmp_path / "stand_in.so"
    subprocess.run(
        [
            "c++",
            "-std=c++20",
            "-shared",
            "-fPIC",
            "-fno-gnu-unique",
            HERE / "stand_in" / "stand_in.cpp",
            "-o",
            library,
        ],
        check=True,
    )
    shutil.copy(HERE / "stand_in" / "device.h", tmp_path)
    variables = ["TENLOOM_CUDA_DRIVER", "TENLOOM_NVRTC", "TENLOOM_CUBLAS", "TENLOOM_CUDNN"]
    files = [
        HERE / name for name in ("stand_in/host_path.py", "test_libraries.py", "test_kernels.py")
    ]
    # The largest tile has too many threads to take turns.
    chosen = "(cuda or host_path or test_libraries) and not opencl and not largest and not any_size"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(variables, str(library)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout
