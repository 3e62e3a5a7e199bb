"""Temporary folders."""

import os
import shutil
import tempfile
import weakref

__all__ = ["TempDirectory", "tempdir"]


class TempDirectory:
    """A folder that is removed with this object."""

    def __init__(self) -> None:
        self.temp_dir = self.path = tempfile.mkdtemp(prefix="tenloom-")
        self._remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def relpath(self, name: str) -> str:
        """The path of a file in the folder."""
        return os.path.join(self.temp_dir, name)

    __truediv__ = relpath

    def listdir(self) -> list[str]:
        return os.listdir(self.temp_dir)

    def remove(self) -> None:
        self._remove()


def tempdir() -> TempDirectory:
    return TempDirectory()
