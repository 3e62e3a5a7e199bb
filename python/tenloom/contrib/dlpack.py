"""Wrappers for other libraries' tensors. Compiled functions take those directly as well."""

from collections.abc import Callable
from typing import Any

from tenloom import error
from tenloom.runtime import Function, Module, from_dlpack

__all__ = ["convert_func", "to_pytorch_func"]


def convert_func(
    tvm_func: Callable[..., Any], tensor_type: type, to_dlpack_func: Callable[[Any], Any]
) -> Callable[..., Any]:
    """Wraps a function so that each argument of `tensor_type` reaches it as a Tensor over the
    same memory, through `to_dlpack_func`. Other arguments pass as they are."""
    if not callable(tvm_func):
        raise error.TypeError(f"convert_func: expected a function, got {type(tvm_func).__name__}")

    def shared(tensor: Any) -> Any:
        # A DLPack capsule would lose a PyTorch tensor's negative bit and its link to autograd.
        is_torch = type(tensor).__module__.partition(".")[0] == "torch"
        return from_dlpack(tensor if is_torch else to_dlpack_func(tensor))

    def converting(*args: Any) -> Any:
        return tvm_func(*(shared(a) if isinstance(a, tensor_type) else a for a in args))

    return converting


def to_pytorch_func(tvm_func: Callable[..., Any]) -> Callable[..., Any]:
    """A function that takes PyTorch's tensors, without copying them."""
    import torch

    if isinstance(tvm_func, Function | Module):
        return tvm_func  # It takes them as they are.
    return convert_func(tvm_func, torch.Tensor, lambda tensor: tensor)
