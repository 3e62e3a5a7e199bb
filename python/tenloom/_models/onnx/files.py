"""Reads an ONNX file and its tensors, which may be stored in external files beside it."""

from __future__ import annotations

import math
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tenloom import error
from tenloom._models.onnx.formats import FORMATS
from tenloom._models.onnx.narrow import type_named_by


def read_model(path: Path) -> Any:
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise error.ValueError(f"{str(path)!r} is not an ONNX model, or is cut short") from None


class TensorReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: set[Path] = set()

    def read(self, tensor: Any) -> NDArray[Any]:
        dtype = np.dtype(type_named_by(tensor.data_type))
        try:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                return self._read_external(tensor, dtype)
            return np.asarray(onnx.numpy_helper.to_array(tensor))
        except (ValueError, OSError) as cause:
            raise error.ValueError(f"cannot read the tensor {tensor.name!r}: {cause}") from None

    def _read_external(self, tensor: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Reads external data.

        ONNX's own reader refuses symbolic links, which Hugging Face's cache consists of.
        """
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = PurePath(fields.get("location", ""))
        if location.is_absolute() or ".." in location.parts:
            raise ValueError(f"its location {str(location)!r} is not inside the model's folder")
        path = (self._folder / location).absolute()
        if not path.is_file():
            raise ValueError(f"there is no file {str(path)!r}")
        count, offset = math.prod(tensor.dims), int(fields.get("offset") or 0)
        narrow = FORMATS.get(dtype.name)
        needed = -(-count * narrow.bits // 8) if narrow else count * dtype.itemsize
        # A length of zero means that none is given.
        if (length := int(fields.get("length") or 0) or needed) != needed:
            raise ValueError(f"it has {length} bytes, but its shape and type take {needed}")
        if min([offset, *tensor.dims]) < 0 or offset + needed > path.stat().st_size:
            raise ValueError(f"{str(path)!r} does not have {needed} bytes at offset {offset}")
        self.files.add(path)
        if narrow:
            packed = np.fromfile(path, "uint8", needed, offset=offset).tobytes()
            whole = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=packed)
            return np.asarray(onnx.numpy_helper.to_array(whole))
        return np.fromfile(path, dtype, count, offset=offset).reshape(tensor.dims)
