"""A model's inputs and outputs as NumPy's files."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenloom import _core, error


def _load(path: str) -> Any:
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        with content:
            return dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise error.ValueError(f"{path!r} is not a whole .npy or .npz file of numbers") from None


def read(arguments: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """Those by position, and those by name."""
    listed = []
    named: dict[str, Any] = {}
    for argument in arguments:
        name, _, path = (
            ("", "", argument)
            if Path(argument).exists() or "=" not in argument
            else argument.partition("=")
        )
        content = _load(path)
        if isinstance(content, dict) and name:
            raise error.ValueError(f"{path!r} names its own arrays: give it without {name}=")
        fresh = content if isinstance(content, dict) else {name: content} if name else {}
        if twice := fresh.keys() & named.keys():
            raise error.ValueError(f"the input {min(twice)!r} is given twice")
        named |= fresh
        if not isinstance(content, dict) and not name:
            listed.append(content)
    return listed, named


def check_destination(path: Path, count: int) -> None:
    if path.suffix != ".npz" and (path.suffix != ".npy" or count > 1):
        wanted = "a .npy or a .npz" if count == 1 else f"a .npz for {count} outputs"
        raise error.ValueError(f"expected {wanted}, got {str(path)!r}")


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    def save(temporary: Any) -> None:
        if path.suffix == ".npy":
            with open(temporary, "wb") as file:
                np.save(file, *arrays.values())
            return
        # NumPy's own function takes the names as keywords, of which it reserves some.
        with zipfile.ZipFile(temporary, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array)

    _core.replace_file(path, save)
