"""`tenloom info`, which describes the machine and the installation."""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import itertools
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

import tenloom
from tenloom import _core, error
from tenloom.target import GPU_KINDS, Target

_NOTABLE_FEATURES = (
    "sse4.2",
    "avx2",
    "fma",
    "f16c",
    "avx512f",
    "avx512vnni",
    "avx512bf16",
    "neon",
    "dotprod",
)


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def _file_of(library: str) -> str:
    compilers = {"nvrtc": _core.nvrtc_file, "hiprtc": _core.hiprtc_file}
    find = compilers.get(library) or tenloom.get_global_func(f"tenloom.{library}.file")
    try:
        return os.path.normpath(find())
    except error.FileNotFoundError:
        return "not found"


def _devices() -> Iterator[str]:
    yield "cpu:0"
    for kind in GPU_KINDS:
        devices = (tenloom.device(kind, index) for index in itertools.count())
        for device in itertools.takewhile(lambda d: d.exist, devices):
            yield f"{device} ({device.device_name})"


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _cache() -> str:
    if not (folder := _core.cache_folder()):
        return "off"
    sizes = [entry.stat().st_size for entry in Path(folder).iterdir()]
    return f"{folder} ({len(sizes)} entries, {sum(sizes) / 2**20:.1f} MiB)"


def show(options: argparse.Namespace) -> None:
    features = [name for name in _NOTABLE_FEATURES if name in Target("llvm").cpu_features]
    facts = {
        "Tenloom": tenloom.__version__,
        "CPU": f"{_processor()} ({' '.join(features)})",
        "Threads": tenloom.num_threads(),
        "LLVM": _core.llvm_version(),
        "Devices": ", ".join(_devices()),
        "BLAS": _file_of("cblas"),
        **{name: _file_of(name.lower()) for name in ("NVRTC", "cuBLAS", "cuDNN", "hipRTC")},
        "C compiler": shutil.which("cc") or "not found",
        **{
            package: _version_of(package)
            for package in ("numpy", "torch", "jax", "onnx", "safetensors")
        },
        "Cache": _cache(),
    }
    for name, value in facts.items():
        print(f"{name:<12} {value}")
