"""C and C++ as LLVM IR, for the pragma "import_llvm"."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from tenloom import error
from tenloom.runtime._toolchain import run_tool

__all__ = ["create_llvm", "find_clang"]


def find_clang(required: bool = True) -> list[str]:
    """Returns the paths of the installed clangs: plain `clang`, and then the numbered ones from the
    oldest, since LLVM reads the IR of earlier versions."""
    names = ["clang", *(f"clang-{version}" for version in range(11, 40))]
    found = [path for path in map(shutil.which, names) if path]
    if required and not found:
        raise error.FileNotFoundError("clang is not installed")
    return found


def create_llvm(
    inputs: str,
    output: str | os.PathLike[str] | None = None,
    options: Sequence[str] | None = None,
    cc: str | None = None,
) -> str:
    """The IR of a file, or of C++ source. It is also written to `output`."""
    is_file = "\n" not in inputs and os.path.isfile(inputs)
    source = [os.path.abspath(inputs)] if is_file else ["-x", "c++", "-"]
    command = [
        cc or find_clang()[0],
        "-S",
        "-emit-llvm",
        "-O2",
        "-fPIC",
        *(options or ()),
        "-o",
        "-",
        *source,
    ]
    text = run_tool(command, None if is_file else inputs)
    if output is not None:
        Path(output).write_text(text)
    return text
