"""Saves and loads a module as a `.o`, or as a `.tar` of one. Loading links it first."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tenloom import _core, error

if TYPE_CHECKING:
    from tenloom.runtime import Module

_MEMBER = "lib.o"
RELAX_MAGIC = b"Tenloom Relax executable\n"


def is_of_relax(path: Path) -> bool:
    """Whether the file is an exported executable of Relax, whatever its suffix."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(RELAX_MAGIC)) == RELAX_MAGIC
    return False


def save_object(module: Module, path: Path) -> None:
    """Writes the module's object, inside an archive for a `.tar`. The file is replaced
    atomically."""
    import tarfile  # It is slow to import.

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        made = Path(folder, _MEMBER)
        module.export_library(made)
        if path.suffix == ".tar":
            with tarfile.open(made.with_suffix(".tar"), "w") as archive:
                archive.add(made, _MEMBER)
            made = made.with_suffix(".tar")
        made.replace(path)


def load_object(path: Path) -> Module:
    # Both are slow to import.
    import tarfile

    from tenloom.runtime._toolchain import create_shared

    if not path.is_file():
        raise error.FileNotFoundError(f"load_module: there is no file {str(path)!r}")
    with tempfile.TemporaryDirectory() as folder:
        source, library = path, Path(folder, "lib.so")
        if path.suffix == ".tar":
            source = Path(folder, _MEMBER)
            try:
                with tarfile.open(path) as archive:
                    source.write_bytes(archive.extractfile(_MEMBER).read())  # type: ignore[union-attr]
            except (tarfile.TarError, KeyError, AttributeError) as cause:
                raise error.ValueError(
                    f"load_module: {str(path)!r} is no archive of {_MEMBER}: {cause}"
                ) from None
        create_shared(library, source, ["-lm"])
        return _core.load_module(library)


def link_with(
    link: Callable[..., Any],
    module: Module,
    library: str | os.PathLike[str],
    addons: Sequence[str | os.PathLike[str]],
    options: Sequence[str],
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, _MEMBER)
        module.export_library(made)
        objects = [os.fspath(path) for path in (made, *addons)]
        link(os.fspath(library), objects, **({"options": list(options)} if options else {}))
