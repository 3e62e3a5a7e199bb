"""Reads a model's inputs from NumPy's files, and writes its outputs to them."""

from __future__ import annotations

import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenloom import _core, error
from tenloom._models.values import as_array_of


def _load(path: str) -> Any:
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        with content:
            return dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise error.ValueError(f"{path!r} is not a whole .npy or .npz file of numbers") from None


def _name_and_path(argument: str) -> tuple[str, str]:
    name, equals, path = argument.partition("=")
    return (name, path) if equals and not Path(argument).exists() else ("", argument)


def files_of(arguments: Sequence[str]) -> list[Path]:
    return [Path(_name_and_path(argument)[1]) for argument in arguments]


def read(arguments: Sequence[str]) -> list[tuple[str, Any]]:
    """Loads each argument as (name, array or archive). The name is empty unless one was given."""
    return [(name, _load(path)) for name, path in map(_name_and_path, arguments)]


def _are_unnamed(archive: Mapping[str, Any], inputs: Collection[str]) -> bool:
    """Whether the archive's names are only those that `numpy.savez` gives to positional arrays."""
    return list(archive) == [f"arr_{d}" for d in range(len(archive))] and not any(
        name in inputs for name in archive
    )


def as_inputs(
    contents: Sequence[tuple[str, Any]], dtypes: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The model's positional and keyword arguments, each converted to its input's dtype."""
    pairs: list[tuple[str, Any]] = []
    for name, content in contents:
        if not isinstance(content, dict):
            pairs.append((name, content))
        elif name and len(content) != 1:
            raise error.ValueError(f"the archive for {name!r} has {len(content)} arrays, not one")
        elif name or _are_unnamed(content, dtypes):
            pairs += [(name, array) for array in content.values()]
        else:
            pairs += content.items()

    def converted(name: str | None, array: Any) -> Any:
        # The call reports an array for which there is no input.
        return as_array_of(dtypes[name], array, name) if name and name in dtypes else array

    positions = iter(dtypes)
    listed = [converted(next(positions, None), array) for name, array in pairs if not name]
    named: dict[str, Any] = {}
    for name, array in pairs:
        if name in named:
            raise error.ValueError(f"the input {name!r} is given twice")
        if name:
            named[name] = converted(name, array)
    return listed, named


def check_destination(path: Path, count: int) -> None:
    if path.suffix.lower() not in ([".npz", ".npy"] if count == 1 else [".npz"]):
        wanted = "a .npy or a .npz" if count == 1 else f"a .npz for {count} outputs"
        raise error.ValueError(f"expected {wanted}, got {str(path)!r}")


def write(path: Path, outputs: Mapping[str, Any]) -> None:
    # NumPy's files have no name for bfloat16, and float32 holds each of its values.
    arrays = {
        name: array.astype("float32") if array.dtype.name == "bfloat16" else array
        for name, array in outputs.items()
    }

    def save(temporary: Any) -> None:
        if path.suffix.lower() == ".npy":
            with open(temporary, "wb") as file:
                np.save(file, *arrays.values())
            return
        # `numpy.savez` takes the names as keyword arguments, and so cannot write some names.
        with zipfile.ZipFile(temporary, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array)

    _core.replace_file(path, save)
