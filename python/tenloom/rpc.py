"""A session on this machine, for programs that are written as if their device were remote."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from tenloom import _spellings, runtime
from tenloom.contrib.utils import tempdir

__all__ = ["LocalSession"]


class LocalSession:
    def __init__(self) -> None:
        self._folder = tempdir()

    def _path(self, name: str | os.PathLike[str]) -> Path:
        return Path(self._folder.path, Path(name).name)

    def upload(
        self, data: str | os.PathLike[str] | bytes | bytearray, target: str | None = None
    ) -> None:
        """Copies a file, or bytes, into the session's folder."""
        if isinstance(data, bytes | bytearray):
            self._path(target or "data").write_bytes(data)
        else:
            # A library that is loaded from the old file must not see it change.
            self._path(target or data).unlink(missing_ok=True)
            shutil.copyfile(data, self._path(target or data))

    def download(self, path: str) -> bytearray:
        return bytearray(self._path(path).read_bytes())

    def remove(self, path: str) -> None:
        self._path(path).unlink()

    def load_module(self, path: str) -> runtime.Module:
        return runtime.load_module(self._path(path))

    def get_function(self, name: str) -> runtime.Function:
        return runtime.get_global_func(name)

    def device(self, dev_type: str | int, dev_id: int = 0) -> runtime.Device:
        """The device. "ext_dev" gives the CPU, since a simulated accelerator uses host memory."""
        chosen = runtime.device(dev_type, dev_id)
        return runtime.cpu(dev_id) if chosen.type == "ext_dev" else chosen

    context = device

    def cpu(self, dev_id: int = 0) -> runtime.Device:
        return self.device("cpu", dev_id)

    def ext_dev(self, dev_id: int = 0) -> runtime.Device:
        return self.device("ext_dev", dev_id)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
