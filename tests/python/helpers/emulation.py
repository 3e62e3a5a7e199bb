"""Running code for AArch64 under qemu."""

import fcntl
import functools
import platform
import tempfile
from pathlib import Path

import numpy as np
import pytest

from helpers.support import run_command
from tenloom.runtime import load_param_dict_from_file, save_param_dict_to_file

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
AARCH64 = "llvm -mtriple=aarch64-linux-gnu"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


class Emulator:
    """Cross-compiles the runtime for AArch64, installs it in `prefix`, and runs kernels under
    qemu."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.prefix = Path(self._folder.name)
        # One build serves all of pytest's workers, and later runs.
        (build := ROOT / "build" / "aarch64").mkdir(parents=True, exist_ok=True)
        cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"]
        with (build / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run_command("cmake", "-S", ROOT, "-B", build, *cross, "-DTENLOOM_COMPILER=OFF")
            run_command("cmake", "--build", build)
            run_command("cmake", "--install", build, "--prefix", self.prefix)
        self.link("g++", "-std=c++20", HERE / "call_on_file.cpp", "-o", self.prefix / "call")

    def link(self, compiler, *arguments):
        paths = [f"-I{self.prefix}/include", f"-L{self.prefix}/lib"]
        run_command(f"aarch64-linux-gnu-{compiler}", *arguments, *paths, "-ltenloom_runtime", "-lm")

    def run(self, *command):
        libraries = f"LD_LIBRARY_PATH={self.prefix}/lib"
        return run_command(
            "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", libraries, *command
        )

    def load(self, kernel):
        """A function of arrays and integers, which is good until the next `load`."""
        library, file = self.prefix / "kernel.so", self.prefix / "call.params"
        kernel.export_library(library)

        def call(*arguments):
            named = {f"{type(x).__name__}{i}": np.asarray(x) for i, x in enumerate(arguments)}
            save_param_dict_to_file(named, file)
            self.run(self.prefix / "call", library, file)
            for name, tensor in load_param_dict_from_file(file).items():
                named[name][...] = tensor.numpy()

        return call


emulator = functools.cache(Emulator)
