"""Running the C compiler."""

import os
import subprocess
from collections.abc import Sequence
from typing import TypeAlias

from tenloom import error

_Path: TypeAlias = str | os.PathLike[str]


def run_tool(command: Sequence[str], source: str | None = None) -> str:
    try:
        done = subprocess.run(command, input=source or "", capture_output=True, text=True)
    except FileNotFoundError:
        raise error.FileNotFoundError(f"{command[0]!r} is not installed") from None
    if done.returncode != 0:
        raise error.Error(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def create_shared(
    output: _Path,
    objects: _Path | Sequence[_Path],
    options: Sequence[str] | None = None,
    cc: str | None = None,
) -> None:
    """Links objects, or compiles sources, into a shared library."""
    files = [objects] if isinstance(objects, str | os.PathLike) else objects
    run_tool(
        [
            cc or "cc",
            "-shared",
            "-fPIC",
            "-o",
            os.path.abspath(output),
            *map(os.path.abspath, files),
            *(options or ()),
        ]
    )
