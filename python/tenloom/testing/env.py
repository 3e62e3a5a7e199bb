"""What can be compiled and run here."""

from tenloom.testing._targets import device_enabled

__all__ = ["has_cuda", "has_gpu", "has_llvm", "has_rocm"]


def has_llvm() -> bool:
    return device_enabled("llvm")


def has_cuda() -> bool:
    return device_enabled("cuda")


def has_rocm() -> bool:
    return device_enabled("rocm")


def has_gpu() -> bool:
    return any(map(device_enabled, ("cuda", "opencl", "rocm", "metal", "vulkan")))
