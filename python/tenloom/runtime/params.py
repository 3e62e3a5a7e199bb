"""Named tensors, in Apache TVM's parameter format or as safetensors."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tenloom import _core, error
from tenloom.runtime._dtype import DataType
from tenloom.runtime._tensor import Tensor, as_tensor

__all__ = [
    "load_param_dict",
    "load_param_dict_from_file",
    "save_param_dict",
    "save_param_dict_to_file",
]


def _entries(params: Mapping[str, Any]) -> list[tuple[str, Tensor]]:
    if not isinstance(params, Mapping):
        raise error.TypeError(f"expected a dict of tensors, got {type(params).__name__}")
    entries = []
    for name, value in params.items():
        if not isinstance(name, str):
            raise error.TypeError(f"expected a str as a parameter's name, got {name!r}")
        try:
            entries.append((name, as_tensor(value)))
        except (TypeError, BufferError) as cause:
            raise error.TypeError(f"parameter {name!r}: {cause}") from None
    return entries


def save_param_dict(params: Mapping[str, Any]) -> bytearray:
    """The tensors, which may be any library's, in TVM's format."""
    return _core.save_params(_entries(params))


def load_param_dict(param_bytes: bytes | bytearray | memoryview) -> dict[str, Tensor]:
    return dict(_core.load_params(_core.from_dlpack(np.frombuffer(param_bytes, np.uint8))))


def _safetensors() -> ModuleType:
    try:
        import safetensors.numpy
    except ImportError:
        raise ImportError("a .safetensors file needs `pip install safetensors`") from None
    DataType("bfloat16")  # This registers bfloat16 with NumPy.
    return safetensors


def _is_safetensors(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix == ".safetensors"


def save_param_dict_to_file(params: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Writes safetensors if the path ends in `.safetensors`, and otherwise TVM's format. The file
    is replaced in one step, or not at all."""
    entries = _entries(params)
    if not _is_safetensors(path):
        _core.save_params_to_file(entries, path)
        return
    library = _safetensors()
    arrays = {
        name: np.asarray(tensor, order="C") if tensor.device.type == "cpu" else tensor.numpy()
        for name, tensor in entries
    }
    if "__metadata__" in arrays:
        raise error.ValueError("safetensors reserves the name '__metadata__'")
    try:
        _core.replace_file(path, lambda temporary: library.numpy.save_file(arrays, temporary))
    except library.SafetensorError as cause:
        raise error.OSError(f"cannot write {os.fspath(path)!r}: {cause}") from None


def load_param_dict_from_file(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    """Reads what `save_param_dict_to_file` writes, using about as much memory as the file's
    size."""
    if not _is_safetensors(path):
        return dict(_core.load_params_from_file(path))
    library = _safetensors()
    try:
        with library.safe_open(path, "numpy", backend="pread") as file:
            return {name: _core.from_dlpack(file.get_tensor(name)) for name in file.offset_keys()}
    except (library.SafetensorError, AttributeError) as cause:  # The latter for an unknown dtype.
        raise error.ValueError(f"cannot read {os.fspath(path)!r}: {cause}") from None
